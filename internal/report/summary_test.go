package report

import (
	"slices"
	"strings"
	"testing"

	"github.com/rivo/uniseg"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/prepare"
)

func TestTheSummaryKeepsItsLargestCause(t *testing.T) {
	tasks := tasksWith(500, "task-unknown-key", finding.Warning, "task")
	for _, rule := range finding.Rules()[2 : 2+maxCauses+3] {
		tasks = append(tasks, tasksWith(1, rule.ID, finding.Error, "task")...)
	}
	_, summary, _ := strings.Cut(render(t, "text", viewOf(tasks...)), " unchecked\n")
	if !strings.Contains(summary, " 500 tasks  change the task\n  and 3 more causes") {
		t.Error(summary)
	}
}

func TestWhatWasNotLookedAtIsOneLine(t *testing.T) {
	unbuilt := tasksWith(300, "build-needed", finding.Unchecked, "deployment")
	for _, task := range unbuilt {
		task.Findings[0].Cause = string(finding.NotAsked)
		task.Findings[0].Fix = "build it"
	}
	down := tasksWith(1, "image-unreachable", finding.Unchecked, "deployment")
	down[0].Findings[0].Cause = string(finding.Outage)
	v := viewOf(slices.Concat(unbuilt, down)...)
	for _, format := range []string{"text", "github", "markdown"} {
		said := render(t, format, v)
		if strings.Count(said, "Not looked at: images yet to be built in 300 tasks (") != 1 || strings.Contains(said, "build it") {
			t.Errorf("%s:\n%s", format, said)
		}
		if !strings.Contains(said, "image-unreachable-00000") {
			t.Errorf("%s hides an outage:\n%s", format, said)
		}
	}
}

func TestADetailKeepsItsLines(t *testing.T) {
	tasks := tasksWith(2, "build-failed", finding.Error, "task")
	tasks[0].Findings[0].Detail = "step 2\n  ::error::no such package"
	tasks[1].Findings[0].Detail = "another reason"
	v := viewOf(tasks...)
	v.Width = 20
	for format, want := range map[string]string{
		"text":     "\n  > step 2\n  >   ::error::no such package\n  fix: ",
		"markdown": "\n  > step 2\n  >   ::error::no such package\n  fix: ",
		"github":   "a fault%0A  > step 2%0A  >   ::error::no such package%0Afix: ",
		"junit":    "&#xA;  &gt; step 2&#xA;",
		"sarif":    `\n  > step 2\n`,
	} {
		said := render(t, format, v)
		if !strings.Contains(said, want) && !strings.Contains(said, strings.ReplaceAll(want, "&#xA;", "\n")) {
			t.Errorf("%s lacks the lines:\n%s", format, said)
		}
		if !strings.Contains(said, "another reason") {
			t.Errorf("%s folds two reasons into one:\n%s", format, said)
		}
	}
}

func TestTextFitsTheWidth(t *testing.T) {
	task := skippedTask("a", strings.Repeat("word ", 40)+"end")
	task.Findings[0].Fix = strings.Repeat("do this ", 20) + "too"
	task.Findings[0].Rule = "image-unresolved"
	v := viewOf(task)
	v.Depths = []string{"files"}
	whole := render(t, "text", v)
	v.Width = 60
	wrapped := render(t, "text", v)
	for line := range strings.SplitSeq(wrapped, "\n") {
		if uniseg.StringWidth(line) > v.Width {
			t.Errorf("too long: %s", line)
		}
	}
	if !slices.Equal(strings.Fields(wrapped), strings.Fields(whole)) {
		t.Errorf("wrapping changed the words:\n%s", wrapped)
	}
}

func TestALongSourceLineIsCutAroundItsCaret(t *testing.T) {
	task := skippedTask("a", "x")
	task.Findings[0].Column = 51
	v := viewQuoting(strings.Repeat("名", 50)+"here"+strings.Repeat("z", 50), task)
	v.Width = 30
	const want = "  4 | ...名名名名herezzzzzz...\n    |            ^\n"
	if said := render(t, "text", v); !strings.Contains(said, want) {
		t.Error(said)
	}
}

func TestTheSummarySaysHowFarTheRunWent(t *testing.T) {
	one := 1.0
	tried := func(trial *prepare.Trial, rule string, severity finding.Severity) prepare.Task {
		task := tasksWith(1, rule, severity, "task")[0]
		task.Trial = trial
		return task
	}
	v := viewOf(
		tried(&prepare.Trial{Reward: &one}, "dockerfile-replay", finding.Note),
		tried(&prepare.Trial{Reward: &one}, "trial-untouched", finding.Warning),
		tried(&prepare.Trial{}, "trial-start", finding.Error),
		tried(&prepare.Trial{}, "trial-reward", finding.Warning),
		tried(&prepare.Trial{}, "trial-no-solution", finding.Note),
		tried(nil, "trial-unavailable", finding.Unchecked),
		tried(nil, "port-published", finding.Error),
	)
	v.Depths = []string{"files", "trial"}
	want := `Depths: files, trial. Add --inspect to look inside images.
Trials: 2 passed, 2 failed, 1 ran with no solution, 1 got no verdict, 1 not tried.
Slow to start: every episode of 1 task installs, downloads or compiles [dockerfile-replay].
`
	if said := render(t, "text", v); !strings.Contains(said, want) {
		t.Error(said)
	}
}
