package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/prepare"
)

// This file folds a report's findings, so that a fault which a thousand tasks share is read once.

const (
	// maxEntries is about what a person reads before running again with a filter.
	maxEntries = 30
	// maxNames is how many tasks are named as examples of a longer list.
	maxNames = 3
)

// kind is what the findings of a cause have in common.
type kind struct {
	rule     string
	owner    string
	severity finding.Severity
	// whyUnchecked is the Cause of the findings.
	whyUnchecked string
}

// cause is all the findings of one rule, severity and owner.
type cause struct {
	kind
	// tasks are sorted and distinct.
	tasks []string
	// entries are ordered by how many tasks share them.
	entries []*entry
}

// entry is the findings of a cause that say the same.
type entry struct {
	places []located
	tasks  []string
}

// causes folds the findings that match, gravest and commonest first.
func (v View) causes(match func(prepare.Finding) bool) []*cause {
	type wording struct {
		cause   *cause
		message string
		// detail keeps apart the tasks whose builds or trials failed for different reasons.
		detail string
	}
	var causes []*cause
	byKind := map[kind]*cause{}
	byWording := map[wording]*entry{}
	for f := range v.located {
		if !match(*f.Finding) {
			continue
		}
		key := kind{rule: f.Rule, owner: f.Owner, severity: f.Severity, whyUnchecked: f.Cause}
		c := byKind[key]
		if c == nil {
			c = &cause{kind: key}
			byKind[key] = c
			causes = append(causes, c)
		}
		c.tasks = appendTask(c.tasks, f.task)

		words := wording{cause: c, message: f.Message, detail: f.Detail}
		e := byWording[words]
		if e == nil {
			e = &entry{}
			byWording[words] = e
			c.entries = append(c.entries, e)
		}
		e.tasks = appendTask(e.tasks, f.task)
		e.places = append(e.places, f)
	}
	for _, c := range causes {
		slices.SortStableFunc(c.entries, func(a, b *entry) int { return len(b.tasks) - len(a.tasks) })
	}
	slices.SortStableFunc(causes, func(a, b *cause) int {
		return cmp.Or(gravity(a.severity)-gravity(b.severity), len(b.tasks)-len(a.tasks))
	})
	return causes
}

// appendTask adds a task's id unless it is already the last. That is enough, since findings come task by task.
func appendTask(tasks []string, id string) []string {
	if id == "" || len(tasks) > 0 && tasks[len(tasks)-1] == id {
		return tasks
	}
	return append(tasks, id)
}

// gravity ranks the severities, from 0 for an error.
func gravity(severity finding.Severity) int {
	switch severity {
	case finding.Error:
		return 0
	case finding.Unchecked:
		return 1
	case finding.Warning:
		return 2
	}
	return 3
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

// names lists the first few of ids, and counts the rest.
func names(ids []string, limit int) string {
	listed := display.Printable(strings.Join(ids[:min(len(ids), limit)], ", "))
	if len(ids) > limit {
		listed += fmt.Sprintf(" and %d more", len(ids)-limit)
	}
	return listed
}

// inTasks returns a phrase such as "in 5 tasks: a, b, c and 2 more".
func inTasks(ids []string, limit int) string {
	return "in " + display.Count(len(ids), "task") + ": " + names(ids, limit)
}
