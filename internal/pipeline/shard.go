package pipeline

import (
	"cmp"
	"context"
	"slices"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/guard"
)

// keepShard narrows the selection to one shard. Every shard works the whole
// split out for itself, so none has to talk to another.
func (p *Pipeline) keepShard(ctx context.Context) error {
	if p.options.Shards <= 1 {
		return nil
	}
	contexts := make([][]string, len(p.Selected))
	err := p.cpus.each(ctx, len(p.Selected), func(i int) {
		// A task that crashes here has no context, and its own shard reports it.
		_ = guard.Run(func() error {
			contexts[i] = p.Load(ctx, p.Selected[i]).contexts()
			return nil
		})
	})
	var kept []dataset.Entry
	for i, shard := range split(contexts, p.options.Shards) {
		if shard == p.options.Shard-1 {
			kept = append(kept, p.Selected[i])
		}
	}
	p.Selected = kept
	return cmp.Or(err, ctx.Err())
}

// split returns each task's shard, from 0, given the build contexts of each.
// Tasks that share a context stay together; builds, then tasks, are spread evenly.
func split(contexts [][]string, shards int) []int {
	leader := make([]int, len(contexts))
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
