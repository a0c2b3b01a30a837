package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/prepare"
)

// maxCauses keeps the summary on one screen.
const maxCauses = 10

func (p printer) summary(causes []*cause) {
	if len(p.Pins) > 0 {
		p.line("%s", p.pins(len(p.Pins)))
	}
	if p.Changes != nil {
		for _, line := range p.changes(maxCauses) {
			p.line("%s", line)
		}
		p.line("%s\n", p.news())
	}
	p.line("%s", p.paint(bold, p.totals()))
	width := 0
	for _, c := range causes {
		width = max(width, len(c.rule))
	}
	for i, c := range causes {
		if i == maxCauses && !p.Verbose {
			p.line("  and %s (-v lists all)", finding.Count(len(causes)-i, "more cause"))
			break
		}
		p.line("  %s %-*s %11s  %s", p.severity(c.severity, fmt.Sprintf("%-9s", c.severity)), width, c.rule, c.reach(), c.remedy())
	}
	hints := p.hints(causes)
	if len(hints)+len(p.Written) > 0 {
		p.line("")
	}
	for _, hint := range hints {
		p.line("%s", hint)
	}
	for _, written := range p.Written {
		p.line("%s", finding.Printable(written))
	}
}

// pins lists the first of the pins that a refresh moved.
func (v View) pins(limit int) string {
	var text strings.Builder
	for _, pin := range v.Pins[:min(limit, len(v.Pins))] {
		fmt.Fprintf(&text, "Moved the pin of %s\n  from %s\n  to   %s\n", finding.Printable(pin.Reference), pin.Old, pin.New)
	}
	if len(v.Pins) > limit {
		fmt.Fprintf(&text, "and %d more\n", len(v.Pins)-limit)
	}
	return text.String()
}

func (c *cause) reach() string {
	if len(c.tasks) == 0 {
		return "the run"
	}
	return finding.Count(len(c.tasks), "task")
}

// remedy says whose move it is.
func (c *cause) remedy() string {
	switch c.rule {
	case finding.BuildNeeded.ID:
		return "needs a build"
	case finding.ImageUnreachable.ID:
		return "needs a registry"
	case finding.ImageUnresolved.ID:
		return "change the image's name, or the deployment's logins"
	}
	return "change the " + c.owner
}

// changes lists what differs from the baseline, besides new findings.
func (v View) changes(limit int) []string {
	if v.Verbose {
		limit = len(v.Changes.Fixed) + len(v.Changes.Removed) + len(v.Tasks)
	}
	var lines []string
	for _, fixed := range v.Changes.Fixed[:min(limit, len(v.Changes.Fixed))] {
		// A baseline is a file like any other, so its text is not trusted either.
		lines = append(lines, finding.Sprintf("Fixed: %s: %s [%s]", fixed.Task, fixed.Message, fixed.Rule))
	}
	more := len(v.Changes.Fixed) - limit
	if more > 0 {
		lines = append(lines, fmt.Sprintf("Fixed: %d more", more))
	}
	listTasks := func(verb string, ids []string) {
		if len(ids) > 0 {
			lines = append(lines, fmt.Sprintf("%s %s: %s", verb, finding.Count(len(ids), "task"), names(ids, limit)))
		}
	}
	listTasks("Added", v.Changes.Added)
	listTasks("Removed", v.Changes.Removed)
	listTasks("Changed", v.Changes.Changed)
	return lines
}

// hints name the commands that help next.
func (v View) hints(causes []*cause) []string {
	var hints []string
	if whole, partly := v.repairable(); whole > 0 {
		hints = append(hints, fmt.Sprintf("%s can be repaired by `%s dataset fix %s`.", finding.Count(whole, "task"), v.Program, v.Arguments))
	} else if partly > 0 {
		hints = append(hints, fmt.Sprintf("Some findings of %s can be repaired by `%s dataset fix %s`.", finding.Count(partly, "task"), v.Program, v.Arguments))
	}
	if slices.ContainsFunc(causes, (*cause).lacksSetting) {
		hints = append(hints, fmt.Sprintf("`%s dataset requirements %s` prints the settings that this dataset needs; save them, and pass the file as --config.", v.Program, v.Arguments))
	}
	if len(causes) > 0 {
		hints = append(hints, fmt.Sprintf("`%s rules %s` explains a rule.", v.Program, causes[0].rule))
	}
	return hints
}

func (c *cause) lacksSetting() bool {
	return c.rule == finding.VolumeUnmapped.ID || c.rule == finding.BuildUnpushed.ID ||
		strings.HasPrefix(c.rule, "provider-") && c.rule != finding.ProviderNoGroups.ID && c.rule != finding.ProviderStoragePath.ID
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
			return f.Severity == prepare.SeverityError && f.Owner == string(finding.Task) && !f.Repairable
		})
		if !needsPerson {
			whole++
		}
	}
	return whole, partly
}

// totals is the one line that sums a report up.
func (v View) totals() string {
	s := v.Summary
	return fmt.Sprintf("%s: %d ready, %d skipped, %d unchecked", finding.Count(s.Found, "task"), s.Ready, s.Skipped, s.Unchecked)
}

// news sums up the comparison with a baseline.
func (v View) news() string {
	var fresh, known int
	for f := range v.located {
		switch {
		case f.Severity == prepare.SeverityNote:
		case f.Known:
			known++
		default:
			fresh++
		}
	}
	return fmt.Sprintf("Since the baseline: %s, %d fixed, %d known",
		finding.Count(fresh, "new finding"), len(v.Changes.Fixed), known)
}
