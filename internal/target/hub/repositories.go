package hub

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/lazyregexp"
)

// cloneJobs is lower than the number of downloads, since git keeps a core busy.
const cloneJobs = 4

var fullCommit = lazyregexp.New(`^[0-9a-f]{40}$`)

// repositories is one version of a dataset in the registry.
type repositories struct {
	options Options
	tasks   []listedTask
	// commits remembers the commit that each branch or HEAD was resolved to.
	commits map[revision]string
}

// revision is a commit, a branch or HEAD of a repository.
type revision struct{ url, name string }

func newRepositories(tasks []listedTask, o Options) (*repositories, error) {
	names := map[string]bool{}
	for _, task := range tasks {
		if err := checkTaskName(task.Name); err != nil {
			return nil, err
		}
		if names[task.Name] {
			return nil, fmt.Errorf("the dataset has two tasks called %q", task.Name)
		}
		names[task.Name] = true
		climbs := slices.Contains(strings.Split(task.Path, "/"), "..")
		if !filepath.IsLocal(task.Path) || climbs || task.Path[0] == '-' || strings.ContainsAny(task.Path, "\\\x00\r\n") {
			return nil, fmt.Errorf("the task %q has the path %q, which is not one inside its repository", task.Name, task.Path)
		}
	}
	if len(tasks) == 0 {
		return nil, errors.New("the registry lists no task for the dataset")
	}
	return &repositories{options: o, tasks: tasks, commits: map[revision]string{}}, nil
}

// pins implements service. A branch or HEAD stays at the commit that an earlier fetch of the same version found.
func (r *repositories) pins(ctx context.Context, into *folder, old *manifest) (map[string]pin, error) {
	if old == nil || old.Source != registrySource {
		old = &manifest{}
	}
	otherVersion := old.Ref != "" && old.Ref != into.ref.String()
	pins := map[string]pin{}
	for _, task := range r.tasks {
		dir := filepath.Join(into.dir, task.Name)
		before, pinned := old.Tasks[task.Name]
		if pinned && (before.GitURL != task.GitURL || before.Path != task.Path || !fullCommit.MatchString(before.Commit)) {
			return nil, fmt.Errorf("%s was fetched from another place than the registry names now; move %s aside", dir, into.dir)
		}
		now := before
		if !pinned || otherVersion || fullCommit.MatchString(task.Revision) {
			commit, err := r.commitOf(ctx, revision{task.GitURL, task.Revision})
			if err != nil {
				return nil, err
			}
			if commit != before.Commit {
				now = pin{GitURL: task.GitURL, Commit: commit, Path: task.Path}
			}
		}
		if now != before && exists(dir) {
			return nil, fmt.Errorf("%s is not known to come from the commit that %s names; move it out of the dataset", dir, into.ref)
		}
		pins[task.Name] = now
	}
	return pins, nil
}

func (r *repositories) commitOf(ctx context.Context, of revision) (commit string, err error) {
	if fullCommit.MatchString(of.name) {
		return of.name, nil
	}
	if r.commits[of] == "" {
		r.commits[of], err = findCommit(ctx, r.options, of)
	}
	return r.commits[of], err
}

// download implements service. It clones once for each repository and commit.
func (r *repositories) download(ctx context.Context, missing map[string]pin, into *folder) error {
	var commits []revision
	names := map[revision][]string{}
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		commit := revision{missing[name].GitURL, missing[name].Commit}
		if names[commit] == nil {
			commits = append(commits, commit)
		}
		names[commit] = append(names[commit], name)
	}
	return untilFailure(ctx, commits, min(r.options.Jobs, cloneJobs), func(commit revision) error {
		work, err := into.newStagingDir()
		if err != nil {
			return err
		}
		defer os.RemoveAll(work)
		var paths []string
		for _, name := range names[commit] {
			paths = append(paths, missing[name].Path)
		}
		tree := filepath.Join(work, "clone")
		if err := checkOut(ctx, r.options, commit, paths, tree); err != nil {
			return fmt.Errorf("%s cannot be fetched: %w", commit, err)
		}
		var staged []stagedTask
		for i, name := range names[commit] {
			task, err := r.copyTask(ctx, name, filepath.Join(tree, paths[i]), work)
			if err != nil {
				return fmt.Errorf("the task %q, at %s in %s, %w", name, paths[i], commit, err)
			}
			staged = append(staged, task)
		}
		return into.moveIn(ctx, staged...)
	})
}

// copyTask copies a task out of a work tree, where two may share a folder. Its error is worded to follow the task's name.
func (r *repositories) copyTask(ctx context.Context, name, from, work string) (stagedTask, error) {
	if found, err := taskfs.Real(from); err != nil || found != from {
		return stagedTask{}, errors.New("is missing, or lies behind a link")
	}
	if limits := r.options.limits; exceeds(from, limits) {
		return stagedTask{}, fmt.Errorf("has more than %d MiB or %d files", limits.Bytes>>20, limits.Entries)
	}
	dir := filepath.Join(work, rand.Text())
	if err := os.CopyFS(dir, os.DirFS(from)); err != nil {
		return stagedTask{}, fmt.Errorf("cannot be copied: %w", cmp.Or(errors.Unwrap(err), err))
	}
	// The folder's name is random, so a link cannot leave the task and come back into it by name.
	files := taskfs.Open(ctx, dir)
	for _, link := range files.Links(".") {
		if target := files.Resolve(link); target.Outside || target.Kind == taskfs.Missing {
			return stagedTask{}, fmt.Errorf("holds the link %q, which leads out of the task or to nothing", link)
		}
	}
	return hashStaged(ctx, name, dir)
}
