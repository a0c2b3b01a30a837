// Package rootfs shows the files of a container image without unpacking it.
//
// Each layer is streamed once into an Index of its names, modes, owners, links
// and checksums. A Tree stacks an image's indexes and resolves paths as the kernel would
// inside a container; no path is ever looked up on this machine. A Store gets
// both from a registry or from the cache.
package rootfs

import (
	"debug/elf"
	"io/fs"
	"slices"
)

// Kind is the type of an entry.
type Kind uint8

// The kinds of entry.
const (
	File Kind = iota
	Dir
	Symlink
	// Special is a device or a pipe.
	Special
	// Unknown stands for anything, and so does every path below it.
	Unknown

	// The remaining kinds occur in an Index, but never in a Tree.

	// whiteout deletes what lower layers have under its name.
	whiteout
	// outerLink is a hard link to a file that its own layer does not hold.
	outerLink
)

// Format says what is known of a file's content, and so what its Data holds.
type Format uint8

// The formats.
const (
	// Opaque content was not looked at, or is of no other format. It has no Data.
	Opaque Format = iota
	// Script is a file that starts with #!. Data is the rest
	// of that line, or of the whole file if it is small and may be an entrypoint.
	Script
	// ELF is an executable binary. Data is the path of its loader, if it names one.
	ELF
	// Text is one of the few files that are kept whole, such as /etc/passwd, a git repository's
	// refs, or a small script without #!. Data is its content.
	Text
)

// Entry describes a file, a folder or a link.
type Entry struct {
	Kind Kind
	// Mode holds the nine permission bits.
	Mode     fs.FileMode
	UID, GID uint32
	Format   Format
	// Machine is the processor of an ELF file.
	Machine elf.Machine
	// Data is a link's target. For a file, see Format.
	Data string
	// Sum is the checksum of a small file, and otherwise 0.
	Sum Sum

	// implied marks a folder that its layer mentions only in the paths of other entries.
	implied bool
	// opaque marks a folder that hides what lower layers have in it.
	opaque bool
}

// User is who a process runs as. The zero value is root.
type User struct {
	UID  uint32
	GIDs []uint32
}

// Access is a set of the things that a user may do with an entry.
type Access fs.FileMode

// The kinds of access. To execute a folder is to look up names in it.
const (
	Execute Access = 1 << iota
	Write
	Read
)

// Allows reports whether the entry's mode gives user all of access.
func (e Entry) Allows(user User, access Access) bool {
	granted := e.Mode
	switch {
	case user.UID == 0:
		return access&Execute == 0 || e.Kind == Dir || e.Mode&0o111 != 0
	case user.UID == e.UID:
		granted >>= 6
	case slices.Contains(user.GIDs, e.GID):
		granted >>= 3
	}
	return Access(granted)&access == access
}
