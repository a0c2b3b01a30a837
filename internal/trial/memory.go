package trial

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"github.com/gym-prepare/gym/digest"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
)

const (
	cacheKind = "trials"
	// memoryFormat changes with the form of an Outcome, and with how an episode is played.
	memoryFormat = 2
)

// memory is the place in the cache for a task's pass. It holds the outcomes,
// since the findings point into today's files. A nil memory holds nothing.
type memory struct {
	options *Options
	task    *Task
	// key covers everything that shapes the trial, and times when the task's files were last written.
	key   string
	times string
}

// newMemory returns a trial's place in the cache, or nil if its pass cannot be remembered.
func newMemory(t *trial) *memory {
	o := &t.runner.options
	if o.Cache == nil || o.Script != nil || t.task.Hash == "" || len(t.task.Images) == 0 {
		return nil
	}
	shape, times := describeFiles(t.folder)
	if shape == "" {
		return nil
	}
	hash := sha256.New()
	fingerprint(hash, memoryFormat, o.Scope, o.Repeats, o.Probe, o.Offline, o.ReadyTimeout, o.Python, o.CPUs)
	fingerprint(hash, t.task.Hash, t.task.Images, t.ep, shape, string(t.rootVerifier))
	return &memory{options: o, task: t.task, key: hex.EncodeToString(hash.Sum(nil)), times: times}
}

// describeFiles hashes what a task's digest leaves out: its modes, links and
// empty folders, and when its files were written. Both are empty if it cannot be read.
func describeFiles(folder *taskfs.Folder) (shape, times string) {
	entries, err := folder.Transferables(".")
	if err != nil {
		return "", ""
	}
	ofShape, ofTimes := sha256.New(), sha256.New()
	for _, entry := range entries {
		if !digest.Covered(entry.Path) {
			continue
		}
		fingerprint(ofShape, entry.Path, entry.Kind, entry.Mode, entry.Target)
		fingerprint(ofTimes, entry.Path, entry.Kind, entry.Mode, entry.Target, entry.Modified.UnixNano())
	}
	return string(ofShape.Sum(nil)), string(ofTimes.Sum(nil))
}

// recall returns the outcomes of an earlier pass, or nil.
func (m *memory) recall() *Result {
	if m == nil || m.options.Afresh {
		return nil
	}
	stored, ok := m.options.Cache.Get(cacheKind, m.key)
	result := &Result{Remembered: true}
	if !ok || json.Unmarshal(stored, &result.Outcomes) != nil {
		return nil
	}
	isDamaged := func(o *Outcome) bool {
		if o == nil || len(o.Steps) > len(m.task.Episode.Steps) || o.Role == Probe && o.Shortcut == nil {
			return true
		}
		if o.Reward == nil {
			return o.Role == Solution || o.Role == Nothing
		}
		return len(o.Steps) == 0
	}
	if slices.ContainsFunc(result.Outcomes, isDamaged) || len(result.of(Nothing)) != 1 {
		return nil
	}
	return result
}

// keep stores a pass. A failure is never stored, and it ends the memory of an earlier pass.
func (m *memory) keep(ctx context.Context, result *Result) {
	switch {
	case m == nil || result.Remembered:
	case result.Findings.Has(finding.Error):
		m.options.Cache.Delete(cacheKind, m.key)
	case slices.ContainsFunc(result.Outcomes, func(o *Outcome) bool { return o.lackedNetwork }):
		// A verifier that could not download its tools gives 0 to anything, which shows nothing.
	case result.Passed() && m.filesAreAsChecked(ctx):
		if stored, err := json.Marshal(result.Outcomes); err == nil {
			m.options.Cache.Put(cacheKind, m.key, stored)
		}
	}
}

// filesAreAsChecked reports whether the files that ran are those of the key. The author may have been at work meanwhile.
func (m *memory) filesAreAsChecked(ctx context.Context) bool {
	folder := m.task.Folder.Reopen(ctx)
	if digest.HashTask(folder).Hash != m.task.Hash {
		return false
	}
	_, times := describeFiles(folder)
	return times == m.times
}
