package pipeline

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Guard runs work for one task, and turns a panic into a finding, so that it costs that task alone.
func Guard(entry dataset.Entry, work func()) (failure *finding.Finding) {
	defer func() {
		if cause := recover(); cause != nil {
			// A library's panic may quote the task's text, and a value with it.
			what := fmt.Sprintf("%T", cause)
			if runtimeErr, ok := cause.(runtime.Error); ok {
				what = runtimeErr.Error()
			}
			failure = finding.New(finding.TaskUnreadable, source.In(entry.Path), "checking the task crashed this program (%s)", what).Fix("report it as a bug, with the task's files")
		}
	}()
	work()
	return nil
}

// Each loads the selected tasks, jobs at a time, and calls visit with each one's
// index in Selected. It returns a finding for each task that crashed.
func (c *Checker) Each(ctx context.Context, jobs int, visit func(index int, t *Loaded)) (finding.List, error) {
	var group errgroup.Group
	group.SetLimit(jobs)
	crashes := make(finding.List, len(c.Selected))
	for i, entry := range c.Selected {
		group.Go(func() error {
			if ctx.Err() == nil {
				crashes[i] = Guard(entry, func() { visit(i, c.Load(ctx, entry, nil)) })
			}
			return ctx.Err()
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(crashes, func(f *finding.Finding) bool { return f == nil }), err
}
