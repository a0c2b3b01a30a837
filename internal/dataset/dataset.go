// Package dataset finds the tasks of a dataset, and loads each as Gym's loader
// does: task.toml with its overrides, the task's files, and its Dockerfile.
package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/parallel"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// MaxDepth is how far below the target Gym looks for tasks.
const MaxDepth = 6

// Entry is a task that has not been read yet.
type Entry struct {
	// ID is the folder's name, and Path leads to it from the dataset's root.
	ID, Path string
	// Row is the task's place in the file that holds it, if there is one. Only Open knows what it means.
	Row int
	// Open gives the task's files, or says why there are none. If it is nil, they are the directory at Path.
	Open Opener
}

// Opener gives a task's files, or the one finding that stands in for them.
type Opener func(ctx context.Context, entry Entry) (*taskfs.Folder, *finding.Finding)

// refuse returns the Opener of a task that cannot be looked into.
func refuse(why *finding.Finding) Opener {
	return func(context.Context, Entry) (*taskfs.Folder, *finding.Finding) { return nil, why }
}

// Dataset is a set of tasks.
type Dataset struct {
	// Root is absolute and free of links. For a single task it is the task's parent.
	// It is where paths start, and may not be a directory: read through Folder.
	Root string
	// Records is the directory of the image records. It may not exist yet.
	Records string
	// Name is the target folder's name.
	Name string
	// Single is set if the target is itself a task.
	Single bool
	// ReadOnly, if set, says why the tasks have no files of their own to edit, and what to do instead.
	ReadOnly error
	// Entries holds every task, by id.
	Entries []Entry
	// Folder reads the files at the root. It is not safe for concurrent use.
	Folder *taskfs.Folder

	Config
	// HasVerifier is set if the root has a verifier.py, which grades the tasks that have no tests/.
	HasVerifier bool

	// parent is the open root, if Discover found several tasks in it.
	parent *taskfs.Parent
}

// ErrNoTask says that a folder holds no task.
var ErrNoTask = errors.New("holds no task")

// Discover finds the tasks in a directory. Its errors end the run.
func Discover(target string) (*Dataset, error) {
	dir, err := taskfs.Real(target)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist; name a task folder, or a folder of tasks", target)
	} else if err != nil {
		return nil, fmt.Errorf("%s %w", target, source.Cause(err))
	}
	d := &Dataset{Root: dir, Name: filepath.Base(dir)}
	d.Single, _ = IsTask(dir)
	if d.Single {
		d.Root = filepath.Dir(dir)
	}
	d.Records = d.Root
	d.Folder = taskfs.Open(context.Background(), d.Root)
	if d.Single {
		d.Entries = []Entry{{ID: d.Name, Path: d.Name}}
		return d, nil
	}
	if d.parent, err = taskfs.OpenParent(d.Root); err == nil {
		d.Entries, err = d.search(d.Folder, ".", 1)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %w; name a task folder, or a folder of tasks", target, source.Cause(err))
	}
	if len(d.Entries) == 0 {
		return nil, fmt.Errorf("%s %w: no folder within %d levels has a task.toml", target, ErrNoTask, MaxDepth)
	}
	SortByID(d.Entries)
	for i, entry := range d.Entries[1:] {
		if previous := d.Entries[i]; previous.ID == entry.ID {
			return nil, fmt.Errorf("the tasks %q and %q have one id, which Gym refuses; rename one folder", previous.Path, entry.Path)
		}
	}
	return d, nil
}

// maxID is the longest name that a folder can have.
const maxID = 255

// RootFiles are the files at a dataset's root that bear on its tasks.
var RootFiles = []string{"dataset.toml", "missing_reward.py", "task_data.py", "verifier.py"}

// RecordFiles are the files at a dataset's root that a prepare writes.
var RecordFiles = []string{"built-images.json", "compose-images.json", "manifest.toml"}

