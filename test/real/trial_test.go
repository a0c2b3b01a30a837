//go:build real

package real_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/sandboxtest"
	"github.com/gym-prepare/gym/internal/testing/testkit"
)

// trialSite is a scratch dataset whose trials run on an engine of its own.
type trialSite struct {
	*site
	engine *sandboxtest.Engine
	// leftovers names what a run has made there and not removed.
	leftovers func() []string
}

func newTrialSite(t *testing.T, engine *sandboxtest.Engine) *trialSite {
	s := &trialSite{site: &site{Space: testkit.New(t), mirror: engine.Registry.URL()}, engine: engine, leftovers: engine.Leftovers}
	s.Env["DOCKER_HOST"] = engine.Host
	s.flags = []string{"--trial=local", "--trial-jobs=4", "--out=" + s.Out}
	return s
}

func (s *trialSite) add(id string, task trialTask) string {
	s.Helper()
	files := testkit.Files{}
	for name, text := range map[string]string{"task.toml": task.toml, testkit.Compose: task.compose, "solution/solve.sh": task.solve} {
		if text != "" {
			files[name] = text
		}
	}
	if task.passesIf != "" {
		files["tests/test.sh"] = "if " + task.passesIf + "\nthen reward=1; else reward=0; fi\necho $reward >/logs/verifier/reward.txt\n"
	}
	maps.Copy(files, task.files)
	dir := s.Task(id, files)
	if files["tests/test.sh"] == "" {
		s.Must(os.Remove(dir + "/tests/test.sh"))
	}
	return dir
}

// try validates the tasks with their trials, and checks what comes of each.
func (s *trialSite) try(tasks map[string]trialTask, flags ...string) {
	s.Helper()
	for id, task := range tasks {
		s.add(id, task)
	}
	_, wait := s.start("dataset validate", flags...)
	report := wait()
	for id, task := range tasks {
		// The rules on a task's files may foresee the same fault.
		rules := slices.DeleteFunc(strings.Fields(report.Rules(id)), func(rule string) bool { return !strings.HasPrefix(rule, "trial-") })
		result, _ := json.Marshal(report.Task(id))
		wantPass := task.rules == "" || task.passes
		passed := strings.Contains(string(result), `"trial":{"reward":1,"untouched":0}`)
		if strings.Join(rules, " ") != task.rules || passed != wantPass || !strings.Contains(string(result), task.says) {
			s.Errorf("%s: want the rules %q and the words %q, got %s\n%s", id, task.rules, task.says, result, report.Stderr)
		}
	}
	s.expectNothingLeft()
}

func (s *trialSite) expectNothingLeft() {
	s.Helper()
	if left := s.leftovers(); len(left) > 0 {
		s.Errorf("left behind: %q", left)
	}
	if images := s.engine.Podman("images", "--quiet", "--filter=label=gym-prepare.run"); images != "" {
		s.Errorf("snapshots were left behind: %s", images)
	}
}

func TestTrials(t *testing.T) {
	engine := sandboxtest.StartEngine(t)
	sandboxtest.Push(t, engine.Registry, "acme/python:1", sandboxtest.Variant{Python: true})

	t.Run("sound tasks", func(t *testing.T) {
		s := newTrialSite(t, engine)
		s.Env["SHOP_TOKEN"] = "made-up-value"
		s.try(soundTasks, "--env-allow=SHOP_TOKEN")
	})
	t.Run("faulty tasks", func(t *testing.T) { newTrialSite(t, engine).try(faultyTasks) })

	t.Run("weak verifiers", func(t *testing.T) { newTrialSite(t, engine).try(weakTasks, "--probe") })

	t.Run("the job's overlay and variables", func(t *testing.T) {
		s := newTrialSite(t, engine)
		overlay := s.Write("overlay.yaml", `services:
  notes:
    image: acme/task:1
    command: [sh, -c, "echo ${WORD:-unset} >/srv/index.html; serve"]
    `+servesSoon+"\n")
		s.Harbor(fmt.Sprintf("compose_overlay: {files: [%q]}, compose_variables: {WORD: {value: given}}", overlay))
		s.try(map[string]trialTask{"t": {solve: "wget -qO /app/word http://notes:8080/", passesIf: "grep -qx given /app/word"}})
	})

	t.Run("equal RUN lines run once", func(t *testing.T) {
		s := newTrialSite(t, engine)
		task := trialTask{
			toml:     builtHere,
			files:    testkit.Files{"environment/Dockerfile": "FROM acme/task:1\nRUN hostname >/app/origin\n"},
			solve:    "touch /app/total",
			passesIf: `echo "origin $(cat /app/origin)"; [ -f /app/total ]`,
		}
		s.try(map[string]trialTask{"a": task, "b": task})
		origins := map[string]int{}
		logs, _ := filepath.Glob(s.Out + "/trials/*/*/logs/verifier/test-stdout.txt")
		for _, log := range logs {
			text, err := os.ReadFile(log)
			s.Must(err)
			origins[string(text)]++
		}
		if len(logs) != 4 || len(origins) != 1 {
			t.Errorf("four episodes must share one run of the line, but got %v", origins)
		}
	})

	t.Run("offline", func(t *testing.T) {
		s := newTrialSite(t, engine)
		group := map[string]trialTask{"t": {
			compose:  "services:\n  api:\n    image: acme/task:1\n    " + servesSoon + "\n",
			solve:    "wget -qO /app/total http://api:8080/",
			passesIf: "grep -qx hello /app/total",
		}}
		s.try(group)
		engine.Registry.ResetCounts()
		task := group["t"]
		task.passesIf += " && ! ip route | grep default"
		s.try(map[string]trialTask{"t": task}, "--offline")
		if count := engine.Registry.Count("", ""); count > 0 {
			t.Errorf("the registry got %d requests", count)
		}
	})
}

