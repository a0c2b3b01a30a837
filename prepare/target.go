package prepare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/glob"
	"github.com/gym-prepare/gym/internal/mode"
	"github.com/gym-prepare/gym/internal/record"
	"github.com/gym-prepare/gym/internal/shell"
	"github.com/gym-prepare/gym/internal/target"
	"github.com/gym-prepare/gym/internal/target/hub"
)

// The folders below which Gym puts its output: that of an evaluation and a template's tasks, and that of its own validate.
const (
	EvaluationRoot = "results/harbor"
	ValidationRoot = EvaluationRoot + "/validation"
)

// selection is the tasks of a run, and the way to load them.
type selection struct {
	target  *target.Target
	dataset *dataset.Dataset
	// entries holds the selected tasks, by id.
	entries []dataset.Entry
	// only and exclude are the values of --only-tasks and --exclude-tasks.
	only    target.Selection
	exclude target.Selection
	cpus    cpuSlots
}

// pendingTask is a task that has not been loaded yet.
type pendingTask struct {
	dataset.Entry
	// index counts the tasks of one pass, in the order in which they begin.
	index int
	// load reads the task. The caller holds a CPU slot.
	load func() *dataset.Task
}

// selectTasks finds the target's tasks, and applies --only-tasks and --exclude-tasks.
func selectTasks(ctx context.Context, o *Options) (*selection, error) {
	only, err := target.ParseSelection(o.OnlyTasks, o.Config.Env, ListedID)
	if err != nil {
		return nil, usage(err)
	}
	exclude, err := target.ParseSelection(o.ExcludeTasks, o.Config.Env, ListedID)
	if err != nil {
		return nil, usage(err)
	}
	found, err := openTarget(ctx, o)
	if err != nil {
		return nil, err
	}
	entries, err := found.Select(only, exclude, o.Log)
	if err != nil {
		return nil, usage(err)
	}
	isOneTask := len(entries) == 1
	if !isOneTask && (o.Purpose == mode.Plan || o.Purpose == mode.Try) {
		return nil, usage(notOneTask(o, entries))
	}
	return &selection{
		target:  found,
		dataset: found.Dataset,
		entries: entries,
		only:    only,
		exclude: exclude,
		cpus:    make(cpuSlots, o.Jobs),
	}, nil
}

func notOneTask(o *Options, entries []dataset.Entry) error {
	message := display.Sprintf("%s is not a task, but gives %s; name one, or choose one as in --only-tasks %s",
		o.Target, display.Count(len(entries), "task"), shell.Word(glob.Escape(entries[0].ID)))
	if o.Purpose == mode.Try {
		message += "; to try them all, run `gym dataset validate --trial local`"
	}
	return errors.New(message)
}

func openTarget(ctx context.Context, o *Options) (*target.Target, error) {
	paths := append([]string{o.Target}, o.MoreTargets...)
	hubFolder := ""
	for i, typed := range paths {
		var err error
		if hubFolder, err = hub.Resolve(ctx, typed, o.Hub()); err != nil {
			return nil, err
		}
		paths[i], _ = o.Config.Env.ExpandHome(cmp.Or(hubFolder, typed))
	}
	options := target.Options{RenderRoot: EvaluationRoot, Install: o.WritesRecords(), RecordsOf: o.recordsOf, Jobs: o.Jobs, Log: o.Log}
	if o.Purpose == mode.Evaluate {
		options.RenderRoot, _ = o.Config.Env.ExpandHome(cmp.Or(o.OutRoot, EvaluationRoot))
	}
	found, err := target.Open(ctx, paths, options)
	switch {
	case err != nil && hubFolder == "":
		return nil, usage(fmt.Errorf("%w%s", err, hub.Hint(o.Target, o.Hub())))
	case err != nil:
		return nil, usage(err)
	case found.Packed && o.Purpose == mode.Evaluate:
		return nil, usage(target.ErrPacked)
	case o.CouldBuild(): // the records of rows, and of a template that is not installed, have no folder yet
		if err := os.MkdirAll(found.Dataset.Records, fs.ModePerm); err != nil {
			return nil, record.CannotWrite(found.Dataset.Records, err)
		}
	}
	// Given the folder, Gym runs the tasks that were checked, whichever its working root, and also if a tag has moved since.
	found.StandsFor = cmp.Or(found.StandsFor, hubFolder)
	return found, nil
}

// recordsOf returns where the records of a dataset go that has no folder: in --out,
// or else in the output folder of validate, where every other command finds them.
func (o *Options) recordsOf(dataset string) string {
	withOut := *o
	withOut.OutRoot = ValidationRoot
	return withOut.outFor(dataset)
}

// each makes one pass over some of the selected tasks, which are given by id.
// It takes them in the order in which they are cheapest to read. Each call of work holds a CPU slot.
func (s *selection) each(ctx context.Context, entries []dataset.Entry, work func(pendingTask)) error {
	order := target.ReadingOrder(entries)
	err := s.cpus.each(ctx, len(entries), func(index int) {
		entry := entries[order[index]]
		work(pendingTask{Entry: entry, index: index, load: func() *dataset.Task { return s.dataset.Load(ctx, entry, s.cpus) }})
	})
	return cmp.Or(err, ctx.Err())
}

// leadToTemplate gives each finding its place in the template that the task was rendered from, if there is one.
// The entry is empty for the findings of the whole run.
func (s *selection) leadToTemplate(entry dataset.Entry, findings []Finding) {
	for i, f := range findings {
		if file, line := s.target.Origin(entry, f.File, f.Line); file != "" {
			// The column is the rendered one, which differs only after a placeholder.
			findings[i].Template = &Place{File: file, Line: line, Column: f.Column}
		}
	}
}

// Selections returns the values of --only-tasks and --exclude-tasks, whose lists were read once.
func (j *Job) Selections() (only, exclude target.Selection) { return j.tasks.only, j.tasks.exclude }

// Out returns the output folder, or "" if the run has none.
func (j *Job) Out() string { return j.options.Out }

// Jobs returns the number of tasks that may use a CPU at one time.
func (j *Job) Jobs() int { return j.options.Jobs }

// Target returns where the run's tasks come from.
func (j *Job) Target() *target.Target { return j.tasks.target }
