package plan

import (
	"cmp"
	"slices"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/compose/group"
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/dockerfile"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/syntax"
)

// This file describes the steps of an episode: what each runs, and how it is graded.

// maxInherited bounds the hooks, artifacts and variables that all of a task's steps together take over from the task.
const maxInherited = 1 << 18

// stepPlanner holds what the steps of one task share.
type stepPlanner struct {
	*planner
	settings *dataset.Settings
	// imageUser is the user of the task's image, as far as Gym knows it.
	imageUser   episode.Text
	solutionEnv []episode.Variable
	verifierEnv []episode.Variable
	// sandboxes holds the separate verifiers' sandboxes by their environment table, which steps may share.
	sandboxes map[*dataset.Environment]*episode.Sandbox
}

func (pl *planner) steps(imageUser episode.Text) []episode.Step {
	settings := pl.task.Settings
	sp := stepPlanner{
		planner:     pl,
		settings:    settings,
		imageUser:   imageUser,
		solutionEnv: pl.resolve(settings.SolutionEnv),
		verifierEnv: pl.resolve(settings.Verifier.Env),
	}
	if len(settings.Steps) == 0 {
		return []episode.Step{sp.onlyStep()}
	}
	inherited := len(settings.Artifacts) + len(settings.Verifier.Collect) + len(sp.verifierEnv)
	if len(settings.Steps)*inherited > maxInherited {
		pl.add(finding.New(finding.InputLimit, pl.task.At("task.toml"), "the steps take over more than %d artifacts, hooks and variables in all", maxInherited).
			Fix("use fewer steps, or collect whole folders"))
		return nil
	}
	var steps []episode.Step
	for _, step := range settings.Steps {
		if step.Name != nil {
			steps = append(steps, sp.namedStep(step))
		}
	}
	return steps
}

// resolve reads an env table of task.toml.
func (pl *planner) resolve(table []syntax.Pair) []episode.Variable {
	return pl.task.shared.process.Resolve(table, new(compose.Names))
}

// file returns rel if the task has a regular file there, else "".
func (sp *stepPlanner) file(rel string) string {
	if sp.task.Folder.IsFile(rel) {
		return rel
	}
	return ""
}

// dirs returns those of the paths that are folders of the task.
func (sp *stepPlanner) dirs(paths ...string) []string {
	return slices.DeleteFunc(paths, func(rel string) bool { return !sp.task.Folder.IsDir(rel) })
}

func (sp *stepPlanner) onlyStep() episode.Step {
	verifier := sp.verifier(sp.settings.Verifier, sp.settings.Agent, sp.dirs("tests"))
	if verifier.Script == "" {
		verifier.Python = sp.file("tests/verifier.py")
	}
	if len(verifier.Dirs) == 0 && sp.task.shared.Dataset.HasVerifier {
		verifier.Python = "verifier.py"
		verifier.PythonAtRoot = true
	}
	return episode.Step{
		Instruction:  "instruction.md",
		AgentUser:    userOr(sp.settings.Agent.User, sp.imageUser),
		AgentTimeout: sp.settings.Agent.Timeout,
		Solution:     sp.solution("solution"),
		Verifier:     verifier,
	}
}

func (sp *stepPlanner) namedStep(written dataset.Step) episode.Step {
	dir := "steps/" + written.Name.Value()
	step := episode.Step{
		Name:         episode.TextOf(written.Name),
		Instruction:  dir + "/instruction.md",
		Setup:        sp.file(dir + "/workdir/setup.sh"),
		HealthCheck:  written.HealthCheck,
		AgentUser:    userOr(written.Agent.User, sp.imageUser),
		AgentTimeout: written.Agent.Timeout,
		Solution:     cmp.Or(sp.solution(dir+"/solution"), sp.solution("solution")),
		Verifier:     sp.verifier(written.Verifier, written.Agent, sp.dirs("tests", dir+"/tests")),
	}
	if sp.task.Folder.IsDir(dir + "/workdir") {
		step.WorkdirFiles = dir + "/workdir"
	}
	verifier := &step.Verifier
	verifier.Env = slices.Concat(verifier.Env, sp.resolve(written.Verifier.Env))
	verifier.Collect = slices.Concat(verifier.Collect, written.Verifier.Collect)
	verifier.Artifacts = slices.Concat(verifier.Artifacts, written.Artifacts)
	for key, least := range written.MinReward {
		if step.MinReward == nil {
			step.MinReward = map[string]float64{}
		}
		step.MinReward[cmp.Or(key, verifier.RewardKey, "reward")] = least
	}
	return step
}

