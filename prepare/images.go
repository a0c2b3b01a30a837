package prepare

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/gym-prepare/gym/internal/glob"
	"github.com/gym-prepare/gym/internal/image"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/mode"
	"github.com/gym-prepare/gym/internal/plan"
	"github.com/gym-prepare/gym/internal/progress"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/syntax/masked"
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
	s.queue = &build.Queue{
		Mode:     o.Mode,
		Runner:   s.newRunner(),
		Platform: shared.Deployment.Platform,
		Record:   shared.Builds,
		Images:   shared.Images,
		Progress: func(done, total int) { o.Progress(progress.At(progress.Builds, done, total)) },
	}
	s.queue.Runner.InEngine = s.queue.Builds() && o.triesLocally() && shared.Deployment.Builds.Repository == ""
	if o.WritesRecords() {
		s.resolver.Saver = image.NewSaver(shared.Dataset.Records, o.Log)
	}
	if o.CouldBuild() {
		s.queue.Saver = build.NewSaver(shared.Dataset.Records, o.Log)
	}
	return s, nil
}

func (s *imageSource) newRunner() *build.Runner {
	o := s.options
	runner := &build.Runner{
		Settings: s.shared.Deployment.Builds,
		Platform: s.shared.Deployment.ImagePlatform(),
		Env:      o.Config.Env,
		Trust:    o.Trust,
		Offered:  glob.Split(o.EnvAllow).Match,
		Self:     o.Self,
		Builder:  o.Builder,
		Registry: s.client,
		Jobs:     o.BuildJobs,
		Out:      o.Out,
		Log:      o.Log,
	}
	for _, login := range s.shared.Deployment.Auth {
		runner.Hidden = append(runner.Hidden, masked.Hidden("images.auth", login.Password))
	}
	return runner
}

// imageHolder is a container engine that can look an image up in its local store.
type imageHolder interface {
	Held(ctx context.Context, name string) (id string, config []byte, found bool)
}

// useEngine lets the engine of a local trial build images and, for a task's author, supply those that only it has.
// An evaluation needs its images in a registry, so it gets neither.
func (s *imageSource) useEngine(provider sandbox.Provider) {
	if engine, ok := provider.(build.Engine); ok && s.options.Purpose != mode.Evaluate {
		s.queue.Runner.Engine = engine
	}
	if engine, ok := provider.(imageHolder); ok && s.options.triesLocally() {
		s.resolver.Held = engine.Held
	}
}

// keepSaving records the images that are fetched and built, in the group's goroutines, until finished is closed.
func (s *imageSource) keepSaving(ctx context.Context, group *errgroup.Group, finished <-chan struct{}) {
	group.Go(func() error { return s.resolver.Saver.Run(ctx, finished) })
	group.Go(func() error { return s.queue.Saver.Run(ctx, finished) })
}

// fetch gets the images that a task names, and asks whether its recorded builds are still there.
func (s *imageSource) fetch(ctx context.Context, t *plan.Checked) plan.Images {
	wants := slices.Clip(t.Wants)
	for _, b := range t.Builds {
		if want, ok := s.wantOfBuilt(b, s.queue.Recorded(b)); ok {
			wants = append(wants, want)
		}
	}
	found := plan.Images{Recorded: make(map[string]*registry.Image, len(t.Wants))}
	for i, answer := range s.lookUp(ctx, t, wants)[:len(t.Wants)] {
		addAnswer(&found, t.Wants[i], answer)
		if t.Wants[i].Use != image.Plain {
			found.Recorded[t.Wants[i].Key] = answer.Image
		}
	}
	return found
}

// addAnswer adds the findings of an image's lookup to found, and marks the image if it is unavailable.
func addAnswer(found *plan.Images, want image.Want, answer image.Answer) {
	found.Findings = append(found.Findings, answer.Findings...)
	if answer.Unavailable {
		if found.Unavailable == nil {
			found.Unavailable = map[string]bool{}
		}
		found.Unavailable[want.Key] = true
	}
}

// lookUp asks about a task's images all at once. Each image is read once, however many tasks want it.
func (s *imageSource) lookUp(ctx context.Context, t *plan.Checked, wants []image.Want) []image.Answer {
	lookups := make([]*image.Lookup, len(wants))
	for i, want := range wants {
		lookups[i] = s.resolver.Start(ctx, want)
	}
	if slices.ContainsFunc(lookups, func(lookup *image.Lookup) bool { return !lookup.Ready() }) {
		t.Folder.Trim()
		s.cpus.Release()
		defer s.cpus.Acquire()
	}
	answers := make([]image.Answer, len(wants))
	for i, want := range wants {
		answers[i] = lookups[i].Wait(want)
	}
	return answers
}

