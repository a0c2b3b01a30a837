package prepare

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/gym-prepare/gym/internal/changed"
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/plan"
	"github.com/gym-prepare/gym/internal/record"
	"github.com/gym-prepare/gym/registry"
)

// keepChanged narrows the selection to the tasks that differ from a git ref. It may leave none.
func keepChanged(ctx context.Context, o *Options, shared *plan.Shared, tasks *selection) error {
	ref := o.ChangedSince
	if ref == "" {
		return nil
	}
	files, err := changed.Since(ctx, o.Config.Env, tasks.target.Location, ref)
	if err != nil {
		return usage(fmt.Errorf("--changed-since %s: %w", ref, err))
	}
	for _, name := range sharedFiles(shared) {
		if touches(files, name) {
			o.Log(display.Sprintf("%s has changed since %s, and bears on every task.", name, ref))
			return nil
		}
	}
	kept, err := changedTasks(ctx, shared, tasks, files)
	if err != nil {
		return err
	}
	o.Log(display.Sprintf("%d of %s changed since %s.", len(kept), display.Count(len(tasks.entries), "task"), ref))
	tasks.entries = kept
	return nil
}

// sharedFiles lists the files that bear on every task. They need not exist.
func sharedFiles(shared *plan.Shared) []string {
	var files []string
	for _, name := range dataset.RootFiles {
		files = append(files, filepath.Join(shared.Dataset.Root, name))
	}
	for _, name := range slices.Concat(shared.Deployment.Layers, shared.Deployment.Overlay.Files) {
		// Some layers are not files, but flags and overrides.
		if _, err := taskfs.Real(name); err == nil {
			files = append(files, name)
		}
	}
	if shared.Deployment.Overlay.PromptTemplate != "" {
		files = append(files, shared.Deployment.Overlay.PromptTemplate)
	}
	return files
}

// touches reports whether a file has changed. If it is a link, both the link and its target count.
func touches(files *changed.Files, name string) bool {
	dir, err := taskfs.Real(filepath.Dir(name))
	if err == nil && files.Touch(filepath.Join(dir, filepath.Base(name))) {
		return true
	}
	target, err := taskfs.Real(name)
	return err == nil && files.Touch(target)
}

// changedTasks returns the selected tasks that have a changed file, or that use a changed entry of a record.
func changedTasks(ctx context.Context, shared *plan.Shared, tasks *selection, files *changed.Files) ([]dataset.Entry, error) {
	// The keys of the two records cannot be confused: those of one are images, and those of the other digests.
	entries := map[string]bool{}
	for _, name := range []string{registry.RecordFile, build.RecordFile} {
		keys, err := changedEntries(ctx, files, shared.Dataset.Records, name)
		if err != nil {
			return nil, err
		}
		maps.Copy(entries, keys)
	}
	var changedIDs sync.Map
	err := tasks.each(ctx, tasks.entries, func(task pendingTask) {
		if files.Touch(tasks.target.Source(task.Entry)) || usesAny(shared, task, entries) {
			changedIDs.Store(task.ID, true)
		}
	})
	return slices.DeleteFunc(slices.Clone(tasks.entries), func(task dataset.Entry) bool {
		_, isChanged := changedIDs.Load(task.ID)
		return !isChanged
	}), err
}

// changedEntries returns the keys of a record's entries that were added, removed or changed.
func changedEntries(ctx context.Context, files *changed.Files, dir, name string) (map[string]bool, error) {
	dir, absent := taskfs.Real(dir)
	path := filepath.Join(dir, name)
	if absent != nil || !files.Touch(path) {
		return nil, nil //nolint:nilerr // no record has been written there yet
	}
	now, err := record.Read(path)
	if err != nil {
		return nil, err
	}
	keys := map[string]bool{}
	for _, text := range files.Before(ctx, path, record.MaxSize) {
		// If the earlier record cannot be had or read, it is empty, and every entry counts as new.
		var before record.Object
		_ = json.Unmarshal(text, &before)
		for _, entries := range []record.Object{before, now} {
			for key := range entries {
				// Gym's encoding sorts keys and drops blanks. An absent entry encodes as null.
				old, _ := record.Compact(before[key])
				current, _ := record.Compact(now[key])
				if !bytes.Equal(old, current) {
					keys[key] = true
				}
			}
		}
	}
	return keys, nil
}

// usesAny reports whether a task's images come from one of the records' entries with these keys.
func usesAny(shared *plan.Shared, task pendingTask, keys map[string]bool) bool {
	if len(keys) == 0 {
		return false
	}
	var used []string
	crash := guard.Run(func() error {
		t := plan.Check(plan.Load(shared, task.load()))
		for _, want := range t.Wants {
			used = append(used, want.Key, shared.Images[want.Key].Pinned)
		}
		used = append(used, t.Contexts()...)
		for _, result := range plan.RecordedImages(t).Built {
			if result != nil {
				used = append(used, result.Image.Pinned)
			}
		}
		return nil
	})
	// A task that crashes is selected, so that the run reports it.
	return crash != nil || slices.ContainsFunc(used, func(key string) bool { return keys[key] })
}
