package prepare

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// gauge remembers the most that it held at once.
type gauge struct {
	mutex     sync.Mutex
	now, peak int
}

func (g *gauge) during(d time.Duration) {
	change := func(by int) {
		g.mutex.Lock()
		defer g.mutex.Unlock()
		g.now += by
		g.peak = max(g.peak, g.now)
	}
	change(1)
	time.Sleep(d)
	change(-1)
}

func TestAWaitingTaskHoldsNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var working, waiting gauge
		slots := make(cpuSlots, 3)
		runs := make([]int, 3*maxWaiting)
		err := slots.each(t.Context(), len(runs), func(i int) {
			working.during(time.Millisecond)
			slots.Release()
			waiting.during(time.Minute)
			slots.Acquire()
			working.during(time.Millisecond)
			runs[i]++
		})
		if err != nil || slices.Min(runs) != 1 || slices.Max(runs) != 1 || working.peak != 3 || waiting.peak != 3+maxWaiting {
			t.Errorf("%v: %d worked and %d waited at once", err, working.peak, waiting.peak)
		}
	})
}

func TestNoTaskBeginsAfterTheContextHasEnded(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	started := 0
	err := make(cpuSlots, 1).each(ctx, 100, func(int) {
		started++
		cancel()
	})
	if !errors.Is(err, context.Canceled) || started != 1 {
		t.Errorf("%v after %d tasks", err, started)
	}
}

func TestTurnsGoByIndexWhoeverIsReadyFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 2 * maxWaiting
		slots, order := make(cpuSlots, 4), newTurns(count)
		var taken []int
		err := slots.each(t.Context(), count, func(i int) {
			defer order.end(i)
			time.Sleep(time.Duration(i*7919%13) * time.Second)
			if i%3 == 0 {
				return
			}
			if err := order.take(t.Context(), i, slots, func() { taken = append(taken, i) }); err != nil {
				t.Error(err)
			}
		})
		if err != nil || len(taken) != count*2/3 || !slices.IsSorted(taken) {
			t.Errorf("%v: turns were taken as %v", err, taken)
		}
	})
}
