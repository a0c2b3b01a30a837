package build

import (
	"cmp"
	"context"
	"slices"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/mode"
	"github.com/gym-prepare/gym/registry"
)

// Queue decides which builds a run makes, and which tasks share each.
// Tasks claim their builds one at a time, in the order of their ids.
type Queue struct {
	Mode mode.Mode
	// InEngine is set if every image is built anew in the local engine, and no record is read.
	InEngine bool
	Settings deployment.Builds
	// Platform is the sandboxes'.
	Platform registry.Platform
	// Record and Images are the two records, as they stood when the run began.
	Record *Record
	Images registry.Record

	jobs map[Key]*Job
	// owners holds the first task that claimed each context.
	owners map[string]owner
}

type owner struct {
	id    string
	trees []string
}

// Claimant is a task that needs builds.
type Claimant struct {
	Task *dataset.Task
	// Builds holds those of its builds that are sound.
	Builds []*Build
	// Forced is set if its main is built although it has a docker_image.
	Forced bool
	// MustPush is set if its provider can start only what is in a registry.
	MustPush bool
	// HasError is set if it is already left out, and so gets no build of its own.
	HasError bool
}

// Claim is a task's place in the queue.
type Claim struct {
	Claimant
	queue *Queue
	// jobs has a job for each of Builds.
	jobs     []*Job
	refusals finding.List
	unpushed bool
}

// Claim enters a task's builds, unless the task has an error.
func (q *Queue) Claim(claimant Claimant) *Claim {
	if q.jobs == nil {
		q.jobs = map[Key]*Job{}
		q.owners = map[string]owner{}
	}
	c := &Claim{Claimant: claimant, queue: q}
	for _, b := range c.Builds {
		c.jobs = append(c.jobs, q.jobFor(b))
	}
	c.checkSharing()
	if c.MustPush && q.Settings.Repository == "" && !q.Mode.Audits() && !q.InEngine {
		c.checkPushed()
	}
	if !c.HasError && len(c.refusals) == 0 {
		c.enter()
	}
	return c
}

// Builds reports whether the run builds the images that are missing.
func (q *Queue) Builds() bool { return q.Mode.Builds() && q.Settings.Enabled }

// Jobs returns the builds that tasks have claimed.
func (q *Queue) Jobs() map[Key]*Job { return q.jobs }

// Recorded returns the image that an earlier run built and that this one may use, or nil.
func (q *Queue) Recorded(b *Build) *Result {
	switch {
	case q.InEngine:
		return nil
	case q.Mode.AtSeed: // it compares no inputs, as it may lack prepare's variables or file modes
		return q.Record.Find(b.Key, q.Images, q.Platform, q.Settings.Repository)
	}
	return q.Record.Reusable(b, q.Images, q.Platform, q.Settings.Repository)
}

// jobFor returns the job that an earlier task claimed, or a new one. That already has its outcome if it needs no builder.
func (q *Queue) jobFor(b *Build) *Job {
	if job := q.jobs[b.Key]; job != nil {
		return job
	}
	job := &Job{Build: b, Result: q.Recorded(b)}
	if job.Result == nil {
		job.Failure = q.whyNotBuilt(b)
	}
	return job
}

// ifTrusted begins any advice to build, as a build runs the dataset's code on this machine.
const ifTrusted = "if you trust the dataset's RUN lines, "

// whyNotBuilt returns nil if the run will build the image.
func (q *Queue) whyNotBuilt(b *Build) *finding.Finding {
	switch {
	case q.Mode.AtSeed:
		return finding.New(finding.ImageRecord, b.Pos, "%s has no current build on record", b.Subject()).
			For(b.Service).Fix("run `gym dataset validate` with the server's config")
	case !q.Mode.CouldBuild():
		return Needed(b, "this command never builds", ifTrusted+"run `gym dataset validate`").Because(finding.NotAsked)
	case !q.Builds():
		return Needed(b, "builds are off", ifTrusted+"validate without --no-build, --offline or builds.enabled: false").
			Because(finding.NotAsked)
	case deployment.IsPlaceholder(q.Settings.Repository):
		return Needed(b, "builds.repository is still a placeholder", "set it to a registry that the cluster can pull from")
	}
	return nil
}

// checkSharing refuses a task whose folder has an earlier task's digest, but would build another image.
func (c *Claim) checkSharing() {
	for _, b := range c.Builds {
		first, shared := c.queue.owners[b.Context]
		if shared && !slices.Contains(first.trees, b.Tree) {
			c.refusals.Add(finding.BuildInvalid, c.Task.At(b.Dir),
				"%s/ would share the build of the task %q, but differs from it in file modes, links or skipped names", b.Dir, first.id).
				Fix("make the two folders alike, or change a file's content in one")
		}
	}
}

