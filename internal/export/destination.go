package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/record"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/internal/target/table"
)

const (
	// stagingPrefix starts the name of the hidden folder, beside the destination, in which an export is written.
	stagingPrefix = ".gym-export-"
	// lockName is the file in that folder which a running export keeps locked.
	lockName = "lock"
)

// Destination is where an export goes.
type Destination struct {
	typed string
	// path is absolute and free of links.
	path string
}

// NewDestination makes sure that a path is free for an export.
func NewDestination(typed string) (Destination, error) {
	path, err := taskfs.Real(typed)
	if errors.Is(err, fs.ErrNotExist) {
		path, err = taskfs.Future(typed)
	}
	if err != nil {
		return Destination{}, fmt.Errorf("--to %s %w", typed, source.Cause(err))
	}
	d := Destination{typed, path}
	// The export replaces the empty folder, which would leave the user's shell in a deleted one.
	if workDir, _ := taskfs.Real("."); workDir == path {
		return d, fmt.Errorf("--to %s is the working directory; name a new folder", typed)
	}
	return d, d.checkFree()
}

// IsTable reports whether the destination is a Parquet file.
func (d Destination) IsTable() bool { return strings.EqualFold(filepath.Ext(d.typed), table.Suffix) }

func (d Destination) checkFree() error {
	info, err := os.Lstat(d.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("--to %s %w", d.typed, source.Cause(err))
	case d.IsTable() && info.Mode().IsRegular() && info.Size() == 0, !d.IsTable() && info.IsDir() && isEmpty(d.path):
		return nil
	}
	return fmt.Errorf("--to %s exists and is not empty, and an export replaces nothing; remove it, or choose another name", d.typed)
}

func isEmpty(dir string) bool {
	opened, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer opened.Close()
	_, err = opened.ReadDir(1)
	return errors.Is(err, io.EOF)
}

// create calls write to make a file or folder at a hidden path, and then moves that into place.
func (d Destination) create(ctx context.Context, write func(path string) error) error {
	err := d.stage(func(staged string) error {
		if err := cmp.Or(write(staged), ctx.Err()); err != nil {
			return err
		}
		return d.moveIn(staged)
	})
	_, ofSource := errors.AsType[sourceError](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, syscall.EBUSY) || errors.Is(err, syscall.EXDEV):
		err = fmt.Errorf("--to %s is a mount point, which cannot be put in place in one step; name a new folder in it", d.typed)
	case !ofSource:
		err = cmp.Or(d.checkFree(), record.CannotWrite(d.typed, err))
	}
	return fmt.Errorf("nothing was exported: %w", err)
}

// stage calls work with a path in a folder of its own, which it then removes.
func (d Destination) stage(work func(staged string) error) error {
	parent := filepath.Dir(d.path)
	if err := os.MkdirAll(parent, fs.ModePerm); err != nil {
		return err
	}
	removeAbandoned(parent)
	staging, err := os.MkdirTemp(parent, stagingPrefix)
	if err != nil {
		return err
	}
	// The file is renamed to lockName only once it is locked, so that removeAbandoned never takes a running export's folder.
	lock := flock.New(filepath.Join(staging, "unlocked"), flock.SetFlag(os.O_CREATE|os.O_RDWR))
	if locked, _ := lock.TryLock(); locked {
		err = os.Rename(lock.Path(), filepath.Join(staging, lockName))
	}
	if err == nil {
		err = work(filepath.Join(staging, "export"))
	}
	_ = lock.Close()              // first, as NFS cannot remove a folder with an open file
	_ = taskfs.RemoveAll(staging) // the next export tries again
	return err
}

// removeAbandoned removes what killed exports left in a folder.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent) // what cannot be seen cannot be removed
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), stagingPrefix) {
			continue
		}
		staging := filepath.Join(parent, entry.Name())
		lock := flock.New(filepath.Join(staging, lockName), flock.SetFlag(os.O_RDWR|syscall.O_NOFOLLOW))
		locked, _ := lock.TryLock()
		if _ = lock.Close(); locked {
			_ = taskfs.RemoveAll(staging) // it may be another user's
		}
	}
}

// moveIn puts the export in place, unless something has come there meanwhile.
func (d Destination) moveIn(staged string) error {
	// Unlike a rename, a hard link never replaces a file. The rename below is for folders, and file systems without links.
	if d.IsTable() && os.Link(staged, d.path) == nil {
		return nil
	}
	if err := d.checkFree(); err != nil {
		return err
	}
	if empty, err := os.Stat(d.path); err == nil {
		if err := os.Chmod(staged, empty.Mode()); err != nil {
			return err
		}
	}
	// Unlike os.Rename, the system call replaces a folder, and only an empty one.
	return syscall.Rename(staged, d.path)
}
