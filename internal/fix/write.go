package fix

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gym-prepare/gym/internal/record"
)

// Change is the new content of one file.
type Change struct {
	// Path leads to the file from the dataset's root.
	Path string
	// Before is nil for a file that does not exist yet.
	Before, After []byte

	// scratch is the folder in which the new content is written first: the task's own, or the
	// dataset's. No digest covers a temporary file there, so even a killed run leaves the digests alone.
	scratch string
}

const tempPattern = ".gym-fix-*.tmp"

// Write replaces the file in one step, and keeps its owner and mode.
func (c Change) Write(root string) error {
	path, scratch := filepath.Join(root, c.Path), filepath.Join(root, c.scratch)
	removeLeftovers(scratch)
	temp, err := os.CreateTemp(scratch, tempPattern)
	if err != nil {
		return record.CannotWrite(path, err)
	}
	defer os.Remove(temp.Name()) // it is gone if all went well
	if err := errors.Join(c.fill(temp, path), temp.Close()); err != nil {
		return record.CannotWrite(path, err)
	}
	if !c.startsFrom(path) {
		return fmt.Errorf("%s changed while it was being repaired, and was left as it is", path)
	}
	if err := os.Rename(temp.Name(), path); err != nil {
		return record.CannotWrite(path, err)
	}
	return nil
}

// startsFrom reports whether the file is still as it was when the change was worked out.
func (c Change) startsFrom(path string) bool {
	now, err := os.ReadFile(path)
	if c.Before == nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	return err == nil && bytes.Equal(now, c.Before)
}

func (c Change) fill(temp *os.File, original string) error {
	if err := c.setMode(temp, original); err != nil {
		return err
	}
	if _, err := temp.Write(c.After); err != nil {
		return err
	}
	return temp.Sync()
}

func (c Change) setMode(temp *os.File, original string) error {
	if c.Before == nil {
		return temp.Chmod(0o644)
	}
	info, err := os.Stat(original)
	if err != nil {
		return err
	}
	return record.Inherit(temp, info)
}

// removeLeftovers removes the temporary files that a killed run left in a folder.
func removeLeftovers(dir string) {
	entries, _ := os.ReadDir(dir) // writing there reports any trouble
	for _, entry := range entries {
		if ours, _ := filepath.Match(tempPattern, entry.Name()); ours && entry.Type().IsRegular() {
			_ = os.Remove(filepath.Join(dir, entry.Name())) // a leftover does no harm
		}
	}
}
