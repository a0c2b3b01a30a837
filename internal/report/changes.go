package report

import (
	"fmt"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
)

// This file says what differs from an earlier run: the pins that moved, and the comparison with a baseline.

// pins lists the first of the pins that a refresh moved.
func (v View) pins(limit int) string {
	var text strings.Builder
	for _, pin := range v.Pins[:min(limit, len(v.Pins))] {
		fmt.Fprintf(&text, "Moved the pin of %s\n  from %s\n  to   %s\n", display.Printable(pin.Reference), pin.Old, pin.New)
	}
	if len(v.Pins) > limit {
		fmt.Fprintf(&text, "and %d more\n", len(v.Pins)-limit)
	}
	return text.String()
}

// news sums up the comparison with a baseline.
func (v View) news() string {
	var fresh, known int
	for f := range v.located {
		switch {
		case f.Severity == finding.Note:
		case f.Known:
			known++
		default:
			fresh++
		}
	}
	return fmt.Sprintf("Since the baseline: %s, %d fixed, %d known",
		display.Count(fresh, "new finding"), len(v.Changes.Fixed), known)
}

// changes lists what differs from the baseline, besides new findings.
func (v View) changes(limit int) []string {
	if v.Verbose {
		limit = len(v.Changes.Fixed) + len(v.Changes.Removed) + len(v.Tasks)
	}
	var lines []string
	for _, fixed := range v.Changes.Fixed[:min(limit, len(v.Changes.Fixed))] {
		// A baseline is a file like any other, so its text is not trusted either.
		lines = append(lines, display.Sprintf("Fixed: %s: %s [%s]", fixed.Task, fixed.Message, fixed.Rule))
	}
	more := len(v.Changes.Fixed) - limit
	if more > 0 {
		lines = append(lines, fmt.Sprintf("Fixed: %d more", more))
	}
	listTasks := func(verb string, ids []string) {
		if len(ids) > 0 {
			lines = append(lines, fmt.Sprintf("%s %s: %s", verb, display.Count(len(ids), "task"), names(ids, limit)))
		}
	}
	listTasks("Added", v.Changes.Added)
	listTasks("Removed", v.Changes.Removed)
	listTasks("Changed", v.Changes.Changed)
	return lines
}
