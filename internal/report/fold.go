package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/prepare"
)

const (
	// maxEntries is about what a person reads before running again with a filter.
	maxEntries = 30
	maxNames   = 3
)

// cause is all the findings of one rule, severity and owner.
type cause struct {
	rule, owner string
	severity    prepare.Severity
	// tasks are sorted and distinct.
	tasks []string
	// entries are by how many tasks share them.
	entries []*entry
}

// entry is the findings of a cause that say the same.
type entry struct {
	places []located
	tasks  []string
}

// appendTask relies on findings coming task by task.
func appendTask(tasks []string, id string) []string {
	if id == "" || len(tasks) > 0 && tasks[len(tasks)-1] == id {
		return tasks
	}
	return append(tasks, id)
}

func gravity(severity prepare.Severity) int {
	return slices.Index([]prepare.Severity{prepare.SeverityError, prepare.SeverityUnchecked, prepare.SeverityWarning, prepare.SeverityNote}, severity)
}

// causes folds the findings that are shown, gravest and commonest first.
func (v View) causes() []*cause {
	var causes []*cause
	byRule, byMessage := map[[3]string]*cause{}, map[[4]string]*entry{}
	for task, f := range v.All {
		if !v.shows(f) {
			continue
		}
		c := byRule[[3]string{f.Rule, f.Owner, string(f.Severity)}]
		if c == nil {
			c = &cause{rule: f.Rule, owner: f.Owner, severity: f.Severity}
			byRule[[3]string{f.Rule, f.Owner, string(f.Severity)}], causes = c, append(causes, c)
		}
		e := byMessage[[4]string{f.Rule, f.Owner, string(f.Severity), f.Message}]
		if e == nil {
			e = &entry{}
			byMessage[[4]string{f.Rule, f.Owner, string(f.Severity), f.Message}], c.entries = e, append(c.entries, e)
		}
		c.tasks, e.tasks, e.places = appendTask(c.tasks, task), appendTask(e.tasks, task), append(e.places, located{task, f})
	}
	for _, c := range causes {
		slices.SortStableFunc(c.entries, func(a, b *entry) int { return len(b.tasks) - len(a.tasks) })
	}
	slices.SortStableFunc(causes, func(a, b *cause) int {
		return cmp.Or(gravity(a.severity)-gravity(b.severity), len(b.tasks)-len(a.tasks))
	})
	return causes
}

// entriesPerCause returns how many entries each cause may show within a budget for all.
func entriesPerCause(causes []*cause, budget int) int {
	total := 0
	for _, c := range causes {
		total += len(c.entries)
	}
	if total <= budget {
		return budget
	}
	return max(min(budget/len(causes), maxNames), 1)
}

// names lists the first few of ids.
func names(ids []string, limit int) string {
	listed := finding.Printable(strings.Join(ids[:min(len(ids), limit)], ", "))
	if len(ids) > limit {
		listed += fmt.Sprintf(" and %d more", len(ids)-limit)
	}
	return listed
}

// totals is the one line that sums a report up.
func (v View) totals() string {
	s := v.Summary
	return fmt.Sprintf("%s: %d ready, %d skipped, %d unchecked", finding.Count(s.Found, "task"), s.Ready, s.Skipped, s.Unchecked)
}

// news sums up the comparison with a baseline.
func (v View) news() string {
	fresh, known := 0, 0
	for _, f := range v.All {
		if f.Severity != prepare.SeverityNote && f.Known {
			known++
		} else if f.Severity != prepare.SeverityNote {
			fresh++
		}
	}
	return fmt.Sprintf("Since the baseline: %s, %d fixed, %d known", finding.Count(fresh, "new finding"), len(v.Changes.Fixed), known)
}
