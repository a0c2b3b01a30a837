package taskfs

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// directory is a store on disk. It makes its own system calls:
// a dataset is mostly small files, and with os.File a whole run takes a third more CPU time.
type directory struct {
	// path is absolute.
	path string
	// prefix leads to the directory from parent, or from the root if parent is nil. With neither, a name is opened as it is.
	parent *os.File
	prefix string
}

// Parent is an open directory that holds many folders. The system then need not look its path up again for each of their files.
type Parent struct {
	path string
	file *os.File
}

// OpenParent opens the directory at path. It is closed when it and its folders are no longer used.
func OpenParent(path string) (*Parent, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	return &Parent{path, file}, err
}

// Open is the package's Open, for a clean path below the parent.
func (p *Parent) Open(ctx context.Context, rel string) *Folder {
	path := strings.TrimSuffix(p.path, "/") + "/" + rel
	return newFolder(ctx, path, &directory{path: path, parent: p.file, prefix: rel + "/"})
}

func (d *directory) abs(rel string) string { return d.path + "/" + rel }

func (d *directory) list(dir string) ([]node, error) {
	fd, err := d.openToRead(dir, unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	if dir == "." {
		return d.readEntries(fd, "")
	}
	return d.readEntries(fd, dir+"/")
}

func (d *directory) stat(rel string) (Info, error) { return lstat(d.abs(rel)) }

func (d *directory) readLink(link string) (string, error) { return os.Readlink(d.abs(link)) }

func (d *directory) canFollow(link string) bool {
	_, err := os.Stat(d.abs(link))
	return err == nil
}

func (*directory) release() {}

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

// open opens a file that a listing showed to be regular. The flags and
// the fstat refuse a link or a pipe that has taken its place since.
func (d *directory) open(file string) (io.ReadCloser, Info, error) {
	fd, err := d.openToRead(file, unix.O_NOFOLLOW|unix.O_NONBLOCK)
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
func (d *directory) openToRead(rel string, flags int) (int, error) {
	from := unix.AT_FDCWD
	if d.parent != nil {
		from = int(d.parent.Fd())
		defer runtime.KeepAlive(d.parent)
	}
	path := d.prefix + rel
	flags |= unix.O_RDONLY | unix.O_CLOEXEC
	fd, err := retry(func() (int, error) { return unix.Openat(from, path, flags|keepAccessTime, 0) })
	// Only a file's owner may keep its access time.
	if errors.Is(err, unix.EPERM) {
		return retry(func() (int, error) { return unix.Openat(from, path, flags, 0) })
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
