package build

import (
	"context"
	"crypto/sha256"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/mode"
	"github.com/gym-prepare/gym/internal/record"
	"github.com/gym-prepare/gym/registry"
)

// Queue decides which builds a run makes, and which tasks share each.
// Tasks claim their builds one at a time, in the order of their ids, and then wait for them side by side.
type Queue struct {
	Mode   mode.Mode
	Runner *Runner
	// Platform is the sandboxes'.
	Platform registry.Platform
	// Record and Images are the two records, as they stood when the run began.
	Record *Record
	Images registry.Record
	// Saver records each new build. It may be nil.
	Saver *record.Saver[Change]
	// Progress is told how many builds have ended, of those that are claimed so far.
	Progress func(done, total int)

	// folders holds what is claimed of each context, by Build.files.
	folders map[[sha256.Size]byte]*folder

	// mutex guards the two counts, and the users of every job.
	mutex   sync.Mutex
	claimed int
	ended   int
}

// folder is a context that tasks have claimed. It is kept until the run ends, so it must stay small.
type folder struct {
	// owner is the first task that claimed it, and trees the sums of that task's Build.Tree.
	owner string
	trees [][sha256.Size]byte
	jobs  []*job
}

// job is one image of a folder, and how its build ended.
type job struct {
	service string
	// result is set from the start for an image that is reused. A job that is not to be built has none, and no run.
	result *Result
	run    *run
}

// run is the build of a job.
type run struct {
	once sync.Once
	// build is the first claimant's. needs holds the jobs of its additional contexts, by name. Both are dropped when it ends.
	build *Build
	needs map[string]*job
	// users collects the tasks that share the image while it is being built. Once saved is set, a new one is recorded at once.
	users Change
	saved bool

	result  *Result
	failure *failure
	// blockedBy is the service whose image it draws on, if that was not built.
	blockedBy string
	// err ends the whole run.
	err error
}

// Builds reports whether the run builds the images that are missing.
func (q *Queue) Builds() bool { return q.Mode.Builds() && q.Runner.Settings.Enabled }

func (q *Queue) repository() string { return q.Runner.Settings.Repository }

// CanReplace reports whether the run can build and push an image in the place of a recorded one.
func (q *Queue) CanReplace() bool {
	return q.Builds() && q.repository() != "" && !deployment.IsPlaceholder(q.repository())
}

// IsOwn reports whether a built image lies in builds.repository.
func (q *Queue) IsOwn(result *Result) bool {
	return strings.HasPrefix(result.Image.Pinned, q.repository()+"/")
}

// Recorded returns the image that an earlier run built and that this one may use, or nil.
func (q *Queue) Recorded(b *Build) *Result {
	switch {
	case q.Runner.InEngine:
		return nil
	case q.Mode.AtSeed: // the server compares no inputs, as it may lack prepare's variables or file modes
		return q.Record.find(b.Key, q.Images, q.Platform, q.repository())
	}
	return q.Record.Reusable(b, q.Images, q.Platform, q.repository())
}

// whyNotBuilt returns nil if the run builds what is missing.
func (q *Queue) whyNotBuilt(b *Build) *finding.Finding {
	switch {
	case q.Mode.AtSeed:
		return finding.New(finding.ImageRecord, b.Pos, "%s has no current build on record", b.Subject()).
			For(b.Service).Fix("run `gym dataset validate` with the server's config")
	case !q.Mode.CouldBuild():
		return Needed(b, "this command never builds", "run `gym dataset validate`").Because(finding.NotAsked)
	case !q.Builds():
		return Needed(b, "builds are off", "validate without --no-build, --offline or builds.enabled: false").Because(finding.NotAsked)
	case deployment.IsPlaceholder(q.repository()):
		return Needed(b, "builds.repository is still a placeholder", "set it to a registry that the cluster can pull from")
	}
	return nil
}

// find returns the job that an earlier task claimed, or nil.
func (q *Queue) find(b *Build) *job {
	if claimed := q.folders[b.files]; claimed != nil {
		if i := slices.IndexFunc(claimed.jobs, func(j *job) bool { return j.service == b.Service }); i >= 0 {
			return claimed.jobs[i]
		}
	}
	return nil
}

// count notes builds that are claimed or have ended.
func (q *Queue) count(claimed, ended int) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.claimed += claimed
	q.ended += ended
	q.Progress(q.ended, q.claimed)
}

// addUser notes that a task runs a job's image. Gym's loader goes by the record's list of forced tasks.
func (q *Queue) addUser(j *job, key Key, task string, forced bool) {
	user := Change{key: key}
	if forced {
		user.forced = []string{task}
	}
	if j.run == nil {
		if j.result != nil && forced && !slices.Contains(q.Record.Forced(task), key.Context) {
			q.Saver.Add(user)
		}
		return
	}
	user.tasks = []string{task}
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if j.run.saved {
		q.Saver.Add(user)
		return
	}
	j.run.users.tasks = append(j.run.users.tasks, user.tasks...)
	j.run.users.forced = append(j.run.users.forced, user.forced...)
}

// await returns a job's image, or nil. The first task that asks runs the build, and the others wait for it.
func (q *Queue) await(ctx context.Context, j *job) (*Result, error) {
	r := j.run
	if r == nil {
		return j.result, nil
	}
	r.once.Do(func() {
		r.err = guard.Run(func() error { return q.execute(ctx, r) })
		if crash, ok := errors.AsType[*guard.Crash](r.err); ok {
			r.failure = outageFailure("report this as a bug", "%v", crash)
			r.err = nil
		}
		r.build = nil
		r.needs = nil
		q.count(0, 1)
	})
	return r.result, r.err
}

// execute waits for the builds that a build draws on, runs it, and has it recorded.
func (q *Queue) execute(ctx context.Context, r *run) (err error) {
	if r.build.onlyCompose != "" {
		r.failure = &failure{reason: r.build.onlyCompose, fix: "let NeMo Gym's own prepare build it with docker compose"}
		return nil
	}
	contexts := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(r.needs)) {
		other := r.needs[name]
		result, err := q.await(ctx, other)
		if result == nil {
			r.blockedBy = other.service
			r.failure = &failure{reason: display.Sprintf("it draws on %q, which was not built", other.service), fix: "build that first"}
			return err
		}
		contexts[name] = result.Image.Pinned
	}
	r.result, r.failure, err = q.Runner.build(ctx, r.build, contexts)
	if r.result == nil || r.result.InEngine() {
		return err
	}
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.Saver.Add(Change{key: r.build.Key, built: r.result, tasks: r.users.tasks, forced: r.users.forced})
	r.users = Change{}
	r.saved = true
	return nil
}
