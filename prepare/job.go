package prepare

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/plan"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Result is a task that has been through every stage.
type Result struct {
	*plan.Planned
	// Findings holds those of all stages, by place, with the severity that they have in this run.
	Findings finding.List
	// Crashed is set if the task crashed this program. Its one finding then says so, and little else is known.
	Crashed bool
	// Trial is nil unless the task was tried.
	Trial *Trial

	// code is what the episode runs. Linting reads it, and the deeper stages use it again.
	code *code.Task
}

// Visitor receives the result of each task. It is called from several goroutines. Whatever it does not keep is freed.
type Visitor func(*Result)

// Run takes every selected task through the stages, and returns the report. The visitor may be nil.
// An error means that the run could not finish. Finished fetches and builds are recorded even then.
func (j *Job) Run(ctx context.Context, visit Visitor) (*Report, error) {
	tasks := newReportBuilder(j.shared.Dataset.Name, j.depths())
	p := j.newPublisher()
	running, stop := context.WithCancel(ctx)
	defer stop()
	findings, err := j.Visit(running, func(result *Result) {
		if visit != nil {
			visit(result)
		}
		if tasks.add(p.task(result)) != nil {
			stop()
		}
	})
	if err := cmp.Or(tasks.report.Err(), err); err != nil {
		return nil, err
	}
	return j.finishReport(tasks, findings)
}

// Visit is Run without a report. It returns the findings that concern the whole run.
func (j *Job) Visit(ctx context.Context, visit Visitor) (finding.List, error) {
	r := &run{Job: j, visit: visit, claims: newTurns(len(j.tasks.entries)), claimed: map[string]*checkedTask{}}
	group, working := errgroup.WithContext(ctx)
	finished := make(chan struct{})
	group.Go(func() error { return j.images.save(working, finished) })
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
