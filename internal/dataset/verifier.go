package dataset

import (
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// SeparateVerifiers is what a task's separate verifiers need. It is zero if all are shared.
type SeparateVerifiers struct {
	// Images are the docker_image values that they run.
	Images []*syntax.Node
	// Built is the environment of a verifier that is built from tests/, or nil.
	Built *Environment
	// Compose is the root of tests/docker-compose.yaml if the verifier is built and has one.
	Compose *syntax.Node
	// Network is a valid restriction of their network, or nil.
	Network *episode.NetworkPolicy
}

func (t *Task) checkVerifiers() {
	t.checkVerifierSize()
	composeFiles := map[string]*syntax.Node{}
	t.checkVerifier(t.Settings.Verifier, "the separate verifier", "tests", composeFiles)
	for _, step := range t.Settings.Steps {
		dir := "steps/" + step.Name.Value() + "/tests"
		if step.Name == nil || !t.Folder.IsDir(dir) {
			dir = "tests"
		}
		// A step that only follows the task would repeat the task's finding.
		if dir != "tests" || step.Verifier.Environment != nil || !t.Settings.Verifier.Separate {
			label := "the separate verifier of step " + syntax.Quote(step.Name.Value())
			t.checkVerifier(step.Verifier, label, dir, composeFiles)
		}
	}
}

// checkVerifier finds the image of a separate verifier whose tests are in dir.
// composeFiles holds the Compose files that were already read, by folder.
func (t *Task) checkVerifier(verifier Verifier, label, dir string, composeFiles map[string]*syntax.Node) {
	if !verifier.Separate {
		return
	}
	if _, read := composeFiles[dir]; !read {
		composeFiles[dir] = t.readVerifierCompose(dir)
	}
	environment := t.Settings.EnvironmentOf(verifier)
	t.checkVerifierCompose(composeFiles[dir], environment.Image != nil)
	switch {
	case environment.ImageRefused:
	case environment.Image != nil:
		t.Verifiers.Images = append(t.Verifiers.Images, environment.Image)
		if dir == "tests" {
			t.checkUnusedDockerfile(verifier)
		}
	case dir != "tests":
		t.Findings.Add(finding.TaskVerifier, verifier.Pos, "%s would be built from %s/, which Gym refuses", label, dir).
			Fix("give it a docker_image, or move its tests to the task's tests/")
	case !t.has("tests/Dockerfile", taskfs.File):
		t.Findings.Add(finding.TaskVerifier, verifier.Pos, "%s has no docker_image, and there is no tests/Dockerfile", label).
			Fix("set docker_image under [verifier.environment], which inherits nothing, or add tests/Dockerfile")
	case t.Verifiers.Built == nil:
		t.Verifiers.Built = environment
		t.Verifiers.Compose = composeFiles[dir]
	}
}

func (t *Task) readVerifierCompose(dir string) *syntax.Node {
	file := t.Text(dir+"/docker-compose.yaml", finding.TaskVerifier)
	if file == nil {
		return nil
	}
	parsed, err := syntax.ParseYAML(file, false)
	if err != nil {
		t.Findings.AddParseError(finding.TaskVerifier, err)
		return nil
	}
	parsed.AllowComposeQuotes()
	return parsed.Root
}

// checkVerifierCompose lets a verifier's Compose file say how to build main, and nothing else.
func (t *Task) checkVerifierCompose(root *syntax.Node, prebuilt bool) {
	refuse := func(pos source.Pos, format string, args ...any) {
		t.Findings.Add(finding.TaskVerifier, pos, "the verifier's Compose file "+format, args...).
			Fix("a separate verifier is one sandbox: keep only services.main, with image, build and pull_policy if it is built, else with pull_policy alone")
	}
	services, main := root.Get("services"), root.Get("services", "main")
	if !root.IsNull() && !root.Is(syntax.Map) {
		refuse(root.Pos, "is not a mapping")
	}
	for _, level := range []*syntax.Node{services, main} {
		if !level.IsNull() && !level.Is(syntax.Map) {
			refuse(level.Pos, "has %s where a mapping belongs", level.Type())
		}
	}
	for _, pair := range root.Others("services", "name", "version") {
		if !strings.HasPrefix(pair.Key, "x-") {
			refuse(pair.Pos, "has the top-level key %q", pair.Key)
		}
	}
	for _, pair := range services.Others("main") {
		refuse(pair.Pos, "has the service %q", pair.Key)
	}
	allowed := []string{"pull_policy", "image", "build"}
	if prebuilt {
		allowed = allowed[:1]
		if policy := main.Get("pull_policy"); strings.EqualFold(strings.TrimSpace(policy.Value()), "build") {
			refuse(policy.Pos, "asks for a build, but the verifier has a docker_image")
		}
	}
	for _, pair := range main.Others(allowed...) {
		refuse(pair.Pos, "gives main the key %q", pair.Key)
	}
}
