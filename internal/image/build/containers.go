package build

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/registry"
)

// containers is buildah or podman, which share their configuration and most of their flags.
type containers struct {
	tool    string
	program string
	// lacksHeredocs is set for a version that would take the lines of a here-document for instructions.
	lacksHeredocs bool
	// confinement is the best that this machine can give a build that is not trusted.
	confinement confinement
	registry    *registry.Client

	// store is the folder that holds the builder's images. It is empty if podman does not say.
	store    string
	storeErr error
}

func (c *containers) name() string { return c.tool }

// probeContainers returns the first of buildah and podman that may be used, or nil.
func (r *Runner) probeContainers(ctx context.Context) *containers {
	for _, name := range []string{buildah, podman} {
		program := r.Env.LookPath(name)
		if asked := r.Settings.Tool; program == "" || asked != "" && asked != name {
			continue
		}
		c := &containers{tool: name, program: program, registry: r.Registry}
		ask := func(args ...string) string {
			var answer bytes.Buffer
			_ = runGroup(ctx, r.Env, "", &answer, nil, append([]string{program}, args...)) // a build will say what is wrong
			return strings.TrimSpace(answer.String())
		}
		c.lacksHeredocs = beforeHeredocs.MatchString(ask("--version"))
		if name == buildah {
			c.store, c.storeErr = findBuildahStore(r.Env)
		} else {
			c.store = ask("info", "--format={{.Store.GraphRoot}}")
		}
		if !r.Trust {
			c.confine(ctx, r)
			r.Log(c.confinement.notice(name))
		}
		return c
	}
	return nil
}

// beforeHeredocs matches buildah before 1.33, and podman before 4.8.
var beforeHeredocs = lazyregexp.New(`^(buildah version 1\.([12]?\d|3[0-2])|podman version ([1-3]\.\d+|4\.[0-7]))\.`)

func (c *containers) build(ctx context.Context, w *work) (registry.Image, error) {
	if line := w.recipe.firstHeredoc(); line > 0 && c.lacksHeredocs {
		return registry.Image{}, outageFailure("use buildah 1.33, podman 4.8 or docker, or newer",
			"this %s is too old for a here-document", c.tool).at(line)
	}
	program, err := c.configure(w)
	if err != nil {
		return registry.Image{}, err
	}
	if err := c.runBuild(ctx, w, program); err != nil {
		return registry.Image{}, err
	}
	inspect, describe := []string{"image", "inspect"}, describeEngineImage
	if c.tool == buildah {
		inspect, describe = []string{"inspect", "--type=image"}, describeBuildahImage
		// vfs keeps a full copy of each image, pushed or not, which would fill the disk over a large dataset.
		defer w.succeeds(ctx, append(program, "rmi", w.Name))
	}
	inspected, err := w.inspect(ctx, slices.Concat(program, inspect, []string{w.Name}))
	if err != nil {
		return registry.Image{}, err
	}
	image, err := w.image(describe(inspected))
	if err != nil {
		return registry.Image{}, err
	}
	digestFile := filepath.Join(w.scratch, "digest")
	push := append(program, "push", "--digestfile="+digestFile, w.Name, "docker://"+w.Name)
	if err := w.step(ctx, max(w.timeout, transferTimeout), nil, push); err != nil {
		return registry.Image{}, outageFailure(fixPush, "the push ended with %v", err)
	}
	digest, _ := os.ReadFile(digestFile) // pin refuses an empty one
	image.Pinned, _, err = w.pin(string(digest))
	return image, err
}

