package prepare

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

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

// run schedules the tasks of a job.
//
// Builds start only once every task has claimed its own, since a build's record names all the tasks that share it.
// So that no trial holds that up, a run with trials first goes through its tasks for their claims alone.
type run struct {
	*Job
	visit Visitor
	// claims gives a shared build to the first task by id.
	claims *turns
	begun  atomic.Int64
	// lacksProvider is set once a task needs something of a provider, and none is named.
	lacksProvider atomic.Bool
	// standing holds the rules whose errors --ignore could not lower, once the user has been told.
	standing sync.Map

	mutex sync.Mutex
	// afterClaims holds the tasks that go on once all builds are claimed, and afterBuilds those that wait for the builders.
	afterClaims []dataset.Entry
	afterBuilds []dataset.Entry
	// claimed holds those of them that have a claim, by id. The others are loaded again, and cost no memory meanwhile.
	claimed map[string]*checkedTask
}

// checkedTask is a task in the Images stage.
type checkedTask struct {
	*plan.Checked
	found plan.Images
	// claim is nil if the task needs no build.
	claim *build.Claim
}

func (r *run) all(ctx context.Context) error {
	total := int64(len(r.tasks.entries))
	r.options.Progress(progress.At(progress.Tasks, 0, total))
	err := r.tasks.each(ctx, r.tasks.entries, func(task pendingTask) {
		defer r.claims.end(task.index)
		r.guard(task.Entry, func() { r.begin(ctx, task) })
		r.options.Progress(progress.At(progress.Tasks, r.begun.Add(1), total))
	})
	if err != nil {
		return err
	}
	if r.options.Trial.Limit > 0 {
		// The limit goes to the first tasks by id, so these must all go on together.
		r.afterBuilds = append(r.afterBuilds, r.afterClaims...)
		r.afterClaims = nil
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return r.resume(ctx, r.afterClaims) })
	group.Go(func() error {
		if err := r.images.build(ctx); err != nil {
			return err
		}
		return r.resume(ctx, r.afterBuilds)
	})
	return group.Wait()
}

// begin takes a task as far as it can go before any builder runs.
func (r *run) begin(ctx context.Context, pending pendingTask) {
	task := &checkedTask{Checked: plan.Check(plan.Load(r.shared, pending.load()))}
	if r.options.Purpose == mode.Survey {
		planned := plan.Plan(task.Checked, plan.RecordedImages(task.Checked))
		r.deliver(&Result{Planned: planned, Findings: r.shared.Weigh(task.ID, planned.Findings)})
		return
	}
	if !task.NeedsBuilds {
		r.claims.end(pending.index)
	}
	if task.NeedsBuilds || r.trials == nil {
		task.found = r.images.fetch(ctx, task.Checked)
	}
	if task.NeedsBuilds {
		hasError := task.HasError(task.found)
		claim := func() { task.claim = r.images.claim(task.Checked, hasError) }
		if r.claims.take(ctx, pending.index, r.tasks.cpus, claim) != nil {
			return
		}
	}
	switch {
	case task.claim != nil && task.claim.Waits():
		r.setAside(&r.afterBuilds, task)
	case r.trials != nil:
		r.setAside(&r.afterClaims, task)
	default:
		r.deliver(r.examine(ctx, task))
	}
}

func (r *run) setAside(list *[]dataset.Entry, task *checkedTask) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	*list = append(*list, task.Entry)
	if task.claim != nil {
		task.Folder.Release()
		r.claimed[task.ID] = task
	}
}

// takeUp returns a task that was set aside, with the images that it names.
func (r *run) takeUp(ctx context.Context, pending pendingTask) *checkedTask {
	r.mutex.Lock()
	task := r.claimed[pending.ID]
	delete(r.claimed, pending.ID)
	r.mutex.Unlock()
	if task != nil {
		return task
	}
	checked := plan.Check(plan.Load(r.shared, pending.load()))
	return &checkedTask{Checked: checked, found: r.images.fetch(ctx, checked)}
}

// resume takes tasks that were set aside through the remaining stages.
func (r *run) resume(ctx context.Context, entries []dataset.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	slices.SortFunc(entries, func(a, b dataset.Entry) int { return strings.Compare(a.ID, b.ID) })
	limit := newTrialLimit(r.options.Trial.Limit, len(entries))
	return r.tasks.each(ctx, entries, func(pending pendingTask) {
		defer limit.turns.end(pending.index)
		r.guard(pending.Entry, func() {
			result := r.examine(ctx, r.takeUp(ctx, pending))
			if r.trials != nil && result.canBeTried() {
				admits := func(takesPlace bool) bool { return limit.admits(ctx, pending.index, r.tasks.cpus, takesPlace) }
				r.add(result, r.trials.check(ctx, result, admits).At(finding.DepthTrial))
			}
			r.deliver(result)
		})
	})
}

// examine plans a task whose images are settled, and applies the rules over its files and its images.
func (r *run) examine(ctx context.Context, task *checkedTask) *Result {
	found := task.found
	if task.claim != nil {
		found = r.images.addBuilt(ctx, task.Checked, found, task.claim)
	}
	result := &Result{Planned: plan.Plan(task.Checked, found)}
	r.add(result, result.Planned.Findings)
	isUnknown := func(need group.Need) bool { return !need.Block.Traits().Known }
	if slices.ContainsFunc(result.Needs, isUnknown) && !r.options.triesLocally() {
		r.lacksProvider.Store(true)
	}
	if result.Episode == nil {
		return result
	}
	r.add(result, r.linter.check(result))
	if r.inspector != nil {
		r.add(result, r.inspector.check(ctx, result).At(finding.DepthImages))
	}
	return result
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
		if _, told := r.standing.LoadOrStore(f.Rule, true); !told {
			r.options.Log("--ignore " + f.Rule.ID + ": its errors stand, since Gym itself would leave those tasks out")
		}
	}
	r.visit(result)
}

// guard runs work for one task. If that crashes, the task gets a result that says so, and the others go on.
func (r *run) guard(entry dataset.Entry, work func()) {
	err := guard.Run(func() error {
		work()
		return nil
	})
	crash, crashed := errors.AsType[*guard.Crash](err)
	if !crashed {
		return
	}
	failure := finding.New(finding.TaskUnreadable, source.In(entry.Path),
		"checking the task crashed this program (%s)", crash.Cause).
		Fix("report it as a bug, with the task's files")
	nothing := plan.Check(plan.Load(r.shared, &dataset.Task{Entry: entry}))
	r.visit(&Result{Planned: plan.Plan(nothing, plan.Images{}), Findings: finding.List{failure}, Crashed: true})
}
