package plan

import (
	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
)

// This file has the rule on Compose files under the names that only Gym reads.

func (t *Checked) misnamedFiles() (findings finding.List) {
	for _, name := range compose.FallbackNames() {
		rel := compose.Dir + "/" + name
		if t.Folder.Kind(rel) != taskfs.Missing {
			findings.Add(finding.ComposeFileName, t.At(rel), "Harbor ignores %s, and Gym reads it only as a last resort", name).
				Fix("name the task's one Compose file %s", compose.FileName)
		}
	}
	return findings
}

// exerciseFiles reports the files that the Dockerfile copies in for the agent, but that Gym would take for the task's Compose file.
func (t *Checked) exerciseFiles() (findings finding.List) {
	for _, name := range compose.FallbackNames() {
		rel := compose.Dir + "/" + name
		if t.Folder.Kind(rel) == taskfs.Missing || !t.isExercise(name) {
			continue
		}
		f := findings.Add(finding.ComposeFileName, t.At(rel),
			"the Dockerfile copies %s in, but Gym takes a file of that name for the task's own Compose file", name).
			Fix("move it to a subfolder of %s/, and copy it from there; the task's own file, if it needs one, is %s", compose.Dir, compose.FileName)
		if len(t.builtServices) > 0 || t.exercise != nil && t.exercise.Path == rel && t.refusesExercise() {
			f.WithSeverity(finding.Error)
		}
	}
	return findings
}

// refusesExercise reports whether Gym would leave the task out for reading its exercise as its Compose file.
func (t *Checked) refusesExercise() bool {
	asGymSeesIt := *t.Loaded
	asGymSeesIt.File = t.exercise
	v := (&Checked{Loaded: &asGymSeesIt, unpinnedImage: t.unpinnedImage}).view(t.shared.Mode.AtSeed)
	return v.group == nil || v.findings.Has(finding.Error)
}
