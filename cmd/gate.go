package cmd

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/report"
	"github.com/gym-prepare/gym/prepare"
)

// This file decides whether an evaluation may go on, and with which tasks.

// isEvaluated reports whether a task goes to Gym. It must have no error. It may be unchecked only because --inspect or
// --trial can never judge it here, or because --sample left out its build.
func isEvaluated(task prepare.Task) bool {
	return !slices.ContainsFunc(task.Findings, func(f prepare.Finding) bool {
		return f.Severity == finding.Error || f.Severity == finding.Unchecked && !isUnjudgeable(f) && !isNotSampled(f)
	})
}

func isUnjudgeable(f prepare.Finding) bool { return f.Cause == string(finding.Unjudgeable) }

func isNotSampled(f prepare.Finding) bool { return f.Cause == string(finding.NotSampled) }

// hitOutage reports whether a task is left out only because a service did not answer.
// An image that --offline kept us from reading counts as an outage, as its task may be sound too.
func hitOutage(task prepare.Task) bool {
	return task.Status == prepare.Unchecked && slices.ContainsFunc(task.Findings, func(f prepare.Finding) bool {
		return f.Cause == string(finding.Outage) || f.Rule == finding.ImageUnreachable.ID && !isUnjudgeable(f)
	})
}

// needsTrust reports whether a task is left out only because --env-allow or --trust is missing.
func needsTrust(task prepare.Task) bool {
	return task.Status == prepare.Unchecked && slices.ContainsFunc(task.Findings, func(f prepare.Finding) bool { return f.NeedsTrust })
}

// refusesDataset reports whether a report has an error for which Gym would run none of the tasks.
func refusesDataset(view report.View) bool {
	for task, f := range view.All {
		if f.Severity == finding.Error && (task == "" || f.Rule == finding.DatasetDigest.ID) {
			return true
		}
	}
	return false
}

// gate returns the number of tasks that stay in, or why the evaluation or the export must not go on.
func gate(a *app, view report.View, skipUnloadable bool, stays func(prepare.Task) bool) (int, error) {
	var evaluated, unjudged, outages, untrusted int
	warned := slices.ContainsFunc(view.Findings, view.Fails)
	for task := range view.EachTask {
		switch {
		case hitOutage(task):
			outages++
		case needsTrust(task):
			untrusted++
		case stays(task):
			evaluated++
			warned = warned || slices.ContainsFunc(task.Findings, view.Fails)
			if slices.ContainsFunc(task.Findings, isUnjudgeable) {
				unjudged++
			}
		}
	}
	leftOut := view.Summary.Found - evaluated
	switch {
	case leftOut > 0 && !skipUnloadable:
		remedy := "correct that, or pass --skip-unloadable to go on with the rest"
		if outages == leftOut {
			remedy = "run again with the registries, builder, engine or cluster in reach; --skip-unloadable does not cover an outage"
		} else if untrusted == leftOut {
			remedy = "pass the --env-allow or --trust that the findings name; --skip-unloadable does not cover that"
		}
		return 0, fmt.Errorf("%s of %d would be left out; %s", display.Count(leftOut, "task"), view.Summary.Found, remedy)
	case outages > 0:
		a.sayError(fmt.Errorf("for %s, a registry, builder, engine or cluster gave no answer, and that must not change "+
			"which tasks are evaluated; run again with it in reach, or use --exclude-tasks", display.Count(outages, "task")))
		return 0, exitUnchecked
	case untrusted > 0:
		a.sayError(fmt.Errorf("for %s, only --env-allow or --trust is lacking, and that must not change "+
			"which tasks are evaluated; pass what the findings name, or use --exclude-tasks", display.Count(untrusted, "task")))
		return 0, exitUnchecked
	case refusesDataset(view):
		return 0, errors.New("leaving tasks out does not help: Gym refuses this dataset as a whole")
	case evaluated == 0:
		return 0, errors.New("no task is ready")
	case warned:
		a.sayError(errors.New("there are warnings, and --strict is set"))
		return 0, exitSkipped
	}
	if unjudged > 0 {
		a.console.say(fmt.Sprintf("The set keeps %s that --inspect or --trial cannot judge here.",
			display.Count(unjudged, "task")))
	}
	return evaluated, nil
}
