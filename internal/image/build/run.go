package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/registry"
)

// Runner runs builds in parallel, and records them as they finish.
type Runner struct {
	Root     string
	Settings deployment.Builds
	Platform registry.Platform
	Env      environ.Env
	// Builder names a buildx builder, or is empty.
	Builder string
	// Engine, if set, takes the builds of a run that has no repository.
	Engine Engine
	// Registry reads back what buildx has pushed.
	Registry *registry.Client
	Jobs     int
	// LogDir gets a log for each build, unless it is empty.
	LogDir string
	// Hidden holds further values that no log may show.
	Hidden   []masked.Text
	Log      func(message string)
	Progress func(done, total int)

	slots    *semaphore.Weighted
	recorder recorder
	// probe looks for buildx once. buildxAbsent says why it found none.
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
		job.done = make(chan struct{})
		if job.Result == nil && job.Failure == nil {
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
	r.slots = semaphore.NewWeighted(int64(r.Jobs))
	r.recorder.write = func(ctx context.Context, builds []finished) error { return save(ctx, r.Root, builds, r.Log) }
	group, ctx := errgroup.WithContext(ctx)
	var ended atomic.Int64
	r.Progress(0, len(pending))
	for _, job := range pending {
		group.Go(func() error {
			defer close(job.done)
			err := guard.Run(func() error { return r.run(ctx, job, jobs) })
			r.Progress(int(ended.Add(1)), len(pending))
			if crash, ok := errors.AsType[*guard.Crash](err); ok {
				job.Failure = unavailable(job.Build, crash.Error(), "report this as a bug")
				return nil
			}
			return err
		})
	}
	return group.Wait()
}

// run gives a job its Result or its Failure.
func (r *Runner) run(ctx context.Context, job *Job, jobs map[Key]*Job) error {
	contexts := job.await(jobs)
	if job.Failure != nil {
		return nil
	}
	builder, absent := r.findTool(ctx, job.Build)
	if absent != nil {
		job.Failure = absent
		return ctx.Err()
	}
	result, err := r.build(ctx, job, builder, contexts)
	if result == nil {
		return err
	}
	if _, isEngine := builder.(engineTool); !isEngine {
		built := finished{key: job.Key, tool: builder.name(), result: *result, users: job.Users}
		if err := r.recorder.save(ctx, built); err != nil {
			return err
		}
	}
	job.Result = result
	return nil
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
		<-other.done
		if other.Result == nil {
			j.BlockedBy = other.Key
			j.Failure = Needed(j.Build, display.Sprintf("it draws on %q, which was not built", other.Service), "build that first")
			return nil
		}
		images[name] = other.Result.Image.Pinned
	}
	return images
}

// build waits for a slot and runs the builder. If that gives no image, it sets the job's Failure.
func (r *Runner) build(ctx context.Context, job *Job, builder tool, contexts map[string]string) (*Result, error) {
	if err := r.slots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer r.slots.Release(1)
	w, err := r.newWork(job.Build, contexts)
	if err != nil {
		return nil, err
	}
	defer w.close()
	r.Log(display.Sprintf("building %s of %s with %s", job.Service, job.Users.Tasks[0], builder.name()))
	image, err := w.run(ctx, builder)
	if err != nil {
		job.Failure = w.explain(err)
		return nil, ctx.Err()
	}
	image.InputsDigest = job.Inputs
	return &Result{Image: image, Pushed: w.push}, nil
}

// run has the builder make the image, from the very files that were checked.
func (w *work) run(ctx context.Context, builder tool) (registry.Image, error) {
	stamp := w.stamp()
	if !w.isAsChecked(ctx) {
		return registry.Image{}, w.changed()
	}
	if err := w.makeScratch(); err != nil {
		return registry.Image{}, err
	}
	image, err := builder.build(ctx, w)
	if w.stamp() != stamp {
		w.log.tail = nil // it says nothing about the change
		return registry.Image{}, w.changed()
	}
	return image, err
}

func (r *Runner) newWork(b *Build, contexts map[string]string) (*work, error) {
	w := &work{Build: b, platform: r.Platform, push: r.Settings.Repository != "", env: maps.Clone(r.Env), contextImages: contexts}
	w.log.redact = newRedactor(r.Env, slices.Concat(b.hidden, r.Hidden))
	if r.LogDir == "" {
		return w, nil
	}
	w.logPath = filepath.Join(r.LogDir, fmt.Sprintf("%.250s.log", path.Base(b.Name)))
	var err error
	w.log.file, err = createLog(w.logPath)
	if err != nil {
		return nil, fmt.Errorf("cannot start a build: %w", err)
	}
	return w, nil
}