// userOr returns a user that task.toml names, or else the image's.
func userOr(written, imageUser episode.Text) episode.Text {
	if written.Value != "" {
		return written
	}
	return imageUser
}

// solution returns the reference solution in dir, or nil if there is none.
func (sp *stepPlanner) solution(dir string) *episode.Solution {
	if !sp.task.Folder.IsDir(dir) {
		return nil
	}
	if script := sp.file(dir + "/solve.sh"); script != "" {
		return &episode.Solution{Dir: dir, Script: script, Env: sp.solutionEnv}
	}
	if answer := sp.file(dir + "/answer.md"); answer != "" {
		return &episode.Solution{Dir: dir, Answer: answer, Env: sp.solutionEnv}
	}
	return nil
}

// verifier describes a verifier whose tests are in dirs, with the task's own variables, hooks and artifacts.
func (sp *stepPlanner) verifier(written dataset.Verifier, agent dataset.Agent, dirs []string) episode.Verifier {
	taskLevel := sp.settings.Verifier
	verifier := episode.Verifier{
		Dirs:      dirs,
		User:      written.User,
		Timeout:   written.Timeout,
		Env:       sp.verifierEnv,
		Collect:   taskLevel.Collect,
		Artifacts: sp.settings.Artifacts,
		Inputs:    taskLevel.Inputs,
		RewardKey: taskLevel.RewardKey.Value(),
	}
	for _, dir := range dirs {
		verifier.Script = cmp.Or(sp.file(dir+"/test.sh"), verifier.Script)
	}
	imageUserKnown := sp.startup != nil || sp.task.Mode == dockerfile.Build
	switch {
	case written.Separate:
		verifier.Sandbox = sp.verifierSandbox(written)
		verifier.Network = sp.task.Verifiers.Network
	case written.User.Value != "":
	case !imageUserKnown && agent.User.Value != "":
		// Gym does not know the image's user here, and picks root so that the verifier does not run as the agent.
		verifier.User = episode.Plain("root")
	default:
		verifier.User = sp.imageUser
	}
	return verifier
}

func (sp *stepPlanner) verifierSandbox(written dataset.Verifier) *episode.Sandbox {
	environment := sp.settings.EnvironmentOf(written)
	if known := sp.sandboxes[environment]; known != nil {
		return known
	}
	sandbox := &episode.Sandbox{
		Name:    build.Verifier,
		Pos:     written.Pos,
		Size:    environment.Size,
		Block:   sp.task.shared.Deployment.BlockFor(environment.Size.GPUs.Value != 0).Name,
		Env:     sp.resolve(environment.Env),
		Workdir: environment.Workdir,
	}
	if environment.Image != nil {
		sandbox.Image = sp.pulledImage(environment.Image, nil)
	} else {
		pos := sp.task.At(build.VerifierDir + "/Dockerfile")
		built := sp.built(build.VerifierDir, build.Verifier)
		sandbox.Image = builtImage(built, pos)
		if built != nil {
			sandbox.Process = entrypointProcess(built.Image.Config.Entrypoint, pos)
			sandbox.HealthCheck = group.ImageHealthCheck(built.Image.Config, pos)
		}
	}
	if sp.sandboxes == nil {
		sp.sandboxes = map[*dataset.Environment]*episode.Sandbox{}
	}
	sp.sandboxes[environment] = sandbox
	return sandbox
}
