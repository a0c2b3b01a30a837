// Package image answers each task's questions about its images, from the
// record where it can, and otherwise with one read of each image for the whole run.
package image

import (
	"context"
	"sync"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/remote"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Want is a task's use of an image.
type Want struct {
	// Key is the reference as the task wrote it.
	Key string
	Ref remote.Reference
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
)

// Resolver is safe for concurrent use.
type Resolver struct {
	Client *remote.Client
	// Record is compose-images.json as it stood when the run began.
	Record   remote.Record
	Platform remote.Platform
	// Offline asks no registry. AtSeed is Offline with the server's verdict on a missing record.
	Offline, AtSeed bool
	// Refresh follows moved tags, and Audit reports them.
	Refresh, Audit bool
	// Saver takes what is new, unless it is nil.
	Saver *Saver

	mutex   sync.Mutex
	lookups map[question]*Lookup
	fetches map[string]func() read[remote.Image]
	heads   map[string]func() read[string]
	moves   []Move
}

// Move is a pin that a refresh changed.
type Move struct{ Key, Old, New string }

// Moves returns the pins that were changed so far, in no order.
func (r *Resolver) Moves() []Move {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.moves
}

type question struct {
	key string
	use Use
}

// Lookup is the answer about one image, which may still be on its way.
type Lookup struct {
	done  chan struct{}
	image *remote.Image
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
func (l *Lookup) Wait(want Want) (*remote.Image, finding.List) {
	<-l.done
	var placed finding.List
	for _, f := range l.findings {
		here := *f
		here.Pos, here.Service = want.Pos, want.Service
		placed = append(placed, &here)
	}
	return l.image, placed
}

// Start begins to look an image up, unless another task has.
func (r *Resolver) Start(ctx context.Context, want Want) *Lookup {
	r.mutex.Lock()
	if r.lookups == nil {
		r.lookups, r.fetches, r.heads = map[question]*Lookup{}, map[string]func() read[remote.Image]{}, map[string]func() read[string]{}
	}
	l, started := r.lookups[question{want.Key, want.Use}]
	if !started {
		l = &Lookup{done: make(chan struct{})}
		r.lookups[question{want.Key, want.Use}] = l
	}
	r.mutex.Unlock()
	if started {
		return l
	}
	run := func() {
		defer close(l.done)
		(&inquiry{r, l, want}).run(ctx)
	}
	if r.Offline || r.Record[want.Key].Current(r.Platform) && !r.Refresh && !r.Audit {
		run()
	} else {
		go run()
	}
	return l
}

// read is a registry's answer.
type read[T any] struct {
	value  T
	access remote.Access
	err    error
}

// once shares a request between the spellings of one reference.
func once[T any](r *Resolver, calls map[string]func() read[T], ref remote.Reference, request func() (T, remote.Access, error)) read[T] {
	r.mutex.Lock()
	call := calls[ref.String()]
	if call == nil {
		call = sync.OnceValue(func() (answer read[T]) {
			answer.value, answer.access, answer.err = request()
			return answer
		})
		calls[ref.String()] = call
	}
	r.mutex.Unlock()
	return call()
}
