package prepare

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image"
	"github.com/gym-prepare/gym/internal/image/remote"
	"github.com/gym-prepare/gym/internal/pipeline"
)

// run is one pass over a dataset. A task goes through four stages: Load and
// Check, then its images, then Plan. Once finished it leaves only its result.
type run struct {
	Options
	env      environ.Env
	ignored  []*finding.Rule
	checker  *pipeline.Checker
	resolver *image.Resolver
	// tasks is by the index in checker.Selected.
	tasks []Task
	done  atomic.Int64
	// unjudged is set if a provider rule could not run, for want of a provider.
	unjudged atomic.Bool

	mutex  sync.Mutex
	parked []*parked
}

// Run checks the dataset. A task's faults are findings in the report; an error
// means that the run could not finish. Finished fetches and builds are recorded even then.
func Run(ctx context.Context, options Options) (*Report, error) {
	r, err := start(ctx, options)
	if err != nil {
		return nil, err
	}
	group, working := errgroup.WithContext(ctx)
	finished := make(chan struct{})
	if r.records() {
		r.resolver.Saver = image.NewSaver(r.checker.Dataset.Root, r.Log)
		group.Go(func() error { return r.resolver.Saver.Run(working, finished) })
	}
	group.Go(func() error {
		defer close(finished)
		if err := r.checkAll(working); err != nil {
			return err
		}
		return r.buildAll(working)
	})
	if err := cmp.Or(group.Wait(), ctx.Err()); err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	return r.report(), nil
}

func start(ctx context.Context, options Options) (*run, error) {
	r := &run{Options: options, env: environ.Parse(options.Env)}
	if err := r.check(); err != nil {
		return nil, err
	}
	r.fillDefaults()
	var err error
	if r.ignored, err = r.ignoredRules(); err != nil {
		return nil, err
	}
	r.checker, err = pipeline.Open(ctx, pipeline.Options{
		Target: cmp.Or(r.Target, "."), Only: r.OnlyTasks, Exclude: r.ExcludeTasks, EnvAllow: r.EnvAllow,
		Config: deployment.Sources{Sandbox: r.Sandbox, Files: r.Configs, SearchDirs: r.SearchDirs, Overrides: r.Overrides, Env: r.env, SkipCredentials: r.Offline},
		AtSeed: r.AtSeed, ServerEnv: r.ServerEnv, Evaluation: r.Purpose == Evaluate,
	})
	if err != nil {
		return nil, err
	}
	deployment := r.checker.Deployment
	for _, layer := range deployment.Layers {
		r.Debug("config layer: " + finding.Printable(layer))
	}
	if allowed := r.checker.Dataset.AllowedAgents; len(allowed) > 0 && !slices.Contains(allowed, r.Agent) && r.Agent != "" && r.Agent != "oracle" {
		return nil, fmt.Errorf("dataset.toml allows only the agents %s, not %s; --allow-unsupported-pairing waives this", strings.Join(allowed, ", "), r.Agent)
	}
	if tool := deployment.Builds.Tool; r.Builder != "" && tool != "" && tool != "docker" {
		return nil, fmt.Errorf("--builder names a docker buildx builder, but builds.tool is %s", tool)
	}
	client, err := remote.NewClient(remote.Options{
		Auth: deployment.Auth, DockerLogin: r.DockerLogin, Mirrors: r.Mirrors, Jobs: r.RegistryJobs, Wait: r.RegistryWait, Transport: r.Transport, Waiting: r.Log,
	})
	if err != nil {
		return nil, err
	}
	r.resolver = &image.Resolver{
		Client: client, Record: r.checker.Images, Platform: deployment.ImagePlatform(),
		Offline: r.Offline, AtSeed: r.AtSeed, Refresh: r.Refresh, Audit: r.Purpose == Audit,
	}
	if r.Shards > 1 {
		err = r.keepShard(ctx)
	}
	r.tasks = make([]Task, len(r.checker.Selected))
	return r, err
}

func (r *run) fillDefaults() {
	r.Jobs, r.BuildJobs, r.Offline = cmp.Or(r.Jobs, runtime.GOMAXPROCS(0)), cmp.Or(r.BuildJobs, defaultBuildJobs), r.Offline || r.AtSeed
	if r.Progress == nil {
		r.Progress = func(string, int, int) {}
	}
	for _, log := range []*func(string){&r.Log, &r.Debug} {
		if *log == nil {
			*log = func(string) {}
		}
	}
}

func (r *run) checkAll(ctx context.Context) error {
	total := len(r.checker.Selected)
	r.Progress("tasks", 0, total)
	return runPool(ctx, r.Jobs, total, func(index int, aside func(wait func())) {
		r.guard(index, func() { r.checkTask(ctx, index, aside) })
		r.Progress("tasks", int(r.done.Add(1)), total)
	})
}

func (r *run) checkTask(ctx context.Context, index int, aside func(wait func())) {
	t := r.checker.Check(r.checker.Load(ctx, r.checker.Selected[index], aside))
	found := pipeline.Images{Recorded: make(map[string]*remote.Image, len(t.Wants))}
	lookups := make([]*image.Lookup, len(t.Wants))
	for i, want := range t.Wants {
		lookups[i] = r.resolver.Start(ctx, want)
	}
	for i, want := range t.Wants {
		if !lookups[i].Ready() {
			t.Folder.Release()
			aside(func() { lookups[i].Wait(want) })
		}
		recorded, findings := lookups[i].Wait(want)
		if found.Findings = append(found.Findings, findings...); want.Use != image.Plain {
			found.Recorded[want.Key] = recorded
		}
	}
	if t.NeedsBuilds {
		r.park(index, t, found)
	} else {
		r.finish(index, t, found)
	}
}
