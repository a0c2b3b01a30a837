package cmd

import (
	"slices"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/report"
)

// statusOf returns a report's exit status, or nil for 0. Unchecked findings of the excused rules do not count.
func statusOf(view report.View, excused ...*finding.Rule) error {
	var status error
	// A ready task can fail a run only with --strict, so a large report need not be read again.
	tasksMatter := view.Strict || view.Summary.Ready < view.Summary.Found
	for task, f := range view.All {
		if task != "" && !tasksMatter {
			break
		}
		if view.Fails(f) {
			return exitSkipped
		}
		if f.Severity != finding.Unchecked || f.Known || isNotSampled(f) {
			continue
		}
		if f.NeedsTrust || !slices.ContainsFunc(excused, func(rule *finding.Rule) bool { return rule.ID == f.Rule }) {
			status = exitUnchecked
		}
	}
	return status
}
