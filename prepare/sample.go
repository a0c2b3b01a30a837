package prepare

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gym-prepare/gym/internal/family"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/plan"
	"github.com/gym-prepare/gym/internal/progress"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// sample says which tasks of each family are built, inspected and tried. A nil sample takes every task.
type sample struct {
	size int

	mutex    sync.Mutex
	families map[string]*sampledFamily
	// ofTask holds each task's family, by the task's index. It is nil for a task that crashed this program.
	ofTask []*sampledFamily
}

type sampledFamily struct {
	name string
	// chosen holds the tasks without an error that have the lowest digests, in that order.
	chosen []candidate
	// faults counts, for each rule of a deeper check, the chosen tasks that have its error or warning.
	faults map[*finding.Rule]int
	// others holds the ids of the tasks that were not chosen.
	others []string
}

type candidate struct{ hash, id string }

// drawSample reads every selected task once, to find the families and choose from each.
func drawSample(ctx context.Context, j *Job) (*sample, error) {
	if j.options.Sample == 0 {
		return nil, nil
	}
	entries := j.tasks.entries
	s := &sample{size: j.options.Sample, families: map[string]*sampledFamily{}, ofTask: make([]*sampledFamily, len(entries))}
	var done atomic.Int64
	err := j.tasks.each(ctx, entries, func(task pendingTask) {
		// The run itself reports a crash.
		_ = guard.Run(func() error {
			checked := plan.Check(plan.Load(j.shared, task.load()))
			result := &Result{Planned: plan.Plan(checked, plan.RecordedImages(checked))}
			findings := result.Planned.Findings
			if result.Episode != nil {
				findings = append(findings, j.linter.check(result)...)
			}
			isSound := !j.shared.Weigh(task.ID, findings).Has(finding.Error)
			s.add(task.index, family.Of(checked, result.code), candidate{hash: checked.Hash, id: task.ID}, isSound)
			return nil
		})
		j.options.Progress(progress.At(progress.Families, done.Add(1), int64(len(entries))))
	})
	return s, err
}

func (s *sample) add(index int, name string, task candidate, isSound bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	f := s.families[name]
	if f == nil {
		f = &sampledFamily{name: name, faults: map[*finding.Rule]int{}}
		s.families[name] = f
	}
	s.ofTask[index] = f
	if !isSound {
		f.others = append(f.others, task.id)
		return
	}
	place, _ := slices.BinarySearchFunc(f.chosen, task, func(a, b candidate) int {
		return cmp.Or(strings.Compare(a.hash, b.hash), strings.Compare(a.id, b.id))
	})
	f.chosen = slices.Insert(f.chosen, place, task)
	if len(f.chosen) > s.size {
		f.others = append(f.others, f.chosen[s.size].id)
		f.chosen = f.chosen[:s.size]
	}
}

// place returns a task's family, and whether the sample leaves the task out.
func (s *sample) place(task pendingTask) (family string, leftOut bool) {
	if s == nil || s.ofTask[task.index] == nil {
		return "", false
	}
	f := s.ofTask[task.index]
	return f.name, !slices.ContainsFunc(f.chosen, func(each candidate) bool { return each.id == task.ID })
}

// note counts what the deeper checks found in a task.
func (s *sample) note(result *Result) {
	if !result.Sampled {
		return
	}
	rules := map[*finding.Rule]bool{}
	for _, f := range result.Findings {
		isDeeper := f.Depth != "" || f.Rule.Needs&finding.Building != 0
		if isDeeper && (f.Severity == finding.Error || f.Severity == finding.Warning) {
			rules[f.Rule] = true
		}
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	f := s.families[result.Family]
	for rule := range rules {
		f.faults[rule]++
	}
}

// suspects yields a finding for each unsampled task of a family whose sampled tasks all share a fault. All tasks must be noted first.
func (s *sample) suspects(yield func(id string, found *finding.Finding) bool) {
	if s == nil {
		return
	}
	for _, f := range s.families {
		found := f.suspicion()
		if found == nil {
			continue
		}
		for _, id := range f.others {
			if !yield(id, found) {
				return
			}
		}
	}
}

// suspicion returns the finding for the tasks that were not chosen, or nil. A sample of one task is too small for that.
func (f *sampledFamily) suspicion() *finding.Finding {
	var shared []string
	for rule, tasks := range f.faults {
		if tasks == len(f.chosen) && tasks > 1 {
			shared = append(shared, rule.ID)
		}
	}
	if len(shared) == 0 {
		return nil
	}
	slices.Sort(shared)
	return finding.New(finding.FamilySuspect, source.Pos{}, "all %d sampled tasks of its family %s have %s",
		len(f.chosen), f.name, strings.Join(shared, " and ")).
		Fix("see the findings of %q, and repair the template that both were made from", f.chosen[0].id)
}
