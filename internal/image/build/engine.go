package build

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"

	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/registry"
)

// Engine builds images into a local container engine, for a trial on that engine.
// Such an image is neither pushed nor recorded, as no cluster could start it.
type Engine interface {
	// Build returns the image's ID and its config blob: {os, architecture, config}.
	// An error that wraps ErrEngineUnavailable is not the task's fault. Any other is.
	Build(ctx context.Context, request EngineRequest) (id string, config []byte, err error)
}

// ErrEngineUnavailable marks a failure of the engine, its disk or a registry.
var ErrEngineUnavailable = errors.New("the engine could not build")

// EngineRequest is one build for an Engine.
type EngineRequest struct {
	Name string
	// ContextDir and DockerfilePath are absolute. DockerfilePath is empty if Inline holds the Dockerfile's text.
	ContextDir     string
	DockerfilePath string
	Inline         string
	// Args are NAME=value.
	Args     []string
	Target   string
	Platform registry.Platform
	// Log takes the build's output, and redacts it.
	Log io.Writer
}

// engineTool drives an Engine as the other builders are driven.
type engineTool struct{ engine Engine }

const engineName = "the local engine"

func (engineTool) name() string { return engineName }

func (e engineTool) build(ctx context.Context, w *work) (registry.Image, error) {
	request := EngineRequest{
		Name: w.Name, ContextDir: filepath.Join(w.taskDir, w.contextDir), Inline: w.inline,
		Args: slices.Concat(w.proxies, w.args), Target: w.target, Platform: w.platform, Log: &w.log,
	}
	if w.inline == "" {
		request.DockerfilePath = filepath.Join(w.taskDir, w.dockerfile)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, w.timeout, errTimeout)
	defer cancel()
	w.log.startStep(ctx.Done())
	id, config, err := e.engine.Build(ctx, request)
	w.log.flush()
	w.noRoute = errors.Is(err, sandbox.ErrUnfenced)
	switch {
	case err == nil:
	case errors.Is(err, sandbox.ErrUntrusted):
		return registry.Image{}, untrustedFailure("%v", err)
	case errors.Is(err, ErrEngineUnavailable):
		return registry.Image{}, w.unlessExcused(outageFailure("correct that, or use another builder", "%v", err), "")
	case errors.Is(context.Cause(ctx), errTimeout):
		return registry.Image{}, w.timeoutFailure()
	default:
		return registry.Image{}, w.unlessExcused(taskFailure(fixTask, "%v", err), err.Error())
	}
	image, err := w.image(id, config)
	// The engine starts an image by its ID, with no pull.
	image.Pinned = image.ConfigDigest
	return image, err
}
