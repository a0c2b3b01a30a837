package build

import (
	"context"
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/image/remote"
	"github.com/gym-prepare/gym/internal/record"
)

// RecordFile is the record's name in a dataset's root.
const RecordFile = "built-images.json"

// Record is built-images.json as it stood when a run began.
type Record struct {
	images map[Key]recorded
	// forced maps a task to the contexts that it runs in the place of its docker_image.
	forced map[string][]string
}

// recorded is a service's entry. The top level of a context's entry has the same fields.
type recorded struct {
	Image  string `json:"image,omitempty"`
	Pushed bool   `json:"pushed"`
	Tool   string `json:"tool"`
}

// ReadRecord returns the record of the dataset at root, which is empty if it has none.
func ReadRecord(root string) (*Record, error) {
	entries, err := record.Read(filepath.Join(root, RecordFile))
	r := &Record{map[Key]recorded{}, map[string][]string{}}
	for digest := range entries {
		entry := entries.Child(digest)
		for service, image := range servicesOf(entry) {
			r.images[Key{digest, service}] = image
		}
		for _, id := range idsOf(entry, "forced_tasks") {
			r.forced[id] = append(r.forced[id], digest)
		}
	}
	return r, err
}

// servicesOf reads an entry in any of the forms that Gym has written.
func servicesOf(entry record.Object) map[string]recorded {
	top, written := withFields(recorded{}, entry), entry.Child("services")
	if len(written) == 0 && top.Image != "" {
		return map[string]recorded{compose.Main: top}
	}
	services := map[string]recorded{}
	for name, raw := range written {
		service := withFields(recorded{Pushed: top.Pushed, Tool: top.Tool}, written.Child(name))
		if _ = json.Unmarshal(raw, &service.Image); service.Image != "" { // a service may be a bare string
			services[name] = service
		}
	}
	return services
}

// withFields returns defaults, with those of the object's fields that are there and of the right type.
func withFields(defaults recorded, fields record.Object) recorded {
	_ = json.Unmarshal(fields["image"], &defaults.Image)
	_ = json.Unmarshal(fields["pushed"], &defaults.Pushed)
	_ = json.Unmarshal(fields["tool"], &defaults.Tool)
	return defaults
}

func idsOf(entry record.Object, key string) (ids []string) {
	_ = json.Unmarshal(entry[key], &ids) // anything else lists no task
	return ids
}

// Forced returns the contexts that a task was once forced to run.
func (r *Record) Forced(id string) []string { return r.forced[id] }

// Result is a built image.
type Result struct {
	Image  remote.Image
	Pushed bool
}

// Has reports whether a build is on record, reusable or not.
func (r *Record) Has(key Key) bool { return r.images[key].Image != "" }

// Find returns the recorded image that Gym's server would start, else nil.
func (r *Record) Find(key Key, images remote.Record, platform remote.Platform, repository string) *Result {
	built, known := r.images[key]
	image := images[built.Image]
	if !known || !built.Pushed && repository != "" || !image.Current(platform) {
		return nil
	}
	return &Result{image, built.Pushed}
}

// Reusable returns the recorded image if Gym's prepare would reuse it, else nil.
func (r *Record) Reusable(b *Build, images remote.Record, platform remote.Platform, repository string) *Result {
	if result := r.Find(b.Key, images, platform, repository); result != nil && result.Image.InputsDigest == b.Inputs {
		return result
	}
	return nil
}

// Users names the tasks that share a build, and those of them that are forced to.
type Users struct{ Tasks, Forced []string }

// save records a finished build. Gym's order of locks and writes means that
// built-images.json never names an image whose config is not recorded.
func save(ctx context.Context, root string, key Key, tool string, result Result, users Users, waiting func(string)) error {
	return updateEntry(ctx, root, key.Context, waiting, func(entry record.Object) error {
		if err := remote.UpdateRecord(ctx, root, remote.Update{Replace: remote.Record{result.Image.Pinned: result.Image}, Waiting: waiting}); err != nil {
			return err
		}
		services, written := servicesOf(entry), entry.Child("services")
		services[key.Service] = recorded{result.Image.Pinned, result.Pushed, tool}
		for name, service := range services {
			fields := written.Child(name)
			if err := fields.SetFields(service); err != nil {
				return err
			}
			if err := written.Set(name, fields); err != nil {
				return err
			}
		}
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
		return addUsers(entry, users)
	})
}

// SaveForced notes tasks that run a reused build although they declare a docker_image.
func SaveForced(ctx context.Context, root, digest string, ids []string, waiting func(string)) error {
	return updateEntry(ctx, root, digest, waiting, func(entry record.Object) error { return addUsers(entry, Users{Forced: ids}) })
}

func addUsers(entry record.Object, users Users) error {
	for key, added := range map[string][]string{"tasks": users.Tasks, "forced_tasks": users.Forced} {
		if len(added) == 0 {
			continue
		}
		if err := entry.Set(key, slices.Compact(slices.Sorted(slices.Values(append(idsOf(entry, key), added...))))); err != nil {
			return err
		}
	}
	return nil
}

func updateEntry(ctx context.Context, root, digest string, waiting func(string), change func(record.Object) error) error {
	return record.Update(ctx, filepath.Join(root, RecordFile), waiting, func(entries record.Object) (bool, error) {
		entry := entries.Child(digest)
		if err := change(entry); err != nil {
			return false, err
		}
		return true, entries.Set(digest, entry)
	})
}