// checkPushed refuses images that would exist only on this machine.
func (c *Claim) checkPushed() {
	const fix = "set builds.repository to a registry that the cluster can pull from"
	for i, b := range c.Builds {
		if result := c.jobs[i].Result; result == nil || !result.Pushed {
			c.unpushed = true
			c.refusals.Add(finding.BuildUnpushed, b.Pos, "%s must be built, as %s, and OpenSandbox cannot start an image that is not pushed", b.Subject(), b.Why).
				For(b.Service).Fix(fix)
		}
	}
	// All the task's builds have faults. Once those are corrected it will meet this one, so it is told now.
	if len(c.Builds) == 0 {
		c.refusals.Add(finding.BuildUnpushed, c.Task.At("."), "the task needs a build, and OpenSandbox cannot start an image that is not pushed").Fix(fix)
	}
}

func (c *Claim) enter() {
	own := owner{id: c.Task.ID}
	for _, b := range c.Builds {
		own.trees = append(own.trees, b.Tree)
	}
	for i, b := range c.Builds {
		job := c.jobs[i]
		c.queue.jobs[b.Key] = job
		job.Users.Tasks = append(job.Users.Tasks, c.Task.ID)
		if c.Forced && b.IsMain() {
			job.Users.Forced = append(job.Users.Forced, c.Task.ID)
		}
		if _, owned := c.queue.owners[b.Context]; !owned {
			c.queue.owners[b.Context] = own
		}
	}
}

// Waits reports whether the claim's outcome is known only once the builders have run.
func (c *Claim) Waits() bool {
	return slices.ContainsFunc(c.jobs, func(job *Job) bool { return job.Result == nil && job.Failure == nil })
}

// Outcome is what became of a task's builds.
type Outcome struct {
	Built    map[*Build]*Result
	Findings finding.List
	// Withheld holds the builds that were not made because the task had an error.
	Withheld []*Build
}

// Outcome returns the task's images, and the reasons for those that it lacks.
// If the claim Waits, it may be called only after the builders have run.
func (c *Claim) Outcome() Outcome {
	outcome := Outcome{Findings: slices.Clone(c.refusals)}
	for i, b := range c.Builds {
		job := c.jobs[i]
		// A task with an error enters no job, but a later task may have had the same image built.
		if job.Result == nil && job.Failure == nil {
			job = cmp.Or(c.queue.jobs[b.Key], job)
		}
		switch {
		case job.Result != nil && outcome.Built == nil:
			outcome.Built = map[*Build]*Result{b: job.Result}
		case job.Result != nil:
			outcome.Built[b] = job.Result
		case !c.unpushed:
			c.explain(&outcome, b, job)
		}
	}
	return outcome
}

// explain says why an image was not built.
func (c *Claim) explain(outcome *Outcome, b *Build, job *Job) {
	findings := &outcome.Findings
	q := c.queue
	switch {
	case slices.ContainsFunc(c.Builds, func(other *Build) bool { return other.Key == job.BlockedBy }):
		// The finding of the build that it draws on is the one fault.
	case job.Failure != nil:
		failure := *job.Failure
		failure.Pos = b.Pos
		*findings = append(*findings, &failure)
	default:
		outcome.Withheld = append(outcome.Withheld, b)
	}
	switch {
	case q.Mode.Audits() && q.Record.Has(b.Key):
		findings.Add(finding.AuditRecordStale, b.Pos, "%s was built from other inputs, or for another platform", b.Subject()).
			For(b.Service).Fix(ifTrusted + "run `gym dataset validate` to build it again")
	case !q.Mode.Audits() && deployment.IsPlaceholder(q.Settings.Repository):
		findings.Add(finding.ConfigPlaceholder, b.Pos, "the task needs a build, but builds.repository still holds a placeholder").
			Fix("put your registry in its place")
	}
}

// SaveForced notes forced tasks on the builds that they reuse, as Gym's loader goes by that list.
func (q *Queue) SaveForced(ctx context.Context, root string, waiting func(string)) error {
	forced := map[string][]string{}
	for _, job := range q.jobs {
		isNew := func(id string) bool { return !slices.Contains(q.Record.Forced(id), job.Context) }
		if job.Result != nil && slices.ContainsFunc(job.Users.Forced, isNew) {
			forced[job.Context] = job.Users.Forced
		}
	}
	if len(forced) == 0 {
		return nil
	}
	return saveForced(ctx, root, forced, waiting)
}