func TestProbesOnACluster(t *testing.T) {
	c := startCluster(t)
	sandboxtest.Push(t, c.engine.Registry, "acme/python:1", sandboxtest.Variant{Python: true})
	s := newTrialSite(t, c.engine)
	s.leftovers = c.runtime.Leftovers
	maps.Copy(s.Env, c.Env())
	s.try(weakTasks, append(c.flags(), "--probe")...)
}

func TestTaskRunNeedsNoConfigAndNoRepository(t *testing.T) {
	s := newTrialSite(t, sandboxtest.StartEngine(t))
	dir := s.add("t", trialTask{
		toml:    builtHere,
		compose: "services:\n  api:\n    build: api\n",
		files: testkit.Files{
			"environment/Dockerfile": "FROM acme/task:1\nCOPY n /n\n",
			"environment/n":          "41\n",
			"environment/api/Dockerfile": "FROM acme/task:1\nRUN echo built >/srv/index.html\n" +
				"HEALTHCHECK --interval=100ms --retries=600 CMD wget -qO- http://127.0.0.1:8080/\nCMD sleep 1; serve\n",
		},
		solve:    "echo $(cat /n) $(wget -qO- http://api:8080/) >/app/total",
		passesIf: "grep -qx '41 built' /app/total",
	})
	run := func(input string, flags ...string) string {
		command := s.command(binary, append([]string{"task", "run", dir, "--registry-mirror=*=" + s.mirror}, flags...)...)
		command.Stdin = strings.NewReader(input)
		said, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, said)
		}
		return string(said)
	}
	s.expectText(run(""), "1 for the solution", "0 for doing nothing")
	inShell := run("echo $(cat /n) $(wget -qO- http://api:8080/)\n", "--shell")
	s.expectText(inShell, "41 built")
	if strings.Contains(inShell, "1 ready") {
		t.Errorf("a shell tries nothing, yet the task is called ready:\n%s", inShell)
	}
	s.expectText(run("cat /srv/index.html\n", "--shell", "--service=api"), "built")
	s.expectText(run("echo $(ls /tests) gave $(cat /logs/verifier/reward.txt)\n", "--shell", "--after-verifier"), "test.sh gave 1")
	s.expectNothingLeft()

	// A cluster could start none of these images, so no record may name them.
	for _, folder := range []string{dir, s.Dataset} {
		for _, name := range []string{"built-images.json", "compose-images.json"} {
			if record, _ := os.ReadFile(filepath.Join(folder, name)); strings.Contains(string(record), "hb__") {
				t.Errorf("%s holds a local build:\n%s", name, record)
			}
		}
	}
}

func TestTrialsLeaveNothing(t *testing.T) {
	engine := sandboxtest.StartEngine(t)
	// startStuck returns once a run of a group with volumes has begun its solution.
	startStuck := func() (*os.Process, func() testkit.Report) {
		s := newTrialSite(t, engine)
		s.add("t", trialTask{
			compose:  "services:\n  api:\n    image: acme/volume:1\n    volumes: [\"data:/shared\"]\nvolumes: {data: {}}\n",
			solve:    "touch /app/begun; sleep 600",
			passesIf: "[ -f /app/total ]",
		})
		others := engine.Leftovers()
		process, wait := s.start("dataset validate", "--trial-jobs=1")
		eventually(t, "the solution runs", func() bool {
			return slices.ContainsFunc(strings.Fields(engine.Podman("ps", "--format={{.Names}}")), func(name string) bool {
				return !slices.Contains(others, name) && engine.Holds(name, "/app/begun")
			})
		})
		return process, wait
	}
	sorted := func() []string { return slices.Sorted(slices.Values(engine.Leftovers())) }

	image := engine.Registry.Host() + "/" + sandboxtest.ImageRoot
	engine.Podman("run", "--detach", "--name=users-own", "--label=gym-prepare.run=mine", image)
	live, waitForLive := startStuck()
	kept := sorted()

	killed, waitForKilled := startStuck()
	if err := killed.Kill(); err != nil {
		t.Fatal(err)
	}
	waitForKilled()
	if len(engine.Leftovers()) <= len(kept) {
		t.Fatal("the killed run has left nothing to clear up")
	}
	next := newTrialSite(t, engine)
	next.add("t", trialTask{solve: "touch /app/total", passesIf: "[ -f /app/total ]"})
	next.gym(0, "dataset validate")
	if left := sorted(); !slices.Equal(left, kept) {
		t.Errorf("after the next run the engine holds %q, want %q", left, kept)
	}

	next.Must(live.Signal(syscall.SIGINT))
	if status := waitForLive().Status; status != 130 {
		t.Errorf("an interrupted run ended with status %d", status)
	}
	if left := sorted(); !slices.Equal(left, []string{"users-own"}) {
		t.Errorf("after an interrupt the engine holds %q", left)
	}
}
