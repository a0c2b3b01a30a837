package cmd

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/report"
	"github.com/gym-prepare/gym/prepare"
)

// taskOfKind returns a task whose id says what it has: nothing, or findings such as "error" and "outage".
func taskOfKind(id string) prepare.Task {
	task := prepare.Task{ID: id, Status: prepare.Ready}
	for kind := range strings.SplitSeq(id, "+") {
		f := prepare.Finding{Severity: finding.Unchecked, Cause: kind}
		switch kind {
		case "ready":
			continue
		case "error", "warning":
			f = prepare.Finding{Severity: finding.Severity(kind)}
		case "untrusted":
			f.Cause = "not-asked"
			f.NeedsTrust = true
		case "offline":
			f.Rule = "image-unreachable"
			f.Cause = "not-asked"
		}
		if f.Severity == finding.Error {
			task.Status = prepare.Skipped
		} else if f.Severity == finding.Unchecked && task.Status == prepare.Ready {
			task.Status = prepare.Unchecked
		}
		task.Findings = append(task.Findings, f)
	}
	return task
}

func TestGate(t *testing.T) {
	for _, c := range []struct {
		tasks          string
		skip, strict   bool
		status         exitStatus
		excluded, said string
	}{
		{tasks: "ready warning"},
		{tasks: "ready error", status: 2, said: "pass --skip-unloadable"},
		{tasks: "ready outage", status: 2, said: "does not cover an outage"},
		{tasks: "ready unjudgeable", said: "keeps 1 task"},
		{tasks: "unjudgeable", said: "keeps 1 task"},
		{tasks: "ready error not-asked", skip: true, excluded: "error,not-asked"},
		{tasks: "ready error+outage", skip: true, excluded: "error+outage"},
		{tasks: "ready unjudgeable+not-asked", skip: true, excluded: "unjudgeable+not-asked"},
		{tasks: "ready outage", skip: true, status: 3},
		{tasks: "ready untrusted", status: 2, said: "pass the --env-allow or --trust"},
		{tasks: "ready untrusted", skip: true, status: 3},
		{tasks: "ready error+untrusted", skip: true, excluded: "error+untrusted"},
		{tasks: "ready not-sampled"},
		{tasks: "ready offline", skip: true, status: 3},
		{tasks: "ready unjudgeable+outage", skip: true, status: 3},
		{tasks: "error outage", skip: true, status: 3},
		{tasks: "error", skip: true, status: 2, said: "no task is ready"},
		{tasks: "unjudgeable+warning", strict: true, status: 1},
		{tasks: "ready error+warning", skip: true, strict: true, excluded: "error+warning"},
	} {
		var tasks []prepare.StoredTask
		for id := range strings.FieldsSeq(c.tasks) {
			tasks = append(tasks, prepare.StoredTask{Task: taskOfKind(id)})
		}
		view := report.View{Report: prepare.NewReport("set", tasks...), Strict: c.strict}
		var stderr strings.Builder
		a := &app{name: "gym", console: newConsole(&stderr, nil)}
		_, err := gate(a, view, c.skip, isEvaluated)
		status, settled := errors.AsType[exitStatus](err)
		if err != nil && !settled {
			status = exitFatal
			a.sayError(err)
		}
		if status != c.status || !strings.Contains(stderr.String(), c.said) {
			t.Errorf("%+v: exit %d: %s", c, status, &stderr)
		}
		flags, _ := new(handover).selectionFlags(view.EachTask)
		excluded := strings.TrimPrefix(strings.Join(flags, " "), "--exclude-tasks ")
		if status == 0 && excluded != c.excluded {
			t.Errorf("%+v: Gym is given %q", c, flags)
		}
	}
}

func TestGymIsToldEachChangedTask(t *testing.T) {
	next := handover{listEveryTask: true, only: []string{"*"}}
	flags, err := next.selectionFlags(slices.Values([]prepare.Task{taskOfKind("ready"), taskOfKind("error")}))
	if want := []string{"--only-tasks", "ready", "--exclude-tasks", "error"}; err != nil || !slices.Equal(flags, want) {
		t.Errorf("got %q, %v", flags, err)
	}
}

func TestTooLongAListPointsToExport(t *testing.T) {
	next := handover{excluded: slices.Repeat([]string{strings.Repeat("x", 100)}, 11_000)}
	if _, err := next.args(slices.Values([]prepare.Task{}), nil); err == nil || !strings.Contains(err.Error(), "gym dataset export") {
		t.Errorf("got %v", err)
	}
}

func TestTheCommandFileMeansTheSameToSh(t *testing.T) {
	args := []string{"a\nb", "\x1b[2J\xff", "it's", `$(id) \n "x"`, "`id`", "~", "*", "", "a=b", "#", "{a,b}", "é\u2028"}
	a := &app{Process: Process{Stdout: io.Discard}}
	output := report.Output{Dir: t.TempDir()}
	if err := (&evalFlags{runFlags: runFlags{format: "text"}}).showNextCommand(a, output, "", "gym "+shownCommand(args)); err != nil {
		t.Fatal(err)
	}
	got, err := exec.Command("/bin/sh", "-c", `gym() { printf '%s\0' "$@"; }; . "$0"`, filepath.Join(output.Dir, report.CommandFile)).Output()
	if want := strings.Join(args, "\x00") + "\x00"; err != nil || string(got) != want {
		t.Errorf("sh passed %q: %v", got, err)
	}
}

func TestALongCommandGoesToAFile(t *testing.T) {
	var stdout strings.Builder
	a := &app{Process: Process{Stdout: &stdout}}
	output := report.Output{Dir: t.TempDir()}
	command := "gym " + shownCommand([]string{"eval", "run", "+api_key=hunter2", "--exclude-tasks", strings.Repeat("a-task,", 500)})
	if err := (&evalFlags{runFlags: runFlags{format: "text"}}).showNextCommand(a, output, "", command); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(output.Dir, report.CommandFile)
	written, _ := os.ReadFile(path)
	if string(written) != command+"\n" || strings.Contains(string(written), "hunter2") {
		t.Errorf("the file holds %.80q", written)
	}
	said := stdout.String()
	if strings.Contains(said, "a-task") || !strings.Contains(said, fmt.Sprintf("sh %s\n", path)) || !strings.Contains(said, hiddenValue) {
		t.Errorf("the screen shows %.400q", said)
	}
	if err := output.Clear(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(path); err == nil {
		t.Error("the next run leaves the old command in place")
	}
}
