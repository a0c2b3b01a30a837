package record

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
)

// WriteJSON replaces the file at path with value in Gym's encoding.
func WriteJSON(path string, value any) error {
	data, err := Encode(value)
	if err != nil {
		return err
	}
	return writeBytes(path, data)
}

func writeBytes(path string, data []byte) error {
	return WriteFile(path, func(file *os.File) error {
		_, err := file.Write(data)
		return err
	})
}

// WriteFile replaces the file at path in one step with what fill writes. An
// existing file keeps its owner and mode; a new one gets 0666 less the umask.
func WriteFile(path string, fill func(*os.File) error) error {
	if err := replace(path, fill); err != nil {
		return CannotWrite(path, err)
	}
	return nil
}

func replace(path string, fill func(*os.File) error) error {
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer pending.Cleanup() //nolint:errcheck // only removes a leftover
	if old, err := os.Lstat(path); err == nil && old.Mode().IsRegular() {
		if err := Inherit(pending.File, old); err != nil {
			return err
		}
	}
	if err := fill(pending.File); err != nil {
		return err
	}
	return pending.CloseAtomicallyReplace()
}

// Inherit gives a new file the mode of the one that it will replace, and its
// owner and group as far as this user may: only root can give a file away.
func Inherit(file *os.File, old fs.FileInfo) error {
	if owner, ok := old.Sys().(*syscall.Stat_t); ok {
		if err := file.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
			_ = file.Chown(-1, int(owner.Gid)) // this works for any member of the group
		}
	}
	// The mode comes second, as a change of owner clears some of its bits.
	return file.Chmod(old.Mode())
}

// CannotWrite words a failure to replace path, without the temporary name that means nothing to the reader.
func CannotWrite(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		err = linkErr.Err
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}
