package prepare

import (
	"cmp"
	"context"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/glob"
)

// selection is the tasks of a run, and the way to load them.
type selection struct {
	dataset *dataset.Dataset
	// entries holds the selected tasks, by id.
	entries []dataset.Entry
	cpus    cpuSlots
}

// pendingTask is a task that has not been loaded yet.
type pendingTask struct {
	dataset.Entry
	// index counts the tasks of one pass, in the order in which they begin.
	index int
	// load reads the task. The caller holds a CPU slot.
	load func() *dataset.Task
}

// selectTasks finds the target's tasks, and applies --only-tasks and --exclude-tasks.
func selectTasks(_ context.Context, o *Options) (*selection, error) {
	target, _ := o.Config.Env.ExpandHome(o.Target)
	found, err := dataset.Discover(target)
	if err != nil {
		return nil, usage(err)
	}
	entries, err := found.Select(glob.Split(o.OnlyTasks), glob.Split(o.ExcludeTasks))
	return &selection{dataset: found, entries: entries, cpus: make(cpuSlots, o.Jobs)}, usage(err)
}

// each makes one pass over some of the selected tasks, which are given by id. Each call of work holds a CPU slot.
func (s *selection) each(ctx context.Context, entries []dataset.Entry, work func(pendingTask)) error {
	err := s.cpus.each(ctx, len(entries), func(index int) {
		entry := entries[index]
		work(pendingTask{Entry: entry, index: index, load: func() *dataset.Task { return s.dataset.Load(ctx, entry, s.cpus) }})
	})
	return cmp.Or(err, ctx.Err())
}
