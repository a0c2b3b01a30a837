package taskfs

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"strings"
	"sync"
)

// Scan is what one pass over a file shows.
type Scan struct {
	Info
	Sum [sha256.Size]byte
	// LFSPointer is set if Git LFS left a pointer in the place of the data.
	LFSPointer bool
	// CRLF is set if the file's name ends in .sh, and a line of it in CRLF.
	CRLF bool
}

const (
	lfsPrefix = "version https://git-lfs.github.com/spec/"
	// lfsLimit is the size under which Git LFS looks for a pointer.
	lfsLimit = 1024
)

// IsLFSPointer reports whether the whole content of a file is a Git LFS pointer.
func IsLFSPointer[T string | []byte](content T) bool {
	return len(content) < lfsLimit && len(content) >= len(lfsPrefix) && string(content[:len(lfsPrefix)]) == lfsPrefix
}

// scanner fills a Scan from the bytes that pass through it. It reads as many as the file had when it was opened.
type scanner struct {
	scan     *Scan
	ctx      context.Context
	file     io.Reader
	left     int64
	hash     hash.Hash
	isScript bool
	lastByte byte
}

var scanners = sync.Pool{New: func() any { return &scanner{hash: sha256.New()} }}

// newScanner returns a scanner that the caller must close.
func newScanner(ctx context.Context, file io.Reader, info Info, name string) *scanner {
	s := scanners.Get().(*scanner)
	s.hash.Reset()
	*s = scanner{
		scan:     &Scan{Info: info},
		ctx:      ctx,
		file:     file,
		left:     info.Size,
		hash:     s.hash,
		isScript: strings.HasSuffix(name, ".sh"),
	}
	return s
}

func (s *scanner) close() { scanners.Put(s) }

func (s *scanner) Read(buffer []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	if s.left == 0 {
		return 0, io.EOF
	}
	n, err := s.file.Read(buffer[:min(int64(len(buffer)), s.left)])
	s.left -= int64(n)
	if s.left > 0 && errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if n == 0 {
		return 0, err
	}
	chunk := buffer[:n]
	s.hash.Write(chunk)
	if int64(n) == s.scan.Size && IsLFSPointer(chunk) {
		s.scan.LFSPointer = true
	}
	if s.isScript && (s.lastByte == '\r' && chunk[0] == '\n' || bytes.Contains(chunk, []byte("\r\n"))) {
		s.scan.CRLF = true
	}
	s.lastByte = chunk[n-1]
	return n, err
}

// finish copies what is left of the file to rest, and returns the scan.
func (s *scanner) finish(rest io.Writer) (*Scan, error) {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for s.left > 0 {
		n, err := s.Read(buffer[:])
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		_, _ = rest.Write(buffer[:n]) // it is memory
	}
	s.hash.Sum(s.scan.Sum[:0])
	return s.scan, nil
}
