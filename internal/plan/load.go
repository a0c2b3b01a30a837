package plan

import (
	"path"
	"slices"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/dockerfile"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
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
	// exercise is a Compose file that Gym would read, but that the Dockerfile copies into the image. It is material for the
	// agent, and not meant to describe a group.
	exercise *compose.File
	// Group is set if the task has a Compose file, or an overlay gives it one.
	Group bool
	Mode  Mode
	// Forced is set if the task is built although it has a docker_image.
	Forced bool

	shared *Shared
	// sources and verifierSources hold the variables for the Compose files in environment/ and in tests/.
	sources         *compose.Sources
	verifierSources *compose.Sources
}

// Load is the first stage. It parses the Compose file of a task whose task.toml and Dockerfile have been read.
func Load(shared *Shared, task *dataset.Task) *Loaded {
	t := &Loaded{Task: task, Mode: None, shared: shared}
	if t.Folder == nil {
		return t
	}
	t.loadCompose()
	t.Group = t.File != nil || len(shared.overlays) > 0
	t.sources = compose.ReadSources(t.Task, shared.process)
	t.verifierSources = t.sources
	if t.Verifiers.Compose != nil {
		t.verifierSources = t.sources.WithDotEnv(t.Task, build.VerifierDir)
	}
	if t.Group {
		t.sources = t.sources.WithDotEnv(t.Task, compose.Dir)
	}
	switch declared := t.declaredImage() != nil; {
	case declared && t.Dockerfile != nil && t.isForced():
		t.Mode = dockerfile.Build
		t.Forced = true
	case declared:
		t.Mode = Prebuilt
	case t.Dockerfile != nil:
		t.Mode = t.Dockerfile.Mode
	}
	return t
}

// loadCompose parses the task's Compose file. One with a fallback name that the
// Dockerfile copies in is the agent's exercise, may be broken on purpose, and is kept apart.
func (t *Loaded) loadCompose() {
	var findings finding.List
	file := compose.Load(t.Task, &findings)
	if file != nil && t.isExercise(path.Base(file.Path)) {
		t.exercise = file
		return
	}
	t.File = file
	t.Findings = append(t.Findings, findings...)
}

func (t *Loaded) isExercise(name string) bool {
	return name != compose.FileName && t.Dockerfile != nil && t.Dockerfile.CopiesIn(name)
}

func (t *Loaded) isForced() bool {
	earlier := t.shared.Builds.Forced(t.ID)
	return t.shared.Deployment.Builds.Force || len(earlier) > 0 && slices.Contains(earlier, t.context(compose.Dir))
}

// baseImage returns the image of the Dockerfile's FROM line.
func (t *Loaded) baseImage() *syntax.Node {
	base := syntax.NewText(t.Dockerfile.Base)
	base.Pos = t.Dockerfile.BasePos
	return base
}

// declaredImage returns docker_image, or nil.
func (t *Loaded) declaredImage() *syntax.Node {
	if t.Settings == nil {
		return nil
	}
	return t.Settings.Environment.Image
}

func (t *Loaded) runsDockerfile() bool {
	return t.Mode == dockerfile.Pull || t.Mode == dockerfile.Overlay
}

// context returns a folder's context digest, or "" if it has none.
func (t *Loaded) context(dir string) string {
	if t.Folder.Kind(dir) != taskfs.Dir {
		return ""
	}
	digest, _ := t.Context(dir) // planning a build, or hashing, reports what cannot be read
	return digest
}
