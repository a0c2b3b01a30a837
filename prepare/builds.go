package prepare

import (
	"context"
	"maps"
	"slices"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/image/remote"
	"github.com/gym-prepare/gym/internal/pipeline"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// parked is a task that needs builds. It waits until every task is checked,
// since the first sound task by id owns a shared build.
type parked struct {
	*pipeline.Checked
	index  int
	found  pipeline.Images
	doomed bool
}

func (r *run) park(index int, t *pipeline.Checked, found pipeline.Images) {
	p := &parked{Checked: t, index: index, found: found}
	p.doomed = r.hasError(p)
	t.Folder.Release()
	t.Folder.Slow = nil // its pool ends before the task goes on
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.parked = append(r.parked, p)
}

func (r *run) hasError(p *parked) bool {
	return r.checker.Plan(p.Checked, p.found).Findings.Ignoring(r.ignored).Has(finding.Error)
}

func (p *parked) refuse(f *finding.Finding) {
	p.found.Findings, p.doomed = append(p.found.Findings, f), true
}

// buildAll builds what the parked tasks lack, and finishes them.
func (r *run) buildAll(ctx context.Context) error {
	slices.SortFunc(r.parked, func(a, b *parked) int { return a.index - b.index })
	jobs, owners := map[build.Key]*build.Job{}, map[string]*parked{}
	for _, p := range r.parked {
		if r.checkSharing(p, owners); r.Purpose != Audit {
			r.checkPushed(p, jobs)
		}
		if !p.doomed {
			r.claim(p, jobs, owners)
		}
	}
	if err := r.saveForced(ctx, jobs); err != nil {
		return err
	}
	deployment := r.checker.Deployment
	runner := build.Runner{
		Root: r.checker.Dataset.Root, Settings: deployment.Builds, Platform: deployment.ImagePlatform(), Env: r.env,
		Builder: r.Builder, Jobs: r.BuildJobs, LogDir: r.BuildLogs, Log: r.Log, Progress: func(done, total int) { r.Progress("builds", done, total) },
	}
	for _, login := range deployment.Auth {
		runner.Hidden = append(runner.Hidden, masked.Hidden("images.auth", login.Password))
	}
	if err := runner.Run(ctx, jobs); err != nil {
		return err
	}
	return runPool(ctx, r.Jobs, len(r.parked), func(i int, aside func(wait func())) {
		p := r.parked[i]
		r.parked[i] = nil
		r.guard(p.index, func() {
			r.collect(ctx, p, jobs, aside)
			r.finish(p.index, p.Checked, p.found)
		})
	})
}

// checkSharing refuses a task whose folder has an earlier task's digest, but would build another image.
func (r *run) checkSharing(p *parked, owners map[string]*parked) {
	for _, b := range p.Builds {
		owner := owners[b.Context]
		if owner != nil && !slices.ContainsFunc(owner.Builds, func(other *build.Build) bool { return other.Tree == b.Tree }) {
			p.refuse(finding.New(finding.BuildInvalid, p.At(b.Dir), "%s/ would share the build of the task %q, but differs from it in file modes, links or skipped names", b.Dir, owner.ID).
				Fix("make the two folders alike, or change a file's content in one"))
		}
	}
}

// checkPushed refuses images that would exist only on this machine, for a provider that pulls.
func (r *run) checkPushed(p *parked, jobs map[build.Key]*build.Job) {
	if r.checker.Deployment.Builds.Repository != "" || !r.checker.NeedsPush(p.Checked) {
		return
	}
	const fix = "set builds.repository to a registry that the cluster can pull from"
	for _, b := range p.Builds {
		if result := r.jobFor(b, jobs).Result; result == nil || !result.Pushed {
			p.refuse(finding.New(finding.BuildUnpushed, b.Pos, "%s must be built, as %s, and OpenSandbox cannot start an image that is not pushed", b.Subject(), b.Why).For(b.Service).Fix(fix))
		}
	}
	if len(p.Builds) == 0 { // they are all unsound, and will meet this next
		p.refuse(finding.New(finding.BuildUnpushed, p.At("."), "the task needs a build, and OpenSandbox cannot start an image that is not pushed").Fix(fix))
	}
}

func (r *run) claim(p *parked, jobs map[build.Key]*build.Job, owners map[string]*parked) {
	for _, b := range p.Builds {
		job := r.jobFor(b, jobs)
		if jobs[b.Key] = job; owners[b.Context] == nil {
			owners[b.Context] = p
		}
		if job.Users.Tasks = append(job.Users.Tasks, p.ID); p.Forced && b.IsMain() {
			job.Users.Forced = append(job.Users.Forced, p.ID)
		}
	}
}

// jobFor returns the job that an earlier task claimed, or a new one, settled if it needs no builder.
func (r *run) jobFor(b *build.Build, jobs map[build.Key]*build.Job) *build.Job {
	if job := jobs[b.Key]; job != nil {
		return job
	}
	job, settings := &build.Job{Build: b}, r.checker.Deployment.Builds
	if r.AtSeed { // the server compares no inputs: it may lack prepare's variables, or its file modes
		job.Result = r.checker.Builds.Find(b.Key, r.checker.Images, r.checker.Deployment.Platform, settings.Repository)
	} else {
		job.Result = r.checker.Builds.Reusable(b, r.checker.Images, r.checker.Deployment.Platform, settings.Repository)
	}
	switch {
	case job.Result != nil:
	case r.AtSeed:
		job.Failure = finding.New(finding.ImageRecord, b.Pos, "%s has no current build on record", b.Subject()).For(b.Service).Fix("run `gym dataset validate` with the server's config")
	case !r.records():
		job.Failure = build.Needed(b, "this command never builds", "run `gym dataset validate`")
	case r.Offline || r.NoBuild || !settings.Enabled:
		job.Failure = build.Needed(b, "builds are off", "validate without --no-build, --offline or builds.enabled: false")
	case deployment.IsPlaceholder(settings.Repository):
		job.Failure = build.Needed(b, "builds.repository is still a placeholder", "set it to a registry that the cluster can pull from")
	}
	return job
}

// saveForced notes forced tasks on the builds that they reuse, as Gym's loader goes by that list.
func (r *run) saveForced(ctx context.Context, jobs map[build.Key]*build.Job) error {
	for job := range maps.Values(jobs) {
		added := slices.ContainsFunc(job.Users.Forced, func(id string) bool { return !slices.Contains(r.checker.Builds.Forced(id), job.Context) })
		if added && job.Result != nil && r.records() {
			if err := build.SaveForced(ctx, r.checker.Dataset.Root, job.Context, job.Users.Forced, r.Log); err != nil {
				return err
			}
		}
	}
	return nil
}

// collect gives a task its built images, and the reasons for those that it lacks.
func (r *run) collect(ctx context.Context, p *parked, jobs map[build.Key]*build.Job, aside func(wait func())) {
	p.found.Built = map[*build.Build]*remote.Image{}
	var unbuilt []*build.Build
	for _, b := range p.Builds {
		if result := r.jobFor(b, jobs).Result; result != nil {
			p.found.Built[b] = &result.Image
			r.auditBuilt(ctx, p, b, result, aside)
		} else {
			unbuilt = append(unbuilt, b)
		}
	}
	if len(unbuilt) == 0 || slices.ContainsFunc(p.found.Findings, func(f *finding.Finding) bool { return f.Rule == finding.BuildUnpushed }) {
		return
	}
	// An error may have come from the unpinned name of an image that is now known.
	p.doomed = p.doomed && r.hasError(p)
	for _, b := range unbuilt {
		r.explainUnbuilt(p, b, r.jobFor(b, jobs))
	}
}

func (r *run) auditBuilt(ctx context.Context, p *parked, b *build.Build, result *build.Result, aside func(wait func())) {
	ref, err := remote.ParseReference(result.Image.Pinned)
	if r.Purpose != Audit || r.Offline || !result.Pushed || err != nil {
		return
	}
	want := image.Want{Key: result.Image.Pinned, Ref: ref, Use: image.Built, Pos: b.Pos, Service: b.Service}
	aside(func() {
		_, findings := r.resolver.Start(ctx, want).Wait(want)
		p.found.Findings = append(p.found.Findings, findings...)
	})
}

func (r *run) explainUnbuilt(p *parked, b *build.Build, job *build.Job) {
	findings := &p.found.Findings
	switch {
	case slices.ContainsFunc(p.Builds, func(other *build.Build) bool { return other.Key == job.BlockedBy }):
		// That build's finding is the one fault.
	case job.Failure != nil:
		failure := *job.Failure
		failure.Pos = b.Pos
		*findings = append(*findings, &failure)
	case !p.doomed: // else its errors say enough
		*findings = append(*findings, build.Needed(b, "the task has errors until its images are pinned", "let no check depend on the form of ${MAIN_IMAGE_NAME}"))
	}
	if r.Purpose == Audit && r.checker.Builds.Has(b.Key) {
		findings.Add(finding.AuditRecordStale, b.Pos, "%s was built from other inputs, or for another platform", b.Subject()).For(b.Service).Fix("run `gym dataset validate` to build it again")
	} else if r.Purpose == Audit && !r.Offline {
		findings.Add(finding.AuditRecordStale, b.Pos, "%s has no build on record", b.Subject()).For(b.Service).Fix("run `gym dataset validate`, and keep %s with the dataset", build.RecordFile)
	}
	if r.Purpose != Audit && deployment.IsPlaceholder(r.checker.Deployment.Builds.Repository) {
		findings.Add(finding.ConfigPlaceholder, b.Pos, "the task needs a build, but builds.repository still holds a placeholder").Fix("put your registry in its place")
	}
}
