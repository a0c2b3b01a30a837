package build

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/registry"
)

// minPushTimeout keeps a short build_timeout_sec from cutting off a large push.
const minPushTimeout = 30 * time.Minute

// work is one build in progress.
type work struct {
	*Build
	platform registry.Platform
	push     bool
	env      environ.Env
	// contextImages maps each additional context to its image.
	contextImages map[string]string
	// scratch is the folder that builders run in, and that holds the files which we make for them.
	scratch string
	logPath string
	log     buildLog
}

func (w *work) makeScratch() error {
	// Builders run in the scratch folder, where a relative path would mean another.
	temp, err := filepath.Abs(cmp.Or(w.env["TMPDIR"], os.TempDir()))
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

// file writes a scratch file, and returns its path.
func (w *work) file(name, content string) (string, error) {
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
	for _, arg := range w.args {
		options = append(options, "--build-arg="+arg)
	}
	if w.target != "" {
		options = append(options, "--target="+w.target)
	}
	return append(options, "--tag="+w.Name, "--file="+file, w.contextDir), nil
}

// dockerfilePath returns the Dockerfile, or a copy if a builder would read more into its name: buildah
// and podman split it as CSV into paths and URLs, and run a .in file through cpp, which can include any file.
func (w *work) dockerfilePath() (string, error) {
	if w.inline != "" {
		return w.file("Dockerfile", w.inline)
	}
	if !strings.HasSuffix(w.dockerfile, ".in") && !strings.ContainsAny(w.dockerfile, ",\"\r\n") {
		return w.dockerfile, nil
	}
	// A Dockerfile's own ignore file lies beside it.
	if info, err := os.Lstat(w.dockerfile + ".dockerignore"); err == nil && info.Mode().IsRegular() {
		if _, err := w.copy(w.dockerfile+".dockerignore", "Dockerfile.dockerignore"); err != nil {
			return "", err
		}
	}
	return w.copy(w.dockerfile, "Dockerfile")
}

func (w *work) copy(path, name string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	return w.file(name, string(text))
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

// runBuild runs a builder's command with the shared options. blamesTask judges a builder that exits with an error.
func (w *work) runBuild(ctx context.Context, command []string, blamesTask func(status int, words closingWords) bool) error {
	options, err := w.options()
	if err != nil {
		return err
	}
	err = w.step(ctx, w.timeout, nil, append(command, options...))
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return nil
	case w.log.diskWasFull:
		return outageFailure(fixDisk, "the builder's disk is full")
	case errors.Is(err, errTimeout):
		return w.timeoutFailure()
	case errors.Is(err, syscall.E2BIG) || errors.Is(err, syscall.EINVAL):
		return taskFailure("shorten its arguments, and keep NUL out of them", "no builder can be given its arguments")
	case !exited || !exit.Exited():
		return outageFailure(fixBuilder, "the builder ended with %v", withoutPath(err))
	case blamesTask(exit.ExitCode(), w.log.closing):
		return taskFailure(fixTask, "the build ended with %v", err)
	case strings.Contains(w.log.closing.message, "failed to push "): // buildx pushes as part of its build
		return outageFailure(fixPush, "the push failed")
	}
	return outageFailure(fixBuilder, "the builder, its disk or a registry failed")
}

func (w *work) timeoutFailure() *failure {
	if transfer.MatchString(w.log.closing.lastLine) {
		return outageFailure("check the registry and run again, or raise build_timeout_sec in task.toml",
			"the builder was still pulling or pushing at its timeout of %s", w.timeout)
	}
	return taskFailure("raise build_timeout_sec in task.toml, or shorten the build", "the build ran past its timeout of %s", w.timeout)
}

func (w *work) runPush(ctx context.Context, argv []string) error {
	if err := w.step(ctx, max(w.timeout, minPushTimeout), nil, argv); err != nil {
		return outageFailure(fixPush, "the push ended with %v", err)
	}
	return nil
}

func (w *work) inspect(ctx context.Context, argv []string) ([]byte, error) {
	var out bytes.Buffer
	if err := w.step(ctx, minPushTimeout, &out, argv); err != nil {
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

const fixPlatform = "build on an image for the sandboxes' platform, and give FROM no other --platform"

// pin names the pushed image by its digest.
func (w *work) pin(digest string) (pinned string, ref registry.Reference, err error) {
	pinned = w.Name + "@" + strings.TrimSpace(digest)
	ref, err = registry.ParseReference(pinned)
	if err != nil {
		return "", ref, outageFailure(fixBuilder, "the builder did not say what it pushed")
	}
	return pinned, ref, nil
}
