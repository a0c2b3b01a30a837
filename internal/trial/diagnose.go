package trial

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/gym-prepare/gym/internal/download"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/sandbox"
)

// This file finds what lies behind a failed episode, so that a task is blamed only for its own faults.

// maxSymptoms bounds the output that is held for a diagnosis.
const maxSymptoms = 1 << 20

// symptoms gathers what the task's commands printed, and what the provider says of their sandboxes. An early
// command counts too: apt-get update succeeds without a network, and only a later line fails. It is safe for concurrent use.
type symptoms struct {
	mutex sync.Mutex
	// outputs holds clean text. Once that comes to maxSymptoms, each new one replaces the last.
	outputs  []string
	size     int
	diskFull bool
	// diagnoses holds the answers of the provider.
	diagnoses []diagnosis
}

// diagnosis is what a sandbox.Diagnoser said of a sandbox.
type diagnosis struct {
	def *episode.Sandbox
	err error
}

// note takes a command's output. In a sandbox whose network the task restricts, a failed download is the task's doing.
func (s *symptoms) note(output string, restricted bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.diskFull = s.diskFull || strings.Contains(strings.ToLower(output), "no space left on device")
	switch {
	case restricted || strings.TrimSpace(output) == "":
	case s.size >= maxSymptoms:
		s.outputs[len(s.outputs)-1] = output
	default:
		s.outputs = append(s.outputs, output)
		s.size += len(output)
	}
}

func (s *symptoms) diagnosed(def *episode.Sandbox, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if err != nil {
		s.diagnoses = append(s.diagnoses, diagnosis{def, err})
	}
}

// find returns the sandbox of which the provider has said this, or nil.
func (s *symptoms) find(target error) *episode.Sandbox {
	i := slices.IndexFunc(s.diagnoses, func(d diagnosis) bool { return errors.Is(d.err, target) })
	if i < 0 {
		return nil
	}
	return s.diagnoses[i].def
}

// machineLimit returns a diagnosis that would explain any failure, and is not the task's fault, or nil.
func (s *symptoms) machineLimit() error {
	for _, d := range s.diagnoses {
		if !errors.Is(d.err, sandbox.ErrUnfenced) && !errors.Is(d.err, sandbox.ErrOutOfMemory) && !errors.Is(d.err, sandbox.ErrOutOfStorage) {
			return d.err
		}
	}
	if s.diskFull {
		return errors.New("a disk was full")
	}
	return nil
}

// failedLine returns the first line that shows a download failing for want of a network, or "".
func (s *symptoms) failedLine() string {
	for _, output := range s.outputs {
		if line := download.Failure(output); line != "" {
			return line
		}
	}
	return ""
}

// failedDownload returns why a want of a network may be behind a failure, or nil.
// downloads is set if the task's scripts are seen to need one.
func (s *symptoms) failedDownload(offline, downloads bool) *noVerdict {
	line := s.failedLine()
	reason := &noVerdict{output: clip(line, quotedWidth)}
	switch tried := line != "" || downloads; {
	case tried && offline:
		reason.cause = finding.Unjudgeable
		reason.message = "the task's scripts download, which --offline prevents"
		reason.fix = "try it without --offline"
	case tried && s.find(sandbox.ErrUnfenced) != nil:
		reason.cause = finding.NotAsked
		reason.message = "the task's scripts download, and had no route because the dataset is not trusted with the network"
		reason.fix = "add --trust, if you trust the task with this machine and its private networks"
	case line != "":
		reason.cause = finding.Outage
		reason.message = "a download failed for want of a network"
		reason.fix = "try again once that host answers; an image that holds what the task downloads would not need it"
	default:
		return nil
	}
	return reason
}

// outOfStorage blames a sandbox that was ended for its size.
func outOfStorage(def *episode.Sandbox) *fault {
	limit := "the storage that Gym would give it"
	if def.Size.StorageMB.Value > 0 {
		limit = "its " + number(def.Size.StorageMB.Value) + " MB of storage"
	}
	f := faultIn(def, def.Size.StorageMB.Pos, "%s outgrew %s, and was ended", label(def), limit).
		withFix("write less, as to the output of a command that loops, or raise storage_mb")
	f.rule = finding.TrialStorage
	return f
}

// outOfMemory blames a sandbox that was killed as a whole, as Kubernetes does.
func outOfMemory(def *episode.Sandbox) *fault {
	limit := cmp.Or(def.Size.MemoryMB.Value, episode.DefaultMemoryMB)
	return faultIn(def, def.Size.MemoryMB.Pos, "%s was killed for using more than its %s MB of memory", label(def), number(limit)).
		withFix("use less, or raise memory_mb (mem_limit for a service)")
}
