package taskfs

import "golang.org/x/sys/unix"

// keepAccessTime stops reads from dirtying the file's inode. Without it, the
// first run over a fresh checkout writes more than all its outputs together.
func keepAccessTime(fd int) {
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_NOATIME) // only the owner may, and nothing depends on it
}
