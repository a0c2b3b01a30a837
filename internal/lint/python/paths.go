package python

import (
	"slices"
	"strings"
)

// maxPaths bounds the paths noted in one file, as each is compared with the rest.
const maxPaths = 200

// notePath notes the string at an index, if it is an absolute path.
func (r *reader) notePath(s statement, i int) {
	name := r.content(s[i])
	if len(name) < 2 || name[0] != '/' {
		return
	}
	paths := r.file.Paths
	known := slices.IndexFunc(paths, func(p Path) bool { return p.Name == name })
	if known >= 0 && paths[known].Opened {
		return
	}
	opened := !r.guards.conditional && r.opens(s, i)
	switch {
	case known >= 0 && opened:
		paths[known] = Path{Name: name, Pos: r.position(int(s[i].start)), Opened: true}
	case known < 0 && len(paths) < maxPaths && !strings.ContainsAny(name, " \n\\*?%{}()[]<>|$^:="):
		r.file.Paths = append(paths, Path{Name: name, Pos: r.position(int(s[i].start)), Opened: opened})
	}
}

// opens reports whether the string at an index is read on the spot, with open or through a Path.
func (r *reader) opens(s statement, i int) bool {
	if s.kindAt(i-1) != '(' {
		return false
	}
	switch r.wordAt(s, i-2) {
	case "open":
		hasMode := s.kindAt(i+1) == ',' && s.kindAt(i+2) == plainString
		return s.kindAt(i+1) == ')' || hasMode && strings.HasPrefix(r.content(s[i+2]), "r")
	case "Path":
		return s.kindAt(i+1) == ')' && strings.HasPrefix(r.wordAt(s, i+3), "read_")
	}
	return false
}
