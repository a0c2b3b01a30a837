package taskfs

import (
	"io/fs"
	"slices"
	"strings"
)

// usualEntries is room for the entries of most folders.
const usualEntries = 16

// Entry is a file, folder or link that a listing showed.
type Entry struct{ *node }

// Kind returns the entry's type. A link is not followed.
func (e Entry) Kind() Kind { return e.kind }

// ListError says why a folder could not be listed, if that was tried.
func (e Entry) ListError() error { return e.listErr }

// Entry returns the entry at a clean path, following no link.
func (f *Folder) Entry(rel string) (Entry, error) {
	found, err := f.descend(rel)
	if err != nil {
		return Entry{}, err
	}
	return Entry{found}, nil
}

// Top returns the entries directly in the folder, by name.
func (f *Folder) Top() ([]Entry, error) {
	children, err := f.list(&f.top)
	entries := make([]Entry, len(children))
	for i := range children {
		entries[i] = Entry{&children[i]}
	}
	return entries, err
}

// AppendBelow appends everything under dir to all, and follows no link. A
// directory that cannot be listed is among them, with its ListError.
func (f *Folder) AppendBelow(all []Entry, dir Entry) []Entry {
	if dir.kind != Dir {
		return all
	}
	children, _ := f.list(dir.node)
	for i := range children {
		child := Entry{&children[i]}
		all = f.AppendBelow(append(all, child), child)
	}
	return all
}

// Tree returns everything under a directory, sorted by whole path.
func (f *Folder) Tree(rel string) ([]Entry, error) {
	dir, err := f.Entry(rel)
	if err != nil {
		return nil, err
	}
	all := f.AppendBelow(append(make([]Entry, 0, usualEntries), dir), dir)
	for _, entry := range all {
		if entry.listErr != nil {
			return nil, &fs.PathError{Op: "list", Path: entry.Path, Err: entry.listErr}
		}
	}
	SortByPath(all[1:])
	return all[1:], nil
}

// SortByPath puts entries in the order of Gym's digests, in which a.txt precedes a/b.txt.
func SortByPath(entries []Entry) {
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
}

// Links returns the links below a directory.
func (f *Folder) Links(rel string) []string {
	all, _ := f.Tree(rel) // the content hash reports what cannot be listed
	var links []string
	for _, entry := range all {
		if entry.kind == Link {
			links = append(links, entry.Path)
		}
	}
	return links
}

// FilesBelow returns the sorted paths of the files and links below a directory,
// without the names that Gym ignores. It returns none if the directory cannot be listed.
func (f *Folder) FilesBelow(rel string) []string {
	all, _ := f.Tree(rel) // the content hash reports what cannot be listed
	var paths []string
	for _, each := range all {
		if (each.kind == File || each.kind == Link) && !Ignored(each.Path) {
			paths = append(paths, each.Path)
		}
	}
	return paths
}

// Ignored reports whether Gym passes over a path for one of its names, both
// when it hashes a task and when it uploads a folder.
func Ignored(rel string) bool {
	for name := range strings.SplitSeq(rel, "/") {
		if name == "__pycache__" || name == ".DS_Store" || strings.HasSuffix(name, "~") ||
			strings.HasSuffix(name, ".pyc") || strings.HasSuffix(name, ".swp") || strings.HasSuffix(name, ".swo") {
			return true
		}
	}
	return false
}

// Stat describes an entry.
func (f *Folder) Stat(entry Entry) (Info, error) {
	if entry.scan != nil {
		return entry.scan.Info, nil
	}
	return f.store.stat(entry.Path)
}

// LinkText returns what a link says.
func (f *Folder) LinkText(link Entry) (string, error) { return f.store.readLink(link.Path) }

// Dangles reports whether the system fails to follow a link that Resolve keeps
// inside the folder. Resolve takes "absent/../a" and "file/" as written, and the system does not.
func (f *Folder) Dangles(link Entry) bool {
	return f.Resolve(link.Path).strays && !f.store.canFollow(link.Path)
}
