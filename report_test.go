package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/testkit"
)

// auditToOut writes every format.
const auditToOut = "exec gym dataset audit my-dataset --offline --out out"

func shellIn(s *testkit.Space, script string) *exec.Cmd {
	run := exec.CommandContext(s.Context(), "/bin/sh", "-c", script)
	run.Dir, run.Env = s.Dir, append(s.Environ(), "PATH="+os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0")
	return run
}

func faultyTasks(t *testing.T) *testkit.Space {
	s := testkit.New(t)
	for i := range 20 {
		s.Task(fmt.Sprint("t", i), testkit.Sidecar("acme/api:1", "ports: ['8080:80']"))
	}
	return s
}

// outputOf returns the visible files of the output folder, and counts the hidden ones.
func outputOf(s *testkit.Space) (files testkit.Files, hidden int) {
	files = testkit.Files{}
	entries, _ := os.ReadDir(s.Out) // it may not exist yet
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			hidden++
		} else if text, err := os.ReadFile(filepath.Join(s.Out, entry.Name())); err == nil {
			files[entry.Name()] = string(text)
		}
	}
	return files, hidden
}

func TestAKillWhileReportsAreWrittenLeavesNoHalfOfOne(t *testing.T) {
	t.Parallel()
	s := faultyTasks(t)
	_ = shellIn(s, auditToOut).Run() // the tasks have errors
	whole, _ := outputOf(s)
	for written := 1; written < len(whole); written += 2 {
		s.Must(os.RemoveAll(s.Out))
		run := shellIn(s, auditToOut)
		s.Must(run.Start())
		await(func() bool {
			files, hidden := outputOf(s)
			return len(files)+hidden >= written
		})
		_ = run.Process.Kill() // it may be over
		_ = run.Wait()
		files, _ := outputOf(s)
		for name, text := range files {
			if text != whole[name] {
				t.Errorf("a kill left a part of %s", name)
			}
		}
		said, _ := shellIn(s, auditToOut).CombinedOutput()
		if files, hidden := outputOf(s); len(files) != len(whole) || hidden > 0 {
			t.Errorf("the next run left %d files and %d temporary ones:\n%s", len(files), hidden, said)
		}
	}
}

// A limit on file size stands in for a full disk.
func TestAFullDiskLeavesNoReportAndFailsTheRun(t *testing.T) {
	t.Parallel()
	s := faultyTasks(t)
	expectFailure := func(script string) {
		run := shellIn(s, script)
		if said, _ := run.CombinedOutput(); run.ProcessState.ExitCode() != 2 || !strings.Contains(string(said), "too large") {
			t.Errorf("%s: %s: %s", script, run.ProcessState, said)
		}
	}
	_ = shellIn(s, auditToOut).Run() // the tasks have errors
	expectFailure("ulimit -f 1; exec gym report out --format html >printed")
	expectFailure("ulimit -f 16; " + auditToOut)
	if files, hidden := outputOf(s); len(files)+hidden > 0 {
		t.Errorf("%d files and %d temporary ones are left", len(files), hidden)
	}
}

func TestTheDocumentedHookFailsOnAScriptThatDoesNotParse(t *testing.T) {
	entry := regexp.MustCompile(`(?m)^ +entry: gym (.*)`).FindStringSubmatch(pages(t)["docs/ci.md"])[1]
	s := testkit.New(t)
	t.Chdir(s.Dir)
	s.Write("deployment.yaml", testkit.Deployment)
	s.Task("untouched", testkit.Files{"task.toml": "["})
	s.Task("other", nil)
	for script, want := range map[string]int{"if true; then\necho 1 >/logs/verifier/reward.txt\n": 1, testkit.PlainTask()["tests/test.sh"]: 0} {
		s.Task("edited", testkit.Files{"tests/test.sh": script})
		result := s.Run(append(strings.Fields(entry), "my-dataset/edited/tests/test.sh", "my-dataset/other/task.toml")...)
		if result.Status != want || want == 1 && !strings.Contains(result.Stdout, "[script-syntax]") {
			t.Errorf("exit %d, want %d:\n%s%s", result.Status, want, result.Stdout, result.Stderr)
		}
	}
}
