//go:build real

package real_test

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/internal/testing/sandboxtest"
	"github.com/gym-prepare/gym/internal/testing/testkit"
)

// ciPage holds the YAML examples of docs/ci.md.
type ciPage struct {
	pullRequest, nightly, gitLab, preCommit *syntax.YAML
}

func readCIPage(t *testing.T) ciPage {
	text, err := os.ReadFile("../../docs/ci.md")
	if err != nil {
		t.Fatal(err)
	}
	var examples []*syntax.YAML
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		example, err := syntax.ParseYAML(&source.File{Name: "ci.md", Text: block[1]}, false)
		if err != nil {
			t.Fatal(err)
		}
		examples = append(examples, example)
	}
	if len(examples) != 4 {
		t.Fatalf("the page has %d examples, and these tests know 4", len(examples))
	}
	return ciPage{pullRequest: examples[0], nightly: examples[1], gitLab: examples[2], preCommit: examples[3]}
}

// stepOf returns the script of a workflow's step.
func stepOf(t *testing.T, workflow *syntax.YAML, job, name string) string {
	for _, step := range workflow.Root.Get("jobs", job, "steps").Elements() {
		if step.Get("name").Value() == name {
			return step.Get("run").Value()
		}
	}
	t.Fatalf("the job %s has no step %s", job, name)
	return ""
}

// runner is a checkout as the page's jobs expect it, with the program built and an engine at hand.
type runner struct {
	*testkit.Space
	engine *sandboxtest.Engine
}

// newRunner commits the tasks built and group, with their records, on main.
func newRunner(t *testing.T) runner {
	r := runner{Space: testkit.New(t), engine: sandboxtest.StartEngine(t)}
	host := r.engine.Registry.Host()
	sandboxtest.Push(t, r.engine.Registry, "acme/task:1", sandboxtest.Variant{})
	sandboxtest.Push(t, r.engine.Registry, "acme/api:1", sandboxtest.Variant{})

	program := filepath.Join(r.Dir, ".gym/bin/gym")
	r.Must(os.MkdirAll(filepath.Dir(program), 0o755))
	r.Must(os.Symlink(binary, program))
	r.Env["PATH"] = filepath.Dir(program) + ":" + os.Getenv("PATH") + ":/usr/sbin"
	r.Env["DOCKER_HOST"] = r.engine.Host
	r.Env["GYM_REGISTRY_MIRROR"] = "*=" + r.engine.Registry.URL()
	r.Env["GYM_REGISTRY_WAIT"] = "0s"
	r.Env["RUNNER_TEMP"] = t.TempDir()
	r.Env["GITHUB_STEP_SUMMARY"] = filepath.Join(r.Env["RUNNER_TEMP"], "summary.md")
	r.Env["CONTAINERS_REGISTRIES_CONF"] = r.Write("registries.conf",
		fmt.Sprintf("[[registry]]\nlocation = %q\ninsecure = true\n", host))
	storage := t.TempDir()
	r.Env["CONTAINERS_STORAGE_CONF"] = r.Write("storage.conf",
		fmt.Sprintf("[storage]\ndriver = \"vfs\"\ngraphroot = %q\nrunroot = %q\n", storage+"/graph", storage+"/run"))

	r.Write("deployment.yaml", testkit.Deployment+"builds: {tool: buildah, repository: '"+host+"/team'}\n")
	r.Task("group", testkit.Sidecar("acme/api:1", "command: [sleep, '60']"))
	r.Task("built", testkit.Files{
		"task.toml":              "",
		"environment/Dockerfile": "FROM " + host + "/acme/task:1\nCOPY answer /answer\n",
		"environment/answer":     "42\n",
		"solution/solve.sh":      "cat /answer >/tmp/said\n",
		"tests/test.sh":          "if grep -q 42 /tmp/said; then echo 1; else echo 0; fi >/logs/verifier/reward.txt\n",
	})
	r.expect("gym dataset validate my-dataset --config deployment.yaml", 0, "2 ready")
	r.Git("init", "-b", "main")
	r.Commit()
	r.Git("update-ref", "refs/remotes/origin/main", "HEAD")
	return r
}

