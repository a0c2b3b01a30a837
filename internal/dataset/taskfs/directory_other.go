//go:build !linux

package taskfs

import "os"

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
