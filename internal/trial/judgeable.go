package trial

import (
	"context"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
)

// checkJudgeable returns an *unjudgeable if it is plain beforehand that a trial could give no verdict.
func checkJudgeable(ctx context.Context, task *Task) error {
	ep := task.Episode
	var variables []episode.Variable
	for _, step := range ep.Steps {
		variables = append(variables, step.Verifier.Env...)
		if step.Solution != nil && hasSolution(ep) {
			variables = append(variables, step.Solution.Env...)
		}
		if step.Verifier.Sandbox != nil {
			variables = append(variables, step.Verifier.Sandbox.Env...)
		}
		if !usesPython(step.Verifier) {
			continue
		}
		// A file that cannot be read is reported when it is uploaded.
		text, _ := pythonSource(taskfs.Open(ctx, task.Dir), taskfs.Open(ctx, task.Root), step.Verifier)
		if gymImport.Match(text) {
			return importsGym(ep, step.Verifier)
		}
	}
	return checkStartable(ep, variables)
}

// checkStartable returns an *unjudgeable if the sandboxes, or some further variables, are not fully known.
func checkStartable(ep *episode.Episode, variables []episode.Variable) error {
	for _, def := range ep.Sandboxes {
		variables = append(variables, def.Env...)
	}
	for _, v := range variables {
		if v.Lacks != "" {
			return &unjudgeable{
				pos:     v.Value.Pos,
				message: display.Sprintf("the task needs the variable %s, which is not set", v.Lacks),
				fix:     display.Sprintf("set %s, and let it through if you use --env-allow", v.Lacks),
			}
		}
	}
	if hasUnknown(ep) {
		return &unjudgeable{
			message: "a part of the episode is not known here, such as the value of a variable or an image that is not built",
			fix:     "see to the task's other findings first",
		}
	}
	return nil
}

// hasUnknown reports whether we would have to guess at an image or at what runs in it.
func hasUnknown(ep *episode.Episode) bool {
	if ep.GroupUnknown {
		return true
	}
	for _, def := range ep.Sandboxes {
		if def.Image.Reference.Unknown || def.Image.Reference.Value == "" || def.Process.Unknown {
			return true
		}
	}
	for _, step := range ep.Steps {
		if def := step.Verifier.Sandbox; def != nil && (def.Image.Reference.Unknown || def.Process.Unknown) {
			return true
		}
	}
	return false
}
