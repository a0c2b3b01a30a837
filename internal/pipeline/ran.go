package pipeline

import (
	"slices"

	"github.com/gym-prepare/gym/internal/finding"
)

// Depths names the depths to which the run goes.
func (p *Pipeline) Depths() []string {
	depths := []string{"files"}
	if p.options.Inspect {
		depths = append(depths, "images")
	}
	if p.options.Trial.On != "" {
		depths = append(depths, "trial")
	}
	return depths
}

// Ran reports whether this run could have found a fault of the rule in a task, or with the empty id in the run as a whole.
func (p *Pipeline) Ran(rule *finding.Rule, task string) bool {
	needsRegistry := []*finding.Rule{
		finding.AuditTagMoved, finding.AuditTagGone, finding.AuditImageGone, finding.AuditRecordStale,
		finding.ImageUnresolved, finding.ImagePlatform, finding.ImageUnverified, finding.ImageAuthMissing,
	}
	switch {
	case rule == nil || p.ignores.Covers(rule, task):
		return false
	case rule.Stage == finding.InImages:
		return p.options.Inspect
	case rule.Stage == finding.InTrial:
		return p.options.Trial.On != ""
	case slices.Contains(needsRegistry, rule):
		return !p.policy.offline
	case rule == finding.BuildFailed:
		return p.policy.writesRecords
	}
	return true
}
