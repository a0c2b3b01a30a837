package dataset

import (
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax"
)

// This file holds the rules on what Harbor and Gym both load, and then treat differently.

var harborName = lazyregexp.New(`^[A-Za-z0-9][A-Za-z0-9._-]*/[A-Za-z0-9][A-Za-z0-9._-]*$`)

// taskName reads the name in the [task] table, which Harbor requires if the table is there.
func (t table) taskName() string {
	const fix = `write name = "ORG/NAME", with letters, digits, ".", "_" and "-" in each part`
	switch name := t.Get("name"); {
	case t.Node == nil:
	case name == nil:
		t.findings.Add(finding.TaskName, t.Pos, "[task] has no name, so Harbor drops the task").Fix(fix)
	case !name.Is(syntax.String) || !harborName.MatchString(name.Value()) || strings.Contains(name.Value(), ".."):
		t.findings.Add(finding.TaskName, name.Pos, "task.name %q is not ORG/NAME, so Harbor drops the task", name).Fix(fix)
	}
	return t.Get("name").Value()
}

func (t *Task) checkSetupFiles() {
	if len(t.Folder.FilesBelow("setup_files")) > 0 {
		t.Findings.Add(finding.TaskSetupFiles, t.At("setup_files"), "Gym does not upload setup_files/, so the agent will not find it").
			Fix("move it into environment/, and COPY it in the Dockerfile or bind it in the Compose file")
	}
}

// checkUnusedDockerfile reports a verifier that runs the agent's image, although the task has a Dockerfile for it.
func (t *Task) checkUnusedDockerfile(verifier Verifier) {
	if t.Settings.EnvironmentOf(verifier) == &t.Settings.Environment && t.Folder.IsFile("tests/Dockerfile") {
		t.Findings.Add(finding.VerifierDockerfileUnused, t.At("tests/Dockerfile"),
			"Gym does not build this file: the separate verifier inherits the docker_image of [environment]").
			Fix("add a [verifier.environment] table without docker_image to have it built; that table inherits no size or env")
	}
}

func (t *Task) checkVerifierSize() {
	missing := t.Settings.missingVerifierSize()
	if len(missing) == 0 {
		return
	}
	var lines []string
	for _, each := range missing {
		lines = append(lines, each.String())
	}
	t.Findings.Add(finding.VerifierUnsized, t.Settings.Verifier.Pos,
		"[verifier.environment] gives no size, so the verifier gets %d CPU and %d MB, less than [environment] asks for",
		episode.DefaultCPUs, episode.DefaultMemoryMB).
		Fix("write %s there, or the size that it needs", strings.Join(lines, " and "))
}

// missingVerifierSize returns what an unsized [verifier.environment] needs to be as large as [environment].
func (s *Settings) missingVerifierSize() []Override {
	own := s.Verifier.Environment
	if own == nil || own.Size.CPUs.Value != 0 || own.Size.MemoryMB.Value != 0 {
		return nil
	}
	if len(s.Steps) > 0 && !slices.ContainsFunc(s.Steps, Step.usesTaskVerifierEnvironment) {
		return nil
	}
	var missing []Override
	// The dataset's multiplier will scale what is written here too.
	if s.Environment.Size.CPUs.Value > episode.DefaultCPUs {
		missing = append(missing, Override{verifierEnvironment, "cpus", syntax.NewInt(int64(s.unscaled.CPUs.Value))})
	}
	if s.Environment.Size.MemoryMB.Value > episode.DefaultMemoryMB {
		missing = append(missing, Override{verifierEnvironment, "memory_mb", syntax.NewInt(int64(s.unscaled.MemoryMB.Value))})
	}
	return missing
}
