//go:build real

package real_test

import (
	"bytes"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gym-prepare/gym/internal/testing/opensandboxtest"
	"github.com/gym-prepare/gym/internal/testing/testkit"
)

// space returns an empty dataset whose trials run on the cluster, and whose images come from its registry.
func (c *cluster) space(t *testing.T) *testkit.Space {
	s := testkit.New(t)
	s.Registry = c.engine.Registry
	maps.Copy(s.Env, c.Env())
	return s
}

func (c *cluster) flags() []string { return append(c.settings(), "--trial=cluster") }

func (c *cluster) expectNothingLeft(t *testing.T) {
	t.Helper()
	if left := c.runtime.Leftovers(); len(left) > 0 || len(c.Sandboxes()) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

// rewardedIf returns the files of a task that scores 1 if a shell condition holds, with further files laid over them.
func rewardedIf(condition, solution string, further testkit.Files) testkit.Files {
	files := testkit.Files{
		"tests/test.sh":     "if " + condition + "; then echo 1; else echo 0; fi >/logs/verifier/reward.txt\n",
		"solution/solve.sh": solution + "\n",
	}
	maps.Copy(files, further)
	return files
}

const clusterGroup = `services:
  main:
    depends_on:
      api: {condition: service_healthy}
    volumes: ["notes:/notes"]
    shm_size: 128m
  api:
    image: acme/task:1
    command: [sh, -c, "echo noted >/notes/api; sleep 1; exec serve"]
    expose: ["8080"]
    healthcheck: {test: [CMD, wget, -qO-, "http://localhost:8080/"], interval: 300ms, retries: 100}
    volumes: ["notes:/notes"]
volumes:
  notes:
`

const clusterSeparateVerifier = `artifacts = ["/app/answer"]
[environment]
docker_image = "acme/task:1"
[verifier]
environment_mode = "separate"
[verifier.environment]
docker_image = "acme/task:1"
`

func TestClusterEpisodes(t *testing.T) {
	c := startCluster(t)

	t.Run("Verdicts", func(t *testing.T) {
		c.GivePeerAddresses(true)
		s := c.space(t)
		s.Task("single", rewardedIf(`[ "$(wget -qO- http://localhost:8080/)" = hello ]`,
			"serve >/dev/null 2>&1 &\nuntil wget -qO- http://localhost:8080/; do sleep 0.1; done", nil))
		s.Task("group", rewardedIf(`[ "$(cat answer /notes/api)" = "$(printf 'hello\nnoted')" ]`,
			"wget -qO answer http://api:8080/", testkit.Files{testkit.Compose: clusterGroup}))
		s.Task("separate", rewardedIf("[ -e /app/answer ] && [ ! -e /app/scratch ]",
			"touch /app/answer /app/scratch", testkit.Files{"task.toml": clusterSeparateVerifier}))
		// OpenSandbox keeps each command's output in /tmp.
		s.Task("tidy", rewardedIf("rm -rf /tmp/*; [ -e answer ]", "touch answer; rm -rf /tmp/*", nil))
		s.Task("failing", rewardedIf("[ -e answer ]", "echo out of ideas; exit 3", nil))
		s.Task("shell-less", rewardedIf("true", "true", testkit.Files{"task.toml": "[environment]\ndocker_image = \"acme/noshell:1\"\n"}))

		report := s.Validate(c.flags()...)
		wanted := map[string]string{
			"single": "", "group": "", "separate": "", "tidy": "", "failing": "trial-solution", "shell-less": "trial-start",
		}
		for id, want := range wanted {
			if got := report.Rules(id); got != want {
				t.Errorf("%s has %q, want %q", id, got, want)
			}
			trial := report.Task(id).Trial
			if want == "" && (trial == nil || trial.Reward == nil || *trial.Reward != 1 || trial.Untouched == nil || *trial.Untouched != 0) {
				t.Errorf("%s does not score 1 when solved and 0 when untouched", id)
			}
		}
		if report.Status != 1 || len(report.Findings) > 0 || !strings.Contains(report.Stdout, "out of ideas") || t.Failed() {
			t.Errorf("exit %d\n%s%s", report.Status, report.Stderr, report.Stdout)
		}
		c.expectNothingLeft(t)
	})

	t.Run("WithoutPeerAddresses", func(t *testing.T) {
		c.GivePeerAddresses(false)
		s := c.space(t)
		s.Task("group", rewardedIf("[ -s answer ]", "wget -qO answer http://api:8080/", testkit.Files{testkit.Compose: clusterGroup}))
		report := s.Validate(c.flags()...)
		if report.Status != 0 || len(report.Findings) != 1 || report.Findings[0].Rule != "provider-peer-address" {
			t.Errorf("exit %d\n%s%s", report.Status, report.Stderr, report.Stdout)
		}
		c.expectNothingLeft(t)
	})

	t.Run("Interrupted", func(t *testing.T) {
		run, stderr := c.startEndlessTrial(t)
		_ = run.Process.Signal(os.Interrupt)
		_ = run.Wait() // the status is checked below
		if status := run.ProcessState.ExitCode(); status != 130 {
			t.Errorf("exit %d: %s", status, stderr)
		}
		c.expectNothingLeft(t)
	})

	t.Run("Killed", func(t *testing.T) {
		run, stderr := c.startEndlessTrial(t)
		_ = run.Process.Signal(syscall.SIGKILL)
		_ = run.Wait() // it was killed
		left := c.Sandboxes()
		hasLoggedLabel := func(sandbox opensandboxtest.Sandbox) bool {
			const key = "nemo-gym.nvidia.com/run"
			return strings.Contains(stderr.String(), key+"="+sandbox.Request.Metadata[key]+"\n")
		}
		if len(left) == 0 || len(slices.DeleteFunc(left, hasLoggedLabel)) > 0 {
			t.Errorf("the sandboxes %v cannot be found from: %s", c.Sandboxes(), stderr)
		}
		if err := c.Expire(time.Now().Add(10 * time.Hour)); err != nil || len(c.Sandboxes()) > 0 {
			t.Errorf("%d sandboxes outlive ten hours: %v", len(c.Sandboxes()), err)
		}
	})
}

// startEndlessTrial starts the binary on a group, and returns once its solution runs.
func (c *cluster) startEndlessTrial(t *testing.T) (run *exec.Cmd, stderr *bytes.Buffer) {
	s := c.space(t)
	s.Task("group", rewardedIf("false", "touch /notes/begun; sleep 1000", testkit.Files{testkit.Compose: clusterGroup}))
	stderr = &bytes.Buffer{}
	run = exec.CommandContext(t.Context(), binary, s.Args("dataset validate", s.Dataset, append(c.flags(), "--trial-jobs=1")...)...)
	run.Env = s.Environ()
	run.Dir = s.Dir
	run.Stderr = stderr
	s.Must(run.Start())
	eventually(t, "the solution runs", func() bool {
		marks, _ := filepath.Glob(c.runtime.Storage + "/*/*/begun") // the pattern is valid
		return len(marks) > 0
	})
	return run, stderr
}
