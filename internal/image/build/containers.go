package build

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/gym-prepare/gym/registry"
)

// containers is buildah or podman, which share their configuration and most of their flags.
type containers struct{ tool, program string }

func (c containers) name() string { return c.tool }

// containersCommands are the commands of one build, each but for its last arguments.
type containersCommands struct {
	// program is the tool with the flags that come before any command.
	program []string
	build   []string
	inspect []string
	// describe reads what inspect prints.
	describe func(inspected []byte) (id string, config []byte)
}

func (c containersCommands) with(args ...string) []string { return slices.Concat(c.program, args) }

func (c containers) build(ctx context.Context, w *work) (registry.Image, error) {
	commands, err := c.configure(w)
	if err != nil {
		return registry.Image{}, err
	}
	succeeds := func(args ...string) bool {
		return runGroup(ctx, w.env, w.scratch, nil, nil, commands.with(args...)) == nil
	}
	blamesTask := func(status int, words closingWords) bool {
		// A tool that cannot start here, as for want of user namespaces, exits much as a RUN line does.
		return containersBlameTask(status, words) && succeeds("images", "--quiet")
	}
	if err := w.runBuild(ctx, commands.with(commands.build...), blamesTask); err != nil {
		return registry.Image{}, err
	}
	if c.tool == buildah {
		// vfs keeps a full copy of each image, pushed or not, which would fill the disk over a large dataset.
		defer succeeds("rmi", w.Name)
	}
	inspected, err := w.inspect(ctx, commands.with(commands.inspect...))
	if err != nil {
		return registry.Image{}, err
	}
	image, err := w.image(commands.describe(inspected))
	if err != nil {
		return registry.Image{}, err
	}
	digestFile := filepath.Join(w.scratch, "digest")
	if err := w.runPush(ctx, commands.with("push", "--digestfile="+digestFile, w.Name, "docker://"+w.Name)); err != nil {
		return registry.Image{}, err
	}
	digest, _ := os.ReadFile(digestFile) // pin refuses an empty one
	image.Pinned, _, err = w.pin(string(digest))
	return image, err
}

// configure mounts no host folder into a build, and reads short names as Docker does, unless the user says otherwise.
func (c containers) configure(w *work) (containersCommands, error) {
	var hubContexts []string
	if _, set := w.env["CONTAINERS_REGISTRIES_CONF"]; !set {
		hubContexts = w.hubContexts()
	}
	for name, content := range map[string]string{
		"CONTAINERS_CONF_OVERRIDE":   "[containers]\nvolumes = []\n",
		"CONTAINERS_REGISTRIES_CONF": "unqualified-search-registries = [\"docker.io\"]\n",
	} {
		if _, set := w.env[name]; set {
			continue
		}
		path, err := w.file(name, content)
		if err != nil {
			return containersCommands{}, err
		}
		w.env[name] = path
	}
	if c.tool == podman {
		w.log.store = podmanStore(w)
		return containersCommands{
			program:  []string{c.program},
			build:    append([]string{"build", "--format=docker"}, hubContexts...),
			inspect:  []string{"image", "inspect", w.Name},
			describe: describeEngineImage,
		}, nil
	}
	// vfs and chroot work without privileges, as on a cluster's login node.
	store := buildahStore(w)
	w.log.store = store
	program := []string{c.program, "--storage-driver=vfs", "--root=" + store + "/storage", "--runroot=" + store + "/run"}
	return containersCommands{
		program:  program,
		build:    append([]string{"bud", "--format=docker", "--isolation=chroot"}, hubContexts...),
		inspect:  []string{"inspect", "--type=image", w.Name},
		describe: describeBuildahImage,
	}, nil
}

// buildahStore keeps base images between builds and runs, on a large disk if the machine has the usual one.
func buildahStore(w *work) string {
	const scratch = "/raid/scratch"
	if _, err := os.Stat(scratch); err == nil && w.env["USER"] != "" {
		return filepath.Join(scratch, w.env["USER"], "gym-buildah")
	}
	return filepath.Join(filepath.Dir(w.scratch), "gym-buildah-"+strconv.Itoa(os.Getuid()))
}

// podmanStore is where podman keeps its images unless it is configured otherwise.
func podmanStore(w *work) string {
	if os.Getuid() == 0 {
		return "/var/lib/containers"
	}
	return filepath.Join(w.env["HOME"], ".local/share/containers")
}
