package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/prepare"
)

// coverage returns the lines that say how far the run looked, and what it saw that is no fault.
func (v View) coverage() []string {
	lines := []string{v.notLookedAt(), v.depths(), v.trials(), v.replays()}
	return slices.DeleteFunc(lines, func(line string) bool { return line == "" })
}

// isNotAsked reports whether a finding only says that the command or its flags ruled something out.
func isNotAsked(f prepare.Finding) bool { return f.Cause == string(finding.NotAsked) }

// notLookedAt sums up in one line what --offline, --no-build or an audit left out.
func (v View) notLookedAt() string {
	var parts []string
	for _, c := range v.causes(isNotAsked) {
		what := c.rule
		switch c.rule {
		case finding.BuildNeeded.ID:
			what = "images yet to be built"
		case finding.ImageUnreachable.ID:
			what = "images that need a registry"
		}
		parts = append(parts, what+" in "+c.reach())
	}
	switch {
	case len(parts) == 0:
		return ""
	case v.Verbose:
		return "Not looked at: " + strings.Join(parts, ", ") + "."
	}
	return "Not looked at: " + strings.Join(parts, ", ") + " (-v lists them)."
}

// depths says which of the three depths the run went to, and names the flags for the others.
func (v View) depths() string {
	if len(v.Depths) == 0 || len(v.Tasks) == 0 {
		return ""
	}
	var further []string
	if !slices.Contains(v.Depths, "images") {
		further = append(further, "--inspect to look inside images")
	}
	if !slices.Contains(v.Depths, "trial") {
		further = append(further, "--trial to run the tasks")
	}
	line := "Depths: " + strings.Join(v.Depths, ", ") + "."
	if len(further) > 0 {
		line += " Add " + strings.Join(further, ", ") + "."
	}
	return line
}

// trials says how the trials went.
func (v View) trials() string {
	if !slices.Contains(v.Depths, "trial") || len(v.Tasks) == 0 {
		return ""
	}
	counts := map[trialVerdict]int{}
	for _, task := range v.Tasks {
		counts[verdictOn(task)]++
	}
	parts := []string{fmt.Sprint(counts[passed], " ", passed), fmt.Sprint(counts[failed], " ", failed)}
	for _, verdict := range []trialVerdict{unsolved, undecided, notTried} {
		if counts[verdict] > 0 {
			parts = append(parts, fmt.Sprint(counts[verdict], " ", verdict))
		}
	}
	return "Trials: " + strings.Join(parts, ", ") + "."
}

// trialVerdict is how a task's trial went, in the words of the summary.
type trialVerdict string

const (
	passed    trialVerdict = "passed"
	failed    trialVerdict = "failed"
	unsolved  trialVerdict = "ran with no solution"
	undecided trialVerdict = "got no verdict"
	notTried  trialVerdict = "not tried"
)

func verdictOn(task prepare.Task) trialVerdict {
	hasTrialFinding := func(severity finding.Severity) bool {
		return slices.ContainsFunc(task.Findings, func(f prepare.Finding) bool {
			// The rule's own severity counts, since a trial that --ignore excuses has still failed.
			rule := finding.Lookup(f.Rule)
			return rule.Stage == finding.InTrial && rule.Severity == severity
		})
	}
	switch {
	case hasTrialFinding(finding.Error):
		return failed
	case hasTrialFinding(finding.Unchecked):
		return undecided
	case task.Trial == nil:
		return notTried
	case task.Trial.Reward == nil:
		return unsolved
	}
	return passed
}

// replays counts the tasks that spend the start of every episode on their Dockerfile's RUN lines.
func (v View) replays() string {
	isReplay := func(f prepare.Finding) bool { return f.Rule == finding.DockerfileReplay.ID }
	tasks := 0
	for _, task := range v.Tasks {
		if slices.ContainsFunc(task.Findings, isReplay) {
			tasks++
		}
	}
	if tasks == 0 {
		return ""
	}
	return fmt.Sprintf("Slow to start: every episode of %s installs, downloads or compiles [dockerfile-replay].",
		display.Count(tasks, "task"))
}
