package trial

import (
	"cmp"
	"context"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Task is a task without errors.
type Task struct {
	Episode *episode.Episode
	// Folder holds the task's files, and Code the scripts among them.
	Folder *taskfs.Folder
	Code   *code.Task
	// Root holds the dataset's own files.
	Root *taskfs.Folder
	// Hash is the task's content hash as it was checked, and Images the digests of its images. Without both, a pass is not remembered.
	Hash   string
	Images []string
}

// Obstacles says why no episode of the task can be played here, and is otherwise empty.
// Unless whole is set, it looks only at what an episode needs in order to start.
func (t *Task) Obstacles(ctx context.Context, whole bool) finding.List {
	reason := checkKnown(t.Episode, whole)
	if whole {
		_, unreadable := wrongAgents(t.Episode, t.Folder)
		reason = cmp.Or(t.checkVerifiers(ctx), reason, unreadable)
	}
	if reason == nil {
		return nil
	}
	return finding.List{reason.finding(t.Episode)}
}

// rootVerifier returns the dataset's verifier.py if that grades the task and can be read, or else nil.
func (t *Task) rootVerifier(ctx context.Context) []byte {
	verifier := t.Episode.Steps[0].Verifier
	if !verifier.PythonAtRoot {
		return nil
	}
	text, _ := t.Root.Reopen(ctx).Bytes(verifier.Python)
	return text
}

// checkVerifiers returns why a Python verifier cannot run here, or nil.
func (t *Task) checkVerifiers(ctx context.Context) *noVerdict {
	for _, step := range t.Episode.Steps {
		verifier := step.Verifier
		if !usesPython(verifier) {
			continue
		}
		var text []byte
		if !verifier.PythonAtRoot {
			text, _ = t.Folder.Bytes(verifier.Python) // one that cannot be read is reported when it is uploaded
		} else if text = t.rootVerifier(ctx); text == nil {
			return unjudgeable(verifierPos(t.Episode, verifier), "the dataset's verifier cannot be read", "make it a readable file")
		}
		if gymImport.Compiled().Match(text) {
			return importsGym(t.Episode, verifier)
		}
	}
	return nil
}

// checkKnown returns a reason if we would have to guess at an image, a command or a variable.
func checkKnown(ep *episode.Episode, whole bool) *noVerdict {
	if ep.UnsetVariable != nil {
		return unjudgeable(*ep.UnsetVariable, "the group needs a variable that is not set",
			"export it, add it to compose_variables, or give it a default")
	}
	sandboxes := ep.Sandboxes
	var variables []episode.Variable
	if whole {
		sandboxes = ep.AllSandboxes()
		for _, step := range ep.Steps {
			variables = append(variables, step.Verifier.Env...)
			if hasSolution(ep) {
				variables = append(variables, step.Solution.Env...)
			}
		}
	}
	unknown := ep.GroupUnknown
	for _, def := range sandboxes {
		variables = append(variables, def.Env...)
		unknown = unknown || def.Image.Reference.Unknown || def.Image.Reference.Value == "" || def.Process.Unknown
	}
	for _, v := range variables {
		if v.Lacks != "" {
			return unjudgeable(v.Value.Pos, display.Sprintf("the task needs the variable %s, which is not set", v.Lacks),
				display.Sprintf("set %s, and offer it with --env-allow", v.Lacks))
		}
	}
	if unknown {
		return unjudgeable(source.Pos{},
			"a part of the episode is not known here, such as the value of a variable or an image that is not built",
			"see to the task's other findings first")
	}
	return nil
}
