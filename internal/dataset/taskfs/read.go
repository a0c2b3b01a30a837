package taskfs

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"io/fs"
	"strings"
	"sync"

	"github.com/gym-prepare/gym/internal/syntax/source"
)

// ErrBadLink is the error for a path whose link dangles or leaves the folder.
var ErrBadLink = errors.New("is a link that does not lead to a file in the task")

const (
	// largeFile is the size from which a read goes through Folder.Slow.
	largeFile = 32 << 20
	// retainLimit bounds the small files that a digest keeps for later checks.
	retainLimit = 256 << 10
	lfsPrefix   = "version https://git-lfs.github.com/spec/"
	// lfsLimit is the size under which Git LFS looks for a pointer.
	lfsLimit = 1024
)

var buffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

// scan is what one pass over a file learnt.
type scan struct {
	sum        [sha256.Size]byte
	lfsPointer bool
	crlf       bool // scripts only
}

// scanner fills a scan from the bytes that pass through it.
type scanner struct {
	scan
	ctx    context.Context
	from   io.Reader
	hash   hash.Hash
	size   int64
	script bool
	last   byte
}

func (s *scanner) Read(buffer []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := s.from.Read(buffer)
	if chunk := buffer[:n]; n > 0 {
		s.hash.Write(chunk)
		s.lfsPointer = s.lfsPointer || s.size < lfsLimit && int64(n) == s.size && bytes.HasPrefix(chunk, []byte(lfsPrefix))
		s.crlf = s.crlf || s.script && (s.last == '\r' && chunk[0] == '\n' || bytes.Contains(chunk, []byte("\r\n")))
		s.last = chunk[n-1]
	}
	return n, err
}

// pass reads a regular file to its end and notes its scan. On the way, use
// may take as much of the content as it likes.
func (f *Folder) pass(file located, use func(content io.Reader, size int64) error) error {
	if file.content != nil {
		return use(bytes.NewReader(file.content), int64(len(file.content)))
	}
	opened, err := openRegular(f.Abs(file.path))
	if err != nil {
		return err
	}
	defer opened.close()
	s := &scanner{ctx: f.ctx, from: opened, hash: sha256.New(), size: opened.left, script: strings.HasSuffix(file.name, ".sh")}
	read := func() {
		if err = use(s, s.size); err == nil {
			err = drain(io.Discard, s)
		}
	}
	if s.size >= largeFile && f.Slow != nil {
		f.Slow(read)
	} else {
		read()
	}
	if err == nil {
		s.hash.Sum(s.sum[:0])
		file.scan = &s.scan
	}
	return err
}

// drain is io.Copy with a shared buffer.
func drain(to io.Writer, from io.Reader) error {
	buffer := buffers.Get().(*[128 << 10]byte)
	defer buffers.Put(buffer)
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, from, buffer[:])
	return err
}

func (f *Folder) scanned(file located) (*scan, error) {
	if file.scan != nil {
		return file.scan, nil
	}
	err := f.pass(file, func(io.Reader, int64) error { return nil })
	return file.scan, err
}

func (f *Folder) regular(rel string) (located, error) {
	target := f.Resolve(rel)
	if target.Outside || target.Kind == Missing && len(target.Links) > 0 {
		return located{}, ErrBadLink
	}
	file, err := f.find(target.Path)
	switch {
	case err != nil:
		return located{}, source.Cause(err)
	case file.kind != File:
		return located{}, source.ErrNotRegular
	}
	return located{target.Path, file}, nil
}

func (f *Folder) load(file located) error {
	if file.content != nil {
		return nil
	}
	var content []byte
	err := f.pass(file, func(from io.Reader, size int64) error {
		if size > source.MaxSize {
			return source.ErrTooLarge
		}
		content = make([]byte, size)
		_, err := io.ReadFull(from, content)
		return err
	})
	if err == nil {
		file.content = content
	}
	return err
}

// Bytes returns a file of at most source.MaxSize. Errors read as what follows its name.
func (f *Folder) Bytes(rel string) ([]byte, error) {
	file, err := f.regular(rel)
	if err != nil {
		return nil, err
	}
	if err = f.load(file); err != nil && !errors.Is(err, source.ErrTooLarge) {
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
	return source.Decode(name, raw)
}

// Stream hands a file of any size to check, and returns its verdict apart from any read error.
func (f *Folder) Stream(rel string, check func(io.Reader) error) (verdict, err error) {
	file, err := f.regular(rel)
	if err != nil {
		return nil, err
	}
	err = f.pass(file, func(content io.Reader, _ int64) error {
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
