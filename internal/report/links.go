package report

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// maxLinks ends the search in a loop of links, which the system will refuse to follow anyway.
const maxLinks = 255

// LinkFrom returns a link inside the dataset at root that could send the output's files
// elsewhere, or "" if there is none. Both workDir and root are absolute and free of links.
func (o Output) LinkFrom(root, workDir string) string {
	dir := workDir
	if filepath.IsAbs(o.Dir) {
		dir = "/"
	}
	// The path is followed as the system would, since a link of the user's own may lead into the dataset.
	names := strings.Split(o.Dir, "/")
	for followed := 0; len(names) > 0 && followed < maxLinks; {
		next := filepath.Join(dir, names[0])
		names = names[1:]
		target, err := os.Readlink(next)
		if err != nil { // it is no link, or is yet to be made
			dir = next
			continue
		}
		if holds(root, next) {
			return next
		}
		followed++
		if filepath.IsAbs(target) {
			dir = "/"
		}
		names = append(strings.Split(target, "/"), names...)
	}
	if !holds(root, dir) {
		return ""
	}
	// The logs of builds and trials go into folders below it.
	return firstLink(dir)
}

func holds(dir, path string) bool {
	below, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(below)
}

func firstLink(dir string) string {
	link := ""
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error { // it returns no error but ours
		if entry != nil && entry.Type()&fs.ModeSymlink != 0 {
			link = path
			return filepath.SkipAll
		}
		return nil
	})
	return link
}
