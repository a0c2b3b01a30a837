package pipeline

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/gym-prepare/gym/internal/compose/group"
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Visitor receives the result of each task, with the task's index in Selected.
// It is called from several goroutines. Whatever it does not keep is freed.
type Visitor func(index int, result *Result)

// Result is a task that has been through every stage.
type Result struct {
	*Planned
	// Findings holds those of all stages, by place, with --ignore applied.
	Findings finding.List
	// Crashed is set if the task crashed this program. Its one finding then says so, and little else is known.
	Crashed bool
	// Trial is nil unless the task was tried.
	Trial *TrialOutcome

	facts
}

// run is the state of one pass over the selected tasks.
type run struct {
	*Pipeline
	visit Visitor
	// turns orders what goes to the first tasks by id: a shared build, and a place within the limit on trials.
	turns *turns
	// admitted counts the tasks that have such a place. Only the task whose turn it is may touch it.
	admitted int
	begun    atomic.Int64
	// standing holds the rules whose errors --ignore could not lower, once the user has been told.
	standing sync.Map

	mutex sync.Mutex
	// awaitingBuilds holds the tasks that go on once the builders have run.
	awaitingBuilds []*pending
}

// pending is a task in the Images stage.
type pending struct {
	*Checked
	index int
	found Images
	// claim is nil if the task needs no build.
	claim *build.Claim
	// pastLimit is set if the limit on trials was reached before the task.
	pastLimit bool
}

// Run takes every selected task through the stages. An error means that the
// run could not finish. Finished fetches and builds are recorded even then.
func (p *Pipeline) Run(ctx context.Context, visit Visitor) error {
	r := &run{Pipeline: p, visit: visit, turns: newTurns(len(p.Selected))}
	group, working := errgroup.WithContext(ctx)
	finished := make(chan struct{})
	if saver := p.resolver.Saver; saver != nil {
		group.Go(func() error { return saver.Run(working, finished) })
	}
	group.Go(func() error {
		defer close(finished)
		return r.all(working)
	})
	err := cmp.Or(group.Wait(), p.closeTrials(ctx))
	if cacheErr := p.cache.Err(); cacheErr != nil {
		p.options.Log(display.Sprintf("the cache could not be written, so the next run does this work again: %v", cacheErr))
	}
	return cmp.Or(ctx.Err(), err)
}

func (r *run) all(ctx context.Context) error {
	total := len(r.Selected)
	r.options.Progress("tasks", 0, total)
	err := r.cpus.each(ctx, total, func(index int) {
		defer r.turns.end(index)
		r.guard(index, func() { r.begin(ctx, index) })
		r.options.Progress("tasks", int(r.begun.Add(1)), total)
	})
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	// Builds start only now, since a build's record names all the tasks that share it.
	if err := r.build(ctx); err != nil {
		return err
	}
	slices.SortFunc(r.awaitingBuilds, func(a, b *pending) int { return a.index - b.index })
	return r.cpus.each(ctx, len(r.awaitingBuilds), func(i int) {
		task := r.awaitingBuilds[i]
		r.awaitingBuilds[i] = nil
		r.guard(task.index, func() { r.finish(ctx, task) })
	})
}

// begin takes a task as far as it can go before any builder runs.
func (r *run) begin(ctx context.Context, index int) {
	task := &pending{Checked: r.Check(r.Load(ctx, r.Selected[index])), index: index}
	if r.policy.recordsOnly {
		task.found = r.RecordedImages(task.Checked)
		r.finish(ctx, task)
		return
	}
	needsTurn := task.NeedsBuilds || r.options.Trial.Limit > 0
	if !needsTurn {
		r.turns.end(index)
	}
	task.found = r.fetchImages(ctx, task.Checked)
	if needsTurn && r.takeTurn(ctx, task) != nil {
		return
	}
	if task.claim == nil || !task.claim.Waits() {
		r.finish(ctx, task)
		return
	}
	task.Folder.Release()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.awaitingBuilds = append(r.awaitingBuilds, task)
}

