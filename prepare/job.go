package prepare

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/fix"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/plan"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Result is a task that has been through every stage.
type Result struct {
	*plan.Planned
	// Findings holds the findings of all stages, by place, with the severity that they have in this run.
	Findings finding.List
	// Crashed is set if the task crashed this program. Its one finding then says so, and little else is known.
	Crashed bool
	// Trial is nil unless the task was tried.
	Trial *Trial
	// Family is set in a run with Options.Sample, and Sampled if the task is in that family's sample.
	Family  string
	Sampled bool

	// code is what the episode runs. Linting reads it, and the deeper stages use it again.
	code *code.Task
}

// Visitor receives the result of each task. It is called from several goroutines. Whatever it does not keep is freed.
type Visitor func(*Result)

// Run takes every selected task through the stages, and returns the report. The visitor may be nil.
// An error means that the run could not finish. Finished fetches and builds are recorded even then.
func (j *Job) Run(ctx context.Context, visit Visitor) (*Report, error) {
	tasks := &reportBuilder{report: NewReport(j.shared.Dataset.Name)}
	tasks.report.Depths = j.depths()
	p := publisher{root: j.shared.Dataset.Root, tasks: j.tasks, fixer: fix.New(j.shared)}
	running, stop := context.WithCancel(ctx)
	defer stop()
	var copies duplicates
	findings, err := j.Visit(running, func(result *Result) {
		if visit != nil {
			visit(result)
		}
		copies.note(result)
		j.sample.note(result)
		task := p.task(result)
		j.verdicts.carryOver(&task.Task, tasks.report.Depths, j.shared.Policy)
		if tasks.add(task) != nil {
			stop()
		}
	})
	if err := cmp.Or(tasks.report.Err(), j.verdicts.err(), err); err != nil {
		return nil, err
	}
	// These findings compare tasks with each other, so they can be made only once all tasks are done.
	for id, found := range copies.findings {
		tasks.update(id, func(task *Task) { j.addLate(p, task, found) })
	}
	for id, found := range j.sample.suspects {
		tasks.update(id, func(task *Task) {
			// If --verdicts has a result for the task itself, what its family's sample suggests does not count.
			if task.Verdicts != Covered {
				j.addLate(p, task, found)
			}
		})
	}
	return j.finishReport(p, tasks.report, findings)
}

// addLate adds a finding that concerns a task as a whole.
func (j *Job) addLate(p publisher, task *Task, found *finding.Finding) {
	for _, f := range p.findings(j.shared.Weigh(task.ID, finding.List{found}), nil) {
		f.File = task.Path
		task.Findings = append(task.Findings, f)
	}
}

// Visit is Run without a report. It returns the findings that concern the whole run.
func (j *Job) Visit(ctx context.Context, visit Visitor) (finding.List, error) {
	r := newRun(j, visit)
	group, working := errgroup.WithContext(ctx)
	finished := make(chan struct{})
	j.images.keepSaving(working, group, finished)
	group.Go(func() error {
		defer close(finished)
		return r.all(working)
	})
	err := group.Wait()

	findings := slices.Concat(j.shared.Findings, j.linter.findings)
	if r.lacksProvider.Load() {
		findings.Add(finding.ProviderUnknown, source.Pos{}, "no sandbox provider is named, so what the groups need of one is not checked").
			Fix("pass --sandbox opensandbox, with your deployment's --config")
	}
	if j.trials != nil {
		ofTrials, closeErr := j.trials.close(ctx)
		findings = append(findings, ofTrials...)
		err = cmp.Or(err, closeErr)
	}
	if cacheErr := j.cache.Err(); cacheErr != nil {
		j.options.Log(display.Sprintf("the cache could not be written, so the next run does this work again: %v", cacheErr))
	}
	return j.shared.Weigh("", findings).Sorted(), cmp.Or(ctx.Err(), err)
}

// canBeTried reports whether a task has no error, and an episode that is the one which Gym would run.
func (result *Result) canBeTried() bool {
	return result.Episode != nil && !result.Findings.Has(finding.Error) && !result.Planned.Findings.Has(finding.Unchecked)
}
