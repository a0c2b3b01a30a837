package pipeline

import (
	"cmp"
	"context"
	"slices"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/dockerfile"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/syntax"
)

// Mode says where a task's image comes from: one of a Dockerfile's modes, or one of these.
type Mode = dockerfile.Mode

// The modes that no Dockerfile decides.
const (
	Prebuilt Mode = "prebuilt"
	None     Mode = "none"
)

// Loaded is a task with its files parsed.
type Loaded struct {
	*dataset.Task
	// File is nil if the task has no Compose file.
	File *compose.File
	// Group is set if the task has one, or an overlay gives it one.
	Group bool
	Mode  Mode
	// Forced is set if the task is built although it has a docker_image.
	Forced bool

	sources, verifierSources *compose.Sources
}

// Load is the first stage. It runs the reading of each large file through slow, if that is set.
func (c *Checker) Load(ctx context.Context, entry dataset.Entry, slow func(read func())) *Loaded {
	t := &Loaded{Task: c.Dataset.Load(ctx, entry, slow), Mode: None}
	if t.Folder == nil {
		return t
	}
	t.File = compose.Load(t.Task)
	t.Group = t.File != nil || len(c.overlays) > 0
	t.sources = compose.ReadSources(t.Task, c.process)
	if t.verifierSources = t.sources; t.Verifier.Compose != nil {
		t.verifierSources = t.sources.WithDotEnv(t.Task, build.VerifierDir)
	}
	if t.Group {
		t.sources = t.sources.WithDotEnv(t.Task, compose.Dir)
	}
	switch declared := t.declaredImage() != nil; {
	case declared && t.Dockerfile != nil && c.isForced(t):
		t.Mode, t.Forced = dockerfile.Build, true
	case declared:
		t.Mode = Prebuilt
	case t.Dockerfile != nil:
		t.Mode = t.Dockerfile.Mode
	}
	return t
}

func (c *Checker) isForced(t *Loaded) bool {
	earlier := c.Builds.Forced(t.ID)
	return c.Deployment.Builds.Force || len(earlier) > 0 && slices.Contains(earlier, t.context(compose.Dir))
}

// Asked returns the names that the stages so far have sought in the process environment.
func (t *Loaded) Asked() []string {
	if t.sources == nil {
		return nil
	}
	return slices.Concat(t.sources.Asked, t.verifierSources.Asked)
}

// declaredImage returns docker_image, or nil.
func (t *Loaded) declaredImage() *syntax.Node {
	if t.Settings == nil {
		return nil
	}
	return t.Settings.Environment.Image
}

// imageIsKnown reports whether task.toml was read well enough to say which image the task runs.
func (t *Loaded) imageIsKnown() bool {
	return t.Settings != nil && !t.Settings.Environment.ImageRefused
}

func (t *Loaded) runsDockerfile() bool {
	return t.Mode == dockerfile.Pull || t.Mode == dockerfile.Overlay
}

// context returns a folder's context digest, or "" if it has none.
func (t *Loaded) context(dir string) string {
	if t.Folder.Kind(dir) != taskfs.Dir {
		return ""
	}
	digest, _ := t.Folder.Context(dir) // planning a build, or hashing, reports what cannot be read
	return digest
}

// buildRequests returns what Gym would build from environment/ and from tests/. They have no Variables yet.
func (t *Loaded) buildRequests() (environment, verifier build.Request) {
	environment, verifier = build.Request{Task: t.Task, Dir: compose.Dir}, build.Request{Task: t.Task, Dir: build.VerifierDir}
	if t.File.Buildable() {
		environment.Services = t.File.Root.Get("services")
	}
	if t.Settings != nil {
		environment.TimeoutSeconds = t.Settings.Environment.BuildTimeout
	}
	if t.Forced {
		environment.MainWhy, environment.MainPos = "builds.force applies to it", t.At(dataset.DockerfilePath)
	} else if t.Mode == dockerfile.Build && t.imageIsKnown() {
		environment.MainWhy, environment.MainPos = "its Dockerfile "+t.Dockerfile.Why, cmp.Or(t.Dockerfile.WhyPos, t.At(dataset.DockerfilePath))
	}
	if own := t.Verifier.Built; own != nil {
		verifier.Services, verifier.TimeoutSeconds = t.Verifier.Compose.Get("services"), own.BuildTimeout
		verifier.MainWhy, verifier.MainPos = "it is separate and has no docker_image", t.At(build.VerifierDir+"/Dockerfile")
	}
	return environment, verifier
}

// Contexts returns the digests of the folders that the task builds from.
func (t *Loaded) Contexts() []string {
	if t.Folder == nil {
		return nil
	}
	var digests []string
	environment, verifier := t.buildRequests()
	for _, request := range []build.Request{environment, verifier} {
		if len(request.Built()) > 0 && t.context(request.Dir) != "" {
			digests = append(digests, t.context(request.Dir))
		}
	}
	return digests
}
