// Package image answers each task's questions about its images, from the
// record where it can, and otherwise with one read of each image for the whole run.
package image

import (
	"context"
	"slices"
	"sync"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/mode"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/registry"
)

// Want is a task's use of an image.
type Want struct {
	// Key is the reference as the task wrote it.
	Key string
	Ref registry.Reference
	Use Use
	// Pos and Service place the findings.
	Pos     source.Pos
	Service string
}

// Use says what Gym needs of an image.
type Use uint8

// The uses of an image.
const (
	// Plain is a docker_image outside Compose, which gets no record.
	Plain Use = iota
	// Recorded is a service's image or a Dockerfile's base.
	Recorded
	// RecordedTwice is a base that a group also names by its pin.
	RecordedTwice
	// Built is a pushed build, which only an audit looks for.
	Built
	// BuildBase is a base of an image that is yet to be built. It gets no record.
	BuildBase
)

// Resolver is safe for concurrent use.
type Resolver struct {
	Client *registry.Client
	// Record is compose-images.json as it stood when the run began.
	Record   registry.Record
	Platform registry.Platform
	Mode     mode.Mode
	// Saver takes what is new, unless it is nil.
	Saver *Saver

	lookups memo[question, *Lookup]
	// fetches and heads share a request between the spellings and uses of one reference.
	fetches memo[string, func() reply[registry.Image]]
	heads   memo[string, func() reply[string]]

	mutex sync.Mutex
	moves []Move
}

// question is what tasks have in common if one Lookup can answer them all.
type question struct {
	key string
	use Use
}

// Start begins to look an image up, unless another task has.
func (r *Resolver) Start(ctx context.Context, want Want) *Lookup {
	lookup, isNew := r.lookups.get(question{want.Key, want.Use}, func() *Lookup { return &Lookup{done: make(chan struct{})} })
	switch {
	case !isNew:
	case r.mayAskRegistry(want):
		go r.answer(ctx, want, lookup)
	default:
		r.answer(ctx, want, lookup)
	}
	return lookup
}

func (r *Resolver) mayAskRegistry(want Want) bool {
	if r.Mode.Online() && !r.Mode.Audits() && !r.Mode.Refresh && want.Use != Built {
		return !r.Record[want.Key].Current(r.Platform)
	}
	return r.Mode.Online()
}

// answer completes a lookup. A crash over a registry's data costs only the tasks that use this image.
func (r *Resolver) answer(ctx context.Context, want Want, lookup *Lookup) {
	defer close(lookup.done)
	q := &inquiry{resolver: r, want: want}
	crash := guard.Run(func() error {
		q.run(ctx)
		return nil
	})
	if crash != nil {
		q.report(finding.ImageUnreachable, "the image %q could not be read: %v", want.Key, crash).
			Fix("report this as a bug, with the image's name").Because(finding.Outage)
	}
	lookup.image = q.image
	lookup.findings = q.findings
}

// Move is a pin that a refresh changed.
type Move struct{ Key, Old, New string }

// Moves returns the pins that were changed so far, in no order.
func (r *Resolver) Moves() []Move {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.Clone(r.moves)
}

func (r *Resolver) addMove(move Move) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.moves = append(r.moves, move)
}

// Lookup is the answer about one image, which may still be on its way.
type Lookup struct {
	done  chan struct{}
	image *registry.Image
	// findings have no position.
	findings finding.List
}

// Ready reports whether Wait would return at once.
func (l *Lookup) Ready() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

// Wait returns the image's record, or nil, and the findings for one task's use of it.
func (l *Lookup) Wait(want Want) (*registry.Image, finding.List) {
	<-l.done
	var placed finding.List
	for _, f := range l.findings {
		here := *f
		here.Pos = want.Pos
		here.Service = want.Service
		placed = append(placed, &here)
	}
	return l.image, placed
}
