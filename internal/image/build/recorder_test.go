package build

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// slowRecorder takes 10 ms to save, and notes the size of each batch.
func slowRecorder(batches *[]int, err error) *recorder {
	return &recorder{write: func(ctx context.Context, builds []finished) error {
		time.Sleep(10 * time.Millisecond)
		*batches = append(*batches, len(builds))
		return errors.Join(err, ctx.Err())
	}}
}

func TestQuickBuildsShareASave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var batches []int
		r := slowRecorder(&batches, nil)
		var group sync.WaitGroup
		for range 1000 {
			group.Go(func() {
				if err := r.save(t.Context(), finished{}); err != nil {
					t.Error(err)
				}
			})
			time.Sleep(time.Millisecond)
		}
		group.Wait()
		saved := 0
		for _, size := range batches {
			saved += size
		}
		if saved != 1000 || batches[0] != 1 || len(batches) > 6 {
			t.Errorf("saved %v", batches)
		}
	})
}

func TestAnInterruptSavesWhatIsFinishedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var batches []int
		r := slowRecorder(&batches, nil)
		r.restUntil = time.Now().Add(time.Hour)
		ctx, interrupt := context.WithTimeout(t.Context(), time.Second)
		defer interrupt()
		err := r.save(ctx, finished{})
		if err != nil || !slices.Equal(batches, []int{1}) || time.Until(r.restUntil) > maxRest {
			t.Errorf("saved %v, %v", batches, err)
		}
	})
}

func TestEveryBuildOfABatchLearnsThatItWasNotSaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		full := errors.New("disk full")
		r := slowRecorder(new([]int), full)
		var group sync.WaitGroup
		for range 3 {
			group.Go(func() {
				if err := r.save(t.Context(), finished{}); !errors.Is(err, full) {
					t.Errorf("got %v", err)
				}
			})
		}
		group.Wait()
	})
}
