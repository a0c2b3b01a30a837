// Package record reads and updates the JSON files that we share with Gym,
// under Gym's lock and in Gym's bytes. An update never loses an entry, be it
// another process's or one that we do not understand.
package record

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Object is a JSON object whose values stay as they were written.
type Object map[string]json.RawMessage

// Set stores value under key.
func (o Object) Set(key string, value any) (err error) {
	o[key], err = json.Marshal(value)
	return err
}

// Child returns the object under key, or an empty one if something else is there.
func (o Object) Child(key string) Object {
	var child Object
	if json.Unmarshal(o[key], &child) != nil || child == nil {
		return Object{}
	}
	return child
}

// SetFields stores each field of value, a struct, and keeps the other members of o.
// The members named in optional are removed if value leaves them out.
func (o Object) SetFields(value any, optional ...string) error {
	for _, key := range optional {
		delete(o, key)
	}
	raw, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return json.Unmarshal(raw, &o)
}

const (
	// rereadDelay outlasts a writer that does not rename, as Gym's reader does.
	rereadDelay = 50 * time.Millisecond
	lockPoll    = 20 * time.Millisecond
	// lockNotice is how long a wait for the lock stays unannounced.
	lockNotice = 300 * time.Millisecond
)

// Read returns the record at path. A missing file, or JSON that is not an object, is empty.
func Read(path string) (Object, error) {
	entries, err := read(path)
	if _, malformed := errors.AsType[*json.SyntaxError](err); malformed {
		time.Sleep(rereadDelay)
		entries, err = read(path)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %w; it was left as it is: repair it, or delete it to record the images afresh", path, err)
	}
	return entries, nil
}

func read(path string) (Object, error) {
	if err := checkRegular(path); err != nil {
		return nil, err
	}
	raw, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Object{}, nil
	case err != nil:
		return nil, source.Cause(err)
	case bytes.HasPrefix(raw, []byte(source.BOM)):
		return nil, errors.New("starts with a BOM (byte-order mark), which Gym's JSON parser refuses")
	case !utf8.Valid(raw):
		return nil, source.ErrNotText
	}
	var entries Object
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(raw, &entries)); ok {
		return nil, fmt.Errorf("is not valid JSON (line %d: %w)", 1+bytes.Count(raw[:syntax.Offset], []byte("\n")), syntax)
	}
	if entries == nil {
		return Object{}, nil
	}
	return entries, nil
}

// checkRegular refuses a link or a pipe that a dataset ships in the place of one of our files.
func checkRegular(path string) error {
	switch info, err := os.Lstat(path); {
	case err != nil || info.Mode().IsRegular():
		return nil //nolint:nilerr // opening it will tell
	case info.Mode()&fs.ModeSymlink != 0:
		return errors.New("is a symlink")
	}
	return source.ErrNotRegular
}

// Update takes the record's lock, rereads it, and writes it back if change
// reports a change. It calls waiting, if set, when another process holds the lock.
func Update(ctx context.Context, path string, waiting func(message string), change func(Object) (bool, error)) error {
	lock, err := acquire(ctx, path+".lock", waiting)
	if err != nil {
		return fmt.Errorf("cannot lock %s: %w", path, err)
	}
	defer lock.Close()
	entries, err := Read(path)
	if err != nil {
		return err
	}
	if changed, err := change(entries); err != nil || !changed {
		return err
	}
	return WriteJSON(path, entries)
}

func acquire(ctx context.Context, path string, waiting func(string)) (*flock.Flock, error) {
	if err := checkRegular(path); err != nil {
		return nil, fmt.Errorf("%s %w", filepath.Base(path), err)
	}
	// Read-write and 0666, as Gym opens it, so that a second user can take it too.
	lock := flock.New(path, flock.SetFlag(os.O_CREATE|os.O_RDWR|syscall.O_NOFOLLOW), flock.SetPermissions(0o666))
	if waiting != nil {
		notice := time.AfterFunc(lockNotice, func() { waiting("waiting for another process to release " + path) })
		defer notice.Stop()
	}
	_, err := lock.TryLockContext(ctx, lockPoll)
	return lock, err
}

// WriteJSON replaces the file at path with value in Gym's encoding.
func WriteJSON(path string, value any) error {
	data, err := Encode(value)
	if err != nil {
		return err
	}
	return WriteFile(path, func(file *os.File) error {
		_, err := file.Write(data)
		return err
	})
}

// WriteFile replaces the file at path in one step with what fill writes. An
// existing file keeps its mode; a new one gets 0666 less the umask.
func WriteFile(path string, fill func(*os.File) error) error {
	pending, err := renameio.NewPendingFile(path,
		renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o666), renameio.WithExistingPermissions())
	if err == nil {
		defer pending.Cleanup() //nolint:errcheck // only removes a leftover
		if err = fill(pending.File); err == nil {
			err = pending.CloseAtomicallyReplace()
		}
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err // the temporary name means nothing to the reader
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}
