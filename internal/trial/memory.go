package trial

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"github.com/gym-prepare/gym/digest"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
)

const (
	cacheKind = "trials"
	// memoryFormat changes with the form of remembered, and with how an episode is played.
	memoryFormat = 1
)

// remembered is a passed trial. Its findings are made anew, since they point into today's files.
type remembered struct {
	Solved    []*Outcome
	Untouched *Outcome
}

// memoryKey covers everything that shapes a task's trial. It is empty if a pass cannot be remembered.
func (r *Runner) memoryKey(ctx context.Context, task *Task) string {
	if r.options.Cache == nil || len(task.Digests) == 0 {
		return ""
	}
	hash := sha256.New()
	o := r.options
	fingerprint(hash, memoryFormat, o.Scope, o.Repeats, o.Offline, o.ReadyTimeout, o.Python, task.Digests, task.Episode)

	// The task's digest leaves out modes, links, empty folders and the dataset's own verifier.
	folder := taskfs.Open(ctx, task.Dir)
	entries, err := folder.Transferables(".")
	if err != nil {
		return ""
	}
	for _, entry := range entries {
		if digest.Covered(entry.Path) {
			fingerprint(hash, entry.Path, entry.Kind, entry.Mode, entry.Target)
		}
	}
	for _, step := range task.Episode.Steps {
		if step.Verifier.PythonAtRoot {
			text, err := pythonSource(folder, taskfs.Open(ctx, task.Root), step.Verifier)
			if err != nil {
				return ""
			}
			fingerprint(hash, string(text))
		}
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// recall returns the outcomes of an earlier pass, or nil.
func (r *Runner) recall(key string, ep *episode.Episode) *Result {
	if key == "" || r.options.Afresh {
		return nil
	}
	stored, ok := r.options.Cache.Get(cacheKind, key)
	var pass remembered
	if !ok || json.Unmarshal(stored, &pass) != nil {
		return nil
	}
	result := &Result{Solved: pass.Solved, Untouched: pass.Untouched, Remembered: true}
	isWhole := func(o *Outcome) bool {
		return o != nil && o.Reward != nil && 0 < len(o.Steps) && len(o.Steps) <= len(ep.Steps)
	}
	if !isWhole(pass.Untouched) || slices.ContainsFunc(pass.Solved, func(o *Outcome) bool { return !isWhole(o) }) {
		return nil
	}
	return result
}

// remember stores a pass. A failure is never stored, and it ends the memory of an earlier pass.
func (r *Runner) remember(key string, result *Result) {
	switch {
	case key == "" || result.Remembered:
	case result.Findings.Has(finding.Error):
		r.options.Cache.Delete(cacheKind, key)
	case !result.Findings.Has(finding.Unchecked):
		if stored, err := json.Marshal(remembered{result.Solved, result.Untouched}); err == nil {
			r.options.Cache.Put(cacheKind, key, stored)
		}
	}
}
