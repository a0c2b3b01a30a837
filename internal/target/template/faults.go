package template

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
)

const (
	// shortRun is the most adjacent rows that are named one by one.
	shortRun = 10
	// maxRuns bounds the rows, or runs of rows, that are named for one fault.
	maxRuns = 1000
)

// Error is all that keeps a template from being rendered, with a printable line for each fault.
type Error []string

func (e Error) Error() string { return strings.Join(e, "\n") }

// faults collects the lines of an Error. A fault that many rows share is kept once.
type faults struct {
	// folder is the template, as the user named it.
	folder string
	all    []*fault
	byText map[string]*fault
}

type fault struct {
	// place is a file of the template and perhaps a line. It is empty for a fault of the rows alone.
	place   string
	message string
	rows    []int
}

// add notes a fault of a file, and the rows that it concerns.
func (f *faults) add(place, message string, rows ...int) {
	known := f.byText[place+message]
	if known == nil {
		known = &fault{place: place, message: message}
		f.byText[place+message] = known
		f.all = append(f.all, known)
	}
	known.rows = append(known.rows, rows...)
}

func (f *faults) addRow(line int, err error) { f.add("", "the row "+err.Error(), line) }

func (f *faults) err() error {
	if len(f.all) == 0 {
		return nil
	}
	var lines Error
	for _, each := range f.all {
		rows := slices.Compact(each.rows)
		place, counted := each.place, len(rows) > 0
		if place == "" {
			place, counted = fmt.Sprintf("%s:%d", RowsFile, rows[0]), len(rows) > 1
		}
		line := fmt.Sprintf("%s/%s: %s", f.folder, place, each.message)
		if counted {
			line += fmt.Sprintf(" (%s: %s)", display.Count(len(rows), "row"), nameRows(rows))
		}
		lines = append(lines, display.Printable(line))
	}
	return lines
}

func nameRows(rows []int) string {
	var names []string
	for len(rows) > 0 && len(names) < maxRuns {
		run := 1
		for run < len(rows) && rows[run] == rows[0]+run {
			run++
		}
		name := fmt.Sprintf("%s:%d", RowsFile, rows[0])
		if run > shortRun {
			name += fmt.Sprintf("-%d", rows[run-1])
		} else {
			run = 1
		}
		names, rows = append(names, name), rows[run:]
	}
	if len(rows) > 0 {
		names = append(names, fmt.Sprintf("and %d more", len(rows)))
	}
	return strings.Join(names, ", ")
}
