package export

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unique"

	"github.com/gym-prepare/gym/internal/image"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/plan"
	"github.com/gym-prepare/gym/internal/record"
	"github.com/gym-prepare/gym/registry"
)

// uses remembers which entries of the records and of dataset.toml each task uses.
type uses struct {
	mutex sync.Mutex
	// keys holds, by task, the keys of its entries in both records, with NUL between them. Many tasks have the same.
	keys map[string]unique.Handle[string]
	// images holds the image entries that the run used. Some may be newly fetched, and so absent from the source's record.
	images registry.Record
	// names holds each task's [task].name, if dataset.toml lists tasks by that.
	names map[string]string
}

func newUses() *uses {
	return &uses{keys: map[string]unique.Handle[string]{}, images: registry.Record{}, names: map[string]string{}}
}

// Note tells the export of a task that has been checked. It is safe for concurrent use.
func (e *Export) Note(t *plan.Planned) {
	u := e.uses
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if t.Settings != nil && e.from.Dataset.Document.Get("tasks") != nil {
		u.names[t.ID] = t.Settings.Name
	}
	if e.to.IsTable() {
		return
	}
	var keys []string
	for _, want := range t.Wants {
		found := t.Images.Recorded[want.Key]
		if found == nil || want.Use != image.Recorded && want.Use != image.RecordedTwice {
			continue
		}
		keys = append(keys, want.Key)
		u.images[want.Key] = *found
		if want.Use == image.RecordedTwice {
			keys = append(keys, found.Pinned)
			u.images[found.Pinned] = *found
		}
	}
	for _, b := range t.Builds {
		keys = append(keys, b.Context)
		if built := t.Images.Built[b]; built != nil {
			keys = append(keys, built.Image.Pinned)
		}
	}
	if len(keys) > 0 {
		u.keys[t.ID] = unique.Make(strings.Join(keys, "\x00"))
	}
}

// writeRecords writes the entries that the tasks use, and keeps their unknown fields.
func (u *uses) writeRecords(from, to string, tasks []task) error {
	used, exported := map[string]bool{}, map[string]bool{}
	for _, t := range tasks {
		exported[t.ID] = true
		if keys, has := u.keys[t.ID]; has {
			for key := range strings.SplitSeq(keys.Value(), "\x00") {
				used[key] = true
			}
		}
	}
	images, err := record.Read(filepath.Join(from, registry.RecordFile))
	if err != nil {
		return sourceError{err}
	}
	builds, err := record.Read(filepath.Join(from, build.RecordFile))
	if err != nil {
		return sourceError{err}
	}
	for _, entries := range []record.Object{images, builds} {
		maps.DeleteFunc(entries, func(key string, _ json.RawMessage) bool { return !used[key] })
	}
	// What was checked wins over what another run has recorded since.
	for key, image := range u.images {
		if !used[key] {
			continue
		}
		entry := images.Child(key)
		if err := cmp.Or(entry.SetFields(image), images.Set(key, entry)); err != nil {
			return err
		}
	}
	for key := range builds {
		entry := builds.Child(key)
		if err := cmp.Or(keepIDs(entry, "tasks", exported), keepIDs(entry, "forced_tasks", exported), builds.Set(key, entry)); err != nil {
			return err
		}
	}
	return cmp.Or(writeRecord(to, registry.RecordFile, images), writeRecord(to, build.RecordFile, builds))
}

// keepIDs narrows a build's list of tasks, and removes it if none is left.
func keepIDs(entry record.Object, key string, exported map[string]bool) error {
	var ids []string
	_ = json.Unmarshal(entry[key], &ids) // anything else lists no task
	if ids = slices.DeleteFunc(ids, func(id string) bool { return !exported[id] }); len(ids) > 0 {
		return entry.Set(key, ids)
	}
	delete(entry, key)
	return nil
}

func writeRecord(dir, name string, entries record.Object) error {
	if len(entries) == 0 {
		return nil
	}
	encoded, err := record.Encode(entries)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, name), encoded, 0o666)
}
