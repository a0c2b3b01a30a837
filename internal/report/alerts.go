package report

import (
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/prepare"
)

// alert is what a code host shows at a line of a file: an annotation, or a result of code scanning.
type alert struct {
	*prepare.Finding
	// tasks holds the tasks that it speaks for, if there are several.
	tasks []string
	// rank counts the alerts of the same cause that come before it.
	rank int
}

// alerts returns the findings that match as alerts, gravest first. Those with one message become one
// alert if they have one cause outside the tasks, or if they occur in more than maxRepeats tasks.
func (v View) alerts(match func(prepare.Finding) bool, maxRepeats int) []alert {
	var alerts []alert
	for _, c := range v.causes(match) {
		start := len(alerts)
		for _, e := range c.entries {
			inSharedFile := e.places[0].File == e.places[len(e.places)-1].File
			if len(e.tasks) > 1 && (c.liesOutsideTasks() || inSharedFile || len(e.tasks) > maxRepeats) {
				alerts = append(alerts, alert{Finding: e.representative(), tasks: e.tasks, rank: len(alerts) - start})
				continue
			}
			for _, f := range e.places {
				alerts = append(alerts, alert{Finding: f.Finding, rank: len(alerts) - start})
			}
		}
	}
	return alerts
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
func (e *entry) representative() *prepare.Finding {
	for _, f := range e.places {
		if !f.Known {
			return f.Finding
		}
	}
	return e.places[0].Finding
}

// message is the finding's, with the tasks that share it.
func (a alert) message() string {
	if len(a.tasks) == 0 {
		return a.Message
	}
	return a.Message + " (" + inTasks(a.tasks, maxNames) + ")"
}
