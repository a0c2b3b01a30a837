package build

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/registry"
)

// transferTimeout is the least time that a pull, a push or an inspect gets, however short build_timeout_sec is.
const transferTimeout = 30 * time.Minute

// work is one build in progress.
type work struct {
	*Build
	platform registry.Platform
	push     bool
	env      environ.Env
	// trusted is set if the build need not be fenced.
	trusted bool
	// noRoute is set once its RUN lines are known to have no route out, and inNamespace once the builder itself is fenced.
	noRoute     bool
	inNamespace bool
	// proxies are the proxy variables that RUN lines get, as NAME=value.
	proxies []string
	// contextImages maps each additional context, and each base that is pinned, to its image.
	contextImages map[string]string
	// readsShortNamesAsDocker is set unless buildah or podman has the user's own registries.conf.
	readsShortNamesAsDocker bool

	// taskDir is the absolute path of the task's files on disk, so that no path in it can be read as a flag or a URL.
	taskDir string
	recipe  recipe
	// scratch is the folder that builders run in, and that holds the files which we make for them.
	scratch string
	log     buildLog
}

// run has the builder make the image, from the very files that were checked.
func (w *work) run(ctx context.Context, builder tool) (registry.Image, error) {
	dir, remove, err := w.folder.OnDisk(ctx)
	if err != nil {
		return registry.Image{}, err
	}
	defer remove()
	w.taskDir = dir
	stamp := w.stamp()
	if !w.isAsChecked(ctx) {
		return registry.Image{}, w.changed()
	}
	switch {
	case w.file != nil:
		w.recipe = parseRecipe(w.file.Text)
	case w.inline != "":
		w.recipe = parseRecipe(w.inline)
	default:
		w.recipe.err = errors.New("it cannot be read as text")
	}
	if err := w.makeScratch(); err != nil {
		return registry.Image{}, err
	}
	image, err := builder.build(ctx, w)
	if w.stamp() != stamp {
		w.log.tail = nil // the builder's output has nothing to do with this failure
		return registry.Image{}, w.changed()
	}
	return image, err
}

// logPath returns the path of the build's log, from the output folder.
func (w *work) logPath() string { return fmt.Sprintf("builds/%.250s.log", path.Base(w.Name)) }

// explain returns the failure of a build that ended with err. An error that is not a *failure comes from preparing its files.
func (w *work) explain(err error) *failure {
	f, ok := errors.AsType[*failure](err)
	if !ok {
		f = outageFailure(fixDisk, "its files could not be made ready: %v", withoutPath(err))
	}
	f.reason = w.log.redactor.Redact(f.reason)
	f.tail = w.log.tail
	if w.log.file != nil && len(f.tail) > 0 {
		f.fix += "; the whole log is " + w.log.file.Name()
		f.log = w.logPath()
	}
	return f
}

func (w *work) makeScratch() error {
	temp, err := tempFolder(w.env)
	if err != nil {
		return err
	}
	w.scratch, err = os.MkdirTemp(temp, "gym-build-")
	if err != nil {
		return outageFailure(fixDisk, "no folder can be made in $TMPDIR: %v", withoutPath(err))
	}
	return nil
}

func (w *work) close() {
	w.log.close()
	_ = os.RemoveAll(w.scratch) // only a few small files
}

// writeFile writes a scratch file, and returns its path.
func (w *work) writeFile(name, content string) (string, error) {
	path := filepath.Join(w.scratch, name)
	return path, os.WriteFile(path, []byte(content), 0o600)
}

// options returns the arguments that all builders share. Each value is joined
// to its flag, and the context is absolute, so a task's text cannot become a flag.
func (w *work) options() ([]string, error) {
	file, err := w.dockerfilePath()
	if err != nil {
		return nil, err
	}
	options := []string{"--platform=" + w.platform.String()}
	for _, arg := range slices.Concat(w.proxies, w.args) {
		options = append(options, "--build-arg="+arg)
	}
	for _, name := range slices.Sorted(maps.Keys(w.contextImages)) {
		options = append(options, "--build-context="+name+"=docker-image://"+w.contextImages[name])
	}
	if w.target != "" {
		options = append(options, "--target="+w.target)
	}
	return append(options, "--tag="+w.Name, "--file="+file, filepath.Join(w.taskDir, w.contextDir)), nil
}

// dockerfilePath returns the Dockerfile, or a copy if a builder would read more into its name: buildah
// and podman split it as CSV into paths and URLs, and run a .in file through cpp, which can include any file.
func (w *work) dockerfilePath() (string, error) {
	if w.inline != "" {
		return w.writeFile("Dockerfile", w.inline)
	}
	path := filepath.Join(w.taskDir, w.dockerfile)
	if !strings.HasSuffix(path, ".in") && !strings.ContainsAny(path, ",\"\r\n") {
		return path, nil
	}
	// A Dockerfile's own ignore file lies beside it.
	if info, err := os.Lstat(path + ".dockerignore"); err == nil && info.Mode().IsRegular() {
		if _, err := w.copy(path+".dockerignore", "Dockerfile.dockerignore"); err != nil {
			return "", err
		}
	}
	return w.copy(path, "Dockerfile")
}

func (w *work) copy(path, name string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	return w.writeFile(name, string(text))
}

var errTimeout = errors.New("timeout")

// step runs a program with its output in the log, or on stdout if that is not nil. It returns errTimeout if that ends it.
func (w *work) step(ctx context.Context, timeout time.Duration, stdout io.Writer, argv []string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	defer cancel()
	w.log.startStep(ctx.Done())
	if stdout == nil {
		stdout = &w.log
	}
	err := runGroup(ctx, w.env, w.scratch, stdout, &w.log, argv)
	w.log.flush()
	if err != nil && errors.Is(context.Cause(ctx), errTimeout) {
		return errTimeout
	}
	return err
}

// succeeds runs a program whose output does not matter.
func (w *work) succeeds(ctx context.Context, argv []string) bool {
	return runGroup(ctx, w.env, w.scratch, nil, nil, argv) == nil
}

// runBuild runs a builder's command with the shared options.
func (w *work) runBuild(ctx context.Context, command []string, blamesTask blamer) error {
	options, err := w.options()
	if err != nil {
		return err
	}
	if err := w.step(ctx, w.timeout, nil, append(command, options...)); err != nil {
		return w.judge(err, blamesTask)
	}
	return nil
}

func (w *work) inspect(ctx context.Context, argv []string) ([]byte, error) {
	var out bytes.Buffer
	if err := w.step(ctx, transferTimeout, &out, argv); err != nil {
		return nil, outageFailure(fixBuilder, "inspecting it ended with %v", err)
	}
	return out.Bytes(), nil
}

// image makes the record of a built image, and refuses one for another platform.
func (w *work) image(id string, config []byte) (registry.Image, error) {
	image, err := registry.NewImage(w.Name, "sha256:"+strings.TrimPrefix(id, "sha256:"), config)
	switch {
	case err != nil || id == "":
		return image, outageFailure(fixBuilder, "the builder did not describe the image")
	case !image.Current(w.platform):
		return image, taskFailure(fixPlatform, "the result is for %s/%s, not %s", image.OS, image.Architecture, w.platform)
	}
	return image, nil
}

// pin names the pushed image by its digest.
func (w *work) pin(digest string) (pinned string, ref registry.Reference, err error) {
	pinned = w.Name + "@" + strings.TrimSpace(digest)
	ref, err = registry.ParseReference(pinned)
	if err != nil {
		return "", ref, outageFailure(fixBuilder, "the builder did not say what it pushed")
	}
	return pinned, ref, nil
}
