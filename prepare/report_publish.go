package prepare

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/fix"
	"github.com/gym-prepare/gym/internal/image"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// publisher turns the driver's results into the report's types. It copies what
// it needs out of the tasks' files, which can then be freed.
type publisher struct {
	// root is the dataset's, where the report's paths start.
	root string
}

func (p publisher) task(result *Result) Task {
	task := Task{
		ID:      result.ID,
		Path:    result.Path,
		Mode:    string(result.Mode),
		Compose: result.Group,
		Images:  append([]string{}, result.Pulls...),
	}
	if result.Hash != "" {
		task.Digest = "sha256:" + result.Hash
	}
	if e := result.Episode; e != nil && !e.GroupUnknown {
		task.Resources = resourcesOf(e)
	}
	task.Trial = result.Trial
	findings := result.Findings
	task.Status = statusOf(findings)
	task.Findings = p.findings(findings, fix.Repairable(result.Checked, findings))
	return task
}

func resourcesOf(e *episode.Episode) *Resources {
	total := episode.ResourcesOf(e.Sandboxes...)
	return &Resources{
		Sandboxes: total.Sandboxes,
		CPUs:      total.CPUs,
		MemoryMB:  int64(total.MemoryMB),
		StorageMB: int64(total.StorageMB),
		GPUs:      int64(total.GPUs),
	}
}

func statusOf(findings finding.List) Status {
	switch {
	case findings.Has(finding.Error):
		return Skipped
	case findings.Has(finding.Unchecked):
		return Unchecked
	}
	return Ready
}

func (p publisher) findings(findings finding.List, repairable map[*finding.Finding]bool) []Finding {
	published := make([]Finding, len(findings))
	for i, f := range findings {
		published[i] = Finding{
			Rule:       f.Rule.ID,
			Severity:   f.Severity,
			Owner:      string(f.Owner()),
			Service:    f.Service,
			Line:       f.Pos.Line,
			Column:     f.Pos.Column,
			Message:    p.portable(f.Message),
			Fix:        p.portable(f.Remedy) + f.Pos.InvisibleCause(),
			Detail:     f.Detail,
			Cause:      string(f.Cause),
			NeedsTrust: f.NeedsTrust,
			Depth:      f.Depth,
			Log:        f.Log,
			Repairable: repairable[f],
		}
		if file := f.Pos.File; file != nil {
			published[i].File = p.fromRoot(file)
			published[i].Source = file.Quote(f.Pos.Line)
		}
	}
	return published
}

// portable takes the dataset's own place out of a text, where ${CONTEXT_DIR} put
// it. A checkout elsewhere then gives the same report.
func (p publisher) portable(text string) string {
	return strings.ReplaceAll(text, `"`+p.root+"/", `"`)
}

// fromRoot returns a file's path from the dataset's root. The operator's files are named from the working directory.
func (p publisher) fromRoot(file *source.File) string {
	if !file.Deployment {
		return file.Name
	}
	path, err := taskfs.Real(file.Name)
	if err != nil {
		return file.Name
	}
	rel, _ := filepath.Rel(p.root, path) // both are absolute
	return rel
}

func pinsOf(moves []image.Move) []Pin {
	var pins []Pin
	for _, move := range moves {
		pins = append(pins, Pin{move.Key, move.Old, move.New})
	}
	slices.SortFunc(pins, func(a, b Pin) int { return cmp.Compare(a.Reference, b.Reference) })
	return slices.Compact(pins)
}
