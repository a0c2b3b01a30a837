package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/shell"
	"github.com/gym-prepare/gym/prepare"
)

// maxVariables is how many variables the summary names.
const maxVariables = 20

// coverage returns the lines that say how far the run looked, and what it saw that is no fault.
// They hold none of the dataset's text. The line about families comes last, as their table follows it.
func (v View) coverage(t *tally) []string {
	lines := []string{
		v.notLookedAt(t),
		v.depths(),
		v.trials(t),
		t.takenOver(),
		t.countOf(finding.DockerfileReplay.ID, "Slow to start: every episode of %s installs, downloads or compiles"),
		t.countOf(finding.VerifierDownloads.ID, "At risk in an outage: the verifier of %s downloads in every episode"),
		t.samples(),
	}
	return slices.DeleteFunc(lines, func(line string) bool { return line == "" })
}

// notLookedAt sums up in one line what --offline, --no-build, --sample or an audit left out.
func (v View) notLookedAt(t *tally) string {
	rules := slices.SortedFunc(maps.Keys(t.passedOver), func(a, b string) int {
		return cmp.Or(t.passedOver[b]-t.passedOver[a], strings.Compare(a, b))
	})
	var parts []string
	for _, rule := range rules {
		what := rule
		switch rule {
		case finding.BuildNeeded.ID:
			what = "images yet to be built"
		case finding.ImageUnreachable.ID:
			what = "images that need a registry"
		}
		parts = append(parts, what+" in "+display.Count(t.passedOver[rule], "task"))
	}
	switch {
	case len(parts) == 0:
		return ""
	case v.Verbose:
		return "Not looked at: " + strings.Join(parts, ", ") + "."
	}
	return "Not looked at: " + strings.Join(parts, ", ") + " (-v lists them)."
}

// notOffered names the variables that tasks ask for and may not have, or returns "".
func (v View) notOffered(t *tally) string {
	variables := slices.Sorted(maps.Keys(t.notOffered))
	if len(variables) == 0 {
		return ""
	}
	limit := maxVariables
	if v.Verbose {
		limit = len(variables)
	}
	return fmt.Sprintf("Not offered: %s. If tasks may have a value and send it anywhere, pass --env-allow %s.",
		names(variables, limit), allowArgument(variables))
}

func allowArgument(variables []string) string {
	if len(variables) > 1 {
		return "with its name"
	}
	return display.Printable(shell.Word(variables[0]))
}

// depths says which of the three depths the run went to, and names the flags for the others.
func (v View) depths() string {
	if len(v.Depths) == 0 || v.Summary.Found == 0 {
		return ""
	}
	var further []string
	if !v.wentTo(finding.DepthImages) {
		further = append(further, "--inspect to look inside images")
	}
	if !v.wentTo(finding.DepthTrial) {
		further = append(further, "--trial to run the tasks")
	}
	line := "Depths: " + strings.Join(v.Depths, ", ") + "."
	if len(further) > 0 {
		line += " Add " + strings.Join(further, ", ") + "."
	}
	return line
}

func (v View) wentTo(depth finding.Depth) bool { return slices.Contains(v.Depths, string(depth)) }

// trials says how the trials went.
func (v View) trials(t *tally) string {
	counts := t.trials
	if v.Summary.Found == 0 || !v.wentTo(finding.DepthTrial) && counts[notTried] == v.Summary.Found {
		return ""
	}
	parts := []string{fmt.Sprint(counts[passed], " ", passed), fmt.Sprint(counts[failed], " ", failed)}
	for _, verdict := range []trialVerdict{unsolved, undecided, notTried} {
		if counts[verdict] > 0 {
			parts = append(parts, fmt.Sprint(counts[verdict], " ", verdict))
		}
	}
	line := "Trials: " + strings.Join(parts, ", ") + "."
	remembered := 0
	for _, record := range v.Trials {
		if record.Remembered {
			remembered++
		}
	}
	if remembered > 0 {
		line += fmt.Sprintf(" For %s, an earlier pass is remembered and nothing ran; --refresh runs all.", display.Count(remembered, "task"))
	}
	return line
}

// takenOver says how many tasks the reports of --verdicts cover, and how many they do not.
func (t *tally) takenOver() string {
	covered, others := t.verdicts[prepare.Covered], t.verdicts[prepare.NotCovered]
	switch {
	case covered+others == 0:
		return ""
	case others == 0:
		return fmt.Sprintf("Verdicts: taken over for %s.", display.Count(covered, "task"))
	}
	return fmt.Sprintf("Verdicts: taken over for %s; %d not covered, being new, changed or not judged there.", display.Count(covered, "task"), others)
}

// countOf puts the number of tasks that have a rule's finding into a line, or returns "" if there is none.
func (t *tally) countOf(rule, format string) string {
	if t.withRule[rule] == 0 {
		return ""
	}
	return fmt.Sprintf(format, display.Count(t.withRule[rule], "task")) + " [" + rule + "]."
}
