package plan

import (
	"slices"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/mcp"
	"github.com/gym-prepare/gym/internal/syntax"
)

// This file gives the two documents that `gym task plan` prints for a ready task.

// Document returns the task's sandboxes in the form of a Compose file.
func (t *Planned) Document() *syntax.Node {
	var document *syntax.Node
	if t.Plan != nil {
		document = t.Plan.Node()
	} else {
		main := syntax.NewMap(syntax.Entry("image", syntax.NewString(t.Episode.Main().Image.Reference.Text)))
		document = syntax.NewMap(syntax.Entry("services", syntax.NewMap(syntax.Entry(compose.Main, main))))
	}
	// The tree is new, and so may be changed.
	services := document.Get("services").Pairs
	for i, service := range services {
		if image := t.Episode.Sandbox(service.Key).Image; image.Built && image.Reference.Unknown {
			services[i].Value = service.Value.Without("image")
			services[i].Value.Pairs = slices.Insert(services[i].Value.Pairs, 0, syntax.Entry("image", syntax.NewText("<not built yet>")))
		}
	}
	return document
}

// Extras returns the task's tool servers and its first prompt. If there can be no prompt, a finding says why.
func (t *Planned) Extras() (*syntax.Node, finding.List) {
	servers := syntax.NewList()
	for _, server := range mcp.Merge(t.Settings.Environment.MCPServers, t.shared.Deployment.Overlay.MCPServers) {
		servers.Items = append(servers.Items, server.Node())
	}
	extras := syntax.NewMap(syntax.Entry("mcp_servers", servers))

	var findings finding.List
	rel := t.Episode.Steps[0].Instruction
	instruction, err := t.Folder.Text(rel, t.Name(rel))
	if err != nil {
		// Gym has no limit on an instruction, so the task is still ready.
		findings.AddReadError(finding.TaskUnreadable, t.Name(rel), err).WithSeverity(finding.Warning)
		return extras, findings
	}
	prompt := instruction.Text
	if t.shared.prompt != nil {
		var failure *finding.Finding
		prompt, failure = t.shared.prompt.Render(prompt)
		if failure != nil {
			return extras, finding.List{failure}
		}
	}
	return extras.With(syntax.Entry("prompt", syntax.NewText(prompt))), nil
}
