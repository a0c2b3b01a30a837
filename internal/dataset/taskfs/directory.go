package taskfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// directory is a store on disk, at an absolute path.
type directory string

func (d directory) path(rel string) string { return string(d) + "/" + rel }

func (d directory) list(dir string) ([]node, error) {
	opened, err := openToRead(d.path(dir), syscall.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	listing, err := opened.ReadDir(-1)
	entries := make([]node, len(listing))
	for i, each := range listing {
		entries[i] = node{name: each.Name(), kind: kindOf(each.Type())}
	}
	return entries, err
}

func (d directory) open(file string) (io.ReadCloser, Info, error) { return openRegular(d.path(file)) }

func (d directory) stat(rel string) (Info, error) {
	info, err := os.Lstat(d.path(rel))
	if err != nil {
		return Info{}, err
	}
	return infoOf(info), nil
}

func (d directory) readLink(link string) (string, error) { return os.Readlink(d.path(link)) }

func (d directory) follows(link string) bool {
	_, err := os.Stat(d.path(link))
	return err == nil
}

func (directory) release() {}

// openRegular opens a file that a listing showed to be regular. The flags and
// the second look guard against its having been swapped since.
func openRegular(path string) (io.ReadCloser, Info, error) {
	file, err := openToRead(path, syscall.O_NOFOLLOW|syscall.O_NONBLOCK)
	if err != nil {
		return nil, Info{}, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fs.ErrInvalid
	}
	if err != nil {
		_ = file.Close() // nothing was written
		return nil, Info{}, err
	}
	return file, infoOf(info), nil
}

func openToRead(path string, flags int) (*os.File, error) {
	file, err := os.OpenFile(path, flags|keepAccessTime, 0)
	// Only a file's owner may keep its access time.
	if errors.Is(err, syscall.EPERM) {
		return os.OpenFile(path, flags, 0)
	}
	return file, err
}

func infoOf(info fs.FileInfo) Info { return Info{info.Mode(), info.Size(), info.ModTime()} }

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
