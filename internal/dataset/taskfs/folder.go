// Package taskfs reads a task's folder, which is untrusted: it never leaves
// the folder, never opens a pipe or a device, and reads each file once however
// many checks and digests need it.
package taskfs

import (
	"context"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// Kind is the type of a directory entry.
type Kind uint8

// The kinds of entry.
const (
	Missing Kind = iota
	File
	Dir
	Link
	Special
)

// Folder is a view of one directory tree. Paths are relative to it, with
// slashes. A Folder is not safe for concurrent use.
type Folder struct {
	// Path is absolute and free of links.
	Path string
	// Slow, if set, runs the reading of each large file.
	Slow func(read func())

	ctx      context.Context
	top      entry
	retained int
	contexts map[string]string
}

// entry is a name in a directory, and what has been learnt about it.
type entry struct {
	name     string
	kind     Kind
	listed   bool
	children []entry // by name
	listErr  error
	scan     *scan
	content  []byte
}

// Open returns a view of the directory at path. Reading stops when ctx ends.
func Open(ctx context.Context, path string) *Folder {
	return &Folder{Path: path, ctx: ctx, top: entry{kind: Dir}}
}

// Release forgets listings and contents, so that a task that must wait holds little memory.
func (f *Folder) Release() { f.top, f.retained = entry{kind: Dir}, 0 }

// Abs returns the absolute form of a path in the folder.
func (f *Folder) Abs(rel string) string {
	if rel == "" || rel == "." {
		return f.Path
	}
	return f.Path + "/" + rel
}

func (f *Folder) list(dir *entry, rel string) ([]entry, error) {
	if !dir.listed {
		dir.listed = true
		dir.children, dir.listErr = readDir(f.Abs(rel))
		slices.SortFunc(dir.children, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	}
	return dir.children, dir.listErr
}

// find returns the entry at a clean path without following any link. Names
// come from listings, so case matters here as it will on the cluster.
func (f *Folder) find(rel string) (*entry, error) {
	current := &f.top
	for done := 0; rel != "." && done < len(rel); {
		name, _, _ := strings.Cut(rel[done:], "/")
		if current.kind != Dir {
			return nil, fs.ErrNotExist
		}
		children, err := f.list(current, rel[:max(done-1, 0)])
		if err != nil {
			return nil, err
		}
		i, found := slices.BinarySearchFunc(children, name, func(e entry, name string) int { return strings.Compare(e.name, name) })
		if !found {
			return nil, fs.ErrNotExist
		}
		current, done = &children[i], done+len(name)+1
	}
	return current, nil
}

// Kind returns what is at a clean path, following no link.
func (f *Folder) Kind(rel string) Kind {
	if e, err := f.find(rel); err == nil {
		return e.kind
	}
	return Missing
}

// IsFile reports whether rel leads to a regular file in the folder.
func (f *Folder) IsFile(rel string) bool { return f.Resolve(rel).Kind == File }

// IsDir reports whether rel leads to a directory in the folder.
func (f *Folder) IsDir(rel string) bool { return f.Resolve(rel).Kind == Dir }

// located is an entry with its path.
type located struct {
	path string
	*entry
}

// below appends everything under dir to all, links not followed. A directory
// that cannot be listed is among them, with its listErr set.
func (f *Folder) below(all []located, dir located) []located {
	if dir.kind != Dir {
		return all
	}
	children, _ := f.list(dir.entry, dir.path)
	for i := range children {
		child := located{children[i].name, &children[i]}
		if dir.path != "." {
			child.path = dir.path + "/" + child.name
		}
		all = f.below(append(all, child), child)
	}
	return all
}

// tree returns everything under a directory, sorted by whole path as the digests need.
func (f *Folder) tree(rel string) ([]located, error) {
	dir, err := f.find(rel)
	if err != nil {
		return nil, err
	}
	all := f.below(nil, located{rel, dir})
	for _, each := range append(all, located{rel, dir}) {
		if each.listErr != nil {
			return nil, &fs.PathError{Op: "list", Path: each.path, Err: each.listErr}
		}
	}
	sortByPath(all)
	return all, nil
}

func sortByPath(all []located) {
	slices.SortFunc(all, func(a, b located) int { return strings.Compare(a.path, b.path) })
}

// Links returns the links below a directory.
func (f *Folder) Links(rel string) []string {
	all, _ := f.tree(rel) // the content hash reports what cannot be listed
	var links []string
	for _, each := range all {
		if each.kind == Link {
			links = append(links, each.path)
		}
	}
	return links
}

// Rel returns the part of a clean path below dir, and whether it is in or equal to dir.
func Rel(dir, target string) (string, bool) {
	switch dir {
	case target:
		return ".", true
	case ".":
		return target, !path.IsAbs(target)
	}
	return strings.CutPrefix(target, strings.TrimSuffix(dir, "/")+"/")
}
