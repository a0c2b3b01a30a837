package prepare

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/gym-prepare/gym/internal/cache"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/rootfs"
	"github.com/gym-prepare/gym/internal/inspect"
	"github.com/gym-prepare/gym/internal/lint"
	"github.com/gym-prepare/gym/internal/progress"
	"github.com/gym-prepare/gym/registry"
)

// inspector gets the files of a task's images, and applies the rules over them.
type inspector struct {
	cpus  cpuSlots
	store *rootfs.Store
	log   func(string)
	// toldOfLocal is done once the user knows that an image which was not pushed is skipped.
	toldOfLocal sync.Once
}

func newInspector(o *Options, images *imageSource, indexes *cache.Cache) *inspector {
	store := rootfs.NewStore(rootfs.Options{
		Client:   images.client,
		Platform: images.shared.Deployment.ImagePlatform(),
		Cache:    indexes,
		Offline:  !o.Online(),
		Progress: func(done, total int64) { o.Progress(progress.At(progress.Layers, done, total)) },
	})
	images.resolver.Read = store.Contents
	return &inspector{cpus: images.cpus, store: store, log: o.Log}
}

// inspection is a sandbox whose image is to be read.
type inspection struct {
	sandbox *episode.Sandbox
	ref     registry.Reference
}

func (i *inspector) check(ctx context.Context, t *Result) finding.List {
	inspections := i.inspectionsOf(t)
	i.fetch(ctx, t, inspections)

	task := inspect.Task{Episode: t.Episode, Code: t.code, RelayPython: t.Block().Python, Exposed: lint.ExposedAnswers(t.Planned, t.code)}
	var findings finding.List
	for _, each := range inspections {
		// The images are opened one after another, so a large group holds only one in memory.
		image, err := i.store.Open(ctx, each.ref)
		if err != nil {
			findings = append(findings, unreadImage(t.Episode, each.sandbox, err))
			continue
		}
		findings = append(findings, inspect.Check(task, each.sandbox, image)...)
	}
	return findings
}

// inspectionsOf returns those of a task's sandboxes whose image a registry holds.
func (i *inspector) inspectionsOf(t *Result) []inspection {
	var inspections []inspection
	var local []string
	for _, sandbox := range inspect.Sandboxes(t.Episode) {
		if sandbox.Image.Local {
			local = append(local, sandbox.Name)
		} else if ref, err := registry.ParseReference(sandbox.Image.Reference.Value); err == nil {
			inspections = append(inspections, inspection{sandbox, ref})
		}
	}
	if len(local) > 0 {
		i.toldOfLocal.Do(func() {
			i.log(display.Sprintf("--inspect skipped the locally built image of %s in %s, and skips any other such image: "+
				"it reads only from a registry. To have them pushed and read, set builds.repository", strings.Join(local, ", "), t.ID))
		})
	}
	return inspections
}

// fetch waits, without a CPU slot, until the layers of all the images have been read.
func (i *inspector) fetch(ctx context.Context, t *Result, inspections []inspection) {
	t.Folder.Release()
	i.cpus.Release()
	defer i.cpus.Acquire()
	var group sync.WaitGroup
	for _, each := range inspections {
		group.Go(func() { i.store.Fetch(ctx, each.ref) })
	}
	group.Wait()
}

// unreadImage returns the finding for an image whose files could not be had.
func unreadImage(e *episode.Episode, sandbox *episode.Sandbox, err error) *finding.Finding {
	report := func(rule *finding.Rule, problem string) *finding.Finding {
		found := finding.New(rule, inspect.ImagePos(e, sandbox), "the image %q %s: %v", sandbox.Image.Reference, problem, err)
		if e.Grouped && e.Sandbox(sandbox.Name) == sandbox {
			found.For(sandbox.Name)
		}
		return found
	}
	switch {
	case errors.Is(err, rootfs.ErrTooLarge):
		return report(finding.ImageTooLarge, "is too large to inspect").Because(finding.Unjudgeable).
			Fix("check the task with --trial, or move its data out of the image")
	case errors.Is(err, rootfs.ErrMalformed):
		return report(finding.ImageUnreachable, "cannot be inspected").Because(finding.Unjudgeable).
			Fix("check that the image can be pulled; if not, build and push it again")
	case errors.Is(err, rootfs.ErrNotCached):
		return report(finding.ImageUnreachable, "cannot be inspected offline").Because(finding.NotAsked).
			Fix("run once with --inspect and without --offline, with the same --cache-dir")
	case errors.Is(err, registry.ErrPlatform):
		return report(finding.ImagePlatform, "does not fit the sandboxes").Fix("%s", registry.Remedy(err))
	case errors.Is(err, registry.ErrDenied):
		return report(finding.ImageUnreachable, "could not be inspected").Because(finding.Outage).
			Fix("check that it exists; if it is private, add its login to images.auth")
	}
	return report(finding.ImageUnreachable, "could not be inspected").Because(finding.Outage).
		Fix("%s", cmp.Or(registry.Remedy(err), "run again, which reads only the layers that are missing"))
}
