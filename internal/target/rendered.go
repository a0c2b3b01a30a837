package target

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/internal/target/table"
	"github.com/gym-prepare/gym/internal/target/template"
)

// rendered is the kind of target whose tasks are the rows of a template.
type rendered struct {
	template *template.Template
	// dir is the template's, and root the folder where Gym puts the tasks.
	dir, root string
}

func openTemplate(ctx context.Context, dir string, o Options) (*Target, error) {
	name := filepath.Base(dir)
	written := filepath.Join(o.RenderRoot, name, "rendered")
	root, err := taskfs.Future(written)
	if err != nil {
		return nil, err
	}
	shown := fromWorkDir(dir)
	if o.Install && passesThrough(written, dir) {
		return nil, fmt.Errorf("the template's tasks would be rendered inside it, in %s, which Gym refuses; run this from another folder", written)
	}
	if _, inside := taskfs.Rel(root, dir); inside {
		return nil, fmt.Errorf("the template lies in %s, where its own tasks are rendered; move it out", fromWorkDir(root))
	}
	r := rendered{dir: dir, root: root}
	if r.template, err = template.Open(ctx, dir, shown); err != nil {
		return nil, err
	}
	found := &dataset.Dataset{
		Root: root, Records: root, Name: name, Folder: r.template.Root(ctx, root),
		ReadOnly: fmt.Errorf("the tasks are rendered afresh from %s on every run; make the change there, or write them as folders with "+
			"`gym dataset export TARGET --all --to DIR`", shown),
	}
	open := dataset.Opener(r.open)
	if o.Install {
		// Installed tasks are read back from disk: an existing folder keeps its old mode, and modes are part of a build's digest.
		if err := r.template.Install(ctx, root, o.Jobs, o.Log); err != nil {
			return nil, err
		}
		open = nil
	}
	for i, row := range r.template.Rows {
		found.Entries = append(found.Entries, dataset.Entry{ID: row.ID, Path: row.ID, Row: i, Open: open})
	}
	return &Target{kind: r, Dataset: found, Entries: found.Entries, Location: dir}, nil
}

// passesThrough reports whether a path leads into a directory at any step, even if a link there leads out again.
func passesThrough(path, dir string) bool {
	for path, _ = filepath.Abs(path); ; path = filepath.Dir(path) {
		resolved, _ := taskfs.Future(path) // what cannot be followed leads nowhere
		if _, inside := taskfs.Rel(dir, resolved); inside {
			return true
		}
		if path == filepath.Dir(path) {
			return false
		}
	}
}

func (r rendered) open(ctx context.Context, task dataset.Entry) (*taskfs.Folder, *finding.Finding) {
	files, err := r.template.Render(ctx, r.template.Rows[task.Row], filepath.Join(r.root, task.Path))
	if err != nil {
		return nil, unavailable(task, err.Error())
	}
	return files, nil
}

func (r rendered) Source(dataset.Entry) string          { return r.dir }
func (rendered) Table(dataset.Entry) (*table.File, int) { return nil, 0 }

func (r rendered) Origin(task dataset.Entry, file string, line int) (string, int) {
	if rel, inTask := taskfs.Rel(task.Path, file); inTask && task.ID != "" {
		file, line = r.template.Origin(r.template.Rows[task.Row], rel, line)
	} else if !slices.Contains(dataset.RootFiles, file) {
		return "", 0
	}
	return file, line
}

// unavailable is the finding for a task whose source changed or became unreadable during the run. The task is not at fault.
func unavailable(task dataset.Entry, why string) *finding.Finding {
	return finding.New(finding.TaskUnreadable, source.In(task.Path), "the task was not checked: %s", why).
		WithSeverity(finding.Unchecked).Because(finding.Outage).Fix("run again once the file can be read, and nothing writes to it")
}

// fromWorkDir shortens an absolute path that lies in the working directory.
func fromWorkDir(path string) string {
	if workDir, err := taskfs.Real("."); err == nil {
		if rel, inside := taskfs.Rel(workDir, path); inside {
			return rel
		}
	}
	return path
}
