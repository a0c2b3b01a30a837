package report

import (
	"slices"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/prepare"
)

// tally is what the formats need to know of all tasks. One pass makes it, and it does not change after that.
type tally struct {
	// causes holds every finding. listed holds those that View.lists accepts, and shown those that View.shows accepts.
	causes, listed, shown []*cause
	// fresh and known count the findings, other than notes, that the baseline lacks and has.
	fresh, known int
	// failing counts the tasks that fail the run, and excused those that are not ready but do not fail it.
	failing, excused  int
	readyWithWarnings int
	// withRule counts the tasks that have a finding of each rule.
	withRule map[string]int
	// passedOver is withRule for only the findings that say what the run did not look at.
	passedOver map[string]int
	// notOffered holds the names of the variables that tasks need to be offered.
	notOffered map[string]bool
	// repairable counts the tasks whose own errors all have a repair, and partlyRepairable those with any repair.
	repairable, partlyRepairable      int
	solutionRewards, untouchedRewards map[rewardRange]int
	trials                            map[trialVerdict]int
	verdicts                          map[prepare.Coverage]int
	families                          map[string]*family
}

func newTally(v View) *tally {
	t := &tally{
		withRule:         map[string]int{},
		passedOver:       map[string]int{},
		notOffered:       map[string]bool{},
		solutionRewards:  map[rewardRange]int{},
		untouchedRewards: map[rewardRange]int{},
		trials:           map[trialVerdict]int{},
		verdicts:         map[prepare.Coverage]int{},
		families:         map[string]*family{},
	}
	// A baseline can hide some findings of a cause, so the shown ones are then folded separately. Otherwise whole causes are filtered.
	all, shown := newFold(!v.Verbose), newFold(!v.Verbose)
	for index := int32(wholeRun); int(index) < v.Summary.Found; index++ {
		task := v.task(index).Task
		for i, f := range task.Findings {
			at := ref{task: index, finding: int32(i), known: f.Known}
			all.add(at, f)
			if v.Changes != nil && v.shows(kindOf(f), f.Known) {
				shown.add(at, f)
			}
		}
		t.addFindings(task.Findings)
		if index != wholeRun {
			t.addTask(task, slices.ContainsFunc(task.Findings, v.Fails))
		}
	}
	t.causes, t.shown = all.sorted(), shown.sorted()
	if v.Changes == nil {
		t.shown = slices.DeleteFunc(slices.Clone(t.causes), func(c *cause) bool { return !v.shows(c.kind, false) })
	}
	t.listed = slices.DeleteFunc(slices.Clone(t.causes), func(c *cause) bool { return !v.lists(c.kind) })
	return t
}

func (t *tally) addTask(task prepare.Task, fails bool) {
	switch {
	case fails:
		t.failing++
	case task.Status != prepare.Ready:
		t.excused++
	}
	isWarning := func(f prepare.Finding) bool { return f.Severity == finding.Warning }
	if task.Status == prepare.Ready && slices.ContainsFunc(task.Findings, isWarning) {
		t.readyWithWarnings++
	}
	countRules(t.withRule, task, func(prepare.Finding) bool { return true })
	countRules(t.passedOver, task, func(f prepare.Finding) bool { return kindOf(f).isPassedOver() })
	t.addRepairs(task)
	if task.Trial != nil {
		t.addRewards(task.Trial)
	}
	t.trials[verdictOn(task)]++
	t.verdicts[task.Verdicts]++
	if task.Family != "" {
		if t.families[task.Family] == nil {
			t.families[task.Family] = &family{name: task.Family, example: task.ID}
		}
		t.families[task.Family].add(task)
	}
}

func (t *tally) addFindings(findings []prepare.Finding) {
	for _, f := range findings {
		switch {
		case f.Severity == finding.Note:
		case f.Known:
			t.known++
		default:
			t.fresh++
		}
		for _, name := range f.Variables {
			t.notOffered[name] = true
		}
	}
}

// countRules counts a task once for each rule of its findings that match.
func countRules(counts map[string]int, task prepare.Task, match func(prepare.Finding) bool) {
	var counted []string
	for _, f := range task.Findings {
		if match(f) && !slices.Contains(counted, f.Rule) {
			counted = append(counted, f.Rule)
			counts[f.Rule]++
		}
	}
}

func (t *tally) addRepairs(task prepare.Task) {
	if !slices.ContainsFunc(task.Findings, func(f prepare.Finding) bool { return f.Repairable && !f.Known }) {
		return
	}
	t.partlyRepairable++
	needsPerson := slices.ContainsFunc(task.Findings, func(f prepare.Finding) bool {
		return f.Severity == finding.Error && f.Owner == string(finding.Task) && !f.Repairable
	})
	if !needsPerson {
		t.repairable++
	}
}

func (t *tally) addRewards(trial *prepare.Trial) {
	if trial.Reward != nil {
		t.solutionRewards[rangeOf(*trial.Reward)]++
	}
	if trial.Untouched != nil {
		t.untouchedRewards[rangeOf(*trial.Untouched)]++
	}
}

// rewardRange is a bar of the chart of rewards.
type rewardRange string

const (
	zeroReward rewardRange = "0"
	fullReward rewardRange = "1"
)

var rewardRanges = []rewardRange{"above 1", fullReward, "0.75 to 1", "0.5 to 0.75", "0.25 to 0.5", "0 to 0.25", zeroReward, "below 0"}

func rangeOf(reward float64) rewardRange {
	reaches := []bool{reward > 1, reward == 1, reward >= 0.75, reward >= 0.5, reward >= 0.25, reward > 0, reward == 0, true}
	return rewardRanges[slices.Index(reaches, true)]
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
			return rule != nil && rule.Stage == finding.InTrial && rule.Severity == severity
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
