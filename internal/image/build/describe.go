package build

import (
	"cmp"
	"encoding/json"
	"maps"

	"github.com/gym-prepare/gym/internal/record"
)

// This file reads what the builders print about an image.

// describeBuildahImage returns the ID and config blob in `buildah inspect`. Only its Docker view has a health check.
func describeBuildahImage(inspected []byte) (id string, config []byte) {
	var image struct {
		FromImageID   string
		OCIv1, Docker record.Object
	}
	if json.Unmarshal(inspected, &image) != nil || image.OCIv1 == nil {
		return "", nil
	}
	settings := image.OCIv1.Child("config")
	maps.Copy(settings, image.Docker.Child("config"))
	return image.FromImageID, configBlob(image.OCIv1["os"], image.OCIv1["architecture"], settings)
}

// describeEngineImage returns the ID and config blob in `image inspect` of podman or docker.
func describeEngineImage(inspected []byte) (id string, config []byte) {
	var images []record.Object
	if json.Unmarshal(inspected, &images) != nil || len(images) == 0 || json.Unmarshal(images[0]["Id"], &id) != nil {
		return "", nil
	}
	image := images[0]
	settings := image.Child("Config")
	// podman shows the health check beside the config, under one of two spellings.
	beside := cmp.Or(string(image["Healthcheck"]), string(image["HealthCheck"]))
	if beside != "" && settings["Healthcheck"] == nil {
		settings["Healthcheck"] = json.RawMessage(beside)
	}
	return id, configBlob(image["Os"], image["Architecture"], settings)
}

func configBlob(system, architecture json.RawMessage, settings record.Object) []byte {
	blob := record.Object{"os": system, "architecture": architecture}
	_ = blob.Set("config", settings) // all of it was just parsed as JSON
	encoded, _ := json.Marshal(blob)
	return encoded
}
