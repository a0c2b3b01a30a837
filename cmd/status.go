package cmd

import (
	"slices"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/report"
)

// statusOf returns a report's exit status, or nil for 0. Unchecked findings of the excused rules do not count.
func statusOf(view report.View, excused ...*finding.Rule) error {
	var status error
	for _, f := range view.All {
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
