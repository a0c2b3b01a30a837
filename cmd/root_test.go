package cmd

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

// run runs a command line in an empty environment, and returns its exit status and all that it printed.
func run(t *testing.T, line string) (int, string) {
	var out strings.Builder
	status := Run(t.Context(), Process{Args: strings.Fields(line), Stdout: &out, Stderr: &out})
	return status, out.String()
}

func TestErrorsShowNoEscapedLineBreakOfOurOwn(t *testing.T) {
	t.Chdir(t.TempDir())
	err := os.CopyFS("qa", fstest.MapFS{"task.toml": {}, "tasks.jsonl": {Data: []byte("{}\n[]\n")}})
	if err != nil {
		t.Fatal(err)
	}
	for line, lines := range map[string]int{
		"gym dataset audit qa --offline":                               2,
		"gym task digest qa":                                           2,
		"gym dataset audit qa --offline --shard 0 --registry-mirror x": 1,
	} {
		if status, out := run(t, line); status != 2 || strings.Count(out, "\n") != lines || strings.Contains(out, `\n`) {
			t.Errorf("%s: exit %d:\n%s", line, status, out)
		}
	}
}

func TestPullRefusesASecondTarget(t *testing.T) {
	status, out := run(t, "gym dataset pull harbor:acme/a@1 harbor:acme/b@1 --offline")
	if status != 2 || !strings.Contains(out, "pull takes one reference") {
		t.Errorf("exit %d: %s", status, out)
	}
}
