package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
)

// maxCauses keeps the summary on one screen.
const maxCauses = 10

// summary ends the text report: what changed, the totals, the causes, what the run covered, and what to do next.
func (p printer) summary(causes []*cause) {
	t := p.tally()
	limit := maxCauses
	if p.Verbose {
		limit = math.MaxInt
	}
	if len(p.Pins) > 0 {
		p.line("%s", p.pins(len(p.Pins)))
	}
	if p.Changes != nil {
		p.changes(limit)
		p.prose(2, "%s", p.sinceBaseline(t))
		p.line("")
	}
	p.prose(2, "%s", p.paint(bold, p.totals()))
	p.causeTable(causes)
	for _, line := range p.coverage(t) {
		p.prose(2, "%s", line)
	}
	p.familyTable(t, limit)

	hints := p.hints(causes, t)
	if len(causes) > 0 {
		hints = append(hints, fmt.Sprintf("`%s rules %s` explains a rule.", p.Program, causes[0].rule))
	}
	if len(hints)+len(p.Written) > 0 {
		p.line("")
	}
	for _, hint := range hints {
		p.prose(2, "%s", hint)
	}
	for _, written := range p.Written {
		p.prose(len("Output:  "), "%s", display.Printable(written))
	}
}

// causeTable gives a row to each cause, as far as the screen holds them.
func (p printer) causeTable(causes []*cause) {
	shown := causes
	if !p.Verbose {
		shown = topCauses(causes, maxCauses)
	}
	ruleWidth, extentWidth := 0, 0
	for _, c := range shown {
		ruleWidth = max(ruleWidth, len(c.rule))
		extentWidth = max(extentWidth, len(c.extent()))
	}
	for _, c := range shown {
		severity := fmt.Sprintf("%-9s", c.severity)
		columns := fmt.Sprintf(" %-*s  %*s  ", ruleWidth, c.rule, extentWidth, c.extent())
		p.prose(2+len(severity)+len(columns), "  %s%s%s", p.severity(c.severity, severity), columns, c.remedy())
	}
	if len(shown) < len(causes) {
		p.line("  and %s (-v lists all)", display.Count(len(causes)-len(shown), "more cause"))
	}
}

// topCauses returns the most severe causes, plus the cause with the most tasks, whatever its severity.
func topCauses(causes []*cause, limit int) []*cause {
	if len(causes) <= limit {
		return causes
	}
	shown := slices.Clone(causes[:limit])
	largest := slices.MaxFunc(causes, func(a, b *cause) int { return a.tasks.count - b.tasks.count })
	if !slices.Contains(shown, largest) {
		shown = append(shown, largest)
	}
	return shown
}

// totals is the one line that sums a report up.
func (v View) totals() string {
	s := v.Summary
	return fmt.Sprintf("%s: %d ready, %d skipped, %d unchecked",
		display.Count(s.Found, "task"), s.Ready, s.Skipped, s.Unchecked)
}

// extent says how many tasks a cause concerns.
func (c *cause) extent() string {
	if c.tasks.count == 0 {
		return "the run"
	}
	return display.Count(c.tasks.count, "task")
}

// remedy says in a few words what must be done about a cause.
func (c *cause) remedy() string {
	switch {
	case c.rule == finding.VariableNotOffered.ID:
		return "needs --env-allow"
	case c.needsTrust:
		return "needs --trust"
	case c.rule == finding.BuildNeeded.ID: // unlike a registry's outage, a missing builder is not cured by running again
		return "needs a build"
	case c.whyUnchecked == string(finding.Outage):
		return "got no answer; run again"
	case c.whyUnchecked == string(finding.Unjudgeable):
		return "cannot be judged here"
	}
	return cmp.Or(ruleOf(c.kind).Advice, "change the "+c.owner)
}
