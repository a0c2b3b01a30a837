// Package fix makes the repairs that keep a task's meaning. It edits a
// file's text, so that everything else stays byte for byte. A setting that only Gym
// needs goes in dataset.toml, so that the task keeps its digest and still runs in Harbor.
package fix

import (
	"context"
	"maps"
	"slices"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/published"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/plan"
)

// Fixer works out the repairs of a dataset's tasks, and writes nothing. It is safe for concurrent use.
type Fixer struct {
	shared  *plan.Shared
	config  configFile
	fetches published.Fetches
	scripts code.Cache
}

// New returns the Fixer of a run. It reads the dataset's root, so no task may be under way yet.
func New(shared *plan.Shared) *Fixer {
	return &Fixer{shared: shared, config: readConfigFile(shared.Dataset)}
}

// Result is what became of one task.
type Result struct {
	ID string
	// Changes are the edits to the task's own files, and Edited lists the findings that they fix.
	Changes []Change
	Edited  finding.List
	// Overrides are for dataset.toml, and Overridden lists the findings that they fix.
	Overrides  []dataset.Override
	Overridden finding.List
	// Remaining lists the repaired task's errors that its author must correct.
	Remaining finding.List
	// Rebuilt is set if a changed file lies in a folder that is built.
	Rebuilt bool
	// Withheld says why a repair that exists was not made, or is empty.
	Withheld string
}

// Repairable returns the findings of a task that `dataset fix --write` would fix.
func (x *Fixer) Repairable(t *plan.Planned, findings finding.List) map[*finding.Finding]bool {
	if x.shared.Dataset.ReadOnly != nil || !slices.ContainsFunc(findings, func(f *finding.Finding) bool { return f.Rule.Repair != "" }) {
		return nil
	}
	var inCompose map[place]*repair
	if hasOwnCompose(t.Checked) {
		inCompose = findRepairs(t.Checked)
	}
	crlf := x.crlfScripts(t, findings)
	repairable := map[*finding.Finding]bool{}
	for _, f := range findings {
		byEdit := inCompose[placeOf(f)] != nil || crlf[f] != "" || isBOM(t, f)
		repairable[f] = byEdit && x.editRefusal(t) == "" || len(t.OverridesFor(f)) > 0 && x.config.refusal(t.ID) == ""
	}
	return repairable
}

// editRefusal says why a task's own files may not be edited, or returns "".
func (x *Fixer) editRefusal(t *plan.Planned) string {
	switch {
	case x.shared.Dataset.ReadOnly != nil:
		return x.shared.Dataset.ReadOnly.Error()
	case x.fetches.Cover(t.Folder.Path):
		return "it was fetched, and Gym refuses a fetched dataset with an edited task; repair a copy from `gym dataset export --all`"
	}
	return ""
}

// Task returns a task's repairs. Each is made on the task as the earlier ones leave it, since one fault can hide others.
func (x *Fixer) Task(ctx context.Context, t *plan.Planned) Result {
	d := &draft{fixer: x, ctx: ctx, original: t, task: t, files: map[string][]byte{}, Result: Result{ID: t.ID}}
	if t.Folder != nil {
		d.removeBOM()
		d.repairCompose()
		d.repairLineEnds()
		if len(d.files) > 0 {
			d.Withheld = x.editRefusal(t)
		}
		if d.Withheld != "" {
			d.task, d.files, d.Edited = t, nil, nil
		}
		d.override()
	}
	return d.finish()
}

// draft is a task with the repairs that have been made so far.
type draft struct {
	Result
	fixer *Fixer
	ctx   context.Context
	// original is the task as it was read, and task the same with the edited files and the Overrides.
	original, task *plan.Planned
	// files holds the new content of each edited file, by its path in the task.
	files map[string][]byte
}

// replan takes the task through the stages again, with the edited files and these overrides.
func (d *draft) replan(overrides []dataset.Override) *plan.Planned {
	shared := d.fixer.shared
	entry := d.original.Entry
	entry.Open = func(context.Context, dataset.Entry) (*taskfs.Folder, *finding.Finding) {
		return d.original.Folder.Edited(maps.Clone(d.files)), nil
	}
	checked := plan.Check(plan.Load(shared, shared.Dataset.WithOverrides(d.ID, overrides).Load(d.ctx, entry, nil)))
	return plan.Plan(checked, plan.RecordedImages(checked))
}

// edit gives files a new content, and notes the findings that this fixes.
func (d *draft) edit(files map[string][]byte, fixed ...*finding.Finding) {
	maps.Copy(d.files, files)
	d.Edited = append(d.Edited, fixed...)
	d.task = d.replan(nil)
}

func (d *draft) repairCompose() {
	if raw, repaired := repairCompose(d.task); len(repaired) > 0 {
		d.edit(map[string][]byte{d.task.File.Path: raw}, repaired...)
	}
}

// override keeps each finding's overrides if they fix it, and do not add to the task's own errors.
func (d *draft) override() {
	for _, f := range d.task.Findings {
		more := d.task.OverridesFor(f)
		if len(more) == 0 {
			continue
		}
		if refusal := d.fixer.config.refusal(d.ID); refusal != "" {
			d.Withheld = refusal
			return
		}
		overrides := slices.Concat(d.Overrides, more)
		next := d.replan(overrides)
		stays := slices.ContainsFunc(next.Findings, func(other *finding.Finding) bool { return identify(other) == identify(f) })
		if !stays && len(ownErrors(next.Findings)) <= len(ownErrors(d.task.Findings)) {
			d.task, d.Overrides = next, overrides
			d.Overridden = append(d.Overridden, f)
		}
	}
}

func ownErrors(findings finding.List) finding.List {
	return slices.DeleteFunc(findings.Sorted(), func(f *finding.Finding) bool {
		return f.Severity != finding.Error || f.Owner() != finding.Task
	})
}

func (d *draft) finish() Result {
	for _, rel := range slices.Sorted(maps.Keys(d.files)) {
		before, _ := d.original.Folder.Bytes(rel) // the repair has read it
		d.Changes = append(d.Changes, Change{Path: d.task.Name(rel), Before: before, After: d.files[rel], scratch: d.task.Path})
		d.Rebuilt = d.Rebuilt || slices.ContainsFunc(d.task.Builds, func(b *build.Build) bool {
			_, isInContext := taskfs.Rel(b.Dir, rel)
			return isInContext
		})
	}
	d.Remaining = ownErrors(d.task.Findings)
	return d.Result
}
