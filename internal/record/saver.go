package record

import (
	"context"
	"sync"
	"time"

	"github.com/gym-prepare/gym/internal/guard"
)

const (
	// saveEvery bounds both what a killed run loses and how often a record is rewritten.
	saveEvery = 2 * time.Second
	// The pause after a write is at least restFactor times as long as that write, so that a large record does not take over the run.
	restFactor = 5
	// grace is how long finished work may still wait for a lock after an interrupt.
	grace = time.Second
)

// Saver writes finished work to a record in batches, since each write is of the whole file.
// It is safe for concurrent use. A nil Saver drops what it is given.
type Saver[T any] struct {
	write func(ctx context.Context, batch []T) error

	mutex   sync.Mutex
	unsaved []T
}

// NewSaver returns a saver that hands each batch to write.
func NewSaver[T any](write func(ctx context.Context, batch []T) error) *Saver[T] {
	return &Saver[T]{write: write}
}

// Add puts an item in the next batch.
func (s *Saver[T]) Add(item T) {
	if s == nil {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.unsaved = append(s.unsaved, item)
}

// Run saves until finished is closed, and once more then. It does so even if
// ctx has ended, so that an interrupt loses no finished work.
func (s *Saver[T]) Run(ctx context.Context, finished <-chan struct{}) error {
	if s == nil {
		return nil
	}
	saving, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	rest := saveEvery
	stop := context.AfterFunc(ctx, func() {
		// The builders may take a moment to end, and only then is the last batch known.
		select {
		case <-finished:
		case <-saving.Done():
		}
		time.AfterFunc(grace, cancel)
	})
	defer stop()
	for {
		select {
		case <-finished:
			return s.save(saving)
		case <-time.After(rest):
		}
		began := time.Now()
		if err := s.save(saving); err != nil {
			return err
		}
		rest = max(saveEvery, restFactor*time.Since(began))
	}
}

func (s *Saver[T]) save(ctx context.Context) error {
	s.mutex.Lock()
	batch := s.unsaved
	s.unsaved = nil
	s.mutex.Unlock()
	if len(batch) == 0 {
		return nil
	}
	return guard.Run(func() error { return s.write(ctx, batch) })
}
