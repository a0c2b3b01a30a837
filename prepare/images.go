package prepare

import (
	"context"
	"maps"
	"path/filepath"
	"slices"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/plan"
	"github.com/gym-prepare/gym/internal/progress"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/registry"
)

// imageSource gets the tasks' images: from the records, from registries and from builders.
type imageSource struct {
	options  *Options
	shared   *plan.Shared
	cpus     cpuSlots
	client   *registry.Client
	resolver *image.Resolver
	queue    *build.Queue
	// engine is the one that trials run on, if it can build.
	engine build.Engine
}

func newImageSource(o *Options, shared *plan.Shared, cpus cpuSlots) (*imageSource, error) {
	o.Registry.Auth = shared.Deployment.Auth
	o.Registry.Waiting = o.Log
	client, err := registry.NewClient(o.Registry)
	if err != nil {
		return nil, usage(err)
	}
	s := &imageSource{options: o, shared: shared, cpus: cpus, client: client}
	s.resolver = &image.Resolver{
		Client:   client,
		Record:   shared.Images,
		Platform: shared.Deployment.ImagePlatform(),
		Mode:     o.Mode,
	}
	if o.WritesRecords() {
		s.resolver.Saver = image.NewSaver(shared.Dataset.Root, o.Log)
	}
	s.queue = &build.Queue{
		Mode:     o.Mode,
		Settings: shared.Deployment.Builds,
		Platform: shared.Deployment.Platform,
		Record:   shared.Builds,
		Images:   shared.Images,
	}
	s.queue.InEngine = s.queue.Builds() && o.triesLocally() && shared.Deployment.Builds.Repository == ""
	return s, nil
}

// save records the images that are fetched, until finished is closed.
func (s *imageSource) save(ctx context.Context, finished <-chan struct{}) error {
	if s.resolver.Saver == nil {
		return nil
	}
	return s.resolver.Saver.Run(ctx, finished)
}

// fetch gets the images that a task names.
func (s *imageSource) fetch(ctx context.Context, t *plan.Checked) plan.Images {
	return s.lookUp(ctx, t, t.Wants)
}

// lookUp asks about a task's images all at once, and returns the entries of those that Gym records, by their names.
// Each image is read once, however many tasks want it.
func (s *imageSource) lookUp(ctx context.Context, t *plan.Checked, wants []image.Want) plan.Images {
	lookups := make([]*image.Lookup, len(wants))
	for i, want := range wants {
		lookups[i] = s.resolver.Start(ctx, want)
	}
	if slices.ContainsFunc(lookups, func(lookup *image.Lookup) bool { return !lookup.Ready() }) {
		t.Folder.Release()
		s.cpus.Release()
		defer s.cpus.Acquire()
	}
	found := plan.Images{Recorded: make(map[string]*registry.Image, len(wants)), Unavailable: map[string]bool{}}
	for i, want := range wants {
		entry, said := lookups[i].Wait(want)
		found.Findings = append(found.Findings, said...)
		if said.Has(finding.Error) || said.Has(finding.Unchecked) {
			found.Unavailable[want.Key] = true
		}
		if want.Use != image.Plain {
			found.Recorded[want.Key] = entry
		}
	}
	return found
}

// claim enters a task's builds in the queue. The caller has the task's turn.
func (s *imageSource) claim(t *plan.Checked, hasError bool) *build.Claim {
	return s.queue.Claim(build.Claimant{
		Task:     t.Task,
		Builds:   t.Builds,
		Forced:   t.Forced,
		MustPush: t.Block().Traits().IsCluster,
		HasError: hasError,
	})
}

// build makes the images that tasks have claimed and that no record has.
func (s *imageSource) build(ctx context.Context) error {
	if s.options.WritesRecords() {
		if err := s.queue.SaveForced(ctx, s.shared.Dataset.Root, s.options.Log); err != nil {
			return err
		}
	}
	runner := build.Runner{
		Root:     s.shared.Dataset.Root,
		Settings: s.shared.Deployment.Builds,
		Platform: s.shared.Deployment.ImagePlatform(),
		Env:      s.options.Config.Env,
		Builder:  s.options.Builder,
		Registry: s.client,
		Jobs:     s.options.BuildJobs,
		Log:      s.options.Log,
		Progress: func(done, total int) { s.options.Progress(progress.At(progress.Builds, done, total)) },
	}
	if s.options.Out != "" {
		runner.LogDir = filepath.Join(s.options.Out, "builds")
	}
	if s.queue.InEngine {
		runner.Engine = s.engine
	}
	for _, login := range s.shared.Deployment.Auth {
		runner.Hidden = append(runner.Hidden, masked.Hidden("images.auth", login.Password))
	}
	return runner.Run(ctx, s.queue.Jobs())
}

// addBuilt returns found with the outcome of the task's builds.
func (s *imageSource) addBuilt(ctx context.Context, t *plan.Checked, found plan.Images, claim *build.Claim) plan.Images {
	outcome := claim.Outcome()
	found.Built = outcome.Built
	found.Withheld = outcome.Withheld
	found.Findings = slices.Concat(found.Findings, outcome.Findings)
	if s.options.Online() {
		more := s.lookUp(ctx, t, s.wantsOfBuilds(t, outcome.Built))
		found.Findings = append(found.Findings, more.Findings...)
		maps.Copy(found.Unavailable, more.Unavailable)
	}
	return found
}

// wantsOfBuilds returns what to ask a registry about: the bases of an image
// that is still not built, and in an audit whether a pushed one is still there.
func (s *imageSource) wantsOfBuilds(t *plan.Checked, built map[*build.Build]*build.Result) (wants []image.Want) {
	asked := map[string]bool{}
	for _, want := range t.Wants {
		asked[want.Key] = true
	}
	add := func(name string, use image.Use, pos source.Pos, service string) {
		// A name that is not valid is the builder's to refuse.
		if ref, err := s.shared.ParseReference(name); err == nil && !asked[name] {
			asked[name] = true
			wants = append(wants, image.Want{Key: name, Ref: ref, Use: use, Pos: pos, Service: service})
		}
	}
	for _, b := range t.Builds {
		result := built[b]
		if result == nil {
			for _, base := range b.Bases {
				add(base.Reference, image.BuildBase, base.Pos, b.Service)
			}
		} else if result.Pushed && s.options.Audits() {
			add(result.Image.Pinned, image.Built, b.Pos, b.Service)
		}
	}
	return wants
}
