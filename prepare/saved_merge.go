package prepare

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
)

// MergeReports reads saved reports into one, with the tasks that keep accepts. If several reports have a task, the last
// one wins. It refuses the shards of a run unless they are all there.
func MergeReports(ctx context.Context, paths []string, keep func(Task) bool) (*Report, error) {
	m, err := merge(ctx, paths, keep)
	if err != nil {
		return nil, err
	}
	return m.merged, checkShards(m.parts)
}

// IsPartial reports whether the run takes only some tasks of a folder.
func (f *Found) IsPartial() bool {
	return f.tasks.dataset.Single || len(f.tasks.entries) < len(f.tasks.dataset.Entries)
}

// OtherTasks merges what saved reports say of the tasks that this run does not take.
func (f *Found) OtherTasks(ctx context.Context, paths []string) (*Report, error) {
	taken := map[string]bool{}
	for _, entry := range f.tasks.entries {
		taken[asInJSON(entry.ID)] = true
	}
	m, err := merge(ctx, paths, func(task Task) bool { return !taken[task.ID] })
	if err != nil {
		return nil, err
	}
	m.merged.EarlierShards = slices.SortedFunc(maps.Keys(shardsOf(m.parts)), func(a, b Shard) int {
		return cmp.Or(a.Count-b.Count, a.Index-b.Index)
	})
	return m.merged, nil
}

func merge(ctx context.Context, paths []string, keep func(Task) bool) (*merger, error) {
	m := &merger{merged: NewReport(""), keep: keep, lastReport: map[string]int{}}
	// The last report is read first, so that no task is kept only to be replaced.
	for index, path := range slices.Backward(paths) {
		if err := m.read(ctx, index, path); err != nil {
			return nil, err
		}
	}
	slices.Reverse(m.parts)
	m.merged.Dataset = m.parts[0].Dataset
	m.joinParts()
	return m, m.merged.Err()
}

type merger struct {
	merged *Report
	keep   func(Task) bool
	// lastReport maps a task's id to the index of the last report that has it.
	lastReport map[string]int
	parts      []part
}

// part is one of the reports, without its tasks.
type part struct {
	*Report
	// replaced is set if later reports have all its tasks.
	replaced bool
}

func (m *merger) read(ctx context.Context, index int, path string) error {
	isLatestFor := func(id string) bool {
		lastReport, taken := m.lastReport[id]
		return !taken || lastReport == index
	}
	tasksBefore := len(m.lastReport)
	reader := savedReader{
		onTask: func(task StoredTask) {
			if !isLatestFor(task.ID) {
				return
			}
			m.lastReport[task.ID] = index
			if m.keep(task.Task) {
				m.merged.add(task)
			}
		},
		onFixed: func(fixed fixedList) {
			if id := fixed[0].Task; isLatestFor(id) {
				m.merged.fixed.add(id, fixed)
			}
		},
	}
	head, err := reader.readFile(ctx, path)
	if err != nil {
		return err
	}
	if changes := head.Changes; changes != nil {
		isDropped := func(id string) bool {
			_, kept := m.merged.tasks.find(id)
			return !kept || !isLatestFor(id)
		}
		changes.Added = slices.DeleteFunc(changes.Added, isDropped)
		changes.Changed = slices.DeleteFunc(changes.Changed, isDropped)
		changes.Removed = slices.DeleteFunc(changes.Removed, func(id string) bool { return !isLatestFor(id) })
	}
	m.parts = append(m.parts, part{Report: head, replaced: head.Summary.Found > 0 && len(m.lastReport) == tasksBefore})
	return nil
}

// joinParts fills in what the reports say of their whole runs.
func (m *merger) joinParts() {
	r := m.merged
	parts := slices.DeleteFunc(slices.Clone(m.parts), func(p part) bool { return p.replaced })
	r.Depths = parts[0].Depths
	// Each shard repeats the findings of the whole run, but some may have more. The shard with the most sets their order.
	slices.SortStableFunc(parts, func(a, b part) int { return len(b.Findings) - len(a.Findings) })
	for _, p := range parts {
		// The merged report has only the depths that every part has.
		r.Depths = slices.DeleteFunc(slices.Clone(r.Depths), func(depth string) bool { return !slices.Contains(p.Depths, depth) })
		r.Findings = appendNew(r.Findings, p.Findings)
		r.Pins = append(r.Pins, p.Pins...)
		if p.Changes != nil {
			r.Changes = cmp.Or(r.Changes, newChanges())
			r.Changes.Added = union(r.Changes.Added, p.Changes.Added)
			r.Changes.Removed = union(r.Changes.Removed, p.Changes.Removed)
			r.Changes.Changed = union(r.Changes.Changed, p.Changes.Changed)
			r.Changes.Fixed = appendNew(r.Changes.Fixed, p.Changes.Fixed)
		}
	}
	r.Pins = sortPins(r.Pins)
}

// appendNew appends the items that a list lacks.
func appendNew[T any](list, items []T) []T {
	old := list
	for _, item := range items {
		if !slices.ContainsFunc(old, func(each T) bool { return reflect.DeepEqual(each, item) }) {
			list = append(list, item)
		}
	}
	return list
}

func union(ids, more []string) []string {
	ids = append(ids, more...)
	slices.Sort(ids)
	return slices.Compact(ids)
}

// maxMissingShards is how many missing shards an error names.
const maxMissingShards = 10

func shardsOf(parts []part) map[Shard]bool {
	shards := map[Shard]bool{}
	for _, p := range parts {
		if p.Shard != nil {
			shards[*p.Shard] = true
		}
		for _, shard := range p.EarlierShards {
			shards[shard] = true
		}
	}
	return shards
}

func checkShards(parts []part) error {
	given := shardsOf(parts)
	for _, p := range parts {
		if p.Shard == nil {
			continue
		}
		var missing []string
		for index := 1; index <= p.Shard.Count && len(missing) <= maxMissingShards; index++ {
			if !given[Shard{Index: index, Count: p.Shard.Count}] {
				missing = append(missing, fmt.Sprintf("%d/%d", index, p.Shard.Count))
			}
		}
		if len(missing) > maxMissingShards {
			missing[maxMissingShards] = "..."
		}
		if len(missing) > 0 {
			return fmt.Errorf("%s was checked in %s, and there is no report of %s; name the report of every shard",
				display.Clip(p.Dataset), display.Count(p.Shard.Count, "shard"), strings.Join(missing, ", "))
		}
	}
	return nil
}
