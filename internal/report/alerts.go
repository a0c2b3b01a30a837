package report

import (
	"iter"

	"github.com/gym-prepare/gym/internal/finding"
)

// alert is what a code host shows at a line of a file: an annotation, or a result of code scanning.
type alert struct {
	ref
	cause *cause
	// shared is set if the alert covers several tasks.
	shared *entry
	// rank counts the alerts of the same cause that come before it.
	rank int
}

// alerts yields the findings of the causes as alerts. Those with one message become one
// alert if they have one cause outside the tasks, or if they occur in more than maxRepeats tasks.
func (v View) alerts(causes []*cause, maxRepeats int) iter.Seq[alert] {
	return func(yield func(alert) bool) {
		for _, c := range causes {
			rank := 0
			for e := range c.eachEntry {
				places, shared := e.places, (*entry)(nil)
				if e.tasks.count > 1 && (c.liesOutsideTasks() || e.tasks.count > maxRepeats || v.isInOneFile(e)) {
					places, shared = []ref{e.representative()}, e
				}
				for _, at := range places {
					if !yield(alert{ref: at, cause: c, shared: shared, rank: rank}) {
						return
					}
					rank++
				}
			}
		}
	}
}

// alertLevel returns a severity as an annotation or SARIF names it. The two differ only in their word for a note.
func alertLevel(severity finding.Severity, note string) string {
	switch severity {
	case finding.Error:
		return "error"
	case finding.Note:
		return note
	}
	return "warning"
}

func (v View) isInOneFile(e *entry) bool {
	return v.at(e.places[0]).Place().File == v.at(e.places[len(e.places)-1]).Place().File
}

// liesOutsideTasks reports whether one change to the deployment, a record or a registry ends a cause everywhere.
func (c *cause) liesOutsideTasks() bool {
	switch c.rule {
	case finding.AuditTagMoved.ID, finding.AuditTagGone.ID, finding.AuditImageGone.ID:
		return true
	}
	return c.owner == string(finding.Deployment)
}

// representative returns the finding that stands for an entry: the first that is new, or else the first.
func (e *entry) representative() ref {
	for _, at := range e.places {
		if !at.known {
			return at
		}
	}
	return e.places[0]
}

// sharedBy returns the words that follow an alert's message and name the tasks that share it, or "".
func (v View) sharedBy(a alert) string {
	if a.shared == nil {
		return ""
	}
	return " (" + v.inTasks(a.shared.places, maxNames) + ")"
}
