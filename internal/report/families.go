package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/prepare"
)

// family sums up the tasks that were made from one template.
type family struct {
	name string
	// example is the id of its first task.
	example string
	tasks   int
	// skipped counts all its tasks with an error, also those outside the sample.
	skipped int
	sampled int
	// faulty counts the sampled tasks with an error or a deeper check's warning, and unchecked those without a verdict.
	faulty, unchecked int
	// rules are those that make its sampled tasks faulty.
	rules []string
}

func (f *family) add(task prepare.Task) {
	f.tasks++
	if task.Status == prepare.Skipped {
		f.skipped++
	}
	if !task.Sampled {
		return
	}
	f.sampled++
	faulty := false
	for _, each := range task.Findings {
		if each.Severity == finding.Error || each.Severity == finding.Warning && each.Depth != "" {
			faulty = true
			if !slices.Contains(f.rules, each.Rule) {
				f.rules = append(f.rules, each.Rule)
			}
		}
	}
	if faulty {
		f.faulty++
	} else if task.Status == prepare.Unchecked {
		f.unchecked++
	}
}

// outcome says what the family's sample showed.
func (f *family) outcome() string {
	switch {
	case f.sampled == 0 && f.skipped > 0:
		return fmt.Sprintf("none sampled, %d skipped", f.skipped)
	case f.sampled == 0:
		return "none sampled"
	case f.faulty > 0:
		return fmt.Sprintf("faults in %d of %d sampled [%s]", f.faulty, f.sampled, names(f.rules, maxNames))
	case f.unchecked > 0:
		return fmt.Sprintf("no verdict on %d of %d sampled", f.unchecked, f.sampled)
	}
	return fmt.Sprintf("no error in %d sampled", f.sampled)
}

// sortedFamilies puts first the families whose samples have faults, and then the largest.
func (t *tally) sortedFamilies() []*family {
	return slices.SortedFunc(maps.Values(t.families), func(a, b *family) int {
		return cmp.Or(min(b.faulty, 1)-min(a.faulty, 1), b.tasks-a.tasks, strings.Compare(a.name, b.name))
	})
}

// samples sums up the families in a line, or returns "" for a run without --sample.
func (t *tally) samples() string {
	var tasks, sampled, faulty, affected int
	for _, f := range t.families {
		tasks += f.tasks
		sampled += f.sampled
		if f.faulty > 0 {
			faulty++
			affected += f.tasks
		}
	}
	if tasks == 0 {
		return ""
	}
	line := fmt.Sprintf("Families: %d, with %d of %s sampled.", len(t.families), sampled, display.Count(tasks, "task"))
	if faulty > 0 {
		line += fmt.Sprintf(" The samples of %d have faults, and stand for %s.", faulty, display.Count(affected, "task"))
	}
	return line
}

// familyTable gives a row to each of the first families.
func (p printer) familyTable(t *tally, limit int) {
	families := t.sortedFamilies()
	shown := families[:min(limit, len(families))]
	nameWidth, sizeWidth := 0, 0
	for _, f := range shown {
		nameWidth = max(nameWidth, len(display.Printable(f.name)))
		sizeWidth = max(sizeWidth, len(display.Count(f.tasks, "task")))
	}
	for _, f := range shown {
		columns := fmt.Sprintf("  %-*s  %*s  ", nameWidth, display.Printable(f.name), sizeWidth, display.Count(f.tasks, "task"))
		p.prose(len(columns), "%s%s; such as %s", columns, f.outcome(), display.Printable(f.example))
	}
	if len(shown) < len(families) {
		p.line("  and %d more (-v lists all)", len(families)-len(shown))
	}
}
