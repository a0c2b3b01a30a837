package pipeline

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/gym-prepare/gym/internal/changed"
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/record"
	"github.com/gym-prepare/gym/registry"
)

// keepChanged narrows the selection to the tasks that differ from a git ref. It may leave none.
func (p *Pipeline) keepChanged(ctx context.Context) error {
	ref := p.options.ChangedSince
	if ref == "" {
		return nil
	}
	target := p.Dataset.Root
	if p.Dataset.Single { // the task may be a repository of its own
		target = filepath.Join(target, p.Dataset.Name)
	}
	files, err := changed.Since(ctx, p.options.Config.Env, target, ref)
	if err != nil {
		return usage(fmt.Errorf("--changed-since %s: %w", ref, err))
	}
	for _, name := range p.sharedFiles() {
		if touches(files, name) {
			p.options.Log(display.Sprintf("%s has changed since %s, and bears on every task.", name, ref))
			return nil
		}
	}
	kept, err := p.changedTasks(ctx, files)
	if err != nil {
		return err
	}
	p.options.Log(display.Sprintf("%d of %s changed since %s.", len(kept), display.Count(len(p.Selected), "task"), ref))
	p.Selected = kept
	return nil
}

// sharedFiles lists the files that bear on every task. They need not exist.
func (p *Pipeline) sharedFiles() []string {
	files := []string{
		filepath.Join(p.Dataset.Root, "dataset.toml"),
		filepath.Join(p.Dataset.Root, "verifier.py"),
	}
	for _, name := range slices.Concat(p.Deployment.Layers, p.Deployment.Overlay.Files) {
		// Some layers are not files, but flags and overrides.
		if _, err := taskfs.Real(name); err == nil {
			files = append(files, name)
		}
	}
	if p.Deployment.Overlay.PromptTemplate != "" {
		files = append(files, p.Deployment.Overlay.PromptTemplate)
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
func (p *Pipeline) changedTasks(ctx context.Context, files *changed.Files) ([]dataset.Entry, error) {
	// The keys of the two records cannot be confused: those of one are images, and those of the other digests.
	entries := map[string]bool{}
	for _, name := range []string{registry.RecordFile, build.RecordFile} {
		keys, err := changedEntries(ctx, files, filepath.Join(p.Dataset.Root, name))
		if err != nil {
			return nil, err
		}
		maps.Copy(entries, keys)
	}
	isChanged := make([]bool, len(p.Selected))
	err := p.cpus.each(ctx, len(p.Selected), func(i int) {
		task := p.Selected[i]
		isChanged[i] = files.Touch(filepath.Join(p.Dataset.Root, task.Path)) || p.usesAny(ctx, task, entries)
	})
	var kept []dataset.Entry
	for i, task := range p.Selected {
		if isChanged[i] {
			kept = append(kept, task)
		}
	}
	return kept, cmp.Or(err, ctx.Err())
}

// changedEntries returns the keys of a record's entries that were added, removed or changed.
func changedEntries(ctx context.Context, files *changed.Files, path string) (map[string]bool, error) {
	if !files.Touch(path) {
		return nil, nil
	}
	now, err := record.Read(path)
	if err != nil {
		return nil, err
	}
	// If the earlier record cannot be had or read, it is empty, and every entry counts as new.
	const maxRecordSize = 512 << 20
	var before record.Object
	_ = json.Unmarshal(files.Before(ctx, path, maxRecordSize), &before)

	keys := map[string]bool{}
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
	return keys, nil
}

// usesAny reports whether a task's images come from one of the records' entries with these keys.
func (p *Pipeline) usesAny(ctx context.Context, task dataset.Entry, keys map[string]bool) bool {
	if len(keys) == 0 {
		return false
	}
	var used []string
	crash := guard.Run(func() error {
		t := p.Check(p.Load(ctx, task))
		for _, want := range t.Wants {
			used = append(used, want.Key, p.Images[want.Key].Pinned)
		}
		for _, b := range t.Builds {
			used = append(used, b.Context)
			if result := p.queue.Recorded(b); result != nil {
				used = append(used, result.Image.Pinned)
			}
		}
		return nil
	})
	// A task that crashes is selected, so that the run reports it.
	return crash != nil || slices.ContainsFunc(used, func(key string) bool { return keys[key] })
}
