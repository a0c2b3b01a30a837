//go:build real

package real_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/sandboxtest"
	"github.com/gym-prepare/gym/internal/testing/testkit"
)

// author types commands into a shell that has gym on its PATH, and an engine at hand.
type author struct {
	*testkit.Space
	engine *sandboxtest.Engine
}

func newAuthor(t *testing.T) author {
	a := author{testkit.New(t), sandboxtest.StartEngine(t)}
	programs := t.TempDir()
	a.Must(os.Symlink(binary, filepath.Join(programs, "gym")))
	a.Env["PATH"] = programs + ":/usr/bin:/bin:/usr/sbin"
	a.Env["DOCKER_HOST"] = a.engine.Host
	a.Env["GYM_REGISTRY_MIRROR"] = "*=" + a.engine.Registry.URL()
	return a
}

// run returns what a script prints. It must end with the status, and print each of the phrases.
func (a author) run(script string, status int, phrases ...string) string {
	a.Helper()
	shell := exec.CommandContext(a.Context(), "bash", "-e", "-c", script)
	shell.Dir = a.Dir
	shell.Env = a.Environ()
	said, _ := shell.CombinedOutput() // the status is checked next
	a.Logf("$ %s\n%s", script, said)
	if shell.ProcessState.ExitCode() != status {
		a.Fatalf("it ended with %s, want %d", shell.ProcessState, status)
	}
	for _, phrase := range phrases {
		if !strings.Contains(string(said), phrase) {
			a.Errorf("it did not print %q", phrase)
		}
	}
	return string(said)
}

// blocksOf returns the code blocks of a language in a text of Markdown.
func blocksOf(text, language string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

func TestTheAuthoringPage(t *testing.T) {
	a := newAuthor(t)
	sandboxtest.Push(t, a.engine.Registry, "library/python:3.12-slim", sandboxtest.Variant{Python: true})
	page, err := os.ReadFile("../../docs/authoring.md")
	a.Must(err)
	first, rest, _ := strings.Cut(string(page), "## The task's folder")

	command, shown, _ := strings.Cut(strings.TrimPrefix(blocksOf(first, "console")[0], "$ "), "\n")
	said := a.run(strings.Join(blocksOf(first, "sh"), "")+command, 0, strings.Split(shown, "...\n")...)
	if strings.Contains(said, "warning") {
		t.Error("a first task gets a warning")
	}

	a.Dir = filepath.Join(a.Dir, "shop")
	a.run("gym dataset requirements", 0, "networking:")
	a.Write("dataset.toml", blocksOf(rest, "toml")[0])
	a.run("gym task plan cancel-order", 0, "/api.py")
	a.run("gym dataset validate --inspect --format json", 0, `"memory_mb": 6144`)
	a.run(`sed -i 's/$/\r/' cancel-order/tests/test.sh`+"\n"+blocksOf(rest, "sh")[0], 0, "+++ b/cancel-order/tests/test.sh", "Repaired 1 task")
}

func TestTaskRunSaysThatInspectSkipsALocalBuild(t *testing.T) {
	a := newAuthor(t)
	a.Task("t", testkit.Files{
		"task.toml":              "",
		"environment/Dockerfile": "FROM acme/task:1\nEXPOSE 1\n",
		"tests/test.sh":          "echo 0 >/logs/verifier/reward.txt\n",
	})
	a.run("gym task run my-dataset/t --inspect", 0, "--inspect skipped the locally built image of main")
}

func TestTaskRunWarnsOfABaseThatOnlyTheEngineHas(t *testing.T) {
	a := newAuthor(t)
	a.Task("t", testkit.Files{
		"task.toml":              "",
		"environment/Dockerfile": "FROM acme/absent:1\n",
		"tests/test.sh":          "echo 0 >/logs/verifier/reward.txt\n",
	})
	a.run("gym task run my-dataset/t", 1, "error: the image")
	pushed := a.engine.Registry.Host() + "/acme/task:1"
	a.engine.Podman("pull", pushed)
	a.engine.Podman("tag", pushed, "acme/absent:1")
	a.run("gym task run my-dataset/t", 0, "warning: the image", "uses the local engine's image")

	a.Write("my-dataset/t/task.toml", "[environment]\ndocker_image = \"acme/absent:1\"\n")
	a.Must(os.RemoveAll(filepath.Join(a.Dataset, "t/environment")))
	a.run("gym task run my-dataset/t", 1, "error: the image")
}

func TestTheTimeLimitsThatATrialNamesCanBeRaised(t *testing.T) {
	a := newAuthor(t)
	const passes = "test -f /app/done && r=1 || r=0\necho $r >/logs/verifier/reward.txt\n"
	for id, c := range map[string]struct {
		table, key string
		slow       testkit.Files
	}{
		"solution": {"[agent]", "timeout_sec", testkit.Files{"solution/solve.sh": "sleep 3; touch /app/done\n"}},
		"verifier": {"[verifier]", "timeout_sec", testkit.Files{"tests/test.sh": "sleep 3\n" + passes}},
		"line":     {"[environment]", "build_timeout_sec", testkit.Files{"environment/Dockerfile": "FROM acme/task:1\nRUN sleep 3\n"}},
	} {
		dir := a.Task(id, testkit.Files{"environment/Dockerfile": "FROM acme/task:1\n", "solution/solve.sh": "touch /app/done\n", "tests/test.sh": passes})
		for name, text := range c.slow {
			a.Write(filepath.Join("my-dataset", id, name), text)
		}
		limit := func(seconds string) {
			a.Write(filepath.Join("my-dataset", id, "task.toml"), c.table+"\n"+c.key+" = "+seconds+"\n")
		}
		limit("1")
		a.run("gym task run "+dir, 1, "raise", c.key)
		limit("60")
		a.run("gym task run "+dir, 0, "1 for the solution")
	}
}
