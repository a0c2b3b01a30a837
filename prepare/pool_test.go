package prepare

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/pipeline"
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
		runs := make([]int, 3*maxWaiting)
		err := runPool(t.Context(), 3, len(runs), func(i int, aside func(func())) {
			working.during(time.Millisecond)
			aside(func() { waiting.during(time.Minute) })
			working.during(time.Millisecond)
			runs[i]++
		})
		if err != nil || slices.Min(runs) != 1 || slices.Max(runs) != 1 || working.peak != 3 || waiting.peak != 3+maxWaiting {
			t.Errorf("%v: %d worked and %d waited at once", err, working.peak, waiting.peak)
		}
	})
}

func TestThePoolStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	started := 0
	err := runPool(ctx, 1, 100, func(int, func(func())) {
		started++
		cancel()
	})
	if !errors.Is(err, context.Canceled) || started != 1 {
		t.Errorf("%v after %d tasks", err, started)
	}
}

func TestAPanicCostsItsTaskAlone(t *testing.T) {
	r := &run{checker: &pipeline.Checker{Dataset: &dataset.Dataset{}, Selected: []dataset.Entry{{ID: "a", Path: "a"}, {ID: "b", Path: "b"}}}, tasks: make([]Task, 2)}
	err := runPool(t.Context(), 1, 2, func(i int, aside func(func())) {
		r.guard(i, func() {
			if i == 0 {
				aside(func() { panic("a value from the environment") })
			}
			r.tasks[i].Status = Ready
		})
	})
	if err != nil || r.tasks[0].Status != Skipped || r.tasks[1].Status != Ready {
		t.Fatalf("%v: %+v", err, r.tasks)
	}
	if got := r.tasks[0].Findings[0].Message; got != "checking the task crashed this program (string)" {
		t.Errorf("the message is %q", got)
	}
}
