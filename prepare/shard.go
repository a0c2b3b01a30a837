package prepare

import (
	"context"
	"slices"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/plan"
	"github.com/gym-prepare/gym/internal/target"
)

// keepShard narrows the selection to one shard. Every shard works the whole
// split out for itself, so none has to talk to another.
func keepShard(ctx context.Context, o *Options, shared *plan.Shared, tasks *selection) error {
	if o.Shards <= 1 {
		return nil
	}
	if tasks.target.Packed {
		tasks.entries = contiguousShard(tasks.entries, o.Shard-1, o.Shards)
		return nil
	}
	contexts := make([][]string, len(tasks.entries))
	err := tasks.each(ctx, tasks.entries, func(task pendingTask) {
		// A task that crashes here has no context, and its own shard reports it.
		_ = guard.Run(func() error {
			contexts[task.index] = plan.Load(shared, task.load()).Contexts()
			return nil
		})
	})
	var kept []dataset.Entry
	for i, shard := range split(contexts, o.Shards) {
		if shard == o.Shard-1 {
			kept = append(kept, tasks.entries[i])
		}
	}
	tasks.entries = kept
	return err
}

// contiguousShard returns the adjacent rows that make up a shard, counted from 0, so that each shard reads only
// its own part of the file. Which rows share a build cannot be known without reading them all.
func contiguousShard(entries []dataset.Entry, shard, shards int) []dataset.Entry {
	start := func(shard int) int { return len(entries)/shards*shard + min(shard, len(entries)%shards) }
	own := target.ReadingOrder(entries)[start(shard):start(shard+1)]
	slices.Sort(own)
	kept := make([]dataset.Entry, len(own))
	for i, index := range own {
		kept[i] = entries[index]
	}
	return kept
}

// split returns each task's shard, from 0, given the build contexts of each.
// Tasks that share a context stay together; builds, then tasks, are spread evenly.
func split(contexts [][]string, shards int) []int {
	leader := make([]int, len(contexts)) // a union-find forest: tasks that share a context get the same root
	find := func(i int) int {
		for ; leader[i] != i; i = leader[i] {
			leader[i] = leader[leader[i]]
		}
		return i
	}
	firstUser := map[string]int{}
	for i, digests := range contexts {
		leader[i] = i
		for _, digest := range digests {
			if other, used := firstUser[digest]; used {
				leader[find(i)] = find(other)
			} else {
				firstUser[digest] = i
			}
		}
	}
	// One build outweighs checking any number of tasks.
	weights := make([]int, len(contexts))
	for i := range contexts {
		weights[find(i)]++
	}
	for _, i := range firstUser {
		weights[find(i)] += len(contexts)
	}
	order := make([]int, len(contexts))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return weights[b] - weights[a] })
	loads, assigned := make([]int, min(shards, len(contexts))), make([]int, len(contexts))
	for _, i := range order {
		if weights[i] > 0 {
			assigned[i] = slices.Index(loads, slices.Min(loads))
			loads[assigned[i]] += weights[i]
		} else { // leaders have weight, and so come first
			assigned[i] = assigned[find(i)]
		}
	}
	return assigned
}
