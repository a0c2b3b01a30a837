package docker

import (
	"context"
	"sync"

	"github.com/gym-prepare/gym/internal/guard"
)

// memo computes the value of each key once, however many callers want it. If that fails, the callers
// who are waiting get the error, and the next one tries again.
type memo[T any] struct {
	mutex    sync.Mutex
	attempts map[string]*attempt[T]
}

type attempt[T any] struct {
	done  chan struct{}
	value T
	err   error
}

// get returns the value for key. If ctx ends first, the work goes on for the other callers.
func (m *memo[T]) get(ctx context.Context, key string, work func() (T, error)) (T, error) {
	a := m.begin(key, work)
	select {
	case <-a.done:
		return a.value, a.err
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}

func (m *memo[T]) begin(key string, work func() (T, error)) *attempt[T] {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if a, begun := m.attempts[key]; begun {
		return a
	}
	if m.attempts == nil {
		m.attempts = map[string]*attempt[T]{}
	}
	a := &attempt[T]{done: make(chan struct{})}
	m.attempts[key] = a
	go func() {
		defer close(a.done)
		a.err = guard.Run(func() (err error) {
			a.value, err = work()
			return err
		})
		if a.err != nil {
			m.mutex.Lock()
			defer m.mutex.Unlock()
			delete(m.attempts, key)
		}
	}()
	return a
}
