package record

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

const (
	lockPoll = 20 * time.Millisecond
	// lockNotice is how long a wait for the lock stays unannounced.
	lockNotice = 300 * time.Millisecond
)

// Lock waits for Gym's lock on the file at path. It calls waiting, if set, when another process holds it.
func Lock(ctx context.Context, path string, waiting func(string)) (*flock.Flock, error) {
	if err := createLock(path); err != nil {
		return nil, err
	}
	if waiting != nil {
		notice := time.AfterFunc(lockNotice, func() { waiting("waiting for another process to release " + path) })
		defer notice.Stop()
	}
	take := func(access int) (*flock.Flock, error) {
		lock := flock.New(path, flock.SetFlag(access|syscall.O_NOFOLLOW))
		_, err := lock.TryLockContext(ctx, lockPoll)
		return lock, err
	}
	// NFS locks only a file that is open for writing. Other file systems can also lock a read-only file, which is what we
	// get if another user's Gym created it under the usual umask.
	lock, err := take(os.O_RDWR)
	if errors.Is(err, fs.ErrPermission) {
		return take(os.O_RDONLY)
	}
	return lock, err
}

// createLock makes the lock's file if there is none. It stays empty, and any user may open it, whatever our umask.
func createLock(path string) error {
	if info, err := os.Lstat(path); err == nil {
		if err := checkRegular(info); err != nil {
			return fmt.Errorf("%s %w", filepath.Base(path), err)
		}
		return nil
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	_ = file.Chmod(0o666) // some file systems have no modes
	return file.Close()
}
