package changed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/git"
)

// repository runs git at the top of a work tree that may have come with the dataset. A
// repository's own config can name programs for git to start, so each such setting is overridden.
type repository struct{ git.Runner }

// openRepository opens the work tree that holds a folder or file.
func openRepository(ctx context.Context, env environ.Env, path string) (*repository, error) {
	dir := path
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		dir = filepath.Dir(path)
	}
	// A partial clone fetches what it lacks, through a program that its config may name.
	runner, err := git.New(env, dir, "GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1")
	if err != nil {
		return nil, err
	}
	// Without this, a file that was only touched would count as changed.
	r := &repository{runner.With("diff.autoRefreshIndex=true")}
	top, err := r.Line(ctx, "rev-parse", "--show-toplevel")
	if err != nil {
		return nil, fmt.Errorf("%s is not in a git repository that git will read; use a clone, or name the tasks with --only-tasks; %w", dir, err)
	}
	below, err := filepath.Rel(top, path)
	if err != nil || !filepath.IsLocal(below) {
		return nil, fmt.Errorf("%s is outside the work tree of its git repository, %s; remove core.worktree", dir, top)
	}
	r.Dir = top
	if err := r.disableFilters(ctx); err != nil {
		return nil, err
	}
	// Nothing in an ignored folder ever differs, so every run would pass without checking a task.
	if _, err := r.Output(ctx, "check-ignore", "--quiet", "--", "./"+below); err == nil && below != "." {
		return nil, fmt.Errorf("the git repository %s ignores %s, and so knows no change to it; "+
			"commit the dataset, or name the tasks with --only-tasks", top, below)
	}
	return r, nil
}

// disableFilters keeps git from passing the work tree's files through the programs of any filter.
// A file that needs one, as those of Git LFS do, then counts as changed once it has been touched.
func (r *repository) disableFilters(ctx context.Context) error {
	keys, err := r.List(ctx, "config", "--list", "--name-only", "-z")
	if err != nil {
		return err
	}
	for _, key := range keys {
		if !strings.HasPrefix(key, "filter.") {
			continue
		}
		if strings.Contains(key, "=") {
			return fmt.Errorf("git's config has the setting %q, which cannot be switched off; remove it", key)
		}
		r.Runner = r.With(key + "=")
	}
	return nil
}

// superproject opens the repository of which this one is a submodule. It returns nil if there is none.
func (r *repository) superproject(ctx context.Context, env environ.Env) (*repository, error) {
	dir, err := r.Line(ctx, "rev-parse", "--show-superproject-working-tree")
	if err != nil {
		return nil, err
	}
	if dir != "" {
		return openRepository(ctx, env, dir)
	}
	// git also prints no superproject if it refuses to read it, as when another user owns it. Opening the superproject gives
	// the user that error.
	gitDir, err := r.Line(ctx, "rev-parse", "--absolute-git-dir")
	if top, _, isSubmodule := strings.Cut(gitDir, "/.git/modules/"); isSubmodule && strings.HasPrefix(r.Dir, top+"/") {
		return openRepository(ctx, env, top)
	}
	return nil, err
}

// submodules lists the paths of the submodules, from the top.
func (r *repository) submodules(ctx context.Context) ([]string, error) {
	entries, err := r.List(ctx, "ls-files", "-z", "--stage")
	var paths []string
	for _, entry := range entries {
		if facts, path, _ := strings.Cut(entry, "\t"); strings.HasPrefix(facts, "160000 ") {
			paths = append(paths, path)
		}
	}
	return paths, err
}

// objectID returns the id of what a revision names, or "" if this clone does not have it.
func (r *repository) objectID(ctx context.Context, revision string) string {
	id, _ := r.Line(ctx, "rev-parse", "--verify", "--quiet", revision)
	return id
}

// errNoSuchRef means that a repository has its whole history, and the ref is not in it.
var errNoSuchRef = errors.New("the repository has no such branch, tag or commit")

// mergeBase returns the id of the last commit that HEAD and ref have in common.
func (r *repository) mergeBase(ctx context.Context, ref string) (string, error) {
	commit := r.objectID(ctx, ref+"^{commit}")
	if commit == "" {
		return "", r.missingHistory(ctx, errNoSuchRef, "fetch it, or name another, such as origin/main")
	}
	base, err := r.Line(ctx, "merge-base", commit, "HEAD")
	if refused, ok := errors.AsType[*git.Error](err); ok && refused.Status == 1 {
		return "", r.missingHistory(ctx, errors.New("it has no commit in common with HEAD"), "name the branch that this one started from")
	}
	return base, err
}

// missingHistory explains a commit that cannot be found. In CI, the cause is nearly always a shallow clone.
func (r *repository) missingHistory(ctx context.Context, fault error, remedy string) error {
	shallow, err := r.Line(ctx, "rev-parse", "--is-shallow-repository")
	if err != nil {
		return err
	}
	if shallow == "true" {
		return errors.New(r.Dir + " is a shallow clone, and " + fault.Error() + "; fetch that branch and the whole history " +
			"(`git fetch --unshallow`; `fetch-depth: 0` on GitHub, `GIT_DEPTH: 0` on GitLab)")
	}
	return fmt.Errorf("%w; %s", fault, remedy)
}

// changes lists the paths that differ from a commit. A submodule is one path, which is listed if it is at another commit.
func (r *repository) changes(ctx context.Context, base string) ([]string, error) {
	// Looking into a submodule's work tree would start a git that obeys the submodule's own config.
	tracked, err := r.List(ctx, "diff", "--name-only", "-z", "--no-renames", "--no-relative",
		"--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty", base, "--")
	if err != nil {
		return nil, err
	}
	untracked, err := r.List(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	return append(tracked, untracked...), err
}
