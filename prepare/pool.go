package prepare

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// maxWaiting bounds the tasks that wait for a registry or read a large file, and so the memory that they hold.
const maxWaiting = 512

// runPool calls work for each index below count, jobs at a time. What work
// does inside aside takes no slot: another worker starts in its place.
//
// Workers are kept, not started for each task, because a task is over in less
// time than a new goroutine takes to grow its stack.
func runPool(ctx context.Context, jobs, count int, work func(index int, aside func(wait func()))) error {
	var group errgroup.Group
	group.SetLimit(jobs + maxWaiting)
	slots := make(chan struct{}, jobs)
	var next, active atomic.Int64
	var worker func() error
	aside := func(wait func()) {
		<-slots
		if active.Add(-1) < int64(jobs) && next.Load() < int64(count) {
			if active.Add(1); !group.TryGo(worker) {
				active.Add(-1)
			}
		}
		defer func() {
			active.Add(1)
			slots <- struct{}{}
		}()
		wait()
	}
	worker = func() error {
		slots <- struct{}{}
		defer func() { <-slots }()
		for ctx.Err() == nil {
			// A worker that comes back from waiting is one too many.
			if surplus := active.Load(); surplus > int64(jobs) && active.CompareAndSwap(surplus, surplus-1) {
				return nil
			}
			index := int(next.Add(1)) - 1
			if index >= count {
				break
			}
			work(index, aside)
		}
		active.Add(-1)
		return ctx.Err()
	}
	for range min(jobs, count) {
		active.Add(1)
		group.Go(worker)
	}
	return group.Wait()
}
