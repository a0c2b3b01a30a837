package docker

import (
	"context"
	"sync"

	"github.com/gym-prepare/gym/internal/guard"
)

// shared makes each value once, however many callers want it. A failure goes
// to those who are waiting, and the next caller tries again.
type shared[T any] struct {
	mutex    sync.Mutex
	attempts map[string]*attempt[T]
}

type attempt[T any] struct {
	done  chan struct{}
	value T
	err   error
}

// get returns the value for key. If ctx ends first, the work goes on for the other callers.
func (s *shared[T]) get(ctx context.Context, key string, work func() (T, error)) (T, error) {
	a := s.begin(key, work)
	select {
	case <-a.done:
		return a.value, a.err
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}

func (s *shared[T]) begin(key string, work func() (T, error)) *attempt[T] {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if a, begun := s.attempts[key]; begun {
		return a
	}
	if s.attempts == nil {
		s.attempts = map[string]*attempt[T]{}
	}
	a := &attempt[T]{done: make(chan struct{})}
	s.attempts[key] = a
	go func() {
		defer close(a.done)
		a.err = guard.Run(func() (err error) {
			a.value, err = work()
			return err
		})
		if a.err != nil {
			s.mutex.Lock()
			defer s.mutex.Unlock()
			delete(s.attempts, key)
		}
	}()
	return a
}
