package template

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/parallel"
	"github.com/gym-prepare/gym/internal/record"
)

// Install writes the rendered dataset to dir, under Gym's lock. It never touches
// a task that is unchanged, since a running server may be reading it.
// It calls waiting when another process holds the lock.
func (t *Template) Install(ctx context.Context, dir string, jobs int, waiting func(message string)) error {
	if info, err := os.Lstat(dir); err == nil && !info.IsDir() {
		return fmt.Errorf("%s is a link or a file, where the rendered tasks belong; remove it", dir)
	}
	if err := os.MkdirAll(dir, fs.ModePerm); err != nil {
		return record.CannotWrite(dir, err)
	}
	hidden := filepath.Join(filepath.Dir(dir), "."+filepath.Base(dir))
	lock, err := record.Lock(ctx, hidden+".lock", waiting)
	if err != nil {
		return fmt.Errorf("cannot lock %s: %w", dir, err)
	}
	defer lock.Close()
	// Only the lock's holder uses the staging folder, so one that is there is left from a killed run.
	in := installer{dir: dir, staging: hidden + ".staging"}
	err = taskfs.RemoveAll(in.staging)
	defer taskfs.RemoveAll(in.staging) //nolint:errcheck // the next run removes it
	if err == nil {
		err = in.install(ctx, t, jobs)
	}
	if err != nil && ctx.Err() == nil {
		return record.CannotWrite(dir, err)
	}
	return ctx.Err()
}

type installer struct{ dir, staging string }

func (in installer) install(ctx context.Context, t *Template, jobs int) error {
	if err := in.removeStale(t); err != nil {
		return err
	}
	for _, member := range t.root {
		if err := in.putFile(ctx, member); err != nil {
			return err
		}
	}
	// Each worker takes a run of rows, and stops at its first failure.
	runs := slices.Collect(slices.Chunk(t.Rows, len(t.Rows)/max(jobs, 1)+1))
	return parallel.Each(runs, len(runs), func(_ int, rows []Row) error {
		for _, row := range rows {
			task, err := t.Render(ctx, row, filepath.Join(in.dir, row.ID))
			if err == nil {
				err = in.putTask(ctx, task, strconv.Itoa(row.Line))
			}
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
		}
		return nil
	})
}

// removeStale removes what an earlier render made and this one lacks. It leaves all else, which is not ours.
func (in installer) removeStale(t *Template) error {
	wanted := make(map[string]bool, len(t.Rows))
	for _, row := range t.Rows {
		wanted[row.ID] = true
	}
	for _, member := range t.root {
		wanted[member.Path] = true
	}
	entries, err := os.ReadDir(in.dir)
	for _, entry := range entries {
		name := entry.Name()
		if wanted[name] || strings.HasPrefix(name, ".") {
			continue
		}
		if _, statErr := os.Lstat(filepath.Join(in.dir, name, dataFile)); statErr == nil || slices.Contains(dataset.RootFiles, name) {
			err = cmp.Or(err, os.MkdirAll(in.staging, 0o700), in.moveAside(filepath.Join(in.dir, name), "stale"))
		}
	}
	return err
}

// moveAside takes an entry away in one step, and then removes it.
func (in installer) moveAside(path, name string) error {
	aside := filepath.Join(in.staging, name)
	if err := os.Rename(path, aside); err != nil {
		return err
	}
	return taskfs.RemoveAll(aside)
}

func (in installer) putFile(ctx context.Context, member taskfs.Member) error {
	if old, err := taskfs.Open(ctx, in.dir).Bytes(member.Path); err == nil && slices.Equal(old, member.Content) {
		return nil
	}
	return record.WriteFile(filepath.Join(in.dir, member.Path), func(file *os.File) error {
		_, err := file.Write(member.Content)
		return err
	})
}

// putTask writes a task to its path, unless an equal one is there. name is its unique name in the staging folder.
func (in installer) putTask(ctx context.Context, task *taskfs.Folder, name string) error {
	old, err := os.Lstat(task.Path)
	if err == nil && old.IsDir() && sameFiles(task, taskfs.Open(ctx, task.Path)) {
		return nil
	}
	fresh, aside := filepath.Join(in.staging, name), filepath.Join(in.staging, name+"-old")
	if err := os.MkdirAll(in.staging, 0o700); err != nil {
		return err
	}
	if err := task.CopyTo(fresh); err != nil {
		return err
	}
	if old == nil {
		return os.Rename(fresh, task.Path)
	}
	if err := os.Rename(task.Path, aside); err != nil {
		return err
	}
	if err := os.Rename(fresh, task.Path); err != nil {
		return errors.Join(err, os.Rename(aside, task.Path))
	}
	return taskfs.RemoveAll(aside)
}

// sameFiles compares names, bytes and the modes of files. Like Gym, it passes over the modes of folders.
func sameFiles(a, b *taskfs.Folder) bool {
	inA, errA := a.Tree(".")
	inB, errB := b.Tree(".")
	return errA == nil && errB == nil && slices.EqualFunc(inA, inB, func(x, y taskfs.Entry) bool {
		if x.Path != y.Path || x.Kind() != y.Kind() || x.Kind() == taskfs.Dir {
			return x.Path == y.Path && x.Kind() == y.Kind()
		}
		ofX, errX := a.Scan(x)
		ofY, errY := b.Scan(y)
		return errX == nil && errY == nil && ofX.Sum == ofY.Sum && ofX.Mode.Perm() == ofY.Mode.Perm()
	})
}
