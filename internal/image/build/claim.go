package build

import (
	"context"
	"crypto/sha256"
	"slices"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/parallel"
)

// Claimant is a task that needs builds.
type Claimant struct {
	Task *dataset.Task
	// Builds holds the task's builds that have no fault.
	Builds []*Build
	// Lost holds the builds whose recorded image is unavailable. They are built again.
	Lost []*Build
	// Forced is set if its main is built although it has a docker_image.
	Forced bool
	// MustPush is set if its provider can start only what is in a registry.
	MustPush bool
	// HasError is set if it is already left out, and so gets no build of its own.
	HasError bool
	// NotSampled is set if --sample leaves it out. It then uses the builds that are on record, and no others.
	NotSampled bool
}

// Claim is a task's place in the queue.
type Claim struct {
	Claimant
	queue *Queue
	// jobs has a job for each of Builds.
	jobs     []*job
	refusals finding.List
	unpushed bool
}

// Claim gives a task its place in the queue. Its builds are entered only if it has no error and is in the sample.
func (q *Queue) Claim(claimant Claimant) *Claim {
	c := &Claim{Claimant: claimant, queue: q}
	for _, b := range c.Builds {
		j := q.find(b)
		if j == nil || c.NotSampled {
			j = &job{service: b.Service}
			if !slices.Contains(c.Lost, b) {
				j.result = q.Recorded(b)
			}
		}
		c.jobs = append(c.jobs, j)
	}
	c.checkSharing()
	if c.MustPush && q.repository() == "" && !q.Mode.LeavesBuilds() && !q.Runner.InEngine {
		c.checkPushed()
	}
	if !c.HasError && !c.NotSampled && len(c.refusals) == 0 {
		c.enter()
	}
	return c
}

func treeSum(b *Build) [sha256.Size]byte { return sha256.Sum256([]byte(b.Tree)) }

// checkSharing refuses a task whose folder has an earlier task's digest, but would build another image.
func (c *Claim) checkSharing() {
	for _, b := range c.Builds {
		first := c.queue.folders[b.files]
		if first != nil && !slices.Contains(first.trees, treeSum(b)) {
			c.refusals.Add(finding.BuildInvalid, c.Task.At(b.Dir),
				"%s/ would share the build of the task %q, but differs from it in file modes, links or skipped names", b.Dir, first.owner).
				Fix("make the two folders alike, or change a file's content in one")
		}
	}
}

// checkPushed refuses images that would exist only on this machine.
func (c *Claim) checkPushed() {
	const fix = "builds.repository must name a registry that the cluster can pull from: " + fixNowhere
	for i, b := range c.Builds {
		if result := c.jobs[i].result; result == nil || !result.Pushed {
			c.unpushed = true
			c.refusals.Add(finding.BuildUnpushed, b.Pos, "%s must be built, as %s, and OpenSandbox cannot start an image that is not pushed", b.Subject(), b.Why).
				For(b.Service).Fix(fix)
		}
	}
	// Builds is empty if each has a fault. Report the missing repository now, so that it is no surprise once those are fixed.
	if len(c.Builds) == 0 {
		c.refusals.Add(finding.BuildUnpushed, c.Task.At("."), "the task needs a build, and OpenSandbox cannot start an image that is not pushed").Fix(fix)
	}
}

// enter makes the task the owner of the jobs that no earlier task has claimed, and a user of all.
func (c *Claim) enter() {
	q := c.queue
	if q.folders == nil {
		q.folders = map[[sha256.Size]byte]*folder{}
	}
	for i, b := range c.Builds {
		j := c.jobs[i]
		if q.find(b) == nil {
			c.own(b, j)
		}
		q.addUser(j, b.Key, c.Task.ID, c.Forced && b.IsMain())
	}
}

func (c *Claim) own(b *Build, j *job) {
	q := c.queue
	claimed := q.folders[b.files]
	if claimed == nil {
		claimed = &folder{owner: c.Task.ID}
		q.folders[b.files] = claimed
	}
	claimed.trees = append(claimed.trees, treeSum(b))
	claimed.jobs = append(claimed.jobs, j)
	if j.result != nil || !q.Builds() || deployment.IsPlaceholder(q.repository()) {
		return
	}
	j.run = &run{build: b, needs: map[string]*job{}}
	for name, service := range b.contexts {
		j.run.needs[name] = c.jobOf(Key{b.Context, service})
	}
	q.count(1, 0)
}

// jobOf returns the job of one of the task's builds, or nil.
func (c *Claim) jobOf(key Key) *job {
	if i := slices.IndexFunc(c.Builds, func(b *Build) bool { return b.Key == key }); i >= 0 {
		return c.jobs[i]
	}
	return nil
}

// Waits reports whether Outcome may have to wait for a builder.
func (c *Claim) Waits() bool {
	return slices.ContainsFunc(c.jobs, func(j *job) bool { return j.run != nil })
}

// Outcome is what became of a task's builds.
type Outcome struct {
	Built    map[*Build]*Result
	Findings finding.List
	// Withheld holds the builds that were not made because the task had an error.
	Withheld []*Build
}

// Outcome has the task's images built, and returns them with the reasons for those that it lacks. An error ends the run.
func (c *Claim) Outcome(ctx context.Context) (Outcome, error) {
	if c.Waits() {
		err := parallel.Each(c.jobs, len(c.jobs), func(_ int, j *job) error {
			_, err := c.queue.await(ctx, j)
			return err
		})
		if err != nil {
			return Outcome{}, err
		}
	}
	outcome := Outcome{Findings: c.refusals}
	for i, b := range c.Builds {
		j := c.jobs[i]
		result, _ := c.queue.await(ctx, j) // it has ended, with no error
		if result != nil {
			if outcome.Built == nil {
				outcome.Built = map[*Build]*Result{}
			}
			outcome.Built[b] = result
		}
		switch {
		case result != nil && j.run != nil && j.run.failure != nil:
			// The engine has stood in for the builder. Gym's own prepare will build and push the image.
			outcome.Findings = append(outcome.Findings, j.run.failure.findingFor(b).WithSeverity(finding.Warning).Because(""))
		case j.run != nil && j.run.failure != nil:
			// If another build of this task blocked this one, only that build's failure is reported.
			if c.jobOf(Key{b.Context, j.run.blockedBy}) == nil {
				outcome.Findings = append(outcome.Findings, j.run.failure.findingFor(b))
			}
		case result == nil && !c.unpushed:
			c.explainUnbuilt(&outcome, b)
		}
	}
	return outcome, nil
}

// explainUnbuilt says why no builder was asked for an image.
func (c *Claim) explainUnbuilt(outcome *Outcome, b *Build) {
	findings := &outcome.Findings
	q := c.queue
	switch why := q.whyNotBuilt(b); {
	case c.NotSampled:
		*findings = append(*findings, Needed(b, "the task is not in the sample", "run without --sample").Because(finding.NotSampled))
	case why != nil:
		*findings = append(*findings, why)
	default:
		outcome.Withheld = append(outcome.Withheld, b)
	}
	switch {
	case q.Mode.Audits() && q.Record.has(b.Key):
		findings.Add(finding.AuditRecordStale, b.Pos, "%s was built from other inputs, or for another platform", b.Subject()).
			For(b.Service).Fix("run `gym dataset validate` to build it again")
	case !q.Mode.LeavesBuilds() && deployment.IsPlaceholder(q.repository()):
		findings.Add(finding.ConfigPlaceholder, b.Pos, "the task needs a build, but builds.repository still holds a placeholder").
			Fix("put your registry in its place")
	}
}
