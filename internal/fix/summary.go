package fix

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
)

// maxListed is how many of a rule's remaining findings a summary shows.
const maxListed = 3

// tally adds up the results of a run.
type tally struct {
	// repaired and remaining hold findings by their rule's id. Only a task's own errors count as remaining.
	repaired  map[string]finding.List
	remaining map[string]finding.List
	// changed, rebuilt and stuck count the tasks that are repaired, that are then built again, and that need a person.
	changed, rebuilt, stuck int
}

func (t *tally) add(result Result) {
	for _, f := range result.Repaired {
		t.repaired[f.Rule.ID] = append(t.repaired[f.Rule.ID], f)
	}
	stuck := false
	for _, f := range result.Remaining {
		if f.Severity == finding.Error && f.Owner() == finding.Task {
			t.remaining[f.Rule.ID] = append(t.remaining[f.Rule.ID], f)
			stuck = true
		}
	}
	if stuck {
		t.stuck++
	}
	if result.After != nil {
		t.changed++
		if result.Rebuilt {
			t.rebuilt++
		}
	}
}

// Summary says what was repaired, and what needs a person.
func Summary(results []Result, written, verbose bool) string {
	t := tally{repaired: map[string]finding.List{}, remaining: map[string]finding.List{}}
	for _, result := range results {
		t.add(result)
	}
	var out strings.Builder
	switch {
	case t.changed == 0:
		out.WriteString("Nothing to repair.\n")
	case written:
		fmt.Fprintf(&out, "Repaired %s:\n", display.Count(t.changed, "task"))
	default:
		fmt.Fprintf(&out, "--write would repair %s:\n", display.Count(t.changed, "task"))
	}
	for _, id := range commonestFirst(t.repaired) {
		fmt.Fprintf(&out, "  %4d %s: %s\n", len(t.repaired[id]), id, t.repaired[id][0].Rule.Repair)
	}
	if t.changed > 0 {
		fmt.Fprintf(&out, "A repaired task gets a new digest, and a built one is rebuilt (%d here).\n", t.rebuilt)
	}
	if t.stuck > 0 {
		fmt.Fprintf(&out, "\nLeft alone in %s, as it needs a person:\n", display.Count(t.stuck, "task"))
	}
	for _, id := range commonestFirst(t.remaining) {
		listRemaining(&out, t.remaining[id], verbose)
	}
	return strings.TrimSuffix(out.String(), "\n")
}

func commonestFirst(byRule map[string]finding.List) []string {
	return slices.SortedFunc(maps.Keys(byRule), func(a, b string) int {
		return cmp.Or(len(byRule[b])-len(byRule[a]), cmp.Compare(a, b))
	})
}

func listRemaining(out *strings.Builder, findings finding.List, verbose bool) {
	for i, f := range findings {
		if i == maxListed && !verbose {
			fmt.Fprintf(out, "  ... and %d more [%s] (-v lists all)\n", len(findings)-i, f.Rule.ID)
			return
		}
		fmt.Fprintf(out, "  - %s\n", f.Line())
	}
}
