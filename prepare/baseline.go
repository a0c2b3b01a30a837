package prepare

import (
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
)

// Changes is how a report differs from its baseline. Its new findings are those that are not Known.
type Changes struct {
	// Added, Removed and Changed hold task ids. A changed task has another digest.
	Added   []string `json:"added"`
	Removed []string `json:"removed"`
	Changed []string `json:"changed"`
	Fixed   []Fixed  `json:"fixed"`
}

// Fixed is a finding of the baseline that is gone. Task is empty for one that concerned the whole run.
type Fixed struct {
	Task string `json:"task,omitempty"`
	Finding
}

// identity is what makes two findings of a task the same one, wherever its line or folder has moved.
type identity struct {
	rule, file, service, message string
	severity                     Severity
}

func identify(task Task, f Finding) identity {
	return identity{f.Rule, strings.TrimPrefix(f.File, task.Path), f.Service, f.Message, f.Severity}
}

// compare marks the known findings, and fills in Changes. A task that exists but
// was not selected is not removed, and a finding of a rule that did not run is not fixed.
func (r *Report) compare(baseline *Report, exists func(id string) bool, ran func(rule string) bool) {
	r.Changes = &Changes{[]string{}, []string{}, []string{}, []Fixed{}}
	r.compareFindings(Task{Findings: baseline.Findings}, Task{Findings: r.Findings})
	before := make(map[string]Task, len(baseline.Tasks))
	for _, task := range baseline.Tasks {
		if before[task.ID] = task; !exists(task.ID) {
			r.Changes.Removed = append(r.Changes.Removed, task.ID)
		}
	}
	for _, task := range r.Tasks {
		old, known := before[task.ID]
		if !known {
			r.Changes.Added = append(r.Changes.Added, task.ID)
		} else if old.Digest != task.Digest {
			r.Changes.Changed = append(r.Changes.Changed, task.ID)
		}
		r.compareFindings(old, task)
	}
	r.Changes.Fixed = slices.DeleteFunc(r.Changes.Fixed, func(fixed Fixed) bool { return !ran(fixed.Rule) })
}

func (r *Report) compareFindings(old, now Task) {
	unmatched := map[identity]int{}
	for _, f := range old.Findings {
		unmatched[identify(old, f)]++
	}
	for i, f := range now.Findings {
		if key := identify(now, f); unmatched[key] > 0 {
			unmatched[key]--
			now.Findings[i].Known = true
		}
	}
	// What could not be looked at is not thereby fixed.
	if slices.ContainsFunc(now.Findings, func(f Finding) bool { return f.Rule == finding.ImageUnreachable.ID && !f.Known }) {
		return
	}
	for _, f := range old.Findings {
		if key := identify(old, f); unmatched[key] > 0 && f.Severity != SeverityNote {
			unmatched[key]--
			f.Known, f.Repairable = false, false
			r.Changes.Fixed = append(r.Changes.Fixed, Fixed{now.ID, f})
		}
	}
}
