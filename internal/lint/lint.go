// Package lint tells from a task's own files that its episode cannot score, or that wrong work can.
//
// Each file holds one family of rules, as a type of its own. They read the episode and the facts of
// package code, and say nothing where a script is too dynamic to judge.
package lint

import (
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/dockerfile"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/plan"
)

// Task is what the rules read.
type Task struct {
	Episode *episode.Episode
	Code    *code.Task
	// Builds lists the images that are built from the task, whether or not that has happened yet.
	Builds []Build
}

// TaskOf reads the code of a planned task.
func TaskOf(planned *plan.Planned, cache *code.Cache) Task {
	return Task{Episode: planned.Episode, Code: code.Read(planned.Episode, planned.Folder, planned.Path, cache), Builds: buildsOf(planned)}
}

func buildsOf(planned *plan.Planned) []Build {
	var builds []Build
	for _, build := range planned.Builds {
		each := Build{Sandbox: build.Service}
		each.Context, each.Dockerfile, each.Target = build.Location()
		builds = append(builds, each)
	}
	// A build with an error is not planned, but its Dockerfile still tells what main would get.
	isPlanned := slices.ContainsFunc(builds, func(each Build) bool { return each.Sandbox == episode.Main })
	if !isPlanned && planned.Mode == dockerfile.Build && !planned.Episode.Grouped {
		builds = append(builds, Build{Sandbox: episode.Main, Context: path.Dir(dataset.DockerfilePath), Dockerfile: dataset.DockerfilePath})
	}
	return builds
}

// Build is where the image of a sandbox is built from. Its paths are in the task.
type Build struct {
	Sandbox    string
	Context    string
	Dockerfile string
	Target     string
}

// These limit how many candidates one rule examines, since each costs a search of the task.
const (
	// maxJudged is for candidates that are likely to be faults, and maxPaths for the others.
	maxJudged = 20
	maxPaths  = 200
)

// Check applies every rule but those that need a setting of the run.
func Check(task Task) finding.List {
	if len(task.Episode.Steps) > code.MaxSteps {
		return nil
	}
	c := &checker{Task: task}
	syntaxRules{c}.checkSyntax()
	lineEndRules{c}.checkLineEnds()
	sandboxRules{c}.checkEntrypoints()
	sandboxRules{c}.checkVolumes()
	installRules{c}.checkRoot()
	installRules{c}.checkReplay()
	(&addressRules{checker: c}).checkAddresses()
	exposureRules{c}.checkExposure()
	sizeRules{c}.checkSizes()
	taskRules{c}.checkTrajectory()
	for i := range c.Episode.Steps {
		s := step{Step: &c.Episode.Steps[i], code: &c.Code.Steps[i]}
		taskRules{c}.checkInstruction(s)
		fileRules{c}.checkFiles(s)
		syntaxRules{c}.checkNames(s)
		patchRules{c}.checkPatches(s)
		outputRules{c}.checkOutputs(s)
		sandboxRules{c}.checkInputs(s)
		installRules{c}.checkDownloads(s)
		rewardRules{c}.checkReward(s)
		artifactRules{c}.checkArtifacts(s)
		artifactRules{c}.checkArtifactPaths(s)
		credentialRules{c}.checkCredentials(s)
	}
	return c.List
}

// within reports whether a clean path is dir or lies below it.
func within(dir, name string) bool {
	rest, ok := strings.CutPrefix(name, dir)
	return ok && dir != "" && (rest == "" || rest[0] == '/')
}

// isListed reports whether name is one of the blank-separated words of list.
func isListed(list, name string) bool {
	if !strings.Contains(list, name) {
		return false
	}
	for word := range strings.FieldsSeq(list) {
		if word == name {
			return true
		}
	}
	return false
}
