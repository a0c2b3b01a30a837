package taskfs

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"
)

// headerReader gives the entries of a tar. In a task of a few small files, archive/tar spends more time on the headers
// than inflating takes, as it works out each one's dialect and all its fields. So the plain headers that most tars consist of
// are read here. From the first that is anything else, archive/tar reads the rest.
type headerReader struct {
	stream  io.Reader
	block   [blockSize]byte
	content io.LimitedReader
	padding int64
	library *tar.Reader
}

// next returns the next entry and its content. The header has at least its type, names, mode and size.
func (r *headerReader) next() (tar.Header, io.Reader, error) {
	if r.library == nil {
		if _, err := io.Copy(io.Discard, r); err != nil {
			return tar.Header{}, nil, err
		}
		if _, err := io.ReadFull(r.stream, r.block[:r.padding]); err != nil {
			return tar.Header{}, nil, unexpected(err)
		}
		if _, err := io.ReadFull(r.stream, r.block[:]); err != nil {
			return tar.Header{}, nil, err
		}
		if header, isPlain := plainHeader(&r.block); isPlain {
			r.content = io.LimitedReader{R: r.stream, N: header.Size}
			r.padding = -header.Size & (blockSize - 1)
			return header, r, nil
		}
		r.library = tar.NewReader(io.MultiReader(bytes.NewReader(r.block[:]), r.stream))
	}
	header, err := r.library.Next()
	if err != nil {
		return tar.Header{}, nil, err
	}
	return *header, r.library, nil
}

// Read reads the content of a plain entry.
func (r *headerReader) Read(buffer []byte) (int, error) {
	n, err := r.content.Read(buffer)
	if r.content.N > 0 {
		err = unexpected(err)
	}
	return n, err
}

func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// plainHeader reads a valid ustar header of a file or a folder whose name fits in one field. The offsets are those of POSIX.
func plainHeader(block *[blockSize]byte) (header tar.Header, isPlain bool) {
	if string(block[257:263]) != "ustar\x00" || block[345] != 0 {
		return header, false
	}
	name, _, _ := bytes.Cut(block[:100], []byte{0})
	header = tar.Header{Typeflag: block[156], Name: string(name), Mode: octal(block[100:108]), Size: octal(block[124:136])}
	// The checksum counts its own field as blanks.
	var sum int64
	for _, b := range block {
		sum += int64(b)
	}
	for _, b := range block[148:156] {
		sum += ' ' - int64(b)
	}
	hasPlainType := header.Typeflag == tar.TypeReg && header.Size >= 0 || header.Typeflag == tar.TypeDir && header.Size == 0
	return header, hasPlainType && header.Mode >= 0 && octal(block[148:156]) == sum
}

// octal returns the number in a field, or -1.
func octal(field []byte) int64 {
	number, err := strconv.ParseUint(strings.Trim(string(field), " \x00"), 8, 63)
	if err != nil {
		return -1
	}
	return int64(number)
}
