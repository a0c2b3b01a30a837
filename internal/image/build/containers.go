package build

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/gym-prepare/gym/internal/image/remote"
	"github.com/gym-prepare/gym/internal/record"
)

// containers is buildah or podman, which share their flags and their configuration.
type containers struct{ tool, program string }

func (c containers) name() string { return c.tool }

func (c containers) build(ctx context.Context, w *work) (remote.Image, error) {
	if err := configureContainers(w); err != nil {
		return remote.Image{}, err
	}
	command := func(args ...string) []string { return append([]string{c.program}, args...) }
	build, inspect, describe := command("build", "--format=docker"), command("image", "inspect", w.Name), describeEngineImage
	if c.tool == buildah {
		// vfs and chroot work without privileges, as on a cluster's login node.
		store := buildahStore(w)
		command = func(args ...string) []string {
			return slices.Concat([]string{c.program, "--storage-driver=vfs", "--root=" + store + "/storage", "--runroot=" + store + "/run"}, args)
		}
		build, inspect, describe = command("bud", "--format=docker", "--isolation=chroot"), command("inspect", "--type=image", w.Name), describeBuildahImage
	}
	if err := w.runBuild(ctx, build...); err != nil {
		return remote.Image{}, err
	}
	if c.tool == buildah {
		// vfs keeps a full copy of each image, pushed or not, which would fill the disk over a large dataset.
		defer runGroup(ctx, w.env, w.scratch, nil, nil, command("rmi", w.Name)) //nolint:errcheck // it only frees space
	}
	inspected, err := w.inspect(ctx, inspect...)
	if err != nil {
		return remote.Image{}, err
	}
	image, err := w.image(describe(inspected))
	if err != nil {
		return image, err
	}
	digestFile := filepath.Join(w.scratch, "digest")
	if err := w.runPush(ctx, command("push", "--digestfile="+digestFile, w.Name, "docker://"+w.Name)...); err != nil {
		return image, err
	}
	digest, _ := os.ReadFile(digestFile) // pin refuses an empty one
	return w.pin(image, string(digest))
}

// buildahStore keeps base images between builds and runs, on a large disk if the machine has the usual one.
func buildahStore(w *work) string {
	const scratch = "/raid/scratch"
	if _, err := os.Stat(scratch); err == nil && w.env["USER"] != "" {
		return filepath.Join(scratch, w.env["USER"], "gym-buildah")
	}
	return filepath.Join(filepath.Dir(w.scratch), "gym-buildah-"+strconv.Itoa(os.Getuid()))
}

// configureContainers mounts no host folder into a build, and reads short names as Docker does, unless the user says otherwise.
func configureContainers(w *work) (err error) {
	w.env = maps.Clone(w.env)
	for name, content := range map[string]string{
		"CONTAINERS_CONF_OVERRIDE":   "[containers]\nvolumes = []\n",
		"CONTAINERS_REGISTRIES_CONF": "unqualified-search-registries = [\"docker.io\"]\n",
	} {
		if _, set := w.env[name]; !set && err == nil {
			w.env[name], err = w.file(name+".conf", content)
		}
	}
	return err
}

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
	if beside := cmp.Or(string(image["Healthcheck"]), string(image["HealthCheck"])); beside != "" && settings["Healthcheck"] == nil {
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
