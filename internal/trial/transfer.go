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
)

// maxDownloads bounds all that one episode takes out of its sandboxes, as unpacked.
const maxDownloads = 2 << 30

var errDownloadLimit = &unjudgeable{
	message: "the episode's downloads are larger than the limit of 2 GiB",
	fix:     "name smaller artifacts, or exclude what the verifier does not read",
}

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
	// entries counts what has been added.
	entries int
}

// compressors are used again, since each takes a megabyte and hundreds of episodes may be under way.
var compressors = sync.Pool{New: func() any {
	compressor, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	return compressor
}}

func newArchive() (*archive, error) {
	spool, err := newSpool()
	if err != nil {
		return nil, err
	}
	compressor := compressors.Get().(*gzip.Writer)
	compressor.Reset(spool)
	return &archive{Writer: tar.NewWriter(compressor), gzip: compressor, spool: spool}, nil
}

// finish ends the archive, and returns its size. It then holds no memory while it waits to be sent.
func (a *archive) finish() (int64, error) {
	err := errors.Join(a.Close(), a.gzip.Close())
	compressors.Put(a.gzip)
	a.Writer = nil
	a.gzip = nil
	if err != nil {
		return 0, err
	}
	return a.spool.Seek(0, io.SeekCurrent)
}

func (a *archive) close() { _ = a.spool.Close() }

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

// addedFile is a file of our own that goes with an upload.
type addedFile struct {
	name    string
	content []byte
}

// uploadFolder sends folders of the task, later ones over earlier ones, and queues their unpacking.
func (p *play) uploadFolder(ctx context.Context, b *box, target string, dirs []string, added []addedFile) error {
	packed, err := newArchive()
	if err != nil {
		return err
	}
	defer packed.close()
	for _, dir := range dirs {
		if err := packed.addFolder(p.folder, dir); err != nil {
			return fmt.Errorf("packing %s: %w", dir, err)
		}
	}
	for _, file := range added {
		header := &tar.Header{Typeflag: tar.TypeReg, Name: file.name, Mode: 0o644, Size: int64(len(file.content))}
		header.ModTime = time.Unix(1, 0) // tar warns of a time of 0
		if err := packed.add(header, bytes.NewReader(file.content)); err != nil {
			return err
		}
	}
	what := "upload the task's files to " + p.clean.line(target)
	if target == "." {
		what = "upload the task's files to the workdir"
	}
	return b.unpack(ctx, packed, target, what)
}

// unpack finishes an archive, sends it, and queues its unpacking.
func (b *box) unpack(ctx context.Context, packed *archive, target, what string) error {
	if packed.entries == 0 {
		return nil
	}
	size, err := packed.finish()
	if err != nil {
		return err
	}
	file := b.tempFile("tar.gz")
	if err := b.upload(ctx, file, 0o600, io.NewSectionReader(packed.spool, 0, size), size); err != nil {
		return err
	}
	b.queue(chore{
		script: allOf("mkdir -p -- "+quote(target), quote("tar", "-xzf", file, "-C", target), "rm -f "+quote(file)),
		what:   what,
		fix:    "make sure that the image has nothing in their way",
	})
	return nil
}

// packInto returns a command that writes a gzipped tar, and never a larger file than we would download.
func packInto(file, arguments string) string {
	return fmt.Sprintf("(ulimit -f %d; exec tar -czf %s %s) 2>/dev/null", maxDownloads/512, quote(file), arguments)
}

// readArchive downloads a gzipped tar, and calls use with each entry. All that it says is untrusted.
func (p *play) readArchive(ctx context.Context, b *box, file string, use func(*tar.Header, io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, choreTimeout)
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
	entries := tar.NewReader(p.downloads.limit(unzipped))
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		// A sparse file takes no room in the archive, so the size that an entry claims is held to the limit too.
		if header.Size > int64(p.downloads) {
			return errDownloadLimit
		}
		before := p.downloads
		if err := use(header, entries); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, entries); err != nil {
			return err
		}
		p.downloads = min(p.downloads, before-allowance(header.Size))
	}
}
