package record_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gym-prepare/gym/internal/record"
)

// saveSeconds adds an item each second, and returns the size of each batch that was written.
func saveSeconds(ctx context.Context, seconds int, write func(context.Context) error) (sizes []int, err error) {
	saver := record.NewSaver(func(ctx context.Context, batch []int) error {
		sizes = append(sizes, len(batch))
		return write(ctx)
	})
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		time.Sleep(time.Millisecond)
		for i := range seconds {
			saver.Add(i)
			time.Sleep(time.Second - time.Microsecond)
		}
	}()
	err = saver.Run(ctx, finished)
	<-finished
	return sizes, err
}

func TestSaver(t *testing.T) {
	full := errors.New("disk full")
	waitForLock := func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	}
	slow := func(context.Context) error {
		time.Sleep(time.Second)
		return nil
	}
	for name, c := range map[string]struct {
		write       func(context.Context) error
		interrupted bool
		sizes       []int
		err         error
	}{
		"items share a write":             {write: context.Context.Err, sizes: []int{2, 2, 2, 2, 1}},
		"a slow write is made less":       {write: slow, sizes: []int{2, 6, 1}},
		"an interrupt loses nothing":      {write: context.Context.Err, interrupted: true, sizes: []int{2, 2, 2, 2, 1}},
		"an interrupt ends a lock's wait": {write: waitForLock, interrupted: true, sizes: []int{2}, err: context.Canceled},
		"a failed write ends it":          {write: func(context.Context) error { return full }, sizes: []int{2}, err: full},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, interrupt := context.WithCancel(t.Context())
				defer interrupt()
				if c.interrupted {
					interrupt()
				}
				sizes, err := saveSeconds(ctx, 9, c.write)
				if !slices.Equal(sizes, c.sizes) || !errors.Is(err, c.err) {
					t.Errorf("wrote batches of %v, and ended with %v", sizes, err)
				}
			})
		})
	}
}
