package trial

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// This file holds the gzipped tars in which folders travel, and the limit on downloads.

// maxDownloads bounds all that one episode takes out of its sandboxes, as unpacked.
const maxDownloads = 2 << 30

var errDownloadLimit = unjudgeable(source.Pos{}, "the episode's downloads are larger than the limit of 2 GiB",
	"name smaller artifacts, or exclude what the verifier does not read")

// budgetReader subtracts what it reads from a number of bytes that several readers share, and fails once that is used up.
type budgetReader struct {
	from io.Reader
	left *int64
}

func (r budgetReader) Read(buffer []byte) (int, error) {
	if *r.left < 0 {
		return 0, errDownloadLimit
	}
	n, err := r.from.Read(buffer)
	*r.left -= int64(n)
	return n, err
}

// newSpool returns a temporary file without a name, so that nothing is left of it however we end.
func newSpool() (*os.File, error) {
	file, err := os.CreateTemp("", "gym-trial-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// archive is a gzipped tar on its way into a sandbox. It is held on disk, since a task's files have no limit.
type archive struct {
	*tar.Writer
	spool *os.File
	// entries counts what has been added, and size is set once it is finished.
	entries int
	size    int64
}

// compressors are pooled, since each takes a megabyte and hundreds of episodes may be under way.
var compressors = sync.Pool{New: func() any {
	compressor, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	return compressor
}}

// newArchive returns an archive of what fill adds. It holds no memory while it waits to be sent.
func newArchive(fill func(*archive) error) (*archive, error) {
	spool, err := newSpool()
	if err != nil {
		return nil, err
	}
	compressor := compressors.Get().(*gzip.Writer)
	defer compressors.Put(compressor)
	compressor.Reset(spool)
	a := &archive{Writer: tar.NewWriter(compressor), spool: spool}
	if err = fill(a); err == nil {
		err = errors.Join(a.Close(), compressor.Close())
	}
	a.Writer = nil
	if err == nil {
		a.size, err = spool.Seek(0, io.SeekCurrent)
	}
	if err != nil {
		a.discard()
		return nil, err
	}
	return a, nil
}

func (a *archive) discard() { _ = a.spool.Close() }

// add writes an entry without an owner, so that it belongs to the user who unpacks it.
func (a *archive) add(header *tar.Header, content io.Reader) error {
	a.entries++
	if err := a.WriteHeader(header); err != nil || header.Typeflag != tar.TypeReg {
		return err
	}
	_, err := io.Copy(a, content)
	return err
}

// addFolder adds what a folder of the task holds. A link stays a link, as in Gym.
func (a *archive) addFolder(folder *taskfs.Folder, dir string) error {
	if folder.Kind(dir) != taskfs.Dir {
		return nil
	}
	entries, err := folder.Transferables(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		header := &tar.Header{Name: entry.Name, Mode: int64(entry.Mode), ModTime: entry.Modified.Truncate(time.Second)}
		switch entry.Kind {
		case taskfs.Dir:
			header.Typeflag = tar.TypeDir
			err = a.add(header, nil)
		case taskfs.Link:
			header.Typeflag = tar.TypeSymlink
			header.Linkname = entry.Target
			err = a.add(header, nil)
		default:
			err = folder.Transfer(entry.Path, func(content io.Reader, size int64) error {
				header.Typeflag = tar.TypeReg
				header.Size = size
				return a.add(header, content)
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addedFile is a file that goes with an upload, and is not in its folders.
type addedFile struct {
	name    string
	content []byte
}

// packInto returns a command that writes a gzipped tar. Its ulimit keeps the file from growing far beyond what we would download.
func packInto(file, arguments string) string {
	return fmt.Sprintf("(ulimit -f %d; exec tar -czf %s %s)", maxDownloads/512, quote(file), arguments)
}
