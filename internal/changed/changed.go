// Package changed asks git which files of a dataset differ from an earlier commit.
//
// Neither the ref nor the repository is trusted: git is given no chance to
// take the ref for an option, to start another program, or to use the network.
package changed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/environ"
)

// Files is what differs between a work tree and the merge base of its HEAD with a ref.
// Its methods take absolute paths that are free of links.
type Files struct {
	env environ.Env
	// dataset is the folder or file that was asked about. Only the submodules above and below it are looked into.
	dataset     string
	comparisons []*comparison
}

// comparison is what differs between one repository's work tree and one commit.
type comparison struct {
	repository *repository
	base       string
	// changed holds each path that git lists. A nested repository that was not looked into is one path.
	changed map[string]bool
	// parents holds every folder above those paths.
	parents map[string]bool
}

// Since compares the repository that holds a folder or file with its merge base with ref. Uncommitted and
// untracked files count, but not those that git ignores. A renamed file counts under both names.
//
// If the dataset is in a submodule, the superproject may have moved that to another commit, which a comparison
// inside the submodule would not show. So each enclosing repository that knows ref is compared too.
func Since(ctx context.Context, env environ.Env, dataset, ref string) (*Files, error) {
	if strings.HasPrefix(ref, "-") || strings.HasPrefix(ref, "^") {
		return nil, errors.New("that is not a git ref; name a branch, a tag or a commit, such as origin/main")
	}
	f := &Files{env: env, dataset: dataset}
	r, err := openRepository(ctx, env, dataset)
	if err != nil {
		return nil, err
	}
	for {
		outer, err := r.superproject(ctx, env)
		if err != nil {
			return nil, err
		}
		base, err := r.mergeBase(ctx, ref)
		switch {
		case err == nil:
			err = f.compare(ctx, r, base)
		// CI clones a submodule without its branches, and the superproject's answer is then enough.
		case outer != nil:
			err = nil
		// Only the submodule knows ref. Its answer is enough if it found a change; otherwise the superproject might hide one.
		case errors.Is(err, errNoSuchRef) && f.Touch(dataset):
			err = nil
		case len(f.comparisons) > 0:
			err = fmt.Errorf("the dataset is in a submodule of %s, which may have moved it; %w", r.Dir, err)
		}
		if err != nil {
			return nil, err
		}
		if outer == nil {
			return f, nil
		}
		r = outer
	}
}

// compare adds what differs in a repository from a commit, and in its submodules from where that commit had them.
func (f *Files) compare(ctx context.Context, r *repository, base string) error {
	names, err := r.changes(ctx, base)
	if err != nil {
		return err
	}
	submodules, err := r.submodules(ctx)
	if err != nil {
		return err
	}
	for _, name := range submodules {
		inner, innerBase, err := f.openSubmodule(ctx, r, base, name)
		if err != nil {
			return err
		}
		if innerBase == "" {
			continue
		}
		if err := f.compare(ctx, inner, innerBase); err != nil {
			return err
		}
		names = slices.DeleteFunc(names, func(listed string) bool { return listed == name })
	}
	c := &comparison{repository: r, base: base, changed: map[string]bool{}, parents: map[string]bool{}}
	for _, name := range names {
		c.add(filepath.Join(r.Dir, name))
	}
	f.comparisons = append(f.comparisons, c)
	return nil
}

// openSubmodule returns a submodule, and the commit at which base had it. The commit is
// empty if the submodule has no bearing on the dataset, is not checked out, is new, or lacks that commit.
func (f *Files) openSubmodule(ctx context.Context, r *repository, base, name string) (*repository, string, error) {
	dir := filepath.Join(r.Dir, name)
	_, above := taskfs.Rel(dir, f.dataset)
	_, below := taskfs.Rel(f.dataset, dir)
	if gitDir, _ := os.Lstat(filepath.Join(dir, ".git")); gitDir == nil || !above && !below {
		return nil, "", nil
	}
	inner, err := openRepository(ctx, f.env, dir)
	pinned := r.objectID(ctx, base+":"+name)
	if err != nil || inner.Dir != dir || pinned == "" {
		return nil, "", err
	}
	return inner, inner.objectID(ctx, pinned+"^{commit}"), nil
}

// Touch reports whether the file or folder at path differs, or anything below it.
func (f *Files) Touch(path string) bool {
	return slices.ContainsFunc(f.comparisons, func(c *comparison) bool { return c.touches(path) })
}

// Before returns what a file held at each commit from which it differs. A content is
// nil if the file was not there, cannot be had from this clone, or was larger than limit.
func (f *Files) Before(ctx context.Context, path string, limit int64) [][]byte {
	var contents [][]byte
	for _, c := range f.comparisons {
		if c.touches(path) {
			contents = append(contents, c.before(ctx, path, limit))
		}
	}
	return contents
}

func (c *comparison) add(path string) {
	c.changed[path] = true
	for dir := filepath.Dir(path); !c.parents[dir]; dir = filepath.Dir(dir) {
		c.parents[dir] = true
	}
}

func (c *comparison) touches(path string) bool {
	if c.parents[path] {
		return true
	}
	// The path may lie in a nested repository, of which git lists only the top.
	for !c.changed[path] && path != filepath.Dir(path) {
		path = filepath.Dir(path)
	}
	return c.changed[path]
}

func (c *comparison) before(ctx context.Context, path string, limit int64) []byte {
	name, _ := taskfs.Rel(c.repository.Dir, path)
	object := c.base + ":" + name
	sizeText, err := c.repository.Line(ctx, "cat-file", "-s", object)
	if err != nil {
		return nil
	}
	size, err := strconv.ParseInt(sizeText, 10, 64)
	if err != nil || size > limit {
		return nil
	}
	content, _ := c.repository.Output(ctx, "cat-file", "blob", object) // nil on an error, as promised
	return content
}
