package prepare

import (
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/finding"
)

// Changes is how a report differs from its baseline. Its new findings are those that are not Known.
type Changes struct {
	// Added, Removed and Changed hold task ids. A changed task has another digest.
	Added   []string `json:"added"`
	Removed []string `json:"removed"`
	Changed []string `json:"changed"`
	// Fixed holds the findings of the whole run. Report.EachFixed adds those of the tasks, as the JSON does.
	Fixed []Fixed `json:"fixed"`
}

// Fixed is a finding of the baseline that is gone, although its rule ran and could see the task.
// Task is empty for one that concerned the whole run.
type Fixed struct {
	Task string `json:"task,omitempty"`
	Finding
}

// fixedList holds fixed findings of one task.
type fixedList []Fixed

func (l fixedList) memorySize() (total int) {
	for _, f := range l {
		total += f.memorySize()
	}
	return total
}

// EachFixed yields the fixed findings of the whole run, and then those of each task. The report must have Changes.
func (r *Report) EachFixed(yield func(Fixed) bool) {
	for _, f := range r.Changes.Fixed {
		if !yield(f) {
			return
		}
	}
	for i := range r.fixed.len() {
		if _, selected := r.tasks.find(r.fixed.id(i)); !selected {
			continue
		}
		for _, f := range r.fixed.get(i) {
			if !yield(f) {
				return
			}
		}
	}
}

func newChanges() *Changes {
	return &Changes{Added: []string{}, Removed: []string{}, Changed: []string{}, Fixed: []Fixed{}}
}

// comparison is what it takes to compare a report with a baseline, besides the two.
type comparison struct {
	dataset *dataset.Dataset
	// ran reports whether the run's options let a rule look at a task.
	ran func(rule *finding.Rule, task string) bool
}

// compare marks the report's known findings, and returns what else differs from the baseline.
func (c comparison) compare(baseline, report *Report) *Changes {
	changes := newChanges()
	exists := map[string]bool{}
	for _, entry := range c.dataset.Entries {
		exists[asInJSON(entry.ID)] = true
	}
	for i := range baseline.Summary.Found {
		if id := baseline.IDAt(i); !exists[asInJSON(id)] {
			changes.Removed = append(changes.Removed, id)
		}
	}

	wholeRun := Task{Findings: report.Findings}
	gone := markKnown(Task{Findings: baseline.Findings}, wholeRun)
	// A finding of the whole run may come from any task, so a run of some of them cannot call it fixed.
	if report.Summary.Found == len(c.dataset.Entries) {
		changes.Fixed = append(changes.Fixed, c.fixed(gone, wholeRun)...)
	}
	for i := range report.Summary.Found {
		task := report.TaskAt(i)
		old, known := baseline.Lookup(task.ID)
		if !known {
			changes.Added = append(changes.Added, task.ID)
		} else if old.Digest != task.Digest {
			changes.Changed = append(changes.Changed, task.ID)
		}
		gone := markKnown(old, task.Task)
		if len(gone) < len(old.Findings) {
			report.tasks.set(i, task)
		}
		if fixed := c.fixed(gone, task.Task); len(fixed) > 0 {
			report.fixed.add(task.ID, fixed)
		}
	}
	return changes
}

// fixed returns those of a task's vanished findings that the run would have found again if they were still there.
func (c comparison) fixed(gone []Finding, task Task) []Fixed {
	var fixed []Fixed
	for _, f := range gone {
		rule := finding.Lookup(f.Rule)
		if rule == nil || f.Severity == finding.Note || !c.ran(rule, task.ID) || isHidden(f, rule, task) {
			continue
		}
		f.Known = false
		f.Repairable = false
		fixed = append(fixed, Fixed{Task: task.ID, Finding: f})
	}
	return fixed
}

// isHidden reports whether the state of a task may keep an old finding of it from being made again as it was.
func isHidden(old Finding, rule *finding.Rule, task Task) bool {
	if rule.Stage == finding.InTrial && task.ID != "" && task.Trial == nil {
		return true
	}
	ofSameRule := 0
	for _, f := range task.Findings {
		if f.Rule == old.Rule {
			ofSameRule++
		}
		// --deny or --ignore has given it another severity.
		if f.Rule == old.Rule && f.Message == old.Message && f.Severity != old.Severity {
			return true
		}
		// Only a new finding can hide the old one: the baseline had each known finding and the old one together.
		if !f.Known && mayHide(f, old, rule) {
			return true
		}
	}
	return ofSameRule >= finding.MaxOfOneRule
}

// mayHide reports whether a new finding may have kept the check behind an old one from running. A check is skipped when
// its input already has a reported fault, so if unsure it reports true.
func mayHide(fresh, old Finding, oldRule *finding.Rule) bool {
	if fresh.Severity != finding.Error && fresh.Severity != finding.Unchecked {
		return false
	}
	freshRule := finding.Lookup(fresh.Rule)
	switch {
	case freshRule == nil || freshRule.StopsReading: // --verdicts may bring a rule that this version lacks
		return true
	case freshRule.Stage == finding.InFiles: // those rules do not depend on each other
		return false
	case freshRule.Stage == finding.InImages || freshRule.Stage == finding.InTrial:
		return freshRule.Stage == oldRule.Stage
	case oldRule.StopsReading: // the task was read far enough to find something else
		return false
	case fresh.Severity == finding.Unchecked: // an image is not there to be looked at
		return oldRule.Stage != finding.AtPrepare || concernsImage(oldRule)
	}
	// An error in one service leaves the others to be checked, but keeps all images of the task from being built.
	inOtherService := fresh.Service != "" && old.Service != "" && fresh.Service != old.Service
	return !inOtherService || concernsImage(oldRule) || oldRule.Stage >= finding.InFiles
}

// concernsImage reports whether a rule needs an image to be fetched or built.
func concernsImage(rule *finding.Rule) bool { return rule.Needs&finding.Images != 0 }
