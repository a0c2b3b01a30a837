package report

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/prepare"
)

// tasksWith returns n tasks that each have one finding of the rule, with one message.
func tasksWith(n int, rule string, severity finding.Severity, owner string) []prepare.Task {
	tasks := make([]prepare.Task, n)
	for i := range tasks {
		tasks[i] = skippedTask(fmt.Sprintf("%s-%05d", rule, i), "a fault")
		f := &tasks[i].Findings[0]
		f.Rule = rule
		f.Severity = severity
		f.Owner = owner
	}
	return tasks
}

func sarifOf(t *testing.T, v View) sarifRun {
	t.Helper()
	var log sarifLog
	if err := json.Unmarshal([]byte(render(t, "sarif", v)), &log); err != nil {
		t.Fatal(err)
	}
	return log.Runs[0]
}

func TestOneCauseIsOneAlert(t *testing.T) {
	inOneFile := tasksWith(3, "task-unknown-key", finding.Warning, "task")
	for _, task := range inOneFile {
		task.Findings[0].File = "dataset.toml"
	}
	for name, c := range map[string]struct {
		tasks                []prepare.Task
		annotations, results int
	}{
		"a moved tag":           {tasksWith(1171, "audit-tag-moved", finding.Warning, "task"), 1, 1},
		"a missing setting":     {tasksWith(2, "provider-networking", finding.Error, "deployment"), 1, 1},
		"a shared file":         {inOneFile, 1, 1},
		"a few tasks' own":      {tasksWith(3, "port-published", finding.Error, "task"), 3, 3},
		"very many tasks' own ": {tasksWith(50, "port-published", finding.Error, "task"), 1, 50},
	} {
		v := viewOf(c.tasks...)
		said := render(t, "github", v)
		if got := strings.Count(said, "title="); got != c.annotations {
			t.Errorf("%s: %d annotations, want %d", name, got, c.annotations)
		}
		if c.annotations == 1 && !strings.Contains(said, fmt.Sprintf("(in %d tasks: ", len(c.tasks))) {
			t.Errorf("%s: the annotation does not count its tasks: %s", name, said)
		}
		if got := len(sarifOf(t, v).Results); got != c.results {
			t.Errorf("%s: %d results, want %d", name, got, c.results)
		}
	}
}

func TestSARIFStaysUnderGitHubsLimit(t *testing.T) {
	tasks := tasksWith(maxSARIFResults+1, "port-published", finding.Error, "task")
	for _, task := range tasks[:maxSARIFResults] {
		task.Findings[0].Known = true
	}
	v := viewOf(append(tasks, tasksWith(1, "task-unknown-key", finding.Warning, "task")...)...)
	v.Changes = &prepare.Changes{}
	run := sarifOf(t, v)
	fresh := 0
	for _, result := range run.Results {
		if result.BaselineState == "new" {
			fresh++
		}
	}
	if len(run.Results) != 25_000 || fresh != 2 {
		t.Errorf("%d results, of which %d are new; want 25000 with both new ones", len(run.Results), fresh)
	}
	if len(run.Invocations) != 1 || !strings.Contains(run.Invocations[0].Notifications[0].Message.Text, "of 25002") {
		t.Errorf("it does not say what was cut off: %+v", run.Invocations)
	}
}

func TestJSONHoldsNothingThatATerminalActsOn(t *testing.T) {
	const id = "名\u009b31m\u202e\x7f\U000e0041##[error]"
	v := viewOf(skippedTask(id, "x"))
	v.Dataset = id
	v.Version = id
	for _, format := range []string{"json", "sarif"} {
		said := render(t, format, v)
		if strings.ContainsAny(said, "\u009b\u202e\x7f\U000e0041") || strings.Contains(said, "##[") || !strings.Contains(said, "名") {
			t.Errorf("%s:\n%q", format, said)
		}
	}
	var back struct {
		Dataset string
		Tasks   []prepare.Task
	}
	err := json.Unmarshal([]byte(render(t, "json", v)), &back)
	if err != nil || back.Dataset != id || back.Tasks[0].ID != id {
		t.Errorf("the text does not read back: %+v, %v", back, err)
	}
}

func TestOneFaultOfATemplateIsOneFinding(t *testing.T) {
	tasks := tasksWith(3, "port-published", finding.Error, "task")
	for i := range tasks {
		first := tasks[i].Findings[0]
		first.Template = &prepare.Place{File: "qa/compose.yaml", Line: 4}
		second := first
		first.Message, second.Message = fmt.Sprint("port 80", i), fmt.Sprint("port 90", i)
		tasks[i].Findings = []prepare.Finding{first, second}
	}
	v := viewOf(tasks...)
	for _, format := range []string{"text", "github", "sarif"} {
		if said := render(t, format, v); strings.Count(said, "in 3 tasks: ") != 2 || !strings.Contains(said, "port 900") {
			t.Errorf("%s should count the rows of each of two faults:\n%s", format, said)
		}
	}
	v.Verbose = true
	if said := render(t, "text", v); strings.Count(said, ": error: port ") != 6 {
		t.Errorf("-v should show each row's own values:\n%s", said)
	}
}
