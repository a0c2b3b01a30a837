package taskfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// directory is a store on disk, at an absolute path. It makes its own system calls:
// a dataset is mostly small files, and with os.File a whole run takes a third more CPU time.
type directory string

func (d directory) path(rel string) string { return string(d) + "/" + rel }

func (d directory) list(dir string) ([]node, error) {
	fd, err := openToRead(d.path(dir), unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	return readEntries(fd, d.path(dir))
}

func (d directory) open(file string) (io.ReadCloser, Info, error) { return openRegular(d.path(file)) }

func (d directory) stat(rel string) (Info, error) { return lstat(d.path(rel)) }

func (d directory) readLink(link string) (string, error) { return os.Readlink(d.path(link)) }

func (d directory) follows(link string) bool {
	_, err := os.Stat(d.path(link))
	return err == nil
}

func (directory) release() {}

// descriptor is an open regular file.
type descriptor int

func (d descriptor) Read(buffer []byte) (int, error) {
	n, err := retry(func() (int, error) { return unix.Read(int(d), buffer) })
	if err == nil && n == 0 && len(buffer) > 0 {
		err = io.EOF
	}
	return max(n, 0), err
}

func (d descriptor) Close() error { return unix.Close(int(d)) }

// openRegular opens a file that a listing showed to be regular. The flags and
// the second look guard against its having been swapped since.
func openRegular(path string) (io.ReadCloser, Info, error) {
	fd, err := openToRead(path, unix.O_NOFOLLOW|unix.O_NONBLOCK)
	if err != nil {
		return nil, Info{}, err
	}
	var stat unix.Stat_t
	err = unix.Fstat(fd, &stat)
	if err == nil && stat.Mode&unix.S_IFMT != unix.S_IFREG {
		err = fs.ErrInvalid
	}
	if err != nil {
		_ = unix.Close(fd) // nothing was written
		return nil, Info{}, err
	}
	mode := fs.FileMode(stat.Mode).Perm()
	for i, bit := range []fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if stat.Mode&(unix.S_ISVTX<<i) != 0 {
			mode |= bit
		}
	}
	return descriptor(fd), Info{mode, stat.Size, time.Unix(stat.Mtim.Unix())}, nil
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

// retry repeats a call that a signal interrupted, as network file systems allow.
func retry(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); err != unix.EINTR { //nolint:errorlint // a bare errno
			return n, err
		}
	}
}

func lstat(path string) (Info, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return Info{}, err
	}
	return Info{info.Mode(), info.Size(), info.ModTime()}, nil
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
