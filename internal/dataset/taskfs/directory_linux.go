package taskfs

import (
	"bytes"
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/unix"
)

// keepAccessTime stops reads from dirtying the file's inode. Without it, the
// first run over a fresh checkout writes more than all its outputs together.
const keepAccessTime = unix.O_NOATIME

// The places of the fields in a record of getdents64.
const (
	lengthAt = unsafe.Offsetof(unix.Dirent{}.Reclen)
	typeAt   = unsafe.Offsetof(unix.Dirent{}.Type)
	nameAt   = unsafe.Offsetof(unix.Dirent{}.Name)
)

// readEntries lists an open directory whose entries' paths start with prefix, and closes it.
// Most folders of a task are tiny, so that setting up an os.File would cost as much as the listing.
func (d *directory) readEntries(fd int, prefix string) ([]node, error) {
	defer func() { _ = unix.Close(fd) }() // nothing was written
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	// The entries gather on the stack, so that the result takes no more memory than it needs.
	entries := make([]node, 0, usualEntries)
	for {
		n, err := retry(func() (int, error) { return unix.Getdents(fd, buffer[:]) })
		if err != nil || n == 0 {
			return append([]node(nil), entries...), err
		}
		for records := buffer[:n]; len(records) > 0; {
			length := binary.NativeEndian.Uint16(records[lengthAt:])
			name, _, _ := bytes.Cut(records[nameAt:length], []byte{0})
			if string(name) != "." && string(name) != ".." {
				path := prefix + string(name)
				entries = append(entries, node{Path: path, kind: d.listedKind(records[typeAt], path)})
			}
			records = records[length:]
		}
	}
}

func (d *directory) listedKind(listed uint8, rel string) Kind {
	switch listed {
	case unix.DT_REG:
		return File
	case unix.DT_DIR:
		return Dir
	case unix.DT_LNK:
		return Link
	case unix.DT_UNKNOWN: // some network file systems list names without their types
		if info, err := d.stat(rel); err == nil {
			return kindOf(info.Mode)
		}
	}
	return Special
}