// wantOfBuilt returns the registry lookup for an image that an earlier run built and pushed, and false for any other build.
func (s *imageSource) wantOfBuilt(b *build.Build, result *build.Result) (image.Want, bool) {
	if result == nil || !result.Reused() || !result.Pushed {
		return image.Want{}, false
	}
	ref, err := registry.ParseReference(result.Image.Pinned)
	return image.Want{
		Key: result.Key, Ref: ref, Use: image.Built, Own: s.queue.IsOwn(result), Pos: b.Pos, Service: b.Service,
	}, err == nil
}

// lost returns the task's builds whose recorded images are gone, or lie in a registry of someone else's that does not answer.
// It does not wait, since fetch has had the answers.
func (s *imageSource) lost(ctx context.Context, t *plan.Checked) (lost []*build.Build) {
	if !s.queue.CanReplace() {
		return nil
	}
	for _, b := range t.Builds {
		if want, ok := s.wantOfBuilt(b, s.queue.Recorded(b)); ok {
			if answer := s.resolver.Start(ctx, want).Wait(want); answer.Gone || answer.Unanswered && !want.Own {
				lost = append(lost, b)
			}
		}
	}
	return lost
}

// claimBuilds enters a task's builds in the queue, after fetch. Tasks must call it in order, so that the first one owns a shared build.
func (s *imageSource) claimBuilds(ctx context.Context, t *plan.Checked, hasError, notSampled bool) *build.Claim {
	return s.queue.Claim(build.Claimant{
		Task:       t.Task,
		Builds:     t.Builds,
		Lost:       s.lost(ctx, t),
		Forced:     t.Forced,
		MustPush:   t.Block().Traits().IsCluster,
		HasError:   hasError,
		NotSampled: notSampled,
	})
}

// awaitBuilds has the task's images built, and returns found with the outcome. An error ends the run.
func (s *imageSource) awaitBuilds(ctx context.Context, t *plan.Checked, found plan.Images, claim *build.Claim) (plan.Images, error) {
	outcome, err := s.outcome(ctx, t, claim)
	if err != nil {
		return found, err
	}
	found.Built = outcome.Built
	found.Withheld = outcome.Withheld
	found.Findings = slices.Concat(found.Findings, outcome.Findings)
	for _, b := range t.Builds {
		result := found.Built[b]
		if want, ok := s.wantOfBuilt(b, result); ok {
			answer := s.lookUp(ctx, t, []image.Want{want})[0]
			addAnswer(&found, want, answer)
			if answer.Image != nil {
				found.Built[b] = &build.Result{Image: *answer.Image, Pushed: true, Key: result.Key}
			}
		}
	}
	if s.options.Online() {
		bases := s.wantsOfBases(t, outcome.Built)
		for i, answer := range s.lookUp(ctx, t, bases) {
			addAnswer(&found, bases[i], answer)
		}
	}
	return found, nil
}

// outcome waits for the builders without a CPU slot.
func (s *imageSource) outcome(ctx context.Context, t *plan.Checked, claim *build.Claim) (build.Outcome, error) {
	if claim.Waits() {
		t.Folder.Release()
		s.cpus.Release()
		defer s.cpus.Acquire()
	}
	return claim.Outcome(ctx)
}

// wantsOfBases returns the registry lookups for the base images of the builds that have not been made.
func (s *imageSource) wantsOfBases(t *plan.Checked, built map[*build.Build]*build.Result) (wants []image.Want) {
	for _, b := range t.Builds {
		if built[b] != nil {
			continue
		}
		for _, base := range b.Bases {
			isSame := func(want image.Want) bool { return want.Key == base.Reference }
			// A name that is not valid is the builder's to refuse.
			ref, err := s.shared.ParseReference(base.Reference)
			if err == nil && !slices.ContainsFunc(t.Wants, isSame) && !slices.ContainsFunc(wants, isSame) {
				wants = append(wants, image.Want{Key: base.Reference, Ref: ref, Use: image.BuildBase, Pos: base.Pos, Service: b.Service})
			}
		}
	}
	return wants
}
