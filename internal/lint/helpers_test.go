package lint_test

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/prepare"
)

type files = testkit.Files

// example is a task, and the place of each finding of one rule in it, as "file:line".
type example struct {
	name  string
	files files
	want  string
}

// silent is what a lookalike wants.
const silent = ""

// checkExamples validates all the examples as one dataset.
func checkExamples(t *testing.T, rule *finding.Rule, examples []example) {
	t.Parallel()
	space := testkit.New(t)
	space.Config("builds: {repository: reg.example/t}")
	for i, each := range examples {
		space.Task(fmt.Sprint("t", i), each.files)
	}
	report := space.Validate("--no-build")
	for i, each := range examples {
		findings := report.Task(fmt.Sprint("t", i)).Findings
		var places []string
		for _, f := range findings {
			if f.Rule == rule.ID {
				places = append(places, strings.TrimSuffix(fmt.Sprintf("%s:%d", path.Base(f.File), f.Line), ":0"))
			}
		}
		hasError := slices.ContainsFunc(findings, func(f prepare.Finding) bool { return f.Severity == finding.Error })
		if got := strings.Join(places, " "); got != each.want || hasError {
			t.Errorf("%s: got %q, want %q and no error\n%+v", each.name, got, each.want, findings)
		}
	}
}

// merged lays sets of files over each other.
func merged(sets ...files) files {
	all := files{}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	return all
}

func file(name string, lines ...string) files { return files{name: strings.Join(lines, "\n") + "\n"} }

func test(lines ...string) files { return file("tests/test.sh", lines...) }

const writeReward = "echo 1 > /logs/verifier/reward.txt"

// rewarded returns a test.sh that writes a reward after the given lines.
func rewarded(lines ...string) files { return test(append(lines, writeReward)...) }

// decides returns a test.sh that gives 1 if a command passes, after some other lines.
func decides(command string, before ...string) files {
	return test(append(before, "if "+command+"; then echo 1; else echo 0; fi > /logs/verifier/reward.txt")...)
}

// graded returns a verifier that runs a Python file.
func graded(lines ...string) files {
	return merged(rewarded("python3 /tests/grade.py"), file("tests/grade.py", lines...))
}

func solve(lines ...string) files { return file("solution/solve.sh", lines...) }

// settings returns a task.toml with the given lines before its [environment].
func settings(lines ...string) files {
	return file("task.toml", append(lines, "[environment]", `docker_image = "acme/task:1"`)...)
}

func dockerfile(lines ...string) files {
	return merged(file("task.toml", "[environment]"), file("environment/Dockerfile", append([]string{"FROM acme/task:1"}, lines...)...))
}

func compose(lines ...string) files {
	return file(testkit.Compose, "services:\n  "+strings.Join(lines, "\n  "))
}

func separate(lines ...string) files {
	return settings(append([]string{"[verifier]", `environment_mode = "separate"`}, lines...)...)
}

// builtVerifier returns a separate verifier that is built from the given lines.
func builtVerifier(lines ...string) files {
	return merged(separate("[verifier.environment]"), file("tests/Dockerfile", append([]string{"FROM acme/task:1"}, lines...)...))
}
