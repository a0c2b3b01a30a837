package published

import (
	"errors"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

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
		name := filepath.Join(dir, manifestFile)
		says, _ := f.byDir.LoadOrStore(dir, sync.OnceValue(func() bool { return mayBeFetched(name) }))
		if says.(func() bool)() {
			return true
		}
	}
	return false
}

// mayBeFetched reports whether there is a manifest that names a source other than this machine, or cannot be read.
func mayBeFetched(name string) bool {
	text, err := source.Read(name, name)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	manifest, parseErr := syntax.ParseTOML(text)
	origin := manifest.Get("dataset", "source")
	return parseErr != nil || origin != nil && origin.Value() != "local"
}
