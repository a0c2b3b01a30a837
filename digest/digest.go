// Package digest computes the digests by which NeMo Gym identifies a Harbor
// task and its images. All are SHA-256 in lower-case hex, with no prefix.
package digest

import (
	"context"
	"errors"
	"fmt"

	"github.com/gym-prepare/gym/internal/dataset/digests"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
)

// Content returns the content hash of the task in dir: the digest that
// manifest.toml publishes. It fails if a covered file cannot be read, or a
// link does not lead to a file in the task.
func Content(ctx context.Context, dir string) (string, error) {
	task, err := open(ctx, dir)
	if err != nil {
		return "", err
	}
	content := digests.HashTask(task)
	var problems []error
	for _, problem := range content.Problems {
		problems = append(problems, fmt.Errorf("%s %w", problem.Path, problem.Err))
	}
	return content.Hash, errors.Join(problems...)
}

// Context returns the 32-digit digest of a build context, which is a task's
// environment or tests folder. It names the images built from that folder.
func Context(ctx context.Context, dir string) (string, error) {
	built, err := open(ctx, dir)
	if err != nil {
		return "", err
	}
	return digests.Context(built, ".")
}

// Inputs returns the digest by which Gym decides to reuse an image built from
// dir. Unlike Context it covers modes, links and the build's settings, which
// have the keys "build", "build_context", "dockerfile", "arg:NAME" and "dep:SERVICE".
func Inputs(ctx context.Context, dir string, settings map[string]string) (string, error) {
	built, err := open(ctx, dir)
	if err != nil {
		return "", err
	}
	inputs, err := digests.ReadInputs(built, ".")
	if err != nil {
		return "", err
	}
	return inputs.Digest(settings), nil
}

func open(ctx context.Context, dir string) (*taskfs.Folder, error) {
	path, err := taskfs.Real(dir)
	return taskfs.Open(ctx, path), err
}
