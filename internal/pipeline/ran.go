package pipeline

import (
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

// Ran reports whether this run's options let a rule look at a task, or with the empty id at the run as a whole.
func (p *Pipeline) Ran(rule *finding.Rule, task string) bool {
	if p.ignores.Covers(rule, task) {
		return false
	}
	online := !p.policy.offline
	switch rule {
	case finding.AuditTagMoved, finding.AuditTagGone, finding.AuditImageGone, finding.AuditRecordStale,
		finding.ImageAuthMissing: // only an audit asks about an image that is on record
		return online && p.policy.audits
	case finding.ImageUnresolved, finding.ImagePlatform, finding.ImageUnverified, finding.ImageUnreachable,
		finding.BuildBaseMissing:
		return online
	case finding.ImageRecord:
		return p.options.Viewpoint == AtSeed
	case finding.VariableUnsetAtSeed:
		return p.options.Viewpoint != AtPrepare
	case finding.ProviderNodeSize:
		return p.options.Node != ""
	case finding.TrialFlaky:
		return p.options.Trial.On != "" && p.options.Trial.Repeats > 1
	case finding.ProviderPeerAddress:
		return p.options.Trial.On == "cluster"
	case finding.BuildFailed:
		return p.queue.Builds() && !p.queue.InEngine
	case finding.BuildUnpushed:
		return !p.policy.audits && p.Deployment.Sandbox.Traits().Known
	case finding.ProviderNoGroups, finding.ProviderNetworking, finding.ProviderLoopback, finding.ProviderShmKey,
		finding.ProviderCapabilityProbe, finding.ProviderSharedStorage, finding.ProviderStoragePath:
		return p.Deployment.Sandbox.Traits().Known
	}
	switch rule.Stage {
	case finding.InImages:
		return p.options.Inspect
	case finding.InTrial:
		return p.options.Trial.On != ""
	}
	return true
}
