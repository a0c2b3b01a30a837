// Package images answers each task's questions about its images, from the
// record where it can, and otherwise with one read of each image for the whole run.
package images

import (
	"context"
	"errors"
	"sync"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/source"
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
)

// Resolver is safe for concurrent use.
type Resolver struct {
	Client *registry.Client
	// Record is compose-images.json as it stood when the run began.
	Record   registry.Record
	Platform registry.Platform
	// Offline asks no registry. AtSeed is Offline with the server's verdict on a missing record.
	Offline, AtSeed bool
	// Refresh follows moved tags, and Audit reports them.
	Refresh, Audit bool
	// Saver takes what is new, unless it is nil.
	Saver *Saver

	mutex   sync.Mutex
	lookups map[question]*Lookup
	fetches map[string]func() read[registry.Image]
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
		here.Pos, here.Service = want.Pos, want.Service
		placed = append(placed, &here)
	}
	return l.image, placed
}

// Start begins to look an image up, unless another task has.
func (r *Resolver) Start(ctx context.Context, want Want) *Lookup {
	r.mutex.Lock()
	if r.lookups == nil {
		r.lookups, r.fetches, r.heads = map[question]*Lookup{}, map[string]func() read[registry.Image]{}, map[string]func() read[string]{}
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
	access registry.Access
	err    error
}

// once shares a request between the spellings of one reference.
func once[T any](r *Resolver, calls map[string]func() read[T], ref registry.Reference, request func() (T, registry.Access, error)) read[T] {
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

// inquiry is the work behind one Lookup.
type inquiry struct {
	*Resolver
	*Lookup
	Want
}

func (q *inquiry) fetch(ctx context.Context, ref registry.Reference) (registry.Image, error) {
	answer := once(q.Resolver, q.fetches, ref, func() (registry.Image, registry.Access, error) { return q.Client.Fetch(ctx, ref, q.Platform) })
	q.noteAccess(answer.access)
	return answer.value, answer.err
}

func (q *inquiry) head(ctx context.Context, ref registry.Reference) (string, error) {
	answer := once(q.Resolver, q.heads, ref, func() (string, registry.Access, error) { return q.Client.Digest(ctx, ref) })
	q.noteAccess(answer.access)
	return answer.value, answer.err
}

func (q *inquiry) run(ctx context.Context) {
	old, known := q.Record[q.Key]
	current := old.Current(q.Platform)
	switch {
	case q.Use == Built:
		q.checkPin(ctx, q.Ref)
	case q.Use == Plain:
		if !q.Offline && (!current || q.Audit) {
			q.verify(ctx)
		}
	case current:
		q.image = &old
		if q.Audit && !q.Offline {
			q.checkDrift(ctx, old)
		} else if q.Refresh && q.Ref.Digest == "" {
			q.refresh(ctx, old)
		}
	default:
		q.record(ctx, old, known)
	}
	if q.Use == RecordedTwice && q.image != nil && !q.Record[q.image.Pinned].Current(q.Platform) {
		q.recordPin(current)
	}
}

func (q *inquiry) verify(ctx context.Context) {
	_, err := q.head(ctx, q.Ref)
	if errors.Is(err, registry.ErrNotFound) || q.Audit && errors.Is(err, registry.ErrUnreachable) {
		q.refuse(err)
	} else if err != nil {
		q.report(finding.ImageUnverified, "the image %q could not be verified: %v", q.Key, err).Fix("check that it exists; if it is private, add its login to images.auth")
	}
}

// record fetches an image that has no current record. An old entry keeps its pin.
func (q *inquiry) record(ctx context.Context, old registry.Image, known bool) {
	state := "has no record"
	if known {
		state = finding.Sprintf("has a record of version %d for %s/%s, where version 2 for %s is needed", old.RecordVersion, old.OS, old.Architecture, q.Platform)
	}
	if q.Audit && (known || !q.Offline) {
		q.report(finding.AuditRecordStale, "the image %q %s", q.Key, state).Fix("run `gym dataset validate`, and keep %s with the dataset", registry.RecordFile)
	}
	switch {
	case q.AtSeed:
		q.report(finding.ImageRecord, "the image %q %s", q.Key, state).Fix("run `gym dataset validate` with the server's config, and keep %s with the dataset", registry.RecordFile)
		return
	case q.Offline:
		q.report(finding.ImageUnreachable, "the image %q %s, and --offline asks no registry", q.Key, state).Fix("run `gym dataset validate` once without --offline")
		return
	}
	ref := q.Ref
	if pin, err := registry.ParseReference(old.Pinned); err == nil && !q.Refresh {
		ref = pin
	}
	image, err := q.fetch(ctx, ref)
	if err != nil {
		q.refuse(err)
		return
	}
	q.keep(image, old)
}

func (q *inquiry) keep(image, old registry.Image) {
	moved := old.Pinned != "" && old.Pinned != image.Pinned && q.Refresh
	q.image = &image
	q.Saver.add(q.Key, image, moved)
	if moved {
		q.mutex.Lock()
		defer q.mutex.Unlock()
		q.moves = append(q.moves, Move{q.Key, old.Pinned, image.Pinned})
	}
}

// recordPin adds the entry that a group needs for its main, which runs the base by its pin.
func (q *inquiry) recordPin(baseWasCurrent bool) {
	const message, fix = "the image %q has no record under its pinned name, which a group's main needs", "run `gym dataset validate`"
	switch {
	case q.AtSeed:
		q.report(finding.ImageRecord, message, q.Key).Fix(fix)
	case q.Audit && baseWasCurrent:
		q.report(finding.AuditRecordStale, message, q.Key).Fix(fix)
	default:
		q.Saver.add(q.image.Pinned, *q.image, false)
	}
}
