package pipeline

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// maxWaiting bounds the tasks that have begun and are waiting for something, and so the memory that they hold.
const maxWaiting = 512

// cpuSlots is a semaphore on the CPUs. A task holds one slot while it works,
// and releases it while it waits for a registry, a large file or its turn.
type cpuSlots chan struct{}

// Acquire waits for a slot.
func (s cpuSlots) Acquire() { s <- struct{}{} }

// Release gives a slot back.
func (s cpuSlots) Release() { <-s }

// each calls work for every index below count, starting them in order. Each call holds a slot when it begins and when it ends.
func (s cpuSlots) each(ctx context.Context, count int, work func(index int)) error {
	var group sync.WaitGroup
	defer group.Wait()
	begun := semaphore.NewWeighted(int64(cap(s) + maxWaiting))
	for index := range count {
		if err := begun.Acquire(ctx, 1); err != nil {
			return err
		}
		s.Acquire()
		group.Go(func() {
			defer begun.Release(1)
			defer s.Release()
			if ctx.Err() == nil {
				work(index)
			}
		})
	}
	return nil
}

// turns lets tasks do one thing in the order of their indexes, so that the
// result does not depend on which of them happens to be ready first.
type turns struct {
	mutex sync.Mutex
	// current is the lowest index that has not ended its turn.
	current int
	ended   []bool
	waiting map[int]chan struct{}
}

func newTurns(count int) *turns {
	return &turns{ended: make([]bool, count), waiting: map[int]chan struct{}{}}
}

// await returns once every lower index has ended its turn, or ctx has ended. It holds no slot while it waits.
func (t *turns) await(ctx context.Context, index int, slots cpuSlots) error {
	t.mutex.Lock()
	if t.current == index {
		t.mutex.Unlock()
		return nil
	}
	arrived := make(chan struct{})
	t.waiting[index] = arrived
	t.mutex.Unlock()

	slots.Release()
	defer slots.Acquire()
	select {
	case <-arrived:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// end ends an index's turn, or gives it up in advance. Doing so again has no effect.
func (t *turns) end(index int) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.ended[index] = true
	for t.current < len(t.ended) && t.ended[t.current] {
		t.current++
	}
	if arrived, ok := t.waiting[t.current]; ok {
		delete(t.waiting, t.current)
		close(arrived)
	}
}
