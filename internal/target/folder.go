package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/internal/target/table"
	"github.com/gym-prepare/gym/internal/target/template"
)

// folder is the kind of target whose tasks are directories below a root.
type folder struct{ root string }

func (f folder) Source(task dataset.Entry) string              { return filepath.Join(f.root, task.Path) }
func (folder) Origin(dataset.Entry, string, int) (string, int) { return "", 0 }
func (folder) Table(dataset.Entry) (*table.File, int)          { return nil, 0 }

func openFolder(found *dataset.Dataset) *Target {
	t := &Target{kind: folder{found.Root}, Dataset: found, Entries: found.Entries, Location: found.Root}
	if found.Single {
		t.Location = t.Source(found.Entries[0])
	}
	return t
}

// enclosing returns the task that a path lies in, or the dataset of which it is a root file, or "".
func enclosing(path string) string {
	// A link stands for the task that holds it, wherever it leads.
	absolute, _ := filepath.Abs(path) // without a working directory, nothing is found
	parent, err := taskfs.Real(filepath.Dir(absolute))
	if err != nil {
		return ""
	}
	for dir := parent; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if isTask, _ := dataset.IsTask(dir); isTask {
			return dir
		}
	}
	if name := filepath.Base(path); slices.Contains(dataset.RootFiles, name) || slices.Contains(dataset.RecordFiles, name) {
		return parent
	}
	return ""
}

var errNoTaskNamed = errors.New("none of the paths is part of a task")

// openSeveral finds the tasks that some paths stand for, as an editor or a commit hook passes them.
// Their dataset is the deepest folder that holds them all.
func openSeveral(ctx context.Context, paths []string, o Options) (*Target, error) {
	named := map[string]bool{}
	root := ""
	for _, path := range paths {
		dir, err := folderFor(path)
		switch {
		case err != nil:
			return nil, err
		case dir == "":
			o.Log(display.Sprintf("%s is not part of a task, and is passed over.", path))
			continue
		}
		named[dir] = true
		root = commonFolder(cmp.Or(root, dir), dir)
	}
	if len(named) == 0 {
		return nil, errNoTaskNamed
	}
	if len(named) == 1 {
		return Open(ctx, []string{root}, o)
	}
	found, err := dataset.Discover(root)
	if err != nil {
		return nil, err
	}
	t := openFolder(found)
	t.Entries = nil
	reached := map[string]bool{}
	for _, entry := range found.Entries {
		isNamed := false
		for dir := t.Source(entry); len(dir) >= len(root) && dir != "/"; dir = filepath.Dir(dir) {
			if named[dir] {
				isNamed, reached[dir] = true, true
			}
		}
		if isNamed {
			t.Entries = append(t.Entries, entry)
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(named)) {
		if isTask, _ := dataset.IsTask(dir); isTask && (!reached[dir] || template.Is(dir)) {
			return nil, fmt.Errorf("%s is a template, or is not a task of the dataset at %s; check it by itself", dir, root)
		}
	}
	if len(t.Entries) == 0 {
		return nil, errNoTaskNamed
	}
	return t, nil
}

// folderFor returns the task or the folder of tasks that a path stands for, or "" for a file that belongs to none.
func folderFor(path string) (string, error) {
	if _, err := os.Lstat(path); err != nil {
		return "", fmt.Errorf("%s %w", path, source.Cause(err))
	}
	if isTask, _ := dataset.IsTask(path); isTask {
		return taskfs.Real(path)
	}
	dir := enclosing(path)
	switch info, err := os.Stat(path); {
	case dir == "" && err == nil && info.IsDir():
		return taskfs.Real(path)
	case dir == "" && isParquet(path):
		return "", fmt.Errorf("%s cannot be one of several targets; name it alone, or the folder that holds all the files", path)
	}
	return dir, nil
}

func commonFolder(a, b string) string {
	for {
		if _, inside := taskfs.Rel(a, b); inside {
			return a
		}
		a = filepath.Dir(a)
	}
}
