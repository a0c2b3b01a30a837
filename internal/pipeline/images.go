package pipeline

import (
	"context"
	"slices"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/image/remote"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// Images is what the third stage found for a task. An image that it could not get is nil.
type Images struct {
	// Recorded is by the reference as written.
	Recorded map[string]*remote.Image
	Built    map[*build.Build]*build.Result
	// Withheld holds the builds that were not made because the task had an error.
	Withheld []*build.Build
	Findings finding.List
}

// openImages sets up the registry client, and the two things that get images: the resolver and the queue of builds.
func (p *Pipeline) openImages(context.Context) (err error) {
	options := p.options.Registry
	options.Auth = p.Deployment.Auth
	options.Waiting = p.options.Log
	if p.Client, err = remote.NewClient(options); err != nil {
		return usage(err)
	}
	p.resolver = &image.Resolver{
		Client:   p.Client,
		Record:   p.Images,
		Platform: p.Deployment.ImagePlatform(),
		Mode:     p.resolverMode(),
	}
	if p.policy.writesRecords {
		p.resolver.Saver = image.NewSaver(p.Dataset.Root, p.options.Log)
	}
	p.queue = &build.Queue{
		Policy:   p.policy.builds,
		Settings: p.Deployment.Builds,
		Platform: p.Deployment.Platform,
		Record:   p.Builds,
		Images:   p.Images,
	}
	switch {
	case p.queue.Policy != build.BuildMissing:
	case !p.Deployment.Builds.Enabled:
		p.queue.Policy = build.BuildsOff
	case p.triesLocally() && p.Deployment.Builds.Repository == "":
		p.queue.Policy = build.BuildInEngine
	}
	return nil
}

func (p *Pipeline) resolverMode() image.Mode {
	switch {
	case p.policy.asServer:
		return image.Seed
	case p.policy.offline && p.policy.audits:
		return image.OfflineAudit
	case p.policy.offline:
		return image.Offline
	case p.policy.audits:
		return image.Audit
	case p.options.Refresh:
		return image.Refresh
	}
	return image.Prepare
}

// triesLocally reports whether the run is an author's trial on this machine, which needs no cluster and no registry of its own.
func (p *Pipeline) triesLocally() bool {
	return p.options.Purpose == Try && p.options.Trial.On == "local"
}

// Moves returns the pins that a refresh changed, in no order.
func (p *Pipeline) Moves() []image.Move { return p.resolver.Moves() }

// RecordedImages returns those of a task's images that the records have, with no finding for the others.
func (p *Pipeline) RecordedImages(t *Checked) Images {
	found := Images{Recorded: map[string]*remote.Image{}, Built: map[*build.Build]*build.Result{}}
	for _, want := range t.Wants {
		found.Recorded[want.Key] = p.recorded(want.Key)
	}
	for _, b := range t.Builds {
		found.Built[b] = p.queue.Recorded(b)
	}
	return found
}

func (p *Pipeline) recorded(key string) *remote.Image {
	recorded := p.Images[key]
	if !recorded.Current(p.Deployment.Platform) {
		return nil
	}
	return &recorded
}

// fetchImages gets the images that a task names, all at once. Each is read once, however many tasks want it.
func (p *Pipeline) fetchImages(ctx context.Context, t *Checked) Images {
	lookups := make([]*image.Lookup, len(t.Wants))
	for i, want := range t.Wants {
		lookups[i] = p.resolver.Start(ctx, want)
	}
	if slices.ContainsFunc(lookups, func(lookup *image.Lookup) bool { return !lookup.Ready() }) {
		t.Folder.Release()
		p.cpus.Release()
		defer p.cpus.Acquire()
	}
	found := Images{Recorded: make(map[string]*remote.Image, len(t.Wants))}
	for i, want := range t.Wants {
		recorded, findings := lookups[i].Wait(want)
		found.Findings = append(found.Findings, findings...)
		if want.Use != image.Plain {
			found.Recorded[want.Key] = recorded
		}
	}
	return found
}

// claimBuilds enters a task's builds in the queue. The caller has the task's turn.
func (p *Pipeline) claimBuilds(t *Checked, hasError bool) *build.Claim {
	return p.queue.Claim(build.Claimant{
		Task:     t.Task,
		Builds:   t.Builds,
		Forced:   t.Forced,
		MustPush: p.block(t.Loaded).Traits().IsCluster,
		HasError: hasError,
	})
}

// hasError reports whether a task is sure to be left out, by what is known before its plan.
func (p *Pipeline) hasError(t *Checked, found Images) bool {
	findings := slices.Concat(t.Findings, found.Findings)
	if t.serverView != nil {
		findings = append(findings, t.serverView.findings...)
	}
	return p.weigh(t.ID, findings).Has(finding.Error)
}

// build makes the images that tasks have claimed and that no record has.
func (p *Pipeline) build(ctx context.Context) error {
	if p.policy.writesRecords {
		if err := p.queue.SaveForced(ctx, p.Dataset.Root, p.options.Log); err != nil {
			return err
		}
	}
	runner := build.Runner{
		Root:     p.Dataset.Root,
		Settings: p.Deployment.Builds,
		Platform: p.Deployment.ImagePlatform(),
		Env:      p.options.Config.Env,
		Builder:  p.options.Builds.Builder,
		Registry: p.Client,
		Jobs:     p.options.Builds.Jobs,
		LogDir:   p.options.Builds.LogDir,
		Log:      p.options.Log,
		Progress: func(done, total int) { p.options.Progress("builds", done, total) },
	}
	if p.queue.Policy == build.BuildInEngine {
		runner.Engine = p.trials.builder()
	}
	for _, login := range p.Deployment.Auth {
		runner.Hidden = append(runner.Hidden, masked.Hidden("images.auth", login.Password))
	}
	return runner.Run(ctx, p.queue.Jobs())
}

// addBuiltImages returns found with the outcome of the task's builds.
func (p *Pipeline) addBuiltImages(ctx context.Context, found Images, claim *build.Claim) Images {
	outcome := claim.Outcome()
	found.Built = outcome.Built
	found.Withheld = outcome.Withheld
	found.Findings = slices.Concat(found.Findings, outcome.Findings)
	if !p.policy.audits || p.policy.offline {
		return found
	}
	for _, b := range claim.Builds {
		if result := outcome.Built[b]; result != nil && result.Pushed {
			found.Findings = append(found.Findings, p.auditBuilt(ctx, b, result.Image.Pinned)...)
		}
	}
	return found
}

// auditBuilt asks whether a pushed image is still in its registry.
func (p *Pipeline) auditBuilt(ctx context.Context, b *build.Build, pinned string) finding.List {
	ref, err := remote.ParseReference(pinned)
	if err != nil {
		return nil
	}
	p.cpus.Release()
	defer p.cpus.Acquire()
	want := image.Want{Key: pinned, Ref: ref, Use: image.Built, Pos: b.Pos, Service: b.Service}
	_, findings := p.resolver.Start(ctx, want).Wait(want)
	return findings
}
