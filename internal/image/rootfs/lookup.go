package rootfs

import (
	"errors"
	"io/fs"
	"path"
	"strings"
)

var (
	// ErrLoop means that a path's links do not end.
	ErrLoop = errors.New("too many levels of symbolic links")
	// ErrUnknown means that a path leads to or through an Unknown entry.
	ErrUnknown = errors.New("content unknown")
)

// Additions returns what is put at a path after a container has been created. The path has no links in it.
// A folder merges with what the image has there, and any other entry replaces it.
type Additions func(path string) (Entry, bool)

// With returns the image's tree with additions, which Lookup sees and Root does not.
func (t *Tree) With(additions Additions) *Tree {
	return &Tree{root: t.root, layers: t.layers, additions: additions}
}

// Found is where a path leads.
type Found struct {
	Node
	// Path is absolute, and has no links in it.
	Path string
}

// Lookup follows a path from the root as the kernel would for user, with every link in it.
//
// Its errors are fs.ErrNotExist, fs.ErrPermission, ErrLoop and ErrUnknown. With
// the second, Found is the folder that user may not enter. With the others it has
// only a Path, which is where the entry would be.
func (t *Tree) Lookup(name string, user User) (Found, error) {
	// trail leads from the root to the current entry.
	trail := []Found{{*t.root, "/"}}
	links := 0
	for rest, steps := name, 0; rest != ""; steps++ {
		here := trail[len(trail)-1]
		unreached := func() Found { return Found{Path: path.Join(here.Path, rest)} }
		part, after, isFolder := strings.Cut(rest, "/")
		switch {
		case links > maxLinks || steps > maxPath:
			return unreached(), ErrLoop
		case !here.Allows(user, Execute):
			return here, fs.ErrPermission
		case part == "" || part == ".":
			rest = after
			continue
		case part == "..":
			trail = trail[:max(len(trail)-1, 1)]
			rest = after
			continue
		}

		child, exists := t.child(here, part)
		switch {
		case !exists || child.Kind == Symlink && child.Data == "":
			return unreached(), fs.ErrNotExist
		case child.Kind == Unknown:
			return unreached(), ErrUnknown
		case child.Kind == Symlink:
			links++
			if path.IsAbs(child.Data) {
				trail = trail[:1]
			}
			rest = child.Data + rest[len(part):]
		case isFolder && child.Kind != Dir:
			return unreached(), fs.ErrNotExist
		default:
			trail = append(trail, child)
			rest = after
		}
	}
	return trail[len(trail)-1], nil
}

func (t *Tree) child(dir Found, name string) (Found, bool) {
	node, exists := dir.Child(name)
	child := Found{node, path.Join(dir.Path, name)}
	if t.additions == nil {
		return child, exists
	}
	added, isAdded := t.additions(child.Path)
	merges := exists && added.Kind == Dir && (node.Kind == Dir || node.Kind == Symlink)
	if !isAdded || merges {
		return child, exists
	}
	return Found{Node{Entry: added}, child.Path}, true
}
