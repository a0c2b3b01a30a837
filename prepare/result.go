package prepare

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/compose/group"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/fix"
	"github.com/gym-prepare/gym/internal/mcp"
	"github.com/gym-prepare/gym/internal/pipeline"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// guard gives a task that crashes a result that says so.
func (r *run) guard(index int, work func()) {
	entry := r.checker.Selected[index]
	if crash := pipeline.Guard(entry, work); crash != nil {
		r.tasks[index] = Task{ID: entry.ID, Path: entry.Path, Status: Skipped, Mode: string(pipeline.None), Images: []string{}, Findings: r.publish(finding.List{crash}, nil)}
	}
}

// finish runs the last stage, and keeps the task's result.
func (r *run) finish(index int, t *pipeline.Checked, found pipeline.Images) {
	planned := r.checker.Plan(t, found)
	findings := planned.Findings.Ignoring(r.ignored)
	result := Task{ID: t.ID, Path: t.Path, Status: Ready, Mode: string(t.Mode), Compose: t.Group, Images: append([]string{}, planned.Pulls...)}
	if t.Hash != "" {
		result.Digest = "sha256:" + t.Hash
	}
	if r.Purpose == Plan && !findings.Has(finding.Error) && !findings.Has(finding.Unchecked) {
		result.Plan, result.Extras = planOf(planned).JSON(r.Reveal), r.extras(t, &findings).JSON(r.Reveal)
	}
	if findings.Has(finding.Error) {
		result.Status = Skipped
	} else if findings.Has(finding.Unchecked) {
		result.Status = Unchecked
	}
	if slices.ContainsFunc(planned.Needs, func(need group.Need) bool { return need.Block.Provider == "" }) {
		r.unjudged.Store(true)
	}
	result.Findings = r.publish(findings, fix.Repairable(t, findings))
	r.tasks[index] = result
}

func planOf(planned *pipeline.Planned) *syntax.Node {
	if planned.Plan != nil {
		return planned.Plan.Node()
	}
	// A task that is not a group is one sandbox of its image.
	return syntax.NewMap(syntax.Entry("services", syntax.NewMap(syntax.Entry(compose.Main, syntax.NewMap(syntax.Entry("image", syntax.NewText(planned.MainImage)))))))
}

func (r *run) extras(t *pipeline.Checked, findings *finding.List) *syntax.Node {
	servers := syntax.NewList()
	for _, server := range mcp.Merge(t.Settings.Environment.MCPServers, r.checker.Deployment.Overlay.MCPServers) {
		servers.Items = append(servers.Items, server.Node())
	}
	instruction, err := t.Folder.Text(t.InstructionPath(), t.Name(t.InstructionPath()))
	if err != nil {
		// Gym has no limit on an instruction, so the task is still ready.
		findings.AddReadError(finding.TaskUnreadable, t.Name(t.InstructionPath()), err).WithSeverity(finding.Warning)
		return syntax.NewMap(syntax.Entry("mcp_servers", servers))
	}
	prompt := instruction.Text
	if r.checker.Prompt != nil {
		var failure *finding.Finding
		if prompt, failure = r.checker.Prompt.Render(prompt); failure != nil {
			*findings = append(*findings, failure)
		}
	}
	return syntax.NewMap(syntax.Entry("mcp_servers", servers), syntax.Entry("prompt", syntax.NewText(prompt)))
}

// publish copies findings out of the files that they point into, which can then be freed.
func (r *run) publish(findings finding.List, repairable map[*finding.Finding]bool) []Finding {
	published := make([]Finding, len(findings))
	for i, f := range findings {
		published[i] = Finding{
			Rule: f.Rule.ID, Severity: Severity(f.Severity), Owner: string(f.Owner()), Service: f.Service,
			Line: f.Pos.Line, Column: f.Pos.Column, Message: r.portable(f.Message), Fix: r.portable(f.Remedy) + f.Pos.InvisibleCause(), Repairable: repairable[f],
		}
		if file := f.Pos.File; file != nil {
			published[i].File, published[i].Source = r.fromRoot(file), file.Quote(f.Pos.Line)
		}
	}
	return published
}

// portable takes the dataset's own place out of a text, where ${CONTEXT_DIR} put
// it. A checkout elsewhere then gives the same report.
func (r *run) portable(text string) string {
	return strings.ReplaceAll(text, `"`+r.checker.Dataset.Root+"/", `"`)
}

// fromRoot returns a file's path from the dataset's root. The operator's files are named from the working directory.
func (r *run) fromRoot(file *source.File) string {
	if file.Deployment {
		if path, err := taskfs.Real(file.Name); err == nil {
			rel, _ := filepath.Rel(r.checker.Dataset.Root, path) // both are absolute
			return rel
		}
	}
	return file.Name
}

func (r *run) report() *Report {
	findings := r.checker.Findings
	if r.unjudged.Load() {
		findings.Add(finding.ProviderUnknown, source.Pos{}, "no sandbox provider is named, so what the groups need of one is not checked").
			Fix("pass --sandbox opensandbox, with your deployment's --config")
	}
	report := &Report{
		Format: Format, Dataset: r.checker.Dataset.Name, Root: r.checker.Dataset.Root, Tasks: r.tasks,
		Findings: r.publish(findings.Ignoring(r.ignored).Sorted(), nil), Summary: Summary{Found: len(r.tasks)},
	}
	for _, task := range r.tasks {
		switch task.Status {
		case Ready:
			report.Summary.Ready++
		case Skipped:
			report.Summary.Skipped++
		case Unchecked:
			report.Summary.Unchecked++
		}
	}
	for _, move := range r.resolver.Moves() {
		report.Pins = append(report.Pins, Pin{move.Key, move.Old, move.New})
	}
	slices.SortFunc(report.Pins, func(a, b Pin) int { return cmp.Compare(a.Reference, b.Reference) })
	if report.Pins = slices.Compact(report.Pins); r.Baseline != nil {
		report.compare(r.Baseline, r.checker.Dataset.Has, r.ran)
	}
	return report
}
