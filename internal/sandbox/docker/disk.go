package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gym-prepare/gym/internal/parallel"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/sleep"
)

// An engine enforces a sandbox's storage only on XFS, so we watch the disk instead.
const (
	diskPoll = 200 * time.Millisecond
	// maxReserve caps the room that is kept free. It is about what a fast disk writes in the time that it takes to end a sandbox.
	maxReserve = 4 << 30
	// sizeTimeout is how long the engine gets to measure the sandboxes, which go on writing meanwhile.
	sizeTimeout = 3 * time.Second
	// ampleRoom is the free space above which no sandbox can have filled the disk and emptied it again between two polls.
	ampleRoom = 512 << 20
	// The sandboxes are measured whenever the free space has fallen by measureEvery. One that has outgrown its
	// storage and has written at least runawaySize is ended then, so that it does not first fill a large disk.
	measureEvery = 1 << 30
	runawaySize  = 4 << 30
)

var errDiskFull = errors.New("the engine's disk is nearly full; make room, as with `docker system prune`")

// diskWatch ends sandboxes before they fill the engine's disk.
type diskWatch struct {
	freeBytes func() (int64, error)
	sandboxes func() []*container
	reserve   int64
}

// watchDisk starts the run's watch at its first call. If there can be none, the run says so and goes on.
func (p *Provider) watchDisk(ctx context.Context) error {
	_, err := p.diskWatched.get(ctx, "", func() (struct{}, error) {
		if err := p.startDiskWatch(); err != nil && p.life.Err() == nil {
			p.options.Log("cannot watch the engine's disk: " + err.Error())
		}
		return struct{}{}, nil
	})
	return err
}

func (p *Provider) startDiskWatch() error {
	g, err := p.newGroup(p.life, sandbox.GroupSpec{})
	if err != nil {
		return err
	}
	ctx, leave, err := g.enter(p.life)
	if err != nil {
		return err
	}
	defer leave()
	h, err := g.startHelper(ctx, helperSpec{})
	if err != nil {
		return err
	}
	// A container's root lies on the same disk as every other's.
	watch := diskWatch{freeBytes: func() (int64, error) { return h.FreeBytes("/") }, sandboxes: p.liveSandboxes}
	free, err := watch.freeBytes()
	if err != nil {
		return err
	}
	watch.reserve = min(maxReserve, free/4)
	go func() {
		if err := watch.run(p.life); p.life.Err() == nil {
			p.options.Log("no longer watching the engine's disk: " + err.Error())
		}
	}()
	return nil
}

func (w diskWatch) run(ctx context.Context) error {
	// mostFree is the most room that the disk has had since the sandboxes were last measured.
	var mostFree int64
	for {
		free, err := w.freeBytes()
		if err != nil {
			return err
		}
		live := w.sandboxes()
		for _, c := range live {
			if free < min(ampleRoom, cmp.Or(c.spec.StorageMB<<20, ampleRoom)) {
				c.lackedRoom.Store(true)
			}
		}
		mostFree = max(mostFree, free)
		switch {
		case len(live) == 0:
		case free < w.reserve:
			endAll(ctx, toEnd(measure(ctx, live), w.reserve))
		case free < mostFree-measureEvery:
			mostFree = free
			endAll(ctx, slices.DeleteFunc(measure(ctx, live), func(use diskUse) bool { return use.bytes < runawaySize || !use.outgrew() }))
		}
		if err := sleep.For(ctx, diskPoll); err != nil {
			return err
		}
	}
}

// diskUse is what a sandbox has written, apart from its volumes.
type diskUse struct {
	sandbox *container
	bytes   int64
}

func measure(ctx context.Context, live []*container) []diskUse {
	measuring, cancel := context.WithTimeout(ctx, sizeTimeout)
	defer cancel()
	uses := make([]diskUse, len(live))
	// A sandbox that cannot be measured counts as empty.
	_ = parallel.Each(live, parallelCalls, func(i int, c *container) error {
		details, err := c.engine.inspectContainer(measuring, c.name, true)
		uses[i] = diskUse{sandbox: c, bytes: details.SizeRw}
		return err
	})
	return uses
}

func endAll(ctx context.Context, uses []diskUse) {
	// The group's Close tries again.
	_ = parallel.Each(uses, parallelCalls, func(_ int, use diskUse) error {
		use.sandbox.end(use.reason())
		return use.sandbox.Delete(ctx)
	})
}

// toEnd returns the largest sandbox if ending it makes enough room. Otherwise it returns all, as we cannot tell which fills the disk.
func toEnd(uses []diskUse, reserve int64) []diskUse {
	largest := slices.MaxFunc(uses, func(a, b diskUse) int { return cmp.Compare(a.bytes, b.bytes) })
	if largest.bytes >= reserve {
		return []diskUse{largest}
	}
	return uses
}

// outgrew reports whether the sandbox has written more than the storage that it asks for.
func (u diskUse) outgrew() bool {
	storageMB := u.sandbox.spec.StorageMB
	return storageMB > 0 && u.bytes>>20 > storageMB
}

func (u diskUse) reason() error {
	if u.outgrew() {
		return fmt.Errorf("%w: it wrote %s, and asks for %d MB", sandbox.ErrOutOfStorage, humanize.IBytes(uint64(u.bytes)), u.sandbox.spec.StorageMB)
	}
	return errDiskFull
}
