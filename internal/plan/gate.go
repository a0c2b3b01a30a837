package plan

import (
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/shell"
	"github.com/gym-prepare/gym/internal/syntax"
)

// This file is the gate for the values of process variables. A value leaves this process
// in an image's name, a build, a sandbox or an evaluation, and only if the user has offered it.
//
// A value is noted where it enters a task, since a check of where it ends up could miss a field
// that is added later. What the gate refuses is never handed to a later stage.

// gateImageName returns why no registry may be asked for an image, or nil.
func gateImageName(name *syntax.Node) *finding.Finding {
	for _, secret := range name.Text.Secrets() {
		// The user's overlay may name any variable itself, but a task must not slip one into it.
		if !name.Pos.File.IsUsers() || !strings.Contains(name.Raw, secret) {
			return finding.New(finding.VariableSecretInImage, name.Pos,
				"an image's name draws on %s, which looks like a credential and would be sent to a registry", secret).
				Fix("remove it; if it is no secret, pass --env-allow %s", secret)
		}
	}
	if names := name.Text.Withheld(); len(names) > 0 {
		return notOffered(compose.Use{Name: names[0], Pos: name.Pos}, "an image's name", names[1:]...)
	}
	return nil
}

// gateBuilds takes away the task's builds if they would take a value that is not offered.
func (t *Checked) gateBuilds(uses compose.Uses) {
	if len(uses) == 0 {
		return
	}
	t.Builds = nil
	isSecret := func(f *finding.Finding) bool { return f.Rule == finding.VariableSecretInImage }
	if !slices.ContainsFunc(t.Findings, isSecret) {
		t.refuse(uses, "a build")
	}
}

// gateEpisode leaves the task unchecked, and so untried, if its episode would take a value that is not offered.
func (t *Checked) gateEpisode(uses compose.Uses) {
	switch {
	case t.shared.Tries:
		t.refuse(uses, "a sandbox")
	case t.shared.Mode.Handover:
		t.refuse(uses, "the evaluation")
	}
}

// refuse reports each variable that the task has no such finding for yet.
func (t *Checked) refuse(uses compose.Uses, destination string) {
	for _, use := range uses {
		if !slices.ContainsFunc(t.Findings, func(f *finding.Finding) bool { return slices.Contains(f.Variables, use.Name) }) {
			t.Findings = append(t.Findings, notOffered(use, destination))
		}
	}
}

func notOffered(use compose.Use, destination string, more ...string) *finding.Finding {
	names := append([]string{use.Name}, more...)
	listed := strings.Join(names, ", ")
	f := finding.New(finding.VariableNotOffered, use.Pos,
		"the task would take %s from your environment into %s, and you have not offered that", listed, destination).
		Fix(`if the task may have it, pass --env-allow %s, or add "env-allow: [%s]" to settings.yaml`,
			display.Whole(shell.Word(strings.Join(names, ","))), listed)
	f.Variables = names
	return f.ForWantOfTrust()
}