// CheckID says why a task's folder could not have that name. The error is worded to follow "the id".
func CheckID(id string) error {
	switch {
	case id == "":
		return errors.New("is empty")
	case id[0] == '.':
		return errors.New("starts with a dot, which hides a folder from Gym")
	case strings.ContainsAny(id, "/\x00") || !utf8.ValidString(id):
		return errors.New("has a slash, a NUL or a character that is not Unicode")
	case len(id) > maxID:
		return fmt.Errorf("is longer than the %d bytes of a folder's name", maxID)
	case slices.Contains(RootFiles, id) || slices.Contains(RecordFiles, strings.TrimSuffix(id, ".lock")) || id == "lost+found":
		return errors.New("is the name of one of a dataset's own files")
	}
	return nil
}

// SortByID puts entries in the order that a Dataset needs. Those of one id keep their order.
func SortByID(entries []Entry) {
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(strings.Compare(a.ID, b.ID), a.Row-b.Row, strings.Compare(a.Path, b.Path))
	})
}

// IsTask reports whether a directory has a task.toml. It fails if this user may not look.
func IsTask(dir string) (bool, error) {
	info, err := os.Stat(dir + "/task.toml")
	if errors.Is(err, fs.ErrPermission) {
		return false, err
	}
	return err == nil && info.Mode().IsRegular(), nil
}

// searchBatch is the number of folders that one goroutine looks into. On a network file system each look is a round trip.
const searchBatch = 256

// search returns the tasks in and below the folders in one folder, which is at dir.
func (d *Dataset) search(folder *taskfs.Folder, dir string, depth int) ([]Entry, error) {
	children, err := folder.Top()
	batches := slices.Collect(slices.Chunk(children, searchBatch))
	found := make([][]Entry, len(batches))
	crash := parallel.Each(batches, runtime.GOMAXPROCS(0), func(i int, batch []taskfs.Entry) error {
		found[i] = make([]Entry, 0, len(batch))
		for _, child := range batch {
			found[i] = d.appendTasks(found[i], dir, child, depth)
		}
		return nil
	})
	return slices.Concat(found...), cmp.Or(err, crash)
}

// appendTasks appends the task that a child of dir is, or those below it.
func (d *Dataset) appendTasks(tasks []Entry, dir string, child taskfs.Entry, depth int) []Entry {
	entry := Entry{ID: child.Path, Path: path.Join(dir, child.Path)}
	isLink := child.Kind() == taskfs.Link
	if strings.HasPrefix(entry.ID, ".") || entry.ID == "lost+found" || child.Kind() != taskfs.Dir && !isLink {
		return tasks
	}
	isTask, err := IsTask(d.Root + "/" + entry.Path)
	if !isTask && err == nil && !isLink && depth < MaxDepth {
		var below []Entry
		below, err = d.search(d.parent.Open(context.Background(), entry.Path), entry.Path, depth+1)
		tasks = append(tasks, below...)
	}
	switch {
	case !isTask && err == nil:
		return tasks
	case isLink:
		entry.Open = refuse(finding.New(finding.TaskLink, source.In(entry.Path), "the task folder is a symlink, which Gym does not follow").
			Fix("replace the link with a copy of the folder"))
	case err != nil: // it may be a task, so it is listed as one
		entry.Open = refuse(finding.New(finding.TaskUnreadable, source.In(entry.Path), "the folder %v", source.Cause(err)).
			Fix("let this user read it, or move it out of the dataset"))
	}
	return append(tasks, entry)
}

// Files opens a task's folder, or gives the finding that stands in for it.
func (d *Dataset) Files(ctx context.Context, entry Entry) (*taskfs.Folder, *finding.Finding) {
	switch {
	case entry.Open != nil:
		return entry.Open(ctx, entry)
	case d.parent != nil:
		return d.parent.Open(ctx, entry.Path), nil
	}
	return taskfs.Open(ctx, d.Folder.Abs(entry.Path)), nil
}

// Has reports whether the dataset holds a task of that id, selected or not.
func (d *Dataset) Has(id string) bool {
	_, found := slices.BinarySearchFunc(d.Entries, id, func(e Entry, id string) int { return strings.Compare(e.ID, id) })
	return found
}
