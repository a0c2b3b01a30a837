package prepare

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gym-prepare/gym/internal/finding"
)

// verdicts holds the saved reports of --verdicts, the earliest first.
type verdicts []*Report

// readVerdicts takes reports, and output folders with all that they hold.
func readVerdicts(ctx context.Context, o *Options) (verdicts, error) {
	var paths []string
	for _, path := range o.Verdicts {
		path, _ = o.Config.Env.ExpandHome(path)
		earlier := filepath.Join(path, EarlierFile)
		if _, err := os.Stat(earlier); err == nil {
			paths = append(paths, earlier)
		}
		paths = append(paths, path)
	}
	var reports verdicts
	for _, path := range paths {
		report, err := ReadReport(ctx, path)
		if err != nil {
			return nil, fmt.Errorf("--verdicts: %w", err)
		}
		reports = append(reports, report)
	}
	return reports, nil
}

func (v verdicts) err() (err error) {
	for _, report := range v {
		err = cmp.Or(err, report.Err())
	}
	return err
}

// savedTask is a task as a report has it, with the depths to which that run went.
type savedTask struct {
	Task
	depths []string
}

// of returns what the reports say of a task whose digest and images are as they were, the latest first.
func (v verdicts) of(today Task) []savedTask {
	var same []savedTask
	for _, report := range slices.Backward(v) {
		saved, found := report.Lookup(today.ID)
		// An image that today's run did not build is not listed, and so cannot differ.
		isNew := func(image string) bool { return !slices.Contains(saved.Images, image) }
		if found && today.Digest != "" && saved.Digest == today.Digest && !slices.ContainsFunc(today.Images, isNew) {
			same = append(same, savedTask{saved, report.Depths})
		}
	}
	return same
}

// carryOver adds to a task what saved reports found at the depths that this run did not go to. For each depth, the
// latest report that has a verdict wins. This run's policy applies to its findings.
func (v verdicts) carryOver(task *Task, depths []string, policy finding.Policy) {
	if len(v) == 0 {
		return
	}
	today := savedTask{*task, depths}
	saved := v.of(*task)
	var carried []Finding
	var judged, failed, missed bool
	for _, depth := range []finding.Depth{finding.DepthImages, finding.DepthTrial} {
		latest := slices.IndexFunc(saved, func(s savedTask) bool { return s.hasVerdict(depth) })
		if latest < 0 {
			missed = missed || slices.ContainsFunc(saved, func(s savedTask) bool { return s.wentTo(depth) })
			continue
		}
		found := saved[latest].findingsAt(depth)
		judged = true
		failed = failed || statusOf(found) == Skipped
		if today.hasVerdict(depth) {
			continue
		}
		carried = append(carried, found...)
		if depth == finding.DepthTrial {
			task.Trial = saved[latest].Trial
		}
	}
	task.Verdicts = NotCovered
	switch {
	case failed || !missed && (judged || slices.ContainsFunc(saved, savedTask.wasCovered)):
		task.Verdicts = Covered
	case len(saved) > 0 && (task.Family == "" || len(depths) == 1): // otherwise this run's own sample decides
		carried = append(carried, saved[0].suspicions()...)
	}
	for _, f := range carried {
		// These belong to the other run's output folder and baseline.
		f.Log = ""
		f.Known = false
		f.reweigh(task.ID, policy)
		if f.Severity != finding.Dropped {
			task.Findings = append(task.Findings, f)
		}
	}
	task.Status = statusOf(task.Findings)
}

// reweigh gives a saved finding the severity that it has under another policy.
func (f *Finding) reweigh(task string, policy finding.Policy) {
	rule := finding.Lookup(f.Rule)
	if rule == nil {
		return
	}
	base := cmp.Or(f.BaseSeverity, f.Severity)
	f.Severity = policy.Severity(task, rule, base)
	f.BaseSeverity = ""
	if f.Severity != base {
		f.BaseSeverity = base
	}
}

func (s savedTask) wentTo(depth finding.Depth) bool { return slices.Contains(s.depths, string(depth)) }

// wasCovered reports whether the saved run had itself taken over a verdict.
func (s savedTask) wasCovered() bool { return s.Verdicts == Covered }

// hasVerdict reports whether one of the deeper checks judged the task.
func (s savedTask) hasVerdict(depth finding.Depth) bool {
	found := s.findingsAt(depth)
	// An inspection is also incomplete if an image was not built or not found.
	isOpen := func(f Finding) bool {
		return f.Severity == finding.Unchecked && (depthOf(f) == finding.DepthTrial) == (depth == finding.DepthTrial)
	}
	switch {
	case statusOf(found) == Skipped:
		return true
	case slices.ContainsFunc(s.Findings, isOpen):
		return false
	case depth == finding.DepthTrial:
		return s.Trial != nil
	}
	return len(found) > 0 || s.wentTo(depth) && (s.Family == "" || s.Sampled)
}

// findingsAt returns the errors, warnings and notes that one of the deeper checks gave the task.
func (s savedTask) findingsAt(depth finding.Depth) []Finding {
	return slices.DeleteFunc(slices.Clone(s.Findings), func(f Finding) bool {
		return f.Severity == finding.Unchecked || depthOf(f) != depth
	})
}

// suspicions returns the task's family-suspect warnings, which came from other tasks of its family.
func (s savedTask) suspicions() []Finding {
	return slices.DeleteFunc(slices.Clone(s.Findings), func(f Finding) bool { return f.Rule != finding.FamilySuspect.ID })
}

// depthOf returns the check that made a finding. Reports of version 0.2 lack the field, so it is then derived from the rule.
func depthOf(f Finding) finding.Depth {
	rule := finding.Lookup(f.Rule)
	switch {
	case f.Depth != "" || rule == nil:
		return f.Depth
	case rule.Stage == finding.InImages:
		return finding.DepthImages
	case rule.Stage == finding.InTrial:
		return finding.DepthTrial
	}
	return finding.DepthFiles
}
