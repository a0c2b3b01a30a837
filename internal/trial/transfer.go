package trial

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// This file moves folders into and out of a box, as gzipped tars.

// maxDownloads bounds all that one episode takes out of its sandboxes, as unpacked.
const maxDownloads = 2 << 30

var errDownloadLimit = unjudgeable(source.Pos{}, "the episode's downloads are larger than the limit of 2 GiB",
	"name smaller artifacts, or exclude what the verifier does not read")

// allowance is a number of bytes that may still be downloaded.
type allowance int64

// limit returns a reader that spends the allowance, and fails once it is used up.
func (a *allowance) limit(from io.Reader) io.Reader { return &spender{from, a} }

type spender struct {
	from io.Reader
	left *allowance
}

func (s *spender) Read(buffer []byte) (int, error) {
	if *s.left < 0 {
		return 0, errDownloadLimit
	}
	n, err := s.from.Read(buffer)
	*s.left -= allowance(n)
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
	gzip  *gzip.Writer
	spool *os.File
	// entries counts what has been added, and size is set once it is finished.
	entries int
	size    int64
}

// compressors are used again, since each takes a megabyte and hundreds of episodes may be under way.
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
	a := &archive{Writer: tar.NewWriter(compressor), gzip: compressor, spool: spool}
	if err = fill(a); err == nil {
		err = errors.Join(a.Close(), a.gzip.Close())
	}
	a.Writer, a.gzip = nil, nil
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

// add writes an entry. It has no owner, so that whoever unpacks it gets it.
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

// uploadFolders sends folders of the task, later ones over earlier ones, and queues their unpacking.
func (b *box) uploadFolders(ctx context.Context, target string, folder *taskfs.Folder, dirs []string, added ...addedFile) error {
	packed, err := newArchive(func(a *archive) error {
		for _, dir := range dirs {
			if err := a.addFolder(folder, dir); err != nil {
				return fmt.Errorf("packing %s: %w", dir, err)
			}
		}
		for _, file := range added {
			header := &tar.Header{Typeflag: tar.TypeReg, Name: file.name, Mode: 0o644, Size: int64(len(file.content))}
			header.ModTime = time.Unix(1, 0) // tar warns of a time of 0
			if err := a.add(header, bytes.NewReader(file.content)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	defer packed.discard()
	unpack, err := b.send(ctx, packed, target)
	place := b.log.clean.line(target)
	if target == "." {
		place = "the workdir"
	}
	b.queue(setup{script: unpack, what: "upload the task's files to " + place, fix: "make sure that the image has nothing in their way"})
	return err
}

// send uploads an archive, and returns the script that unpacks it.
func (b *box) send(ctx context.Context, packed *archive, target string) (unpack string, err error) {
	if packed.entries == 0 {
		return "true", nil
	}
	file := b.tempFile("tar.gz")
	return inTurn(
		// As in Gym, a folder that is there already keeps its mode if tar is GNU's.
		"keep=--no-overwrite-dir",
		"tar $keep --version >/dev/null 2>&1 || keep=",
		allOf("mkdir -p -- "+quote(target), fmt.Sprintf("tar -xzf %s $keep -C %s", quote(file), quote(target)), "rm -f "+quote(file)),
	), b.upload(ctx, file, 0o600, io.NewSectionReader(packed.spool, 0, packed.size), packed.size)
}

// packInto returns a command that writes a gzipped tar, and never a much larger file than we would download.
func packInto(file, arguments string) string {
	return fmt.Sprintf("(ulimit -f %d; exec tar -czf %s %s)", maxDownloads/512, quote(file), arguments)
}

// readArchive downloads a gzipped tar, and calls use with each entry. All that it says is untrusted.
func (b *box) readArchive(ctx context.Context, file string, use func(*tar.Header, io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	download, err := b.Download(ctx, file)
	if err != nil {
		return err
	}
	defer download.Close()
	unzipped, err := gzip.NewReader(io.LimitReader(download, maxDownloads))
	if err != nil {
		return err
	}
	left := &b.log.downloads
	entries := tar.NewReader(left.limit(unzipped))
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		// A sparse file takes no room in the archive, so the size that an entry claims is held to the limit too.
		if header.Size > int64(*left) {
			return errDownloadLimit
		}
		before := *left
		if err := use(header, entries); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, entries); err != nil {
			return err
		}
		*left = min(*left, before-allowance(header.Size))
	}
}

// copyStart downloads no more than limit bytes of a file, and returns how many came.
func (b *box) copyStart(ctx context.Context, file string, to io.Writer, limit int64) int64 {
	download, err := b.Download(ctx, file)
	if err != nil {
		return 0
	}
	defer download.Close()
	size, _ := io.CopyN(to, b.log.downloads.limit(download), limit) // what came is worth having
	return size
}
