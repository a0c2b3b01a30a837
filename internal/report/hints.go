package report

import (
	"fmt"
	"slices"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/prepare"
)

// hints name the commands that help next. None of them runs the dataset's code, which the user may not trust.
func (v View) hints(causes []*cause) []string {
	var hints []string
	hint := func(format string, args ...any) { hints = append(hints, fmt.Sprintf(format, args...)) }
	command := func(name string) string { return v.Program + " dataset " + name + " " + v.Arguments }

	whole, partly := v.repairable()
	if whole > 0 {
		hint("%s can be repaired by `%s`.", display.Count(whole, "task"), command("fix"))
	} else if partly > 0 {
		hint("Some findings of %s can be repaired by `%s`.", display.Count(partly, "task"), command("fix"))
	}
	if slices.ContainsFunc(causes, (*cause).lacksSetting) {
		hint("`%s` prints the settings that this dataset needs; save them, and pass the file as --config.",
			command("requirements"))
	}
	if v.lacksRecords() {
		hint("`%s --no-build` records the images, and runs none of the dataset's code.", command("validate"))
	}
	if len(causes) > 0 {
		hint("`%s rules %s` explains a rule.", v.Program, causes[0].rule)
	}
	return hints
}

// lacksSetting reports whether the output of `dataset requirements` would end a cause.
func (c *cause) lacksSetting() bool {
	return slices.Contains([]*finding.Rule{
		finding.VolumeUnmapped, finding.BuildUnpushed, finding.ProviderUnknown, finding.ProviderNetworking,
		finding.ProviderLoopback, finding.ProviderShmKey, finding.ProviderCapabilityProbe, finding.ProviderSharedStorage,
	}, finding.Lookup(c.rule))
}

// lacksRecords reports whether --offline left an image unread that a record would have stood in for.
func (v View) lacksRecords() bool {
	if slices.Contains(v.Depths, "images") { // it may be the layers that are missing
		return false
	}
	for f := range v.located {
		if f.Rule == finding.ImageUnreachable.ID && isNotAsked(*f.Finding) {
			return true
		}
	}
	return false
}

// repairable counts the tasks whose own errors all have a repair, and those with any repair.
func (v View) repairable() (whole, partly int) {
	for _, task := range v.Tasks {
		hasRepair := slices.ContainsFunc(task.Findings, func(f prepare.Finding) bool { return f.Repairable && !f.Known })
		if !hasRepair {
			continue
		}
		partly++
		needsPerson := slices.ContainsFunc(task.Findings, func(f prepare.Finding) bool {
			return f.Severity == finding.Error && f.Owner == string(finding.Task) && !f.Repairable
		})
		if !needsPerson {
			whole++
		}
	}
	return whole, partly
}
