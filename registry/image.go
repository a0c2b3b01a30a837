package registry

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/gym-prepare/gym/internal/record"
)

// recordVersion is the version of an entry that Gym reuses.
const recordVersion = 2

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
	var parsed struct {
		OS           string `json:"os"`
		Architecture string `json:"architecture"`
		Config       Config `json:"config"`
	}
	err := json.Unmarshal(blob, &parsed)
	return Image{
		Pinned: pinned, OS: parsed.OS, Architecture: parsed.Architecture, Config: parsed.Config,
		ConfigDigest: configDigest, RecordVersion: recordVersion,
	}, err
}

// Current reports whether Gym would reuse the entry on platform.
func (i Image) Current(platform Platform) bool {
	return i.RecordVersion == recordVersion && strings.EqualFold(i.OS, platform.OS) && strings.EqualFold(i.Architecture, platform.Arch)
}

// Equal reports whether two images are recorded alike, however their raw parts are indented.
func (i Image) Equal(other Image) bool {
	first, firstErr := record.Compact(i)
	second, secondErr := record.Compact(other)
	return firstErr == nil && secondErr == nil && bytes.Equal(first, second)
}

// Mended returns the entry with the config that its image really has.
func (i Image) Mended(actual Image) Image {
	mended := i
	mended.Config = actual.Config
	// Gym records triggers only for a built image. That entry is made from what the builder printed, which may
	// differ from the registry's copy in the triggers, the config's digest and the shell, so those stay as recorded.
	mended.Config.OnBuild = i.Config.OnBuild
	if i.InputsDigest == "" {
		mended.ConfigDigest = actual.ConfigDigest
	} else if len(i.Config.Shell) == 0 {
		mended.Config.Shell = nil
	}
	return mended
}
