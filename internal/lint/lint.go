// Package lint tells from a task's own files that its episode cannot score, or that wrong work can.
//
// Each file holds one family of rules. They read the episode and the facts of
// package code, and say nothing where a script is too dynamic to judge.
package lint

import (
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/dockerfile"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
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
		each.Context, each.Dockerfile, each.Target = build.Location(planned.Folder)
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

// checker holds one task and what has been found in it.
type checker struct {
	Task
	finding.List
	// layouts holds the Dockerfiles that have been parsed.
	layouts map[Build]*dockerfile.Layout
	// addresses counts the URLs that have been judged.
	addresses int
}

// These bound the things of one kind that a rule judges, where each costs a search of the task.
const (
	// maxJudged is for those that are likely to be faults, and maxPaths for the rest.
	maxJudged = 20
	maxPaths  = 200
)

// Check applies every rule but those that need a setting of the run.
func Check(task Task) finding.List {
	if len(task.Episode.Steps) > code.MaxSteps {
		return nil
	}
	c := &checker{Task: task}
	c.checkSyntax()
	c.checkLineEnds()
	c.checkEntrypoints()
	c.checkVolumes()
	c.checkRoot()
	c.checkReplay()
	c.checkAddresses()
	c.checkExposure()
	c.checkSizes()
	c.checkTrajectory()
	for i := range c.Episode.Steps {
		s := step{Step: &c.Episode.Steps[i], code: &c.Code.Steps[i]}
		c.checkInstruction(s)
		c.checkFiles(s)
		c.checkNames(s)
		c.checkPatches(s)
		c.checkOutputs(s)
		c.checkInputs(s)
		c.checkDownloads(s)
		c.checkReward(s)
		c.checkArtifacts(s)
		c.checkArtifactPaths(s)
		c.checkCredentials(s)
	}
	return c.List
}

// step is a step of the episode with its code.
type step struct {
	*episode.Step
	code *code.Step
}

// verifierSandbox returns the sandbox in which a step's verifier runs.
func (c *checker) verifierSandbox(s step) *episode.Sandbox {
	if s.Verifier.Sandbox != nil {
		return s.Verifier.Sandbox
	}
	return c.Episode.Main()
}

// has reports whether the task has a file.
func (c *checker) has(rel string) bool { return c.Code.Folder.Follow(rel).Kind == taskfs.File }

// read returns a file of the task, or "". Another stage reports a file that cannot be read.
func (c *checker) read(rel string) string {
	if !c.has(rel) {
		return ""
	}
	text, _ := c.Code.Folder.Content(rel)
	return text
}

// mentions reports whether a file of the task has some text in it.
func (c *checker) mentions(rel, text string) bool { return strings.Contains(c.read(rel), text) }

// build returns the build of a sandbox's image. Its Dockerfile is empty if there is none.
func (c *checker) build(sandbox *episode.Sandbox) Build {
	for _, build := range c.Builds {
		if build.Sandbox == sandbox.Name && (sandbox.Image.Built || sandbox.Image.Reference.Unknown) {
			return build
		}
	}
	return Build{}
}

// layout parses a build's Dockerfile, which costs more than all the rules together. It returns nil if it cannot.
func (c *checker) layout(build Build) *dockerfile.Layout {
	if build.Dockerfile == "" {
		return nil
	}
	key := Build{Dockerfile: build.Dockerfile, Target: build.Target}
	if layout, isParsed := c.layouts[key]; isParsed {
		return layout
	}
	file, err := c.Code.Folder.Text(build.Dockerfile, c.Code.Name(build.Dockerfile))
	if err != nil || len(c.layouts) >= maxJudged {
		return nil
	}
	if c.layouts == nil {
		c.layouts = map[Build]*dockerfile.Layout{}
	}
	c.layouts[key] = dockerfile.ReadLayout(file, build.Target)
	return c.layouts[key]
}

// origin returns the task's path that a build copies to a path of its image, or "". It returns false if that cannot be told.
func (c *checker) origin(build Build, layout *dockerfile.Layout, imagePath string) (string, bool) {
	origin, known := layout.Origin(imagePath, func(contextPath string) bool {
		return c.Code.Folder.Follow(path.Join(build.Context, contextPath)).Kind != taskfs.Missing
	})
	if origin == "" {
		return "", known
	}
	return path.Join(build.Context, origin), true
}

// within reports whether a clean path is dir or lies below it.
func within(dir, name string) bool {
	rest, ok := strings.CutPrefix(name, dir)
	return ok && dir != "" && (rest == "" || rest[0] == '/')
}

// isListed reports whether a list of words has a name.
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
