package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/image/remote"
	"github.com/gym-prepare/gym/internal/record"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// Runner runs builds in parallel, and records each as it finishes.
type Runner struct {
	Root     string
	Settings deployment.Builds
	Platform remote.Platform
	Env      environ.Env
	// Builder names a buildx builder, or is empty.
	Builder string
	// Engine, if set, takes the builds of a run that has no repository.
	Engine Engine
	Jobs   int
	// LogDir gets a log for each build, unless it is empty.
	LogDir string
	// Hidden holds further values that no log may show.
	Hidden   []masked.Text
	Log      func(message string)
	Progress func(done, total int)

	probe        sync.Once
	buildx       *buildx
	buildxAbsent string
}

// Job is a build, the tasks that share it, and how it ended.
type Job struct {
	*Build
	Users Users
	// Result is set beforehand for an image that is reused, and afterwards for one that was built.
	Result *Result
	// Failure is set if there is no Result. It has no position: each task gives it its own.
	Failure *finding.Finding
	// BlockedBy is the build that this one draws on, if that has no Result.
	BlockedBy Key

	done chan struct{}
}

// Run builds the jobs that have neither a Result nor a Failure. An error ends the run.
func (r *Runner) Run(ctx context.Context, jobs map[Key]*Job) error {
	var pending []*Job
	for _, job := range jobs {
		if job.done = make(chan struct{}); job.Result == nil && job.Failure == nil {
			pending = append(pending, job)
		} else {
			close(job.done)
		}
	}
	if len(pending) == 0 {
		return nil
	}
	slices.SortFunc(pending, func(a, b *Job) int {
		return cmp.Or(cmp.Compare(a.Users.Tasks[0], b.Users.Tasks[0]), cmp.Compare(a.Name, b.Name))
	})
	group, ctx := errgroup.WithContext(ctx)
	slots := semaphore.NewWeighted(int64(r.Jobs))
	var finished atomic.Int64
	r.Progress(0, len(pending))
	for _, job := range pending {
		group.Go(func() error {
			defer close(job.done)
			defer func() { r.Progress(int(finished.Add(1)), len(pending)) }()
			contexts := job.await(jobs)
			if job.Failure != nil {
				return nil
			}
			if err := slots.Acquire(ctx, 1); err != nil {
				return err
			}
			defer slots.Release(1)
			err := guard.Run(func() error { return r.run(ctx, job, contexts) })
			if crash, ok := errors.AsType[*guard.Crash](err); ok {
				job.Failure = Needed(job.Build, crash.Error(), "report this as a bug")
				return nil
			}
			return err
		})
	}
	return group.Wait()
}

// await waits for the builds that the job draws on, and returns their images by context name.
func (j *Job) await(jobs map[Key]*Job) map[string]string {
	if j.onlyCompose != "" {
		j.Failure = Needed(j.Build, j.onlyCompose, "let NeMo Gym's own prepare build it with docker compose")
		return nil
	}
	images := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(j.contexts)) {
		other := jobs[Key{j.Context, j.contexts[name]}]
		if <-other.done; other.Result == nil {
			j.BlockedBy = other.Key
			j.Failure = Needed(j.Build, finding.Sprintf("it draws on %q, which was not built", other.Service), "build that first")
			return nil
		}
		images[name] = other.Result.Image.Pinned
	}
	return images
}

// Needed returns the finding for an image that is not built, for the given reason.
func Needed(b *Build, reason, fix string) *finding.Finding {
	return finding.New(finding.BuildNeeded, b.Pos, "%s must be built, as %s, but %s", b.Subject(), b.Why, reason).For(b.Service).Fix("%s", fix)
}

func (r *Runner) run(ctx context.Context, job *Job, contexts map[string]string) error {
	var tool tool
	if tool, job.Failure = r.findTool(ctx, job.Build); tool == nil {
		return ctx.Err()
	}
	work, err := r.newWork(job.Build, contexts)
	if err != nil {
		return err
	}
	defer work.close()
	r.Log(finding.Sprintf("building %s of %s with %s", job.Service, job.Users.Tasks[0], tool.name()))
	image, err := tool.build(ctx, work)
	if err != nil {
		job.Failure = work.failure(err)
		return ctx.Err()
	}
	image.InputsDigest = job.Inputs
	result := Result{image, work.push}
	if _, local := tool.(engineTool); local {
		job.Result = &result
		return nil
	}
	saving, cancel := record.WithGrace(ctx)
	defer cancel()
	if err := save(saving, r.Root, job.Key, tool.name(), result, job.Users, r.Log); err != nil {
		return err
	}
	job.Result = &result
	return nil
}

func (r *Runner) newWork(b *Build, contexts map[string]string) (*work, error) {
	w := &work{Build: b, platform: r.Platform, push: r.Settings.Repository != "", env: r.Env, contextImages: contexts}
	w.log.redact = newRedactor(r.Env, slices.Concat(b.hidden, r.Hidden))
	var err error
	if r.LogDir != "" {
		w.logPath = filepath.Join(r.LogDir, fmt.Sprintf("%.250s.log", path.Base(b.Name)))
		w.log.file, err = createLog(w.logPath)
	}
	var temp string
	if err == nil {
		// Builders run in the scratch folder, where a relative path would mean another.
		temp, err = filepath.Abs(cmp.Or(r.Env["TMPDIR"], os.TempDir()))
	}
	if err == nil {
		w.scratch, err = os.MkdirTemp(temp, "gym-build-")
	}
	if err != nil {
		w.close()
		return nil, fmt.Errorf("cannot start a build: %w", err)
	}
	return w, nil
}
