package taskfs

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"

	"github.com/gym-prepare/gym/internal/syntax/source"
)

// ErrBadLink is the error for a path whose link dangles or leaves the folder.
var ErrBadLink = errors.New("is a link that does not lead to a file in the task")

const (
	// largeFile is the size from which a read gives up Folder.Slot.
	largeFile = 32 << 20
	// retainLimit bounds the content that is kept because a later check is likely to ask for it.
	retainLimit = 256 << 10
)

// Read hands a regular file to use, which may take as much of it as it likes.
// The file is scanned on the way, and kept if a check is likely to parse it.
func (f *Folder) Read(file Entry, use func(content io.Reader, size int64) error) error {
	return f.read(file, false, use)
}

func (f *Folder) read(file Entry, keep bool, use func(content io.Reader, size int64) error) error {
	if file.content != nil {
		return use(bytes.NewReader(file.content), int64(len(file.content)))
	}
	opened, info, err := f.store.open(file.Path)
	if err != nil {
		return err
	}
	defer opened.Close()
	size := info.Size
	if keep && size > source.MaxSize {
		return source.ErrTooLarge
	}
	if size >= largeFile && f.Slot != nil {
		f.Slot.Release()
		defer f.Slot.Acquire()
	}
	scanner := newScanner(f.ctx, opened, info, file.name)
	if keep || likelyParsed(file.Path) && int64(f.retained)+size <= retainLimit {
		content := make([]byte, size)
		if _, err := io.ReadFull(scanner, content); err != nil {
			return err
		}
		file.content = content
		file.scan = scanner.finish()
		f.retained += len(content)
		return use(bytes.NewReader(content), size)
	}
	if err := use(scanner, size); err != nil {
		return err
	}
	if err := Copy(io.Discard, scanner); err != nil {
		return err
	}
	file.scan = scanner.finish()
	return nil
}

// likelyParsed guesses which files the rules will ask for, after a digest has
// read them. A wrong guess costs one more read, and changes no result.
func likelyParsed(rel string) bool {
	switch path.Ext(rel) {
	case ".sh", ".env", ".md":
		return true
	case ".py":
		return !strings.HasPrefix(rel, "environment/")
	}
	return strings.HasSuffix(rel, "Dockerfile")
}

const bufferSize = 128 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// Copy is io.Copy with a shared buffer, as a dataset has very many small files.
func Copy(to io.Writer, from io.Reader) error {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, from, buffer[:])
	return err
}

func readNothing(io.Reader, int64) error { return nil }

// Scan returns what one pass over a regular file shows. It reads the file only if nothing has yet.
func (f *Folder) Scan(file Entry) (*Scan, error) {
	if file.scan != nil {
		return file.scan, nil
	}
	err := f.Read(file, readNothing)
	return file.scan, err
}

// regular returns the regular file that a path leads to.
func (f *Folder) regular(rel string) (Entry, error) {
	target := f.Resolve(rel)
	if target.Outside || target.Kind == Missing && len(target.Links) > 0 {
		return Entry{}, ErrBadLink
	}
	file, err := f.Entry(target.Path)
	switch {
	case err != nil:
		return Entry{}, source.Cause(err)
	case file.kind != File:
		return Entry{}, source.ErrNotRegular
	}
	return file, nil
}

// Bytes returns a file of at most source.MaxSize. Errors are worded to follow its name.
func (f *Folder) Bytes(rel string) ([]byte, error) {
	file, err := f.regular(rel)
	if err != nil {
		return nil, err
	}
	if file.content != nil {
		return file.content, nil
	}
	err = f.read(file, true, readNothing)
	if err != nil && !errors.Is(err, source.ErrTooLarge) {
		err = source.Cause(err)
	}
	return file.content, err
}

// Text returns a file decoded, under the name that findings will show.
func (f *Folder) Text(rel, name string) (*source.File, error) {
	raw, err := f.Bytes(rel)
	if err != nil {
		return nil, err
	}
	if IsLFSPointer(raw) {
		return nil, source.ErrLFSPointer
	}
	return source.Decode(name, raw)
}

// Stream hands a file of any size to check, and returns its verdict apart from any read error.
func (f *Folder) Stream(rel string, check func(io.Reader) error) (verdict, err error) {
	file, err := f.regular(rel)
	if err != nil {
		return nil, err
	}
	err = f.Read(file, func(content io.Reader, _ int64) error {
		verdict = check(content)
		return nil
	})
	if err != nil {
		return nil, source.Cause(err)
	}
	return verdict, nil
}

// IsMissing reports whether a read failed because there is no such file.
func IsMissing(err error) bool { return errors.Is(err, fs.ErrNotExist) }
