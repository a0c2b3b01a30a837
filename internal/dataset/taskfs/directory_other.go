//go:build !linux

package taskfs

import "os"

// keepAccessTime is no flag at all: only Linux has O_NOATIME.
const keepAccessTime = 0

// readEntries lists an open directory whose entries' paths start with prefix, and closes it.
func (d *directory) readEntries(fd int, prefix string) ([]node, error) {
	dir := os.NewFile(uintptr(fd), d.abs(prefix))
	defer dir.Close()
	listing, err := dir.ReadDir(-1)
	entries := make([]node, len(listing))
	for i, each := range listing {
		entries[i] = node{Path: prefix + each.Name(), kind: kindOf(each.Type())}
	}
	return entries, err
}
