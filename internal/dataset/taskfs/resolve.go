package taskfs

import (
	"io/fs"
	"path"
	"path/filepath"
	"strings"
)

// Target is where a path leads once its links are followed.
type Target struct {
	// Path is clean: relative to the folder, or absolute if Outside.
	Path string
	// Kind is Missing if Outside, since nothing outside is looked at.
	Kind    Kind
	Outside bool
	// Links lists the links that were followed, AbsoluteLink the first with an absolute target.
	Links        []string
	AbsoluteLink string
	// IsLink is set if the path's own last part is a link.
	IsLink bool
	// ClimbsFromNothing is set if a ".." follows something in the folder that is not a directory.
	// The system finds nothing at such a path, though Path is where it would lead.
	ClimbsFromNothing bool

	// strays is set if the path goes outside the folder on its way, or goes on from something that is not a directory.
	strays bool
}

// maxLinks is where Linux gives up on a chain of links.
const maxLinks = 40

// maxPath is longer than any path that the system accepts.
const maxPath = 4096

// Resolve follows a path, relative to the folder or absolute. Parts of it
// that lie outside the folder are taken as written.
func (f *Folder) Resolve(name string) Target {
	if len(name) > maxPath {
		return Target{Path: name}
	}
	// Nearly every path is plain, and meets no link.
	if fs.ValidPath(name) {
		if last, err := f.descend(name); last.kind != Link && err == nil {
			return Target{Path: name, Kind: last.kind}
		} else if last.kind != Link {
			return Target{Path: name}
		}
	}
	var target Target
	current := f.Path
	if path.IsAbs(name) {
		current = "/"
	}
	for pending := strings.Split(name, "/"); len(pending) > 0; {
		if from, inside := Rel(f.Path, current); !inside || f.Kind(from) != Dir {
			target.strays = true
			target.ClimbsFromNothing = target.ClimbsFromNothing || inside && pending[0] == ".."
		}
		next := step(current, pending[0])
		pending = pending[1:]
		rel, inside := Rel(f.Path, next)
		if !inside || f.Kind(rel) != Link {
			current = next
			continue
		}
		target.IsLink = target.IsLink || len(pending) == 0
		target.Links = append(target.Links, rel)
		text, err := f.store.readLink(rel)
		if err != nil || len(target.Links) > maxLinks {
			target.Path = rel
			return target
		}
		if path.IsAbs(text) {
			current = "/"
			if target.AbsoluteLink == "" {
				target.AbsoluteLink = rel
			}
		}
		pending = append(strings.Split(text, "/"), pending...)
	}
	rel, inside := Rel(f.Path, current)
	if !inside {
		target.Path, target.Outside = current, true
		return target
	}
	target.Path, target.Kind = rel, f.Kind(rel)
	return target
}

// Follow is Resolve for a clean, relative path that is likely to be absent, for which it is much cheaper.
// It takes a path through a link to a folder for absent, as Gym refuses such links.
func (f *Folder) Follow(rel string) Target {
	kind := f.Kind(rel)
	if kind == Link {
		return f.Resolve(rel)
	}
	return Target{Path: rel, Kind: kind}
}

// step is path.Join for a clean directory and one name, which it need not scan again.
func step(dir, name string) string {
	switch name {
	case "", ".":
		return dir
	case "..":
		return dir[:max(strings.LastIndexByte(dir, '/'), 1)]
	}
	return strings.TrimSuffix(dir, "/") + "/" + name
}

// Real returns the absolute path with its links resolved, as Open needs it.
func Real(name string) (string, error) {
	abs, err := filepath.Abs(name)
	if err == nil {
		abs, err = filepath.EvalSymlinks(abs)
	}
	return abs, err
}

// Future is Real for a path that may not exist yet. Its last part is kept as it is, even if it is a link.
func Future(name string) (string, error) {
	name, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	for dir := filepath.Dir(name); ; dir = filepath.Dir(dir) {
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			return filepath.Join(resolved, strings.TrimPrefix(name, dir)), nil
		}
	}
}
