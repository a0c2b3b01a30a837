package taskfs

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/gzip"

	"github.com/gym-prepare/gym/internal/display"
)

// Limits bound what an archive may unpack to.
type Limits struct {
	// Bytes counts the whole tar once it is inflated, with its headers.
	Bytes int64
	// Entries counts files, links and folders.
	Entries int
}

const (
	// usualDirMode is the mode of a folder that nothing gives one.
	usualDirMode = fs.ModeDir | 0o755
	// maxName is the longest name that file systems take.
	maxName = 255
	// blockSize is the unit of a tar, which ends with empty blocks.
	blockSize = 512
)

// tarReader reads untrusted tars, each laid over the one before. It passes on only entries
// that can be created, in their order, without writing outside their folder.
// Its errors are worded to follow "the archive".
type tarReader struct {
	limits Limits
	// visit receives each entry after its parent. A file or folder may come again, and the later one counts.
	visit func(entry tarEntry, content io.Reader) error

	seen     map[string]seenEntry
	entries  int
	inflated int64
	stream   io.Reader
}

type seenEntry struct {
	kind Kind
	size int64
}

// tarEntry is a Member whose content is still to be read, unless it is a link.
type tarEntry struct {
	Member
	size int64
	// sameAs is the earlier file of which this one is a hard link.
	sameAs string
}

func newTarReader(limits Limits, visit func(tarEntry, io.Reader) error) *tarReader {
	return &tarReader{limits: limits, visit: visit, seen: map[string]seenEntry{".": {kind: Dir}}}
}

// inflater holds the buffers for one archive. They are far larger than most tasks, so they are reused.
type inflater struct {
	packed bufio.Reader
	gzip   gzip.Reader
}

var inflaters = sync.Pool{New: func() any { return new(inflater) }}

// read reads one tar, gzipped or not.
func (r *tarReader) read(packed io.Reader) error {
	in := inflaters.Get().(*inflater)
	defer inflaters.Put(in)
	in.packed.Reset(packed)
	defer in.packed.Reset(nil)
	r.stream = &in.packed
	if magic, _ := in.packed.Peek(2); string(magic) == "\x1f\x8b" {
		if err := in.gzip.Reset(&in.packed); err != nil {
			return damaged(err)
		}
		r.stream = &in.gzip
	}
	for archive := (&headerReader{stream: r}); ; {
		before := r.inflated
		header, content, err := archive.next()
		if errors.Is(err, io.EOF) {
			return damaged(r.checkEnd(r.inflated - before))
		}
		if err != nil {
			return damaged(err)
		}
		if err := r.add(&header, content); err != nil {
			return err
		}
	}
}

// checkEnd makes sure that nothing is missing, given how many bytes followed the last entry.
func (r *tarReader) checkEnd(trailer int64) error {
	if _, zipped := r.stream.(*gzip.Reader); !zipped {
		if trailer < blockSize {
			return io.ErrUnexpectedEOF
		}
		return nil
	}
	// The checksum is at the stream's end. Some tars pad that with zeros, which are no gzip header.
	if err := Copy(io.Discard, r); !errors.Is(err, gzip.ErrHeader) {
		return err
	}
	return nil
}

// Read counts the inflated bytes against the limit.
func (r *tarReader) Read(buffer []byte) (int, error) {
	n, err := r.stream.Read(buffer)
	r.inflated += int64(n)
	if r.inflated > r.limits.Bytes {
		return 0, tooLarge(r.limits.Bytes)
	}
	return n, err
}

type tooLarge int64

func (limit tooLarge) Error() string {
	return "unpacks to more than the limit of " + humanize.IBytes(uint64(limit))
}

// damaged rewords a failure to read the stream, so that it can follow "the archive".
func damaged(err error) error {
	switch _, isLimit := errors.AsType[tooLarge](err); {
	case err == nil || isLimit:
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("is cut short, or is not a tar: %w", err)
	}
	return fmt.Errorf("is not a valid tar or tar.gz: %w", err)
}

func (r *tarReader) add(header *tar.Header, content io.Reader) error {
	if header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	name, err := cleanName(header.Name)
	if err != nil {
		return err
	}
	// The setuid bit is dropped, as the tar is untrusted, and the owner can always read what was unpacked.
	entry := tarEntry{Member: Member{Path: name, Mode: fs.FileMode(header.Mode).Perm() | 0o400}}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeCont:
		entry.size = header.Size
	case tar.TypeDir:
		entry.Mode |= fs.ModeDir | 0o700
	case tar.TypeSymlink:
		if header.Linkname == "" || len(header.Linkname) >= maxPath {
			return refusal("holds the link %q, whose target no link can have", name)
		}
		entry.Mode, entry.Content = fs.ModeSymlink|fs.ModePerm, []byte(header.Linkname)
	case tar.TypeLink:
		entry.sameAs = path.Clean(header.Linkname)
		if r.seen[entry.sameAs].kind != File || entry.sameAs == name {
			return refusal("holds %q, a hard link to no earlier file", name)
		}
		entry.size = r.seen[entry.sameAs].size
	default:
		return refusal("holds %q, which is not a file, folder or link", name)
	}
	if entry.size > r.limits.Bytes-r.inflated {
		return tooLarge(r.limits.Bytes)
	}
	// A hard link, and the holes of a sparse file, take room that the stream does not show.
	before := r.inflated
	err = r.place(entry, content)
	r.inflated = max(r.inflated, before+entry.size)
	return err
}

// place passes on an entry, after those of its folders that the tar has left out.
func (r *tarReader) place(entry tarEntry, content io.Reader) error {
	kind, parent := kindOf(entry.Mode), path.Dir(entry.Path)
	switch earlier := r.seen[entry.Path].kind; {
	case earlier != Missing && (earlier != kind || kind == Link):
		return refusal("holds %q twice", entry.Path)
	case entry.Path == ".":
		return nil
	case r.seen[parent].kind == Missing:
		if err := r.place(tarEntry{Member: Member{Path: parent, Mode: usualDirMode}}, nil); err != nil {
			return err
		}
	case r.seen[parent].kind != Dir:
		return refusal("holds %q, although %q is not a folder", entry.Path, parent)
	}
	if r.entries++; r.entries > r.limits.Entries {
		return fmt.Errorf("holds more than the limit of %s entries", humanize.Comma(int64(r.limits.Entries)))
	}
	r.seen[entry.Path] = seenEntry{kind, entry.size}
	return r.visit(entry, content)
}

func cleanName(name string) (string, error) {
	for part := range strings.SplitSeq(name, "/") {
		switch {
		case part == ".." || path.IsAbs(name):
			return "", refusal("holds %q, which leads out of the task", name)
		case len(part) > maxName || len(name) >= maxPath:
			return "", refusal("holds %q, a name that is too long for a file", name)
		}
	}
	return path.Clean(name), nil
}

func refusal(format string, args ...any) error { return errors.New(display.Sprintf(format, args...)) }
