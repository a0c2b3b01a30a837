package prepare

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gym-prepare/gym/internal/compose/group"
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/mode"
	"github.com/gym-prepare/gym/internal/plan"
	"github.com/gym-prepare/gym/internal/progress"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// run takes the tasks of a job through the stages, each in a goroutine of its own.
type run struct {
	*Job
	visit Visitor
	// claims makes tasks claim their builds in order, so that a shared build belongs to the first task that needs it.
	claims *turns
	limit  *trialLimit
	// checked counts the tasks that are past the Check stage.
	checked atomic.Int64
	// lacksProvider is set once a task needs something of a provider, and none is named.
	lacksProvider atomic.Bool
	// toldOfIgnore holds the rules whose errors --ignore could not lower, once the user has been told.
	toldOfIgnore sync.Map
}

func newRun(j *Job, visit Visitor) *run {
	tasks := len(j.tasks.entries)
	return &run{Job: j, visit: visit, claims: newTurns(tasks), limit: newTrialLimit(j.options.Trial.Limit, tasks)}
}

func (r *run) all(ctx context.Context) (err error) {
	if r.sample, err = drawSample(ctx, r.Job); err != nil {
		return err
	}
	r.options.Progress(progress.At(progress.Tasks, 0, len(r.tasks.entries)))
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	err = r.tasks.each(ctx, r.tasks.entries, func(task pendingTask) {
		defer r.claims.end(task.index)
		defer r.limit.turns.end(task.index)
		err := guard.Run(func() error { return r.process(ctx, task) })
		if crash, crashed := errors.AsType[*guard.Crash](err); crashed {
			r.visit(r.crashed(task.Entry, crash))
		} else if err != nil {
			stop(err)
		}
	})
	return cmp.Or(context.Cause(ctx), err)
}

// process takes one task through every stage. An error ends the run.
func (r *run) process(ctx context.Context, pending pendingTask) error {
	task := plan.Check(plan.Load(r.shared, pending.load()))
	r.options.Progress(progress.At(progress.Tasks, r.checked.Add(1), int64(len(r.tasks.entries))))
	if r.options.Purpose == mode.Survey {
		planned := plan.Plan(task, plan.RecordedImages(task))
		r.deliver(&Result{Planned: planned, Findings: r.shared.Weigh(task.ID, planned.Findings)})
		return nil
	}
	family, leftOut := r.sample.place(pending)
	found, err := r.getImages(ctx, task, pending.index, leftOut)
	if err != nil {
		return err
	}
	result := &Result{Planned: plan.Plan(task, found), Family: family, Sampled: family != "" && !leftOut}
	r.add(result, result.Planned.Findings)
	isUnknown := func(need group.Need) bool { return !need.Block.Traits().Known }
	if slices.ContainsFunc(result.Needs, isUnknown) && !r.options.triesLocally() {
		r.lacksProvider.Store(true)
	}
	if result.Episode != nil {
		r.add(result, r.linter.check(result))
	}
	if result.Episode != nil && !leftOut {
		r.lookDeeper(ctx, result, pending.index)
	}
	r.deliver(result)
	return nil
}

// getImages fetches the images that a task names, and has those built that it lacks.
func (r *run) getImages(ctx context.Context, task *plan.Checked, index int, notSampled bool) (plan.Images, error) {
	if !task.NeedsBuilds {
		r.claims.end(index)
		return r.images.fetch(ctx, task), nil
	}
	found := r.images.fetch(ctx, task)
	hasError := task.HasError(found)
	var claim *build.Claim
	err := r.claims.take(ctx, index, r.tasks.cpus, func() { claim = r.images.claimBuilds(ctx, task, hasError, notSampled) })
	if err != nil {
		return found, err
	}
	return r.images.awaitBuilds(ctx, task, found, claim)
}

// lookDeeper inspects a task and tries it, as far as the options ask.
func (r *run) lookDeeper(ctx context.Context, result *Result, index int) {
	if r.inspector != nil {
		r.add(result, r.inspector.check(ctx, result).At(finding.DepthImages))
	}
	if r.trials != nil && result.canBeTried() {
		admits := func(takesPlace bool) bool { return r.limit.admits(ctx, index, r.tasks.cpus, takesPlace) }
		r.add(result, r.trials.check(ctx, result, admits).At(finding.DepthTrial))
	}
}

func (r *run) add(result *Result, findings finding.List) {
	result.Findings = append(result.Findings, r.shared.Weigh(result.ID, findings)...)
}

// deliver hands a finished task to the visitor. It says, once for each rule, if --ignore had no effect on an error.
func (r *run) deliver(result *Result) {
	result.Findings = result.Findings.Sorted().Capped()
	for _, f := range result.Findings {
		if f.Severity != finding.Error || !r.shared.Policy.Ignores(f.Rule, result.ID) {
			continue
		}
		if _, told := r.toldOfIgnore.LoadOrStore(f.Rule, true); !told {
			r.options.Log("--ignore " + f.Rule.ID + ": its errors stand, since Gym itself would leave those tasks out")
		}
	}
	r.visit(result)
}

// crashed returns the result of a task that crashed this program. The other tasks go on.
func (r *run) crashed(entry dataset.Entry, crash *guard.Crash) *Result {
	failure := finding.New(finding.TaskUnreadable, source.In(entry.Path),
		"checking the task crashed this program (%s)", crash.Cause).
		Fix("report it as a bug, with the task's files")
	nothing := plan.Check(plan.Load(r.shared, &dataset.Task{Entry: entry}))
	return &Result{Planned: plan.Plan(nothing, plan.Images{}), Findings: finding.List{failure}, Crashed: true}
}
