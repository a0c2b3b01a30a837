// Package export writes the tasks that passed a run as a new dataset: a folder,
// or a Parquet file. It appears whole or not at all, and holds only what was checked.
package export

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/gym-prepare/gym/digest"
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/target"
)

// Options are what an export takes from its run.
type Options struct {
	// Out is the run's output folder.
	Out string
	// Jobs bounds the tasks that are copied at one time.
	Jobs int
	// Progress is told, from several goroutines, how many tasks are written.
	Progress func(done, total int)
}

// Export is a dataset that is yet to be written.
type Export struct {
	Options
	// LeftBehind names the files beside the tasks that are not exported.
	LeftBehind []string

	from *target.Target
	to   Destination
	// root holds the files beside the tasks, as they were when they were checked.
	root []taskfs.Member
	uses *uses
}

// task is a task to export, with the digest that it had when it was checked.
type task struct {
	dataset.Entry
	digest string
}

// New begins an export. Call it after the dataset's config is read, and before the tasks are checked.
func New(from *target.Target, to Destination, o Options) (*Export, error) {
	if out, err := taskfs.Future(o.Out); err == nil {
		if _, inside := taskfs.Rel(to.path, out); inside {
			return nil, fmt.Errorf("the output folder %s would lie in --to %s, which must stay empty until the end; choose another with --out", o.Out, to.typed)
		}
	}
	_, inside := taskfs.Rel(from.Location, to.path)
	// A Parquet file among task folders is no task, and disturbs none.
	harmless := to.IsTable() && !from.Packed && from.Location == from.Dataset.Root && filepath.Dir(to.path) == from.Location
	if inside && !harmless {
		return nil, fmt.Errorf("--to %s lies inside the target, which would then hold each task twice; choose a place beside it", to.typed)
	}
	root, leftBehind, err := readRootFiles(from.Dataset)
	return &Export{Options: o, LeftBehind: leftBehind, from: from, to: to, root: root, uses: newUses()}, err
}

// Write writes some of the dataset's tasks, given their digests by id. It returns the names of the root files that it wrote.
func (e *Export) Write(ctx context.Context, digests map[string]string) (rootFiles []string, err error) {
	var tasks []task
	for _, index := range target.ReadingOrder(e.from.Entries) {
		entry := e.from.Entries[index]
		if digest, kept := digests[entry.ID]; kept {
			tasks = append(tasks, task{entry, digest})
		}
	}
	root, err := e.rootFor(tasks)
	if err != nil {
		return nil, err
	}
	write := e.writeFolder
	if e.to.IsTable() {
		write = e.writeTable
	}
	if err := e.to.create(ctx, func(path string) error { return write(ctx, path, tasks, root) }); err != nil {
		return nil, err
	}
	for _, file := range root {
		rootFiles = append(rootFiles, file.Path)
	}
	return rootFiles, nil
}

// sourceError is a failure to read the source, as opposed to one to write the destination.
type sourceError struct{ error }

func taskError(t task, format string, args ...any) error {
	return sourceError{errors.New(display.Sprintf("the task %s ", t.ID) + display.Sprintf(format, args...))}
}

// open returns a task's files as they are now.
func (e *Export) open(ctx context.Context, t task) (*taskfs.Folder, error) {
	files, refusal := e.from.Dataset.Files(ctx, t.Entry)
	if refusal != nil {
		return nil, taskError(t, "cannot be read again: %s", refusal.Message)
	}
	return files, nil
}

// verify makes sure that a copy is the task that was checked.
func verify(t task, copied *taskfs.Folder) error {
	if digest.HashTask(copied).Hash != strings.TrimPrefix(t.digest, "sha256:") {
		return taskError(t, "changed after it was checked; run again once nothing writes to it")
	}
	return nil
}
