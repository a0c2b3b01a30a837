package published

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// ManifestFile is where Gym records a dataset's source, and the digest of each task.
const ManifestFile = "manifest.toml"

// maxManifestSize holds 200,000 fetched tasks. The limit of other files would hold 19,000.
const maxManifestSize = 64 << 20

// ReadManifest returns the manifest in a directory, or nil if there is none. Its positions have the given name.
// The error is a *syntax.Error, or is worded to follow that name.
func ReadManifest(dir, name string) (*syntax.Node, error) {
	if _, err := os.Lstat(filepath.Join(dir, ManifestFile)); taskfs.IsMissing(err) {
		return nil, nil
	}
	return readManifest(taskfs.Open(context.Background(), dir), name)
}

func readManifest(folder *taskfs.Folder, name string) (*syntax.Node, error) {
	var raw []byte
	readErr, err := folder.Stream(ManifestFile, func(content io.Reader) (err error) {
		raw, err = io.ReadAll(io.LimitReader(content, maxManifestSize+1))
		return err
	})
	switch {
	case taskfs.IsMissing(err):
		return nil, nil
	case err != nil:
		return nil, err
	case readErr != nil:
		return nil, source.Cause(readErr)
	case len(raw) > maxManifestSize:
		return nil, fmt.Errorf("is larger than the limit of %d MiB", maxManifestSize>>20)
	case taskfs.IsLFSPointer(raw):
		return nil, source.ErrLFSPointer
	}
	file, err := source.Decode(name, raw)
	if err != nil {
		return nil, err
	}
	manifest, malformed := syntax.ParseTOML(file)
	if malformed != nil {
		return nil, malformed
	}
	file.AllowQuotes()
	return manifest, nil
}

// Fetches tells which tasks were fetched. The target may be the fetched dataset, a part of it, or a folder above it.
// The zero value is ready, and safe for concurrent use.
type Fetches struct {
	// byDir maps a directory to a func() bool, which reads its manifest once.
	byDir sync.Map
}

// Cover reports whether a task's directory lies in a dataset that was fetched.
func (f *Fetches) Cover(dir string) bool {
	for range maxGroupDepth + 1 {
		dir = filepath.Dir(dir)
		check, _ := f.byDir.LoadOrStore(dir, sync.OnceValue(func() bool { return mayBeFetched(dir) }))
		if check.(func() bool)() {
			return true
		}
	}
	return false
}

// mayBeFetched reports whether a directory has a manifest that names a source other than this machine, or cannot be read.
func mayBeFetched(dir string) bool {
	manifest, err := ReadManifest(dir, ManifestFile)
	origin := manifest.Get("dataset", "source")
	return err != nil || origin != nil && origin.Value() != "local"
}
