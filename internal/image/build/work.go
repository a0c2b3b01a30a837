package build

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/remote"
)

// minPushTimeout keeps a short build_timeout_sec from cutting off a large push.
const minPushTimeout = 30 * time.Minute

// work is one build in progress.
type work struct {
	*Build
	platform      remote.Platform
	push          bool
	env           environ.Env
	contextImages map[string]string
	scratch       string
	logPath       string
	log           buildLog
	// pushing is set once a separate push has begun.
	pushing bool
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
	options := []string{"--platform=" + w.platform.String()}
	for _, arg := range w.args {
		options = append(options, "--build-arg="+arg)
	}
	if w.target != "" {
		options = append(options, "--target="+w.target)
	}
	return append(options, "--tag="+w.Name, "--file="+file, w.contextDir), err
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

// step runs a program with its output in the log, or on stdout if that is not nil.
func (w *work) step(ctx context.Context, what string, timeout time.Duration, stdout io.Writer, argv ...string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	defer cancel()
	w.log.startStep()
	if stdout == nil {
		stdout = &w.log
	}
	err := runGroup(ctx, w.env, w.scratch, stdout, &w.log, argv)
	w.log.flush()
	switch {
	case err == nil:
		return nil
	case errors.Is(context.Cause(ctx), errTimeout):
		return fmt.Errorf("%s ran past its %w of %s", what, errTimeout, timeout)
	}
	return fmt.Errorf("%s ended with %w", what, err)
}

func (w *work) runBuild(ctx context.Context, argv ...string) error {
	options, err := w.options()
	if err != nil {
		return err
	}
	return w.step(ctx, "the build", w.timeout, nil, append(argv, options...)...)
}

func (w *work) runPush(ctx context.Context, argv ...string) error {
	w.pushing = true
	return w.step(ctx, "the push", max(w.timeout, minPushTimeout), nil, argv...)
}

func (w *work) inspect(ctx context.Context, argv ...string) ([]byte, error) {
	var out bytes.Buffer
	err := w.step(ctx, "inspecting it", minPushTimeout, &out, argv...)
	return out.Bytes(), err
}

// image makes the record of a built image, and refuses one for another platform.
func (w *work) image(id string, config []byte) (remote.Image, error) {
	image, err := remote.NewImage(w.Name, "sha256:"+strings.TrimPrefix(id, "sha256:"), config)
	switch {
	case err != nil || id == "":
		return image, errors.New("the builder did not describe the image")
	case !image.Current(w.platform):
		return image, fmt.Errorf("the result is for %s/%s, not %s", image.OS, image.Architecture, w.platform)
	}
	return image, nil
}

// pin names a pushed image by its digest.
func (w *work) pin(image remote.Image, digest string) (remote.Image, error) {
	image.Pinned = w.Name + "@" + strings.TrimSpace(digest)
	if _, err := remote.ParseReference(image.Pinned); err != nil {
		return image, errors.New("the builder did not say what it pushed")
	}
	return image, nil
}

func (w *work) failure(err error) *finding.Finding {
	if errors.Is(err, ErrEngineUnavailable) {
		return Needed(w.Build, err.Error(), "check the engine, and run again")
	}
	message := finding.Sprintf("%s could not be built: %v", w.Subject(), err)
	if len(w.log.tail) > 0 {
		message += ": " + finding.Printable(strings.Join(w.log.tail, " | "))
	}
	fix := "correct what the builder reports"
	// buildx pushes as part of its build.
	if w.pushing || strings.Contains(strings.Join(w.log.tail, "\n"), "failed to push ") {
		fix = "check that the builder can reach builds.repository and is logged in to it; it does not use images.auth"
	} else if errors.Is(err, errTimeout) {
		fix = "raise build_timeout_sec in task.toml, or shorten the build"
	}
	if w.logPath != "" {
		fix += "; the whole log is " + w.logPath
	}
	return finding.New(finding.BuildFailed, w.Pos, "%s", finding.Whole(message)).For(w.Service).Fix("%s", finding.Whole(fix))
}
