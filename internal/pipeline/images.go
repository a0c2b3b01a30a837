package pipeline

import (
	"context"
	"slices"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/mode"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/registry"
)

// Images is what the third stage found for a task. An image that it could not get is nil.
type Images struct {
	// Recorded is by the reference as written.
	Recorded map[string]*registry.Image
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
	if p.Client, err = registry.NewClient(options); err != nil {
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
		Mode:     p.resolverMode(),
		Settings: p.Deployment.Builds,
		Platform: p.Deployment.Platform,
		Record:   p.Builds,
		Images:   p.Images,
	}
	p.queue.InEngine = p.queue.Builds() && p.triesLocally() && p.Deployment.Builds.Repository == ""
	return nil
}

func (p *Pipeline) resolverMode() mode.Mode {
	purposes := map[Purpose]mode.Purpose{Evaluate: mode.Evaluate, Audit: mode.Audit, Plan: mode.Plan, Try: mode.Try, Survey: mode.Survey}
	o := p.options
	return mode.Mode{Purpose: purposes[o.Purpose], Offline: o.Offline, NoBuild: o.Builds.Off, Refresh: o.Refresh, AtSeed: o.Viewpoint == AtSeed}
}

// triesLocally reports whether the run is an author's trial on this machine, which needs no cluster and no registry of its own.
func (p *Pipeline) triesLocally() bool {
	return p.options.Purpose == Try && p.options.Trial.On == "local"
}

// Moves returns the pins that a refresh changed, in no order.
func (p *Pipeline) Moves() []image.Move { return p.resolver.Moves() }

// RecordedImages returns those of a task's images that the records have, with no finding for the others.
func (p *Pipeline) RecordedImages(t *Checked) Images {
	found := Images{Recorded: map[string]*registry.Image{}, Built: map[*build.Build]*build.Result{}}
	for _, want := range t.Wants {
		found.Recorded[want.Key] = p.recorded(want.Key)
	}
	for _, b := range t.Builds {
		found.Built[b] = p.queue.Recorded(b)
	}
	return found
}

func (p *Pipeline) recorded(key string) *registry.Image {
	recorded := p.Images[key]
	if !recorded.Current(p.Deployment.Platform) {
		return nil
	}
	return &recorded
}

// fetchImages gets the images that a task names.
func (p *Pipeline) fetchImages(ctx context.Context, t *Checked) Images {
	recorded, findings := p.lookUp(ctx, t, t.Wants)
	return Images{Recorded: recorded, Findings: findings}
}

// lookUp asks about a task's images all at once, and returns the entries of those that Gym records, by their names.
// Each image is read once, however many tasks want it.
func (p *Pipeline) lookUp(ctx context.Context, t *Checked, wants []image.Want) (map[string]*registry.Image, finding.List) {
	lookups := make([]*image.Lookup, len(wants))
	for i, want := range wants {
		lookups[i] = p.resolver.Start(ctx, want)
	}
	if slices.ContainsFunc(lookups, func(lookup *image.Lookup) bool { return !lookup.Ready() }) {
		t.Folder.Release()
		p.cpus.Release()
		defer p.cpus.Acquire()
	}
	recorded := make(map[string]*registry.Image, len(wants))
	var findings finding.List
	for i, want := range wants {
		entry, said := lookups[i].Wait(want)
		findings = append(findings, said...)
		if want.Use != image.Plain {
			recorded[want.Key] = entry
		}
	}
	return recorded, findings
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
	if p.queue.InEngine {
		runner.Engine = p.trials.builder()
	}
	for _, login := range p.Deployment.Auth {
		runner.Hidden = append(runner.Hidden, masked.Hidden("images.auth", login.Password))
	}
	return runner.Run(ctx, p.queue.Jobs())
}

// addBuiltImages returns found with the outcome of the task's builds.
func (p *Pipeline) addBuiltImages(ctx context.Context, t *Checked, found Images, claim *build.Claim) Images {
	outcome := claim.Outcome()
	found.Built = outcome.Built
	found.Withheld = outcome.Withheld
	found.Findings = slices.Concat(found.Findings, outcome.Findings)
	if !p.policy.offline {
		_, findings := p.lookUp(ctx, t, p.wantsOfBuilds(t, outcome.Built))
		found.Findings = append(found.Findings, findings...)
	}
	return found
}

// wantsOfBuilds returns what to ask a registry about: the bases of an image
// that is still not built, and in an audit whether a pushed one is still there.
func (p *Pipeline) wantsOfBuilds(t *Checked, built map[*build.Build]*build.Result) (wants []image.Want) {
	asked := map[string]bool{}
	for _, want := range t.Wants {
		asked[want.Key] = true
	}
	add := func(name string, use image.Use, pos source.Pos, service string) {
		// A name that is not valid is the builder's to refuse.
		if ref, err := p.parseReference(name); err == nil && !asked[name] {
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
		} else if result.Pushed && p.policy.audits {
			add(result.Image.Pinned, image.Built, b.Pos, b.Service)
		}
	}
	return wants
}
