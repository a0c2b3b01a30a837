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

// Change is an addition to a context's entry in the record.
type Change struct {
	key Key
	// built is nil if the image is on record already, and only has more users.
	built *Result
	// tasks share the build. forced is the subset that runs it instead of a docker_image.
	tasks  []string
	forced []string
}

// NewSaver returns a saver for the records in a folder. It calls waiting while another process holds a lock.
func NewSaver(folder string, waiting func(message string)) *record.Saver[Change] {
	return record.NewSaver(func(ctx context.Context, changes []Change) error {
		// With Gym's order of locks and writes, built-images.json never names an image whose config is not recorded.
		return record.Update(ctx, filepath.Join(folder, RecordFile), waiting, func(entries record.Object) (bool, error) {
			images := registry.Record{}
			for _, change := range changes {
				if change.built != nil {
					images[change.built.Image.Pinned] = change.built.Image
				}
				if err := entries.ChangeChild(change.key.Context, change.applyTo); err != nil {
					return false, err
				}
			}
			return true, registry.UpdateRecord(ctx, folder, registry.Update{Replace: images, Waiting: waiting})
		})
	})
}

func (c Change) applyTo(entry record.Object) error {
	if c.built != nil {
		if err := c.addService(entry); err != nil {
			return err
		}
	}
	if err := addIDs(entry, "tasks", c.tasks); err != nil {
		return err
	}
	return addIDs(entry, "forced_tasks", c.forced)
}

// addService puts the image in its context's entry, and keeps that entry's other services and fields.
func (c Change) addService(entry record.Object) error {
	services := servicesOf(entry)
	services[c.key.Service] = recorded{Image: c.built.Image.Pinned, Pushed: c.built.Pushed, Tool: c.built.tool}
	written := entry.Child("services")
	for name, service := range services {
		err := written.ChangeChild(name, func(fields record.Object) error { return fields.SetFields(service) })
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
	return entry.Set("services", written)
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
