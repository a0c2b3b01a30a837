package taskfs

import (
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

// read is Read. With keep, it holds the file in memory whatever its name, and refuses one past source.MaxSize. use may be nil.
func (f *Folder) read(file Entry, keep bool, use func(content io.Reader, size int64) error) error {
	if !file.kept {
		opened, info, err := f.store.open(file.Path)
		if err != nil {
			return err
		}
		defer opened.Close()
		if keep && info.Size > source.MaxSize {
			return source.ErrTooLarge
		}
		if info.Size >= largeFile && f.Slot != nil {
			f.Slot.Release()
			defer f.Slot.Acquire()
		}
		scanner := newScanner(f.ctx, opened, info, file.Path)
		defer scanner.close()
		if !keep && (!likelyParsed(file.Path) || int64(f.retained)+info.Size > retainLimit) {
			return file.stream(scanner, use)
		}
		if err := file.keep(scanner); err != nil {
			return err
		}
		f.retained += len(file.content)
	}
	if use == nil {
		return nil
	}
	return use(strings.NewReader(file.content), int64(len(file.content)))
}

// stream scans a file, and lets use read it on the way.
func (n *node) stream(from *scanner, use func(content io.Reader, size int64) error) (err error) {
	if use != nil {
		if err := use(from, from.scan.Size); err != nil {
			return err
		}
	}
	n.scan, err = from.finish(io.Discard)
	return err
}

// keep scans a file, and holds on to its content.
func (n *node) keep(from *scanner) (err error) {
	var content strings.Builder
	content.Grow(int(from.scan.Size))
	n.scan, err = from.finish(&content)
	n.content, n.kept = content.String(), err == nil
	return err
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
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buffer[:])
	return err
}

// Scan returns what one pass over a regular file shows. It reads the file only if nothing has yet.
func (f *Folder) Scan(file Entry) (*Scan, error) {
	if file.scan != nil {
		return file.scan, nil
	}
	err := f.read(file, false, nil)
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

// Content returns a file of at most source.MaxSize, as it is. Errors are worded to follow its name.
func (f *Folder) Content(rel string) (string, error) {
	file, err := f.regular(rel)
	if err != nil {
		return "", err
	}
	switch err := f.read(file, true, nil); {
	case errors.Is(err, source.ErrTooLarge):
		return "", err
	case err != nil:
		return "", source.Cause(err)
	}
	return file.content, nil
}

// Bytes returns a copy of what Content gives, or nil with its error.
func (f *Folder) Bytes(rel string) ([]byte, error) {
	content, err := f.Content(rel)
	if err != nil {
		return nil, err
	}
	return []byte(content), nil
}

// Text returns a file decoded, under the name that findings will show.
func (f *Folder) Text(rel, name string) (*source.File, error) {
	raw, err := f.Content(rel)
	if err != nil {
		return nil, err
	}
	if IsLFSPointer(raw) {
		return nil, source.ErrLFSPointer
	}
	return source.Decode(name, raw)
}

// Stream hands a file of any size to check. What check returns is the verdict, and err is a failure to read the file.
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
