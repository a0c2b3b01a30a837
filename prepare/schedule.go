package prepare

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// maxWaiting bounds the tasks that have begun and are waiting for something, and so the memory that they hold.
const maxWaiting = 512

// idlePerCPU bounds the goroutines that wait for a task. Many would each run seldom, with a cold and shrunken stack.
const idlePerCPU = 4

// cpuSlots is a semaphore on the CPUs. A task holds one slot while it works,
// and releases it while it waits for a registry, a large file or its turn.
type cpuSlots chan struct{}

// Acquire waits for a slot.
func (s cpuSlots) Acquire() { s <- struct{}{} }

// Release gives a slot back.
func (s cpuSlots) Release() { <-s }

// each calls work for every index below count, starting them in order. Each call holds a slot when it begins and when it ends.
func (s cpuSlots) each(ctx context.Context, count int, work func(index int)) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	indexes := make(chan int, cap(s))
	defer close(indexes)
	begun := semaphore.NewWeighted(int64(cap(s) + maxWaiting))
	// Workers are reused, as a new goroutine would have to grow its stack again. idle counts those that wait
	// for an index. A burst of waiting tasks starts many workers, so those beyond idlePerCPU end afterwards.
	var idle atomic.Int64
	serve := func() {
		for index := range indexes {
			if ctx.Err() == nil {
				work(index)
			}
			// Without a yield between tasks, the runtime sees one long computation and keeps preempting the worker.
			runtime.Gosched()
			isSpare := idle.Load() >= int64(idlePerCPU*cap(s))
			if !isSpare {
				idle.Add(1)
			}
			begun.Release(1)
			s.Release()
			if isSpare {
				return
			}
		}
	}
	for index := range count {
		if err := begun.Acquire(ctx, 1); err != nil {
			return err
		}
		s.Acquire()
		if idle.Load() > 0 {
			idle.Add(-1)
		} else {
			workers.Go(serve)
		}
		indexes <- index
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

// take calls work once every lower index has ended its turn, and then ends this one.
// A task that must wait does so without its slot, and gets one again only after its
// turn, so that those behind it do not wait for a CPU as well. The work must be brief.
func (t *turns) take(ctx context.Context, index int, slots cpuSlots, work func()) error {
	if arrived := t.queueUp(index); arrived != nil {
		slots.Release()
		defer slots.Acquire()
		select {
		case <-arrived:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	defer t.end(index)
	work()
	return nil
}

// queueUp returns a channel that is closed when an index's turn comes, or nil if it has come.
func (t *turns) queueUp(index int) <-chan struct{} {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.current == index {
		return nil
	}
	t.waiting[index] = make(chan struct{})
	return t.waiting[index]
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

// trialLimit gives the places within --limit to the first tasks that ask, in the order of their indexes.
type trialLimit struct {
	turns *turns
	// places is 0 for no limit. Only the task whose turn it is may touch taken.
	places int
	taken  int
}

func newTrialLimit(places, tasks int) *trialLimit {
	return &trialLimit{turns: newTurns(tasks), places: places}
}

func (l *trialLimit) admits(ctx context.Context, index int, slots cpuSlots, takesPlace bool) (admitted bool) {
	if l.places == 0 {
		return true
	}
	err := l.turns.take(ctx, index, slots, func() {
		admitted = l.taken < l.places
		if takesPlace {
			l.taken++
		}
	})
	return err == nil && admitted
}
