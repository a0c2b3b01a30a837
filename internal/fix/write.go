package fix

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gym-prepare/gym/internal/record"
)

// tempPattern names the file that the repaired text is written to first.
const tempPattern = ".gym-fix-*.tmp"

// Write replaces the Compose file at path in one step, and keeps its owner and mode.
func (r Result) Write(path string) error {
	// No digest covers such a name in the task's own folder, so even a killed run leaves the digests alone.
	taskDir := filepath.Dir(filepath.Dir(path))
	removeLeftovers(taskDir)
	temp, err := os.CreateTemp(taskDir, tempPattern)
	if err != nil {
		return record.CannotWrite(path, err)
	}
	defer os.Remove(temp.Name()) // it is gone if all went well
	if err := errors.Join(r.fill(temp, path), temp.Close()); err != nil {
		return record.CannotWrite(path, err)
	}
	if now, err := os.ReadFile(path); err != nil || !bytes.Equal(now, r.Before) {
		return fmt.Errorf("%s changed while it was being repaired, and was left as it is", path)
	}
	if err := os.Rename(temp.Name(), path); err != nil {
		return record.CannotWrite(path, err)
	}
	return nil
}

func (r Result) fill(temp *os.File, original string) error {
	info, err := os.Stat(original)
	if err != nil {
		return err
	}
	if err := record.Inherit(temp, info); err != nil {
		return err
	}
	if _, err := temp.Write(r.After); err != nil {
		return err
	}
	return temp.Sync()
}

// removeLeftovers removes what a killed run left in a task, which it then had not yet repaired.
func removeLeftovers(taskDir string) {
	entries, _ := os.ReadDir(taskDir) // writing there reports any trouble
	for _, entry := range entries {
		if ours, _ := filepath.Match(tempPattern, entry.Name()); ours && entry.Type().IsRegular() {
			_ = os.Remove(filepath.Join(taskDir, entry.Name())) // a leftover does no harm
		}
	}
}
