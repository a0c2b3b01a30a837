package export

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/parallel"
)

// writeFolder creates dir with the tasks, the root files and the records.
func (e *Export) writeFolder(ctx context.Context, dir string, tasks []task, root []taskfs.Member) error {
	if err := inMemory(ctx, root).CopyTo(dir); err != nil {
		return err
	}
	// A batch bounds the work that is done after a task has failed.
	const batchSize = 256
	done := 0
	for batch := range slices.Chunk(tasks, batchSize) {
		err := parallel.Each(batch, e.Jobs, func(_ int, t task) error { return e.copyTask(ctx, t, dir) })
		if err != nil {
			return err
		}
		done += len(batch)
		e.Progress(done, len(tasks))
	}
	return e.uses.writeRecords(e.from.Dataset.Records, dir, tasks)
}

func (e *Export) copyTask(ctx context.Context, t task, dir string) error {
	files, err := e.open(ctx, t)
	if err != nil {
		return err
	}
	to := filepath.Join(dir, t.Path)
	if e.from.Packed { // a row's Path may start with the name of its Parquet file
		to = filepath.Join(dir, t.ID)
	}
	if err := os.MkdirAll(filepath.Dir(to), fs.ModePerm); err != nil {
		return err
	}
	if err := files.CopyTo(to); err != nil {
		return copyError(t, files, err)
	}
	return verify(t, taskfs.Open(ctx, to))
}

// copyError explains a failed copy. It blames the task if that cannot be read, and otherwise returns err.
func copyError(t task, files *taskfs.Folder, err error) error {
	if readErr := files.WriteTar(io.Discard); readErr != nil {
		return taskError(t, "cannot be copied: %s", readErr.Error())
	}
	return err
}

func inMemory(ctx context.Context, members []taskfs.Member) *taskfs.Folder {
	folder, _ := taskfs.InMemory(ctx, "/", func() ([]taskfs.Member, error) { return members, nil }) // which cannot fail
	return folder
}
