// Package target finds the tasks that a command's TARGET names: a folder, a
// template, a dataset of the hub, or rows of Parquet. Each kind gives a
// dataset.Dataset whose entries open their own files, so nothing later asks where a task came from.
package target

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/target/table"
	"github.com/gym-prepare/gym/internal/target/template"
)

// Options say where the kinds of target keep what they make.
type Options struct {
	// RenderRoot is the folder below which Gym renders a template, as NAME/rendered.
	RenderRoot string
	// Install writes a template's tasks there. Otherwise they are rendered only in memory.
	Install bool
	// RecordsOf returns the folder for the records of a dataset of that name, if it has no folder of its own. It may be nil.
	RecordsOf func(name string) string
	// Jobs bounds the tasks that are written at one time.
	Jobs int
	Log  func(message string)
}

// Target is the tasks that a command was given.
type Target struct {
	kind
	Dataset *dataset.Dataset
	// Entries holds the tasks that were named, by id: those of the Dataset, or some of them.
	Entries []dataset.Entry
	// Location is the folder or file that holds the tasks' sources. It is absolute and free of links.
	Location string
	// StandsFor, if set, is the folder to pass to Gym because the user typed something else, such as a file inside a task.
	StandsFor string
	// Packed is set for rows of Parquet. Gym cannot read them, and we read them quickly only in the order of their Row.
	Packed bool
}

// kind is what differs between the kinds of target once their tasks are found.
type kind interface {
	// Source returns the folder or file on disk from which a task is read.
	Source(dataset.Entry) string
	// Origin maps a finding's file and line to those of the template that they were rendered from, or returns "".
	// The file is relative to the dataset's root, and the result to Location. The entry is empty for a finding of the whole run.
	Origin(entry dataset.Entry, file string, line int) (string, int)
	// Table returns the Parquet file that holds a task, and its row there. The file is nil if there is none.
	Table(dataset.Entry) (*table.File, int)
}

// Open finds the tasks at the paths. If there are several, all must lie in one folder of tasks.
func Open(ctx context.Context, paths []string, o Options) (*Target, error) {
	if len(paths) > 1 {
		return openSeveral(ctx, paths, o)
	}
	path := paths[0]
	found, err := dataset.Discover(path)
	if err == nil {
		if found.Single && template.Is(found.Folder.Abs(found.Name)) {
			return openTemplate(ctx, found.Folder.Abs(found.Name), o)
		}
		return openFolder(found), nil
	}
	info, statErr := os.Stat(path)
	isDir := statErr == nil && info.IsDir()
	if _, lstatErr := os.Lstat(path); lstatErr != nil || isDir && !errors.Is(err, dataset.ErrNoTask) {
		return nil, err
	}
	if dir := enclosing(path); dir != "" {
		t, err := Open(ctx, []string{dir}, o)
		if err == nil {
			t.StandsFor = dir
		}
		return t, err
	}
	if statErr != nil {
		return nil, err
	}
	if !isDir && !isParquet(path) {
		return nil, errors.New(path + " is not part of a task, and is not a .parquet file; name a task folder, or a folder of tasks")
	}
	files, listErr := findParquet(path, isDir)
	if listErr != nil || len(files) == 0 {
		return nil, cmp.Or(listErr, err)
	}
	return openRows(ctx, path, files, o)
}

// ReadingOrder returns the indexes of some entries in the order in which they are cheapest to read.
// Unless the target is packed, that is the order in which they are given.
func ReadingOrder(entries []dataset.Entry) []int {
	order := make([]int, len(entries))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(entries[a].Row-entries[b].Row, a-b) })
	return order
}
