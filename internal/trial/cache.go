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
	// cacheFormat changes with the form of an Outcome, and with how an episode is played.
	cacheFormat = 2
)

// cacheEntry is where the cache keeps a task's passed trial. It holds the outcomes and not the
// findings, whose places in the task's files may have moved since. A nil entry holds nothing.
type cacheEntry struct {
	options *Options
	task    *Task
	// key covers everything that shapes the trial, and times when the task's files were last written.
	key   string
	times string
}

// newCacheEntry returns a trial's place in the cache, or nil if its pass cannot be remembered.
func newCacheEntry(t *trial) *cacheEntry {
	o := &t.runner.options
	if o.Cache == nil || o.Script != nil || t.task.Hash == "" || len(t.task.Images) == 0 {
		return nil
	}
	shape, times := describeFiles(t.folder)
	if shape == "" {
		return nil
	}
	hash := sha256.New()
	fingerprint(hash, cacheFormat, o.Scope, o.Repeats, o.Probe, o.Offline, o.ReadyTimeout, o.Python, o.CPUs)
	fingerprint(hash, t.task.Hash, t.task.Images, t.ep, shape, string(t.rootVerifier))
	return &cacheEntry{options: o, task: t.task, key: hex.EncodeToString(hash.Sum(nil)), times: times}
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

// load returns the outcomes of an earlier pass, or nil.
func (e *cacheEntry) load() *Result {
	if e == nil || e.options.Afresh {
		return nil
	}
	stored, ok := e.options.Cache.Get(cacheKind, e.key)
	result := &Result{Remembered: true}
	if !ok || json.Unmarshal(stored, &result.Outcomes) != nil {
		return nil
	}
	isDamaged := func(o *Outcome) bool {
		if o == nil || len(o.Steps) > len(e.task.Episode.Steps) || o.Role == Probe && o.Shortcut == nil {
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

// store saves a passed trial. A failure is never stored, and deletes an earlier pass.
func (e *cacheEntry) store(ctx context.Context, result *Result) {
	switch {
	case e == nil || result.Remembered:
	case result.Findings.Has(finding.Error):
		e.options.Cache.Delete(cacheKind, e.key)
	case slices.ContainsFunc(result.Outcomes, func(o *Outcome) bool { return o.lackedNetwork }):
		// A verifier that could not download its tools gives 0 to anything, which shows nothing.
	case result.Passed() && e.filesAreAsChecked(ctx):
		if stored, err := json.Marshal(result.Outcomes); err == nil {
			e.options.Cache.Put(cacheKind, e.key, stored)
		}
	}
}

// filesAreAsChecked reports whether the files that ran are those of the key. The author may have been at work meanwhile.
func (e *cacheEntry) filesAreAsChecked(ctx context.Context) bool {
	folder := e.task.Folder.Reopen(ctx)
	if digest.HashTask(folder).Hash != e.task.Hash {
		return false
	}
	_, times := describeFiles(folder)
	return times == e.times
}
