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
	"github.com/gym-prepare/gym/internal/record"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/registry"
)

// Want is a task's use of an image.
type Want struct {
	// Key is the reference as the task wrote it.
	Key string
	Ref registry.Reference
	Use Use
	// Own is set for an image in builds.repository.
	Own bool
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
	// Built is a pushed build that is on record.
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
	// Saver records each new entry. It may be nil.
	Saver *record.Saver[Entry]
	// Read, if set, reads the config of each recorded image, which then counts in the place of its record.
	Read func(ctx context.Context, pin registry.Reference) (registry.Contents, error)
	// Held, if set, looks in the local engine for an image that no registry gives us. It returns its ID and its config blob.
	Held func(ctx context.Context, name string) (id string, config []byte, found bool)

	lookups memo[lookupKey, *Lookup]
	// These share each request between all the spellings and uses of one reference.
	fetches       memo[string, func() reply[registry.Image]]
	heads, probes memo[string, func() reply[string]]

	mutex sync.Mutex
	moves []Move
}

// lookupKey is what tasks have in common if one Lookup can answer them all.
type lookupKey struct {
	key string
	use Use
}

// Start begins to look an image up, unless another task has.
func (r *Resolver) Start(ctx context.Context, want Want) *Lookup {
	lookup, isNew := r.lookups.get(lookupKey{want.Key, want.Use}, func() *Lookup { return &Lookup{done: make(chan struct{})} })
	switch {
	case !isNew:
	case r.asksAbout(want) || r.Read != nil || r.Held != nil:
		go r.answer(ctx, want, lookup)
	default:
		r.answer(ctx, want, lookup)
	}
	return lookup
}

// isRecorded reports whether the record has an entry under key that Gym would reuse.
func (r *Resolver) isRecorded(key string) bool { return r.Record[key].Current(r.Platform) }

// asksAbout reports whether a registry is asked about an image. Only `task plan` and `task run` use a record without checking it.
func (r *Resolver) asksAbout(want Want) bool {
	believesRecords := r.Mode.Purpose == mode.Plan || r.Mode.Purpose == mode.Try
	return r.Mode.Online() && (!believesRecords || !r.isRecorded(want.Key))
}

// answer completes a lookup. A crash over a registry's data costs only the tasks that use this image.
func (r *Resolver) answer(ctx context.Context, want Want, lookup *Lookup) {
	defer close(lookup.done)
	s := &search{Resolver: r, want: want}
	crash := guard.Run(func() error {
		s.run(ctx)
		return nil
	})
	if crash != nil {
		s.report(finding.ImageUnreachable, "the image %q could not be read: %v", want.Key, crash).
			Fix("report this as a bug, with the image's name").Because(finding.Outage)
		s.Unavailable = true
	}
	lookup.answer = s.Answer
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

// Answer is what is known about an image.
type Answer struct {
	// Image is the entry that tasks will use. It is nil if there is none, and for an image that Gym does not record.
	Image    *registry.Image
	Findings finding.List
	// Unavailable is set if the image could not be had, for a reason in Findings.
	Unavailable bool
	// Gone is set if the registry lacks a recorded pin, and Unanswered if it did not say.
	Gone       bool
	Unanswered bool
}

// Lookup is the answer about one image, which may not have arrived yet.
type Lookup struct {
	done chan struct{}
	// answer has findings with no position.
	answer Answer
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

// Wait returns the answer, with the findings placed at one task's use of the image.
func (l *Lookup) Wait(want Want) Answer {
	<-l.done
	answer := l.answer
	answer.Findings = nil
	for _, f := range l.answer.Findings {
		here := *f
		here.Pos = want.Pos
		here.Service = want.Service
		answer.Findings = append(answer.Findings, &here)
	}
	return answer
}
