package build

import (
	"context"
	"maps"
	"path/filepath"
	"slices"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/record"
	"github.com/gym-prepare/gym/registry"
)

// Users names the tasks that share a build, and those of them that are forced to.
type Users struct{ Tasks, Forced []string }

// finished is a build that is yet to be recorded.
type finished struct {
	key    Key
	tool   string
	result Result
	users  Users
}

// save records finished builds. Gym's order of locks and writes means that
// built-images.json never names an image whose config is not recorded.
func save(ctx context.Context, root string, builds []finished, waiting func(string)) error {
	return record.Update(ctx, filepath.Join(root, RecordFile), waiting, func(entries record.Object) (bool, error) {
		images := registry.Record{}
		for _, built := range builds {
			images[built.result.Image.Pinned] = built.result.Image
			if err := changeEntry(entries, built.key.Context, built.addTo); err != nil {
				return false, err
			}
		}
		return true, registry.UpdateRecord(ctx, root, registry.Update{Replace: images, Waiting: waiting})
	})
}

// addTo puts the build in its context's entry, and keeps that entry's other services and fields.
func (f finished) addTo(entry record.Object) error {
	services := servicesOf(entry)
	services[f.key.Service] = recorded{Image: f.result.Image.Pinned, Pushed: f.result.Pushed, Tool: f.tool}
	written := entry.Child("services")
	for name, service := range services {
		err := changeEntry(written, name, func(fields record.Object) error { return fields.SetFields(service) })
		if err != nil {
			return err
		}
	}
	// The top level mirrors main. Without one it mirrors the first service, and has no image.
	top, hasMain := services[compose.Main]
	if !hasMain {
		top = services[slices.Min(slices.Collect(maps.Keys(services)))]
		top.Image = ""
	}
	if err := entry.SetFields(top, "image"); err != nil {
		return err
	}
	if err := entry.Set("services", written); err != nil {
		return err
	}
	if err := addIDs(entry, "tasks", f.users.Tasks); err != nil {
		return err
	}
	return addIDs(entry, "forced_tasks", f.users.Forced)
}

// saveForced notes, by context, the tasks that run a reused build although they declare a docker_image.
func saveForced(ctx context.Context, root string, forced map[string][]string, waiting func(string)) error {
	return record.Update(ctx, filepath.Join(root, RecordFile), waiting, func(entries record.Object) (bool, error) {
		for digest, ids := range forced {
			err := changeEntry(entries, digest, func(entry record.Object) error { return addIDs(entry, "forced_tasks", ids) })
			if err != nil {
				return false, err
			}
		}
		return true, nil
	})
}

// addIDs adds to the sorted list of tasks under key.
func addIDs(entry record.Object, key string, added []string) error {
	if len(added) == 0 {
		return nil
	}
	ids := append(idsOf(entry, key), added...)
	slices.Sort(ids)
	return entry.Set(key, slices.Compact(ids))
}

func changeEntry(entries record.Object, key string, change func(record.Object) error) error {
	entry := entries.Child(key)
	if err := change(entry); err != nil {
		return err
	}
	return entries.Set(key, entry)
}
