// Package changed asks git which files of a dataset differ from an earlier commit.
//
// Neither the ref nor the repository is trusted: git is given no chance to
// take the ref for an option, to start another program, or to use the network.
package changed

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gym-prepare/gym/internal/environ"
)

// Files is what differs between a work tree and the merge base of its HEAD with a ref.
// Its methods take absolute paths that are free of links.
type Files struct {
	git *git
	// base is the id of the merge base.
	base string
	// changed holds each path that git lists. A submodule or a nested repository is one path.
	changed map[string]bool
	// holders holds every folder above those paths.
	holders map[string]bool
}

// Since compares the repository that holds dir with its merge base with ref. Uncommitted and
// untracked files count, but not those that git ignores. A renamed file counts under both names.
func Since(ctx context.Context, env environ.Env, dir, ref string) (*Files, error) {
	g, err := openRepository(ctx, env, dir)
	if err != nil {
		return nil, err
	}
	base, err := g.mergeBase(ctx, ref)
	if err != nil {
		return nil, err
	}
	// Looking into a submodule's work tree would start a git that obeys the submodule's own config.
	tracked, err := g.list(ctx, "diff", "--name-only", "-z", "--no-renames", "--no-relative",
		"--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty", base, "--")
	if err != nil {
		return nil, err
	}
	untracked, err := g.list(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	if err != nil {
		return nil, err
	}
	files := &Files{git: g, base: base, changed: map[string]bool{}, holders: map[string]bool{}}
	for _, name := range slices.Concat(tracked, untracked) {
		files.add(filepath.Join(g.dir, name))
	}
	return files, nil
}

// openRepository returns a git that runs at the top of the work tree that holds dir.
func openRepository(ctx context.Context, env environ.Env, dir string) (*git, error) {
	g, err := newGit(env, dir)
	if err != nil {
		return nil, err
	}
	top, err := g.line(ctx, "rev-parse", "--show-toplevel")
	if err != nil {
		return nil, fmt.Errorf("%s is not in a git repository that git will read (%w); "+
			"use a clone, or name the tasks with --only-tasks", dir, err)
	}
	below, err := filepath.Rel(top, dir)
	if err != nil || !filepath.IsLocal(below) {
		return nil, fmt.Errorf("%s is outside the work tree of its git repository, %s; remove core.worktree", dir, top)
	}
	g.dir = top
	if err := g.disableFilters(ctx); err != nil {
		return nil, err
	}
	// Nothing in an ignored folder ever differs, so every run would pass without checking a task.
	if _, err := g.output(ctx, "check-ignore", "--quiet", "--", "./"+below); err == nil && below != "." {
		return nil, fmt.Errorf("the git repository %s ignores %s, and so knows no change to it; "+
			"commit the dataset, or name the tasks with --only-tasks", top, below)
	}
	return g, nil
}

// mergeBase returns the id of the last commit that HEAD and ref have in common.
func (g *git) mergeBase(ctx context.Context, ref string) (string, error) {
	if strings.HasPrefix(ref, "-") || strings.HasPrefix(ref, "^") {
		return "", errors.New("that is not a git ref; name a branch, a tag or a commit, such as origin/main")
	}
	commit, err := g.line(ctx, "rev-parse", "--verify", "--quiet", ref+"^{commit}")
	if err != nil {
		return "", g.missingHistory(ctx, "the repository has no such branch, tag or commit",
			"fetch it, or name another, such as origin/main")
	}
	base, err := g.line(ctx, "merge-base", commit, "HEAD")
	if answeredNo(err) {
		return "", g.missingHistory(ctx, "it has no commit in common with HEAD", "name the branch that this one started from")
	}
	return base, err
}

// missingHistory explains a commit that cannot be found. In CI, the cause is nearly always a shallow clone.
func (g *git) missingHistory(ctx context.Context, fault, remedy string) error {
	shallow, err := g.line(ctx, "rev-parse", "--is-shallow-repository")
	if err != nil {
		return err
	}
	if shallow == "true" {
		fault = "this is a shallow clone, and " + fault
		remedy = "fetch that branch and the whole history (`git fetch --unshallow`; " +
			"`fetch-depth: 0` on GitHub, `GIT_DEPTH: 0` on GitLab)"
	}
	return errors.New(fault + "; " + remedy)
}

func (f *Files) add(path string) {
	f.changed[path] = true
	for dir := filepath.Dir(path); !f.holders[dir]; dir = filepath.Dir(dir) {
		f.holders[dir] = true
	}
}

// Touch reports whether the file or folder at path differs, or anything below it.
func (f *Files) Touch(path string) bool {
	if f.holders[path] {
		return true
	}
	// The path may lie in a submodule, of which git lists only the top.
	for !f.changed[path] && path != filepath.Dir(path) {
		path = filepath.Dir(path)
	}
	return f.changed[path]
}

// Before returns what a file held at the merge base. It returns nil if the
// file was not there, cannot be had from this clone, or was larger than limit.
func (f *Files) Before(ctx context.Context, path string, limit int64) []byte {
	name, err := filepath.Rel(f.git.dir, path)
	if err != nil {
		return nil
	}
	object := f.base + ":" + name
	sizeText, err := f.git.line(ctx, "cat-file", "-s", object)
	if err != nil {
		return nil
	}
	size, err := strconv.ParseInt(sizeText, 10, 64)
	if err != nil || size > limit {
		return nil
	}
	content, _ := f.git.output(ctx, "cat-file", "blob", object) // nil on an error, as promised
	return content
}
