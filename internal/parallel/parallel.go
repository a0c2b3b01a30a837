// Package parallel works on the items of a list, several at a time.
package parallel

import (
	"cmp"

	"golang.org/x/sync/errgroup"

	"github.com/gym-prepare/gym/internal/guard"
)

// Each calls work for every item, at most limit at a time, and waits for all of them. A panic counts as an error.
// It returns the error of the earliest item that failed, so that equal runs report the same one.
func Each[T any](items []T, limit int, work func(index int, item T) error) error {
	errs := make([]error, len(items))
	var workers errgroup.Group
	workers.SetLimit(limit)
	for i, item := range items {
		workers.Go(func() error {
			errs[i] = guard.Run(func() error { return work(i, item) })
			return nil
		})
	}
	_ = workers.Wait() // the errors are in errs
	return cmp.Or(errs...)
}
