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
	// repaired and remaining hold findings by their rule's id.
	repaired  map[string]finding.List
	remaining map[string]finding.List
	// withheld counts the tasks that are denied a repair, by the reason.
	withheld map[string]int
	// The rest count tasks. A changed one is edited, overridden or both, and a stuck one needs a person.
	changed, edited, rebuilt, overridden, stuck int
}

func (t *tally) add(result Result) {
	for _, f := range slices.Concat(result.Edited, result.Overridden) {
		t.repaired[f.Rule.ID] = append(t.repaired[f.Rule.ID], f)
	}
	for _, f := range result.Remaining {
		t.remaining[f.Rule.ID] = append(t.remaining[f.Rule.ID], f)
	}
	if result.Withheld != "" {
		t.withheld[result.Withheld]++
	}
	if len(result.Remaining) > 0 {
		t.stuck++
	}
	if len(result.Edited)+len(result.Overridden) > 0 {
		t.changed++
	}
	if len(result.Overridden) > 0 {
		t.overridden++
	}
	if len(result.Edited) > 0 {
		t.edited++
		if result.Rebuilt {
			t.rebuilt++
		}
	}
}

// Summary says what was repaired, and what needs a person. configPath is how the user would name dataset.toml.
func Summary(results []Result, configPath string, written, verbose bool) string {
	t := tally{repaired: map[string]finding.List{}, remaining: map[string]finding.List{}, withheld: map[string]int{}}
	for _, result := range results {
		t.add(result)
	}
	var out strings.Builder
	switch {
	case t.changed == 0 && len(t.withheld) > 0:
		out.WriteString("Nothing can be repaired here.\n")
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
	if t.edited > 0 {
		fmt.Fprintf(&out, "An edited task gets a new digest, and a built one is rebuilt (%d here).\n", t.rebuilt)
	}
	if t.overridden > 0 {
		fmt.Fprintf(&out, "An override in %s keeps its task's digest. If Harbor rewrites that file, it drops [gym]; then run this again.\n",
			display.Printable(configPath))
	}
	for _, reason := range slices.Sorted(maps.Keys(t.withheld)) {
		fmt.Fprintf(&out, "A repair is not made in %s: %s.\n", display.Count(t.withheld[reason], "task"), reason)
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
