// Package taskfs reads a task's folder, which is untrusted: it never leaves
// the folder, never opens a pipe or a device, and reads each file once however
// many checks and digests need it. The folder is a directory, or is held in
// memory, as a task is that comes in a tar.
package taskfs

import (
	"context"
	"io"
	"io/fs"
	"path"
	"slices"
	"sort"
	"strings"
	"time"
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
	// Path is absolute and free of links. The files may be in memory, so call OnDisk for a path that can be opened.
	Path string
	// Slot, if set, is given up while a large file is read.
	Slot Slot

	ctx   context.Context
	store store
	top   node
	// retained counts the bytes of the files that are kept, and entries the names that were listed.
	retained int
	entries  int
}

// store is where a folder's entries lie. It is asked only for clean paths that its own listings showed.
type store interface {
	list(dir string) ([]node, error)
	open(file string) (io.ReadCloser, Info, error)
	stat(rel string) (Info, error)
	readLink(link string) (string, error)
	// canFollow reports whether the system finds anything at the end of a link. In memory it is always false.
	canFollow(link string) bool
	// release frees what can be read again.
	release()
}

// Info describes an entry. A link is not followed.
type Info struct {
	Mode     fs.FileMode
	Size     int64
	Modified time.Time
}

// Slot is the right to use a CPU, which a task gives up while it waits.
type Slot interface {
	Release()
	Acquire()
}

// node is an entry of a directory, and what has been learnt about it.
type node struct {
	// Path leads to it from the top of the folder.
	Path     string
	kind     Kind
	listed   bool
	kept     bool   // content holds all of the file
	children []node // by path
	listErr  error
	scan     *Scan
	content  string
}

// Open returns a view of the directory at path. Reading stops when ctx ends.
func Open(ctx context.Context, path string) *Folder {
	return newFolder(ctx, path, &directory{path: path, prefix: path + "/"})
}

func newFolder(ctx context.Context, path string, files store) *Folder {
	return &Folder{Path: path, ctx: ctx, store: files, top: node{Path: ".", kind: Dir}}
}

// Reopen returns another view of the same files, with nothing listed or read yet. Any goroutine may call it.
func (f *Folder) Reopen(ctx context.Context) *Folder { return newFolder(ctx, f.Path, f.store) }

// StopWith makes reading stop when ctx ends, in place of the context that the folder was opened with.
func (f *Folder) StopWith(ctx context.Context) { f.ctx = ctx }

// Release forgets listings and contents, so that a task that must wait holds little memory.
func (f *Folder) Release() {
	f.top = node{Path: ".", kind: Dir}
	f.retained, f.entries = 0, 0
	f.store.release()
}

const (
	// smallFolder is the memory that a task may hold while it waits for something brief.
	smallFolder = 32 << 10
	// entrySize is about the memory of a node with its path and scan.
	entrySize = 200
)

// Trim is Release, except that a small folder keeps what it knows, which is cheaper than reading it again.
func (f *Folder) Trim() {
	if f.retained+f.entries*entrySize > smallFolder {
		f.Release()
	} else {
		f.store.release()
	}
}

// Abs returns the absolute form of a path in the folder.
func (f *Folder) Abs(rel string) string {
	if rel == "" || rel == "." {
		return f.Path
	}
	return strings.TrimSuffix(f.Path, "/") + "/" + rel
}

func (f *Folder) list(dir *node) ([]node, error) {
	if !dir.listed {
		dir.listed = true
		dir.children, dir.listErr = f.store.list(dir.Path)
		f.entries += len(dir.children)
		slices.SortFunc(dir.children, func(a, b node) int { return strings.Compare(a.Path, b.Path) })
	}
	return dir.children, dir.listErr
}

// descend returns what is at a clean path, following no link. With an error, it returns the last
// entry that it reached. Names come from listings, so case matters here as it will on the cluster.
func (f *Folder) descend(rel string) (*node, error) {
	current := &f.top
	for done := 0; rel != "." && done < len(rel); {
		if current.kind != Dir {
			return current, fs.ErrNotExist
		}
		children, err := f.list(current)
		if err != nil {
			return current, err
		}
		name, _, _ := strings.Cut(rel[done:], "/")
		next := rel[:done+len(name)]
		i := sort.Search(len(children), func(i int) bool { return children[i].Path >= next })
		if i == len(children) || children[i].Path != next {
			return current, fs.ErrNotExist
		}
		current, done = &children[i], len(next)+1
	}
	return current, nil
}

// Kind returns what is at a clean path, following no link.
func (f *Folder) Kind(rel string) Kind {
	if e, err := f.descend(rel); err == nil {
		return e.kind
	}
	return Missing
}

// IsFile reports whether rel leads to a regular file in the folder.
func (f *Folder) IsFile(rel string) bool { return f.Resolve(rel).Kind == File }

// IsDir reports whether rel leads to a directory in the folder.
func (f *Folder) IsDir(rel string) bool { return f.Resolve(rel).Kind == Dir }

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
