package pipeline

import (
	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/finding"
)

// policy is what a run's purpose, viewpoint and flags mean for its stages.
// They are interpreted here alone, so that no stage has to ask which command it serves.
type policy struct {
	offline       bool
	writesRecords bool
	// recordsOnly takes the images that are on record, and is silent about the others.
	recordsOnly bool
	// audits also asks whether each recorded image is still there.
	audits bool
	// asServer reads Compose files only as the server does, with compose_variables.
	asServer bool
	// placeholder is the severity of a placeholder in a setting that a task uses.
	placeholder finding.Severity
	unset       compose.UnsetRule
}

func policyOf(o *Options) policy {
	p := policy{offline: o.Offline, placeholder: finding.Warning}
	switch o.Purpose {
	case Validate, Evaluate:
		p.writesRecords = true
	case Audit:
		p.audits = true
	case Try:
	case Survey:
		p.recordsOnly = true
	}
	if o.Purpose == Evaluate {
		p.placeholder = finding.Error
	}
	switch o.Viewpoint {
	case BeforeHandover:
		p.unset = compose.ServerHasWithheld
	case AtSeed:
		p.offline = true
		p.writesRecords = false
		p.asServer = true
		p.unset = compose.ServerLacksIt
	}
	return p
}