// expect runs a job's script, which must end with the status and say each of the phrases.
func (r runner) expect(script string, status int, phrases ...string) {
	r.Helper()
	shell := exec.Command("bash", "-e", "-c", script)
	shell.Dir = r.Dir
	shell.Env = r.Environ()
	said, _ := shell.CombinedOutput() // the status is checked next
	for _, phrase := range phrases {
		if shell.ProcessState.ExitCode() != status || !strings.Contains(string(said), phrase) {
			r.Fatalf("%s\nended with %s, want %d and %q:\n%s", script, shell.ProcessState, status, phrase, said)
		}
	}
}

func TestTheWorkflowsOfTheCIPageLint(t *testing.T) {
	page := readCIPage(t)
	s := testkit.New(t)
	files := []string{s.Write("pull.yaml", page.pullRequest.File.Text), s.Write("nightly.yaml", page.nightly.File.Text)}
	if said, err := exec.Command(tool(t, "actionlint"), files...).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, said)
	}
}

func TestThePullRequestJobsOfTheCIPage(t *testing.T) {
	page := readCIPage(t)
	r := newRunner(t)
	r.Env["GITHUB_BASE_REF"] = "main"
	r.Env["CI_MERGE_REQUEST_DIFF_BASE_SHA"] = "origin/main"
	check := strings.ReplaceAll(stepOf(t, page.pullRequest, "check", "Check"), "localhost:5000", r.engine.Registry.Host())
	r.expect(check, 0, "0 of 2 tasks changed")

	r.Write("my-dataset/built/environment/answer", "41\n")
	r.expect(check, 1, "1 of 2 tasks changed", "title=trial-reward::", "Trials: 0 passed, 1 failed")
	r.Write("my-dataset/built/environment/answer", "42 it is\n")
	r.expect(check, 0, "1 task: 1 ready", "Depths: files, images, trial.", "Trials: 1 passed, 0 failed")

	r.expect(page.gitLab.Root.Get("merge-request", "script").Items[0].Value(), 0, "1 task: 1 ready")
}

func TestTheNightlyJobsOfTheCIPage(t *testing.T) {
	page := readCIPage(t)
	r := newRunner(t)
	nightly := stepOf(t, page.nightly, "audit", "Audit")
	r.expect(nightly, 0, "2 ready", "Depths: files, images.")
	sandboxtest.Push(t, r.engine.Registry, "acme/api:1", sandboxtest.Variant{Files: map[string]string{"/newer": "1"}})
	r.expect(nightly, 1, "::warning file=my-dataset/group/environment/docker-compose.yaml,line=3,col=12,title=audit-tag-moved::")
	r.expect(nightly, 0, "2 ready")
	r.expect(`cat "$GITHUB_STEP_SUMMARY"`, 0, "1 new finding")

	// GitLab's runner leaves every file writable by all.
	r.Must(filepath.WalkDir(r.Dataset, func(path string, entry fs.DirEntry, _ error) error {
		if entry.IsDir() {
			return os.Chmod(path, 0o777)
		}
		return os.Chmod(path, 0o666)
	}))
	onGitLab := page.gitLab.Root.Get("nightly", "script").Items[0].Value() + " && xmllint --noout audit/junit.xml"
	r.expect(onGitLab, 0, "1 unchecked")
	r.expect(page.gitLab.Root.Get(".gym", "before_script").Items[0].Value()+" && "+onGitLab, 0, "2 ready", "audit-tag-moved")

	// An outage does not become the next night's baseline, and does not concern the hook.
	baseline := r.Read("baseline.json")
	r.engine.Registry.Close()
	r.expect(nightly, 3, "title=image-unreachable::")
	if r.Read("baseline.json") != baseline {
		t.Error("the outage replaced the baseline")
	}
	r.expect(page.preCommit.Root.Get("repos").Items[0].Get("hooks").Items[0].Get("entry").Value()+" my-dataset", 0, "2 ready")
}
