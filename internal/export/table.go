package export

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/parallel"
	"github.com/gym-prepare/gym/internal/target"
	"github.com/gym-prepare/gym/internal/target/table"
)

// writeTable creates a Parquet file with a row for each task. The root files go in its metadata.
func (e *Export) writeTable(ctx context.Context, path string, tasks []task, root []taskfs.Member) error {
	var rootTar []byte
	if len(root) > 0 {
		var err error
		if rootTar, err = pack(inMemory(ctx, root)); err != nil {
			return err
		}
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	writer, err := table.NewWriter(file, e.sources(tasks), rootTar)
	if err != nil {
		return sourceError{err}
	}
	// A batch is packed in parallel and held in memory, so it is only a few tasks for each worker.
	done := 0
	for batch := range slices.Chunk(tasks, 4*e.Jobs) {
		rows := make([]table.Row, len(batch))
		err := parallel.Each(batch, e.Jobs, func(i int, t task) (err error) {
			rows[i], err = e.rowOf(ctx, t)
			return err
		})
		for i := 0; err == nil && i < len(rows); i++ {
			err = writer.Write(rows[i])
		}
		if _, ofSource := errors.AsType[table.ReadError](err); ofSource {
			return sourceError{err}
		} else if err != nil {
			return err
		}
		done += len(batch)
		e.Progress(done, len(tasks))
	}
	return cmp.Or(writer.Close(), file.Sync(), file.Close())
}

// sources returns the Parquet files that hold the tasks.
func (e *Export) sources(tasks []task) (files []*table.File) {
	for _, t := range tasks {
		if file, _ := e.from.Table(t.Entry); file != nil && (files == nil || files[len(files)-1] != file) {
			files = append(files, file)
		}
	}
	return files
}

// rowOf returns a task's row. One that comes from a row keeps its tars as they are.
func (e *Export) rowOf(ctx context.Context, t task) (row table.Row, err error) {
	if err := dataset.CheckID(t.ID); err != nil {
		return row, taskError(t, "cannot be a row, as its id %v; rename its folder", err)
	}
	row.Path = t.ID
	if target.IDOfPath(row.Path) != t.ID { // the id itself ends in a tar's suffix, and a reader removes one
		row.Path += ".tar.gz"
	}
	if row.From, row.Index = e.from.Table(t.Entry); row.From == nil {
		files, err := e.open(ctx, t)
		if err != nil {
			return row, err
		}
		if row.Task, err = pack(files); err != nil {
			return row, taskError(t, "cannot be packed: %s", err.Error())
		}
	} else {
		if row.Task, row.Solution, err = row.From.Tars(row.Index); err != nil {
			return row, taskError(t, "cannot be read again: its Parquet file %v", err)
		}
		if written, _ := row.From.Name(row.Index); target.IDOfPath(written) == t.ID {
			row.Path = written
		}
	}
	files, err := table.Unpack(ctx, "/"+t.ID, row.Task, row.Solution)
	if err != nil {
		return row, taskError(t, "cannot be a row, as its archive %v; export to a folder, or exclude the task", err)
	}
	return row, verify(t, files)
}

// compressors are reused, since each holds far more memory than most tasks.
var compressors = sync.Pool{New: func() any { return gzip.NewWriter(io.Discard) }}

func pack(files *taskfs.Folder) ([]byte, error) {
	var packed boundedBuffer
	compressor := compressors.Get().(*gzip.Writer)
	defer compressors.Put(compressor)
	compressor.Reset(&packed)
	defer compressor.Reset(io.Discard)
	err := cmp.Or(files.WriteTar(compressor), compressor.Close())
	return packed.buffer.Bytes(), err
}

// boundedBuffer stops a task that is too large for a row before it fills the memory.
type boundedBuffer struct{ buffer bytes.Buffer }

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if int64(b.buffer.Len()+len(data)) > table.Limits.Bytes {
		return 0, errors.New("it is too large for a row; export to a folder, or exclude the task")
	}
	return b.buffer.Write(data)
}
