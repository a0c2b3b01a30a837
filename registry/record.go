package registry

import (
	"context"
	"encoding/json"

	"github.com/gym-prepare/gym/internal/image/remote"
)

// RecordFile is the record's name in a dataset's root.
const RecordFile = remote.RecordFile

// Image is an entry of compose-images.json.
type Image struct {
	// Pinned is repository@digest, with the index's digest for a multi-platform tag.
	Pinned       string `json:"image"`
	OS           string `json:"os"`
	Architecture string `json:"architecture"`
	Config       Config `json:"config"`
	ConfigDigest string `json:"config_digest"`
	// InputsDigest is set for an image that was built from a task.
	InputsDigest  string `json:"inputs_digest,omitempty"`
	RecordVersion int    `json:"record_version"`
}

// Config is the part of an image's configuration that Gym records.
type Config struct {
	Cmd          []string                   `json:",omitempty"`
	Entrypoint   []string                   `json:",omitempty"`
	Env          []string                   `json:",omitempty"`
	ExposedPorts map[string]json.RawMessage `json:",omitempty"`
	Healthcheck  map[string]json.RawMessage `json:",omitempty"`
	// OnBuild is recorded only for a built image.
	OnBuild    []string `json:",omitempty"`
	Shell      []string `json:",omitempty"`
	User       string   `json:",omitempty"`
	WorkingDir string   `json:",omitempty"`
}

// NewImage returns the current entry for an image's config blob, or for anything of that shape.
func NewImage(pinned, configDigest string, blob []byte) (Image, error) {
	image, err := remote.NewImage(pinned, configDigest, blob)
	return publicImage(image), err
}

// Current reports whether Gym would reuse the entry on platform.
func (i Image) Current(platform Platform) bool {
	return remoteImage(i).Current(remote.Platform(platform))
}

// Record holds images by their reference as a task wrote it.
type Record map[string]Image

// ReadRecord returns the record of the dataset at root, which is empty if it
// has none. It leaves out the entries that have no pin, and those whose pin is
// not of the image that their key names, since a dataset may ship its record.
func ReadRecord(root string) (Record, error) {
	images, err := remote.ReadRecord(root)
	if err != nil {
		return nil, err
	}
	record := make(Record, len(images))
	for key, image := range images {
		record[key] = publicImage(image)
	}
	return record, nil
}

// Update is a change to a record.
type Update struct {
	// Add holds images that give way to a current entry of the same key, such
	// as one that another process recorded meanwhile.
	Add Record
	// Replace holds images that are recorded in any case.
	Replace Record
	// Waiting, if set, is told when another process holds the record's lock.
	Waiting func(message string)
}

// UpdateRecord merges update into the record at root, under Gym's lock and
// atomically. Entries and fields that it does not know are kept.
func UpdateRecord(ctx context.Context, root string, update Update) error {
	return remote.UpdateRecord(ctx, root, remote.Update{
		Add:     remoteRecord(update.Add),
		Replace: remoteRecord(update.Replace),
		Waiting: update.Waiting,
	})
}

func remoteRecord(record Record) remote.Record {
	images := make(remote.Record, len(record))
	for key, image := range record {
		images[key] = remoteImage(image)
	}
	return images
}

func publicImage(image remote.Image) Image {
	return Image{
		Pinned:        image.Pinned,
		OS:            image.OS,
		Architecture:  image.Architecture,
		Config:        Config(image.Config),
		ConfigDigest:  image.ConfigDigest,
		InputsDigest:  image.InputsDigest,
		RecordVersion: image.RecordVersion,
	}
}

func remoteImage(image Image) remote.Image {
	return remote.Image{
		Pinned:        image.Pinned,
		OS:            image.OS,
		Architecture:  image.Architecture,
		Config:        remote.Config(image.Config),
		ConfigDigest:  image.ConfigDigest,
		InputsDigest:  image.InputsDigest,
		RecordVersion: image.RecordVersion,
	}
}
