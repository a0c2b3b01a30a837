package build

import (
	"context"
	"sync"
	"time"

	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/record"
)

// Each save rewrites both records whole. After one, the recorder rests restFactor times as long
// as it took, so that saving stays a small share of a run however many builds there are.
// maxRest bounds what a kill can cost; an interrupt ends the rest, and costs nothing.
const (
	restFactor = 20
	maxRest    = 2 * time.Second
)

// recorder saves finished builds. Those that finish during one save, or the rest after it, share the next.
type recorder struct {
	// write saves builds to the records.
	write func(ctx context.Context, builds []finished) error

	mutex sync.Mutex
	// open is the batch that builds can still join, or nil. latest is the batch that was begun last.
	open, latest *batch
	// restUntil is used only by the batch whose turn it is.
	restUntil time.Time
}

type batch struct {
	builds []finished
	// previous is the batch that is saved before this one, or nil.
	previous *batch
	saved    chan struct{}
	err      error
}

// save returns once the build is on record.
func (r *recorder) save(ctx context.Context, build finished) error {
	joined, isFirst := r.join(build)
	if isFirst {
		r.saveBatch(ctx, joined)
	}
	<-joined.saved
	return joined.err
}

func (r *recorder) join(build finished) (joined *batch, isFirst bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	isFirst = r.open == nil
	if isFirst {
		r.open = &batch{previous: r.latest, saved: make(chan struct{})}
		r.latest = r.open
	}
	r.open.builds = append(r.open.builds, build)
	return r.open, isFirst
}

func (r *recorder) saveBatch(ctx context.Context, b *batch) {
	defer close(b.saved)
	if b.previous != nil {
		<-b.previous.saved
	}
	select {
	case <-time.After(time.Until(r.restUntil)):
	case <-ctx.Done():
	}
	r.mutex.Lock()
	r.open = nil
	r.mutex.Unlock()

	saving, cancel := record.WithGrace(ctx)
	defer cancel()
	began := time.Now()
	b.err = guard.Run(func() error { return r.write(saving, b.builds) })
	r.restUntil = time.Now().Add(min(restFactor*time.Since(began), maxRest))
}
