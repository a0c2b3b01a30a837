// Package dataset finds the tasks of a dataset, and loads each as Gym's loader
// does: task.toml with its overrides, the task's files, and its Dockerfile.
package dataset

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/glob"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// maxDepth is how far below the target Gym looks for tasks.
const maxDepth = 6

// Entry is a task folder.
type Entry struct {
	// ID is the folder's name, and Path leads to it from the dataset's root.
	ID, Path string
	link     bool
	// closed is why the folder cannot be looked into. It may be a task, so it is listed as one.
	closed error
}

// Dataset is a folder of tasks.
type Dataset struct {
	// Root is absolute and free of links. For a single task it is the task's parent.
	Root string
	// Name is the target folder's name.
	Name string
	// Single is set if the target is itself a task.
	Single bool
	// Entries holds every task, by id.
	Entries []Entry
	// Folder reads the files at the root. It is not safe for concurrent use.
	Folder *taskfs.Folder

	Config
	// HasVerifier is set if the root has a verifier.py, which grades the tasks that have no tests/.
	HasVerifier bool
}

// Discover finds the tasks at target. Its errors end the run.
func Discover(target string) (*Dataset, error) {
	dir, err := taskfs.Real(target)
	if strings.HasPrefix(target, "harbor:") && err != nil {
		return nil, fmt.Errorf("%s is a hub reference, and we download nothing; pull the dataset with NeMo Gym, and name its folder", target)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist; name a task folder, or a folder of tasks", target)
	} else if err != nil {
		return nil, fmt.Errorf("%s %w", target, source.Cause(err))
	}
	d := &Dataset{Root: dir, Name: filepath.Base(dir)}
	d.Single, _ = isTask(dir)
	if d.Single {
		d.Root = filepath.Dir(dir)
		d.Entries = []Entry{{ID: d.Name, Path: d.Name}}
		return d, nil
	}
	if err := d.walk(".", 1); err != nil {
		return nil, fmt.Errorf("%s %w; name a task folder, or a folder of tasks", target, source.Cause(err))
	}
	if len(d.Entries) == 0 {
		return nil, fmt.Errorf("%s holds no task: no folder within %d levels has a task.toml", target, maxDepth)
	}
	slices.SortStableFunc(d.Entries, func(a, b Entry) int { return strings.Compare(a.ID, b.ID) })
	for i, entry := range d.Entries[1:] {
		if previous := d.Entries[i]; previous.ID == entry.ID {
			return nil, fmt.Errorf("the tasks %q and %q have one id, which Gym refuses; rename one folder", previous.Path, entry.Path)
		}
	}
	return d, nil
}

func isTask(dir string) (bool, error) {
	info, err := os.Stat(dir + "/task.toml")
	if errors.Is(err, fs.ErrPermission) {
		return false, err
	}
	return err == nil && info.Mode().IsRegular(), nil
}

func (d *Dataset) walk(dir string, depth int) error {
	children, err := os.ReadDir(filepath.Join(d.Root, dir))
	for _, child := range children {
		entry := Entry{ID: child.Name(), Path: path.Join(dir, child.Name()), link: child.Type()&fs.ModeSymlink != 0}
		if strings.HasPrefix(entry.ID, ".") || entry.ID == "lost+found" || !child.IsDir() && !entry.link {
			continue
		}
		var found bool
		found, entry.closed = isTask(d.Root + "/" + entry.Path)
		if !found && entry.closed == nil && !entry.link && depth < maxDepth {
			entry.closed = d.walk(entry.Path, depth+1)
		}
		if found || entry.closed != nil {
			d.Entries = append(d.Entries, entry)
		}
	}
	return err
}

// Has reports whether the dataset holds a task of that id, selected or not.
func (d *Dataset) Has(id string) bool {
	_, found := slices.BinarySearchFunc(d.Entries, id, func(e Entry, id string) int { return strings.Compare(e.ID, id) })
	return found
}

// Select applies --only-tasks and --exclude-tasks. Exclusion wins.
func (d *Dataset) Select(only, exclude glob.Set) ([]Entry, error) {
	selected := slices.DeleteFunc(slices.Clone(d.Entries), func(e Entry) bool {
		return len(only) > 0 && !only.Match(e.ID) || exclude.Match(e.ID)
	})
	if len(selected) == 0 {
		return nil, fmt.Errorf("--only-tasks and --exclude-tasks leave none of the %d tasks; they match ids such as %q", len(d.Entries), d.Entries[0].ID)
	}
	return selected, nil
}
