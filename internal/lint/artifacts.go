package lint

import (
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/lint/script"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// artifactRules judge what a separate verifier gets of the agent's work.
type artifactRules struct{ *checker }

// checkArtifacts reports a separate verifier that looks for the agent's files, although it gets none.
func (c artifactRules) checkArtifacts(s step) {
	verifier := &s.code.Verifier
	if s.Verifier.Sandbox == nil || len(s.Verifier.Artifacts) > 0 || verifier.Partial {
		return
	}
	// Python may spell /logs/artifacts in parts.
	if verifier.Mentions("/artifacts") || verifier.Mentions(`"artifacts`) || verifier.Mentions("'artifacts") {
		return
	}
	if name, pos := c.firstAgentFile(s); name != "" {
		c.Add(finding.VerifierNoArtifacts, pos,
			"the verifier reads %s, but runs in a sandbox of its own and gets none of the agent's files", name).
			Fix("put artifacts = [%q] at the top of task.toml", name)
	}
}

// firstAgentFile returns a path that the verifier reads and that only the agent's sandbox has, or "".
func (c artifactRules) firstAgentFile(s step) (string, source.Pos) {
	verifier := &s.code.Verifier
	image := c.verifierImage(s)
	judged := map[string]bool{}
	isAgents := func(name string) bool {
		if judged[name] || len(judged) >= maxPaths {
			return false
		}
		judged[name] = true
		return c.isAgentPath(s, name) && !c.mayBeInImage(image, name) &&
			!slices.ContainsFunc(verifier.Calls, func(call code.Call) bool { return creates(call, name) })
	}
	for named := range verifier.NamedPaths() {
		if isAgents(named.Name) && (named.Call == nil || !c.runsOwnGrader(s, *named.Call)) {
			return named.Name, named.Pos()
		}
	}
	return "", source.Pos{}
}

// runsOwnGrader reports whether a call may run a program that the verifier's own image holds, such as /app/grade.py.
func (c artifactRules) runsOwnGrader(s step, call code.Call) bool {
	if s.Verifier.Sandbox.Image.Reference.Value == c.Episode.Main().Image.Reference.Value {
		return false
	}
	return slices.ContainsFunc(call.Files, func(file script.File) bool {
		isRun := file.Use != script.Read && !file.Use.Writes()
		isElsewhere := path.IsAbs(file.Text) && !within(episode.TestsDir, file.Text)
		return isRun && isElsewhere && !c.mentions(s.Instruction, path.Base(file.Text))
	})
}

func creates(call code.Call, name string) bool {
	if call.Program() == "mkdir" {
		return slices.ContainsFunc(call.Args, func(arg script.Word) bool { return within(name, call.Abs(arg.Text)) })
	}
	return slices.ContainsFunc(call.Files, func(file script.File) bool { return file.Use.Writes() && within(file.Text, name) })
}

// workFolders are the top-level folders in which agents usually work.
const workFolders = "app output repo testbed workspace"

// isAgentPath reports whether the agent is told of a path, or it lies where agents work.
func (c artifactRules) isAgentPath(s step, name string) bool {
	top, _, _ := strings.Cut(name[1:], "/")
	if top == "" || isListed(systemFolders, top) {
		return false
	}
	workdir := c.Episode.Workdir.Value
	isWorkedIn := len(workdir) > 1 && within(workdir, name) || isListed(workFolders, top)
	isInHome := top == "root" || top == "home"
	isNamed := c.mentions(s.Instruction, name) || isInHome && c.mentions(s.Instruction, path.Base(name))
	return isWorkedIn || isNamed && path.Ext(name) != ""
}

// mayBeInImage reports whether a verifier's own Dockerfile may provide a path.
func (c artifactRules) mayBeInImage(image *verifierImage, name string) bool {
	if image == nil {
		return false
	}
	if image.layout == nil {
		return true
	}
	origin, known := c.origin(image.build, image.layout, name)
	return origin != "" || !known || c.mentions(image.build.Dockerfile, name)
}

// checkArtifactPaths reports the artifacts that Harbor finds in the workdir, and Gym looks for from the root.
func (c artifactRules) checkArtifactPaths(s step) {
	if !s.CollectsArtifacts() {
		return
	}
	for _, artifact := range s.Verifier.Artifacts {
		name := artifact.Source
		workdir := c.Episode.Workdir
		if sandbox := c.Episode.Sandbox(artifact.Service); sandbox != nil && sandbox.Name != episode.Main {
			workdir = sandbox.Workdir
		}
		if name.Unknown || name.Value == "" || path.IsAbs(name.Value) || workdir.Value == "/" {
			continue
		}
		found := c.Add(finding.ArtifactRelative, name.Pos, "the artifact %q is relative, and Gym looks for it from the root, not the workdir", name)
		if path.IsAbs(workdir.Value) && !workdir.HasHidden() {
			found.Fix("write %q", path.Join(workdir.Value, name.Value))
		} else {
			found.Fix("write its absolute path")
		}
	}
}
