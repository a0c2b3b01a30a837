package report

import (
	"fmt"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
)

// This file says what differs from an earlier run: the pins that moved, and the comparison with a baseline.

// pins lists the first of the pins that a refresh moved.
func (v View) pins(limit int) string {
	var text strings.Builder
	for _, pin := range v.Pins[:min(limit, len(v.Pins))] {
		fmt.Fprintf(&text, "Moved the pin of %s\n  from %s\n  to   %s\n",
			display.Printable(pin.Reference), display.Printable(pin.Old), display.Printable(pin.New))
	}
	if len(v.Pins) > limit {
		fmt.Fprintf(&text, "and %d more\n", len(v.Pins)-limit)
	}
	return text.String()
}

// sinceBaseline sums up the comparison with a baseline.
func (v View) sinceBaseline(t *tally) string {
	fixed := 0
	for range v.EachFixed {
		fixed++
	}
	return fmt.Sprintf("Since the baseline: %s, %d fixed, %d known", display.Count(t.fresh, "new finding"), fixed, t.known)
}

// changes lists what differs from the baseline, besides new findings.
func (p printer) changes(limit int) {
	fixed := 0
	for f := range p.EachFixed {
		fixed++
		if fixed <= limit {
			p.prose(2, "%s", display.Sprintf("Fixed: %s: %s [%s]", f.Task, f.Message, f.Rule))
		}
	}
	if fixed > limit {
		p.line("Fixed: %d more", fixed-limit)
	}
	listTasks := func(verb string, ids []string) {
		if len(ids) > 0 {
			p.prose(2, "%s %s: %s", verb, display.Count(len(ids), "task"), names(ids, limit))
		}
	}
	listTasks("Added", p.Changes.Added)
	listTasks("Removed", p.Changes.Removed)
	listTasks("Changed", p.Changes.Changed)
}
