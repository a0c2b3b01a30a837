package taskfs

import (
	"errors"
	"io"
	"io/fs"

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
	fd, err := openToRead(path, unix.O_NOFOLLOW|unix.O_NONBLOCK)
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	err = unix.Fstat(fd, &stat)
	if err == nil && stat.Mode&unix.S_IFMT != unix.S_IFREG {
		err = fs.ErrInvalid
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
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

// openToRead opens a file or a directory.
func openToRead(path string, flags int) (int, error) {
	flags |= unix.O_RDONLY | unix.O_CLOEXEC
	fd, err := retry(func() (int, error) { return unix.Open(path, flags|keepAccessTime, 0) })
	// Only a file's owner may keep its access time.
	if errors.Is(err, unix.EPERM) {
		return retry(func() (int, error) { return unix.Open(path, flags, 0) })
	}
	return fd, err
}

func readDir(path string) ([]node, error) {
	fd, err := openToRead(path, unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	return readEntries(fd, path)
}

// lstatMode returns the raw st_mode of a path.
func lstatMode(path string) (uint32, error) {
	var stat unix.Stat_t
	err := unix.Lstat(path, &stat)
	return uint32(stat.Mode), err //nolint:unconvert // 16 bits on macOS
}
