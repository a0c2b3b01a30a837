package build

import "github.com/gym-prepare/gym/internal/dataset/taskfs"

// Location returns the build's context and Dockerfile as paths in the task's folder, and
// the stage that it builds. The Dockerfile is empty if the Compose file holds its text.
func (b *Build) Location(task *taskfs.Folder) (context, dockerfile, target string) {
	context, _ = taskfs.Rel(task.Path, b.contextDir)
	if b.inline == "" {
		dockerfile, _ = taskfs.Rel(task.Path, b.dockerfile)
	}
	return context, dockerfile, b.target
}
