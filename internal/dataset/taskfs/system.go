package taskfs

import (
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// descriptor is an open regular file. A dataset is mostly small files, and
// os.File would double the system calls spent on each.
type descriptor struct {
	fd int
	// left counts the bytes not yet read, which saves the read that finds the end.
	left int64
	mode uint32
}

// openRegular opens a file that a listing showed to be regular. The flags and
// the second look guard against its having been swapped since.
func openRegular(path string) (*descriptor, error) {
	fd, err := retry(func() (int, error) {
		return unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	})
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if err = unix.Fstat(fd, &stat); err == nil && stat.Mode&unix.S_IFMT != unix.S_IFREG {
		err = fs.ErrInvalid
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	keepAccessTime(fd)
	return &descriptor{fd: fd, left: stat.Size, mode: uint32(stat.Mode)}, nil //nolint:unconvert // 16 bits on macOS
}

func (d *descriptor) Read(buffer []byte) (int, error) {
	if d.left == 0 {
		return 0, io.EOF
	}
	n, err := retry(func() (int, error) { return unix.Read(d.fd, buffer[:min(int64(len(buffer)), d.left)]) })
	if err != nil {
		return 0, err
	}
	if n == 0 && len(buffer) > 0 {
		return 0, io.ErrUnexpectedEOF
	}
	d.left -= int64(n)
	return n, nil
}

func (d *descriptor) close() { _ = unix.Close(d.fd) } // nothing was written

// retry repeats a call that a signal interrupted, as network file systems allow.
func retry(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); err != unix.EINTR { //nolint:errorlint // a bare errno
			return n, err
		}
	}
}

func readDir(path string) ([]node, error) {
	fd, err := retry(func() (int, error) { return unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_DIRECTORY, 0) })
	if err != nil {
		return nil, err
	}
	keepAccessTime(fd)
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

// lstatMode returns the raw st_mode of a path.
func lstatMode(path string) (uint32, error) {
	var stat unix.Stat_t
	err := unix.Lstat(path, &stat)
	return uint32(stat.Mode), err //nolint:unconvert // 16 bits on macOS
}
