//go:build !linux

package taskfs

import (
	"io/fs"
	"os"
)

// keepAccessTime is no flag at all: only Linux has O_NOATIME.
const keepAccessTime = 0

// readEntries lists an open directory, and closes it.
func readEntries(fd int, path string) ([]node, error) {
	dir := os.NewFile(uintptr(fd), path)
	defer dir.Close()
	listing, err := dir.ReadDir(-1)
	entries := make([]node, len(listing))
	for i, each := range listing {
		entries[i] = node{name: each.Name(), kind: kindOf(each.Type())}
	}
	return entries, err
}

func kindOf(mode fs.FileMode) Kind {
	switch {
	case mode.IsRegular():
		return File
	case mode.IsDir():
		return Dir
	case mode&fs.ModeSymlink != 0:
		return Link
	}
	return Special
}