// takeTurn does what depends on the order of the tasks.
func (r *run) takeTurn(ctx context.Context, task *pending) error {
	hasError := r.hasError(task.Checked, task.found)
	return r.turns.take(ctx, task.index, r.cpus, func() {
		if task.NeedsBuilds {
			task.claim = r.claimBuilds(task.Checked, hasError)
		}
		if limit := r.options.Trial.Limit; limit > 0 && !hasError {
			task.pastLimit = r.admitted >= limit
			r.admitted++
		}
	})
}

// finish takes a task whose images are settled through the remaining stages.
func (r *run) finish(ctx context.Context, task *pending) {
	found := task.found
	if task.claim != nil {
		found = r.addBuiltImages(ctx, task.Checked, found, task.claim)
	}
	planned := r.Plan(task.Checked, found)
	r.checkProviderKnown(planned)
	result := &Result{Planned: planned, Findings: r.weigh(planned.ID, planned.Findings)}
	if planned.Episode != nil && !r.policy.recordsOnly {
		r.judgeEpisode(ctx, result, task.pastLimit)
	}
	result.Findings = result.Findings.Sorted().Capped()
	r.tellOfStandingErrors(result)
	r.visit(task.index, result)
}

// judgeEpisode says whether the episode will work, at each depth that the run asks for.
func (r *run) judgeEpisode(ctx context.Context, result *Result, pastLimit bool) {
	add := func(findings finding.List) {
		result.Findings = append(result.Findings, r.ignores.Apply(result.ID, findings)...)
	}
	add(r.linter.check(result))
	if r.inspector != nil {
		add(r.inspector.check(ctx, result))
	}
	if r.trials != nil && !pastLimit && !result.Findings.Has(finding.Error) {
		add(r.trials.check(ctx, result))
	}
}

func (r *run) checkProviderKnown(t *Planned) {
	isUnknown := func(need group.Need) bool { return !need.Block.Traits().Known }
	if slices.ContainsFunc(t.Needs, isUnknown) && !r.triesLocally() {
		r.report(finding.New(finding.ProviderUnknown, source.Pos{}, "no sandbox provider is named, so what the groups need of one is not checked").
			Fix("pass --sandbox opensandbox, with your deployment's --config"))
	}
}

// tellOfStandingErrors says, once for each rule, that --ignore had no effect on an error.
func (r *run) tellOfStandingErrors(result *Result) {
	for _, f := range result.Findings {
		if f.Severity != finding.Error || !r.ignores.Covers(f.Rule, result.ID) {
			continue
		}
		if _, told := r.standing.LoadOrStore(f.Rule, true); !told {
			r.options.Log("--ignore " + f.Rule.ID + ": its errors stand, since Gym itself would leave those tasks out")
		}
	}
}

// weigh gives a task's findings the severity that they have in this run.
func (p *Pipeline) weigh(task string, findings finding.List) finding.List {
	weighed := slices.Clone(findings)
	for i, f := range weighed {
		if f.Rule == finding.ConfigPlaceholder {
			changed := *f
			weighed[i] = changed.WithSeverity(p.policy.placeholder)
		}
	}
	return p.ignores.Apply(task, weighed)
}

// guard runs work for one task. If that crashes, the task gets a result that says so, and the others go on.
func (r *run) guard(index int, work func()) {
	err := guard.Run(func() error {
		work()
		return nil
	})
	crash, crashed := errors.AsType[*guard.Crash](err)
	if !crashed {
		return
	}
	entry := r.Selected[index]
	failure := finding.New(finding.TaskUnreadable, source.In(entry.Path),
		"checking the task crashed this program (%s)", crash.Cause).
		Fix("report it as a bug, with the task's files")
	nothing := &Planned{Checked: &Checked{Loaded: &Loaded{Task: &dataset.Task{Entry: entry}, Mode: None}}}
	r.visit(index, &Result{Planned: nothing, Findings: finding.List{failure}, Crashed: true})
}