// runBuild runs the Dockerfile. An untrusted one runs behind the fence or, if there is none, with no network.
func (c *containers) runBuild(ctx context.Context, w *work, program []string) error {
	blamesTask := func(status int, output outputTail) bool {
		// A builder that cannot work here at all, say without user namespaces, exits much as it does after a failed
		// RUN line. So the task is blamed only if the builder can still run a trivial command.
		return containersBlameTask(status, output) && w.listsImages(ctx, program)
	}
	command := slices.Concat(program, c.buildCommand(), w.hubContexts())
	switch {
	case w.trusted && c.tool == buildah:
		// As in Gym. A chroot works without privileges, as on a cluster's login node.
		command = append(command, "--isolation=chroot")
	case w.trusted:
	case c.confinement.inNamespace():
		if err := c.pullBases(ctx, w, program, blamesTask); err != nil {
			return err
		}
		var err error
		if command, err = c.wrap(w, program, command); err != nil {
			return err
		}
		w.inNamespace = true
	default:
		if err := w.checkEscapes(ctx, c.registry, c.confinement.noContainer); err != nil {
			return err
		}
		// buildah's default isolation is a container, so a RUN line that we missed fails where there is none.
		command = append(command, "--network=none")
	}
	w.noRoute = !w.trusted && c.confinement.slirp == ""
	return w.runBuild(ctx, command, blamesTask)
}

func (c *containers) buildCommand() []string {
	command := "build"
	if c.tool == buildah {
		command = "bud"
	}
	return []string{command, "--format=docker", "--http-proxy=false"}
}

// listsImages asks more than once, since a sound builder can fail at this while another build removes an image.
func (w *work) listsImages(ctx context.Context, program []string) bool {
	const attempts = 3
	for range attempts {
		if w.succeeds(ctx, append(program, "images", "--quiet")) {
			return true
		}
	}
	return false
}

// pullBases pulls from outside the fence, since a registry or its mirror may be on a private network.
func (c *containers) pullBases(ctx context.Context, w *work, program []string, blamesTask blamer) error {
	pull := append(program, "pull", "--platform="+w.platform.String())
	if c.tool == buildah {
		pull = append(pull, "--policy=always")
	}
	for _, base := range w.Bases {
		ref, err := registry.ParseReference(base.Reference)
		if err != nil {
			continue // the builder refuses it
		}
		name := base.Reference
		if w.readsShortNamesAsDocker {
			name = ref.Full()
		}
		err = w.step(ctx, max(w.timeout, transferTimeout), nil, append(slices.Clip(pull), "docker://"+name))
		if err != nil && !w.succeeds(ctx, append(program, "inspect", "--type=image", name)) {
			if errors.Is(err, errTimeout) {
				return outageFailure("check the registry, and run again", "the pull of its base did not end in time").at(base.Pos.Line)
			}
			w.log.closing.message = "Error: creating build container: " + w.log.closing.message // as a build words it
			return w.judge(err, blamesTask).at(base.Pos.Line)
		}
	}
	return nil
}

// configure returns the program with the flags that come before any command. It mounts no
// host folder into a build, and reads short names as Docker does, unless the user says otherwise.
func (c *containers) configure(w *work) ([]string, error) {
	_, ownRegistries := w.env["CONTAINERS_REGISTRIES_CONF"]
	w.readsShortNamesAsDocker = !ownRegistries
	for name, content := range map[string]string{
		"CONTAINERS_CONF_OVERRIDE":   "[containers]\nvolumes = []\n",
		"CONTAINERS_REGISTRIES_CONF": "unqualified-search-registries = [\"docker.io\"]\n",
	} {
		if _, set := w.env[name]; set {
			continue
		}
		path, err := w.writeFile(name, content)
		if err != nil {
			return nil, err
		}
		w.env[name] = path
	}
	w.log.store = c.store
	if c.tool == podman {
		return []string{c.program}, nil
	}
	// buildah keeps the cache mounts of RUN lines in $TMPDIR, under a fixed name that another user could take first.
	w.env["TMPDIR"] = c.store
	return []string{c.program, "--storage-driver=vfs", "--root=" + c.graphRoot(), "--runroot=" + c.store + "/run"}, c.storeErr
}

// graphRoot is the folder of the store that holds the images. A signature policy names the store by it.
func (c *containers) graphRoot() string {
	if c.tool == buildah {
		return c.store + "/storage"
	}
	return c.store
}
