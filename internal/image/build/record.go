package build

import (
	"encoding/json"
	"path/filepath"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/record"
	"github.com/gym-prepare/gym/registry"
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
	r := &Record{images: map[Key]recorded{}, forced: map[string][]string{}}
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
	top := withFields(recorded{}, entry)
	written := entry.Child("services")
	if len(written) == 0 && top.Image != "" {
		return map[string]recorded{compose.Main: top}
	}
	services := map[string]recorded{}
	for name, raw := range written {
		service := withFields(recorded{Pushed: top.Pushed, Tool: top.Tool}, written.Child(name))
		_ = json.Unmarshal(raw, &service.Image) // a service may be a bare string
		if service.Image != "" {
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

// Forced returns the contexts that builds.force has made a task run in the place of its docker_image.
func (r *Record) Forced(id string) []string { return r.forced[id] }

// Result is a built image.
type Result struct {
	Image  registry.Image
	Pushed bool
	// Key is that of its entry in compose-images.json, if an earlier run built it.
	Key string
	// tool is the builder, if the image was built in this run.
	tool string
}

// Reused reports whether an earlier run built the image.
func (r *Result) Reused() bool { return r.tool == "" }

// InEngine reports whether the image was built into the local engine for a trial, and so is not recorded.
func (r *Result) InEngine() bool { return r.tool == engineName }

// IsEmpty reports whether no build is on record.
func (r *Record) IsEmpty() bool { return len(r.images) == 0 }

// has reports whether a build is on record, reusable or not.
func (r *Record) has(key Key) bool { return r.images[key].Image != "" }

// find returns the recorded image that Gym's server would start, else nil.
func (r *Record) find(key Key, images registry.Record, platform registry.Platform, repository string) *Result {
	built, known := r.images[key]
	image := images[built.Image]
	if !known || !built.Pushed && repository != "" || !image.Current(platform) {
		return nil
	}
	return &Result{Image: image, Pushed: built.Pushed, Key: built.Image}
}

// Reusable returns the recorded image if Gym's prepare would reuse it, else nil.
func (r *Record) Reusable(b *Build, images registry.Record, platform registry.Platform, repository string) *Result {
	result := r.find(b.Key, images, platform, repository)
	if result == nil || result.Image.InputsDigest != b.Inputs {
		return nil
	}
	return result
}
