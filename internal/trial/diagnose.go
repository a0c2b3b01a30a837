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
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/sandbox"
)

// This file finds what lies behind a failed episode, so that a task is blamed only for its own faults.

// symptoms gathers what the task's commands printed, and what the provider says of their sandboxes. An early
// command counts too: apt-get update succeeds without a network, and only a later line fails. It is safe for concurrent use.
type symptoms struct {
	mutex sync.Mutex
	// source is what the task's files say of its downloads.
	source download.Source
	// failedLine is the first line of output that shows a download failing for want of a network. unsureLine
	// is the first that looks like one, but counts as one only in a task that is known to download.
	failedLine string
	unsureLine string
	// retiredPackage is the first line in which apt misses a security package of Debian bullseye.
	retiredPackage string
	diskFull       bool
	// diagnoses holds the answers of the provider.
	diagnoses []diagnosis
}

// diagnosis is what a sandbox.Diagnoser said of a sandbox.
type diagnosis struct {
	def *episode.Sandbox
	err error
}

// retiredPackage matches apt's error for a security package of Debian bullseye, which the mirrors list and no longer hold.
var retiredPackage = lazyregexp.New(`Failed to fetch \S+/debian-security/\S+deb11\S+ +404`)

// noteDownloads takes the clean output of a command of the task's. installs is set for one whose usual job is to download.
func (s *symptoms) noteDownloads(output string, installs bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.retiredPackage == "" {
		s.retiredPackage = retiredPackage.FindString(output)
	}
	if s.failedLine != "" {
		return
	}
	line := download.Source{Downloads: true, OwnHosts: s.source.OwnHosts}.Failure(output)
	s.unsureLine = cmp.Or(s.unsureLine, line)
	if line != "" && !installs {
		line = s.source.Failure(output)
	}
	s.failedLine = line
}

// noteDisk takes the output of any command. What is below /dev, such as /dev/shm, is not on the machine's disk.
func (s *symptoms) noteDisk(output string) {
	for line := range strings.Lines(strings.ToLower(output)) {
		if strings.Contains(line, "no space left on device") && !strings.Contains(line, "/dev/shm") && !strings.Contains(line, "/dev/full") {
			s.mutex.Lock()
			s.diskFull = true
			s.mutex.Unlock()
		}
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

// failedDownload returns an excuse if a missing network may have caused the failure, or nil. It quotes failedLine, if there is one.
func (s *symptoms) failedDownload(offline bool) *noVerdict {
	line := s.failedLine
	reason := &noVerdict{output: clip(line, quotedWidth)}
	switch tried := s.unsureLine != "" || s.source.Downloads; {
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
	case s.retiredPackage != "":
		reason.cause = finding.Unjudgeable
		reason.output = clip(s.retiredPackage, quotedWidth)
		reason.message = "apt missed a package of Debian bullseye, which only Gym's own setup for OpenSandbox repairs"
		reason.fix = "start from a newer Debian, or try it on a cluster with Gym's opensandbox.yaml as the first --config"
	default:
		return nil
	}
	return reason
}

// downloadSource returns what an episode's files say of its downloads.
func downloadSource(ep *episode.Episode, scripts *code.Task) download.Source {
	source := download.Source{Downloads: scripts.Downloads()}
	for _, def := range ep.Sandboxes {
		for _, host := range def.Hosts {
			source.OwnHosts = append(source.OwnHosts, host.Name)
		}
	}
	return source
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
