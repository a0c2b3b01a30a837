package build

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/gym-prepare/gym/digest"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
)

// A build is recorded under the digests of the files as they were checked, which may be hours
// before its turn. This file makes sure that the builder read those same files.

// stamp sums up the names, sizes, modes and times in the build's folder. It shows even an edit that was undone.
func (w *work) stamp() string {
	sum := sha256.New()
	err := filepath.WalkDir(filepath.Join(w.taskDir, w.Dir), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		// A folder's time is left out, since even an editor's short-lived swap file changes it.
		if entry.IsDir() {
			fmt.Fprintf(sum, "%q %d\n", path, info.Mode())
		} else {
			fmt.Fprintf(sum, "%q %d %d %d\n", path, info.Mode(), info.Size(), info.ModTime().UnixNano())
		}
		return nil
	})
	return fmt.Sprintf("%x %v", sum.Sum(nil), err)
}

// isAsChecked reports whether the build's folder still has the digest that it was checked with.
func (w *work) isAsChecked(ctx context.Context) bool {
	inputs, err := digest.ReadInputs(taskfs.Open(ctx, w.taskDir), w.Dir)
	return err == nil && inputs.Digest(nil) == w.Tree
}

func (b *Build) changed() *failure {
	return outageFailure("run again once nothing writes there", "%s/ changed after it was checked", b.Dir)
}
