package report

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rivo/uniseg"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/trial"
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
	tried := func(rewards *prepare.Trial, rule string, severity finding.Severity) prepare.Task {
		task := tasksWith(1, rule, severity, "task")[0]
		task.Trial = rewards
		return task
	}
	v := viewOf(
		tried(&prepare.Trial{Reward: &one}, "dockerfile-replay", finding.Note),
		tried(&prepare.Trial{Reward: &one}, "trial-partial-credit", finding.Warning),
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

func expectLines(t *testing.T, said string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if strings.Count(said, line+"\n") != 1 {
			t.Errorf("want %q once in:\n%s", line, said)
		}
	}
}

func TestTheSummaryGoesByFamily(t *testing.T) {
	var tasks []prepare.Task
	for i := range 9 {
		tasks = append(tasks, prepare.Task{ID: fmt.Sprint("sound-", i), Status: prepare.Ready, Family: "aaaa", Sampled: i < 2})
	}
	for i, task := range tasksWith(4, "image-tool-missing", finding.Error, "task") {
		task.Family, task.Sampled = "bbbb", i < 2
		if !task.Sampled {
			task.Status, task.Findings = prepare.Ready, nil
		}
		tasks = append(tasks, task)
	}
	expectLines(t, render(t, "text", viewOf(tasks...)),
		`Families: 2, with 4 of 13 tasks sampled. The samples of 1 have faults, and stand for 4 tasks.
  bbbb  4 tasks  faults in 2 of 2 sampled [image-tool-missing]; such as image-tool-missing-00000
  aaaa  9 tasks  no error in 2 sampled; such as sound-0`)
}

func TestTheSummaryCountsWhatIsNoFault(t *testing.T) {
	asking := tasksWith(3, "variable-not-offered", finding.Unchecked, "deployment")
	for i, task := range asking {
		task.Findings[0].Variables = []string{"JUDGE_KEY", fmt.Sprint("V", i%2)}
		asking[i].Verdicts = prepare.NotCovered
	}
	downloading := tasksWith(2, "verifier-downloads", finding.Note, "task")
	for i := range downloading {
		downloading[i].Verdicts = prepare.Covered
		downloading[i].Trial = &prepare.Trial{Reward: new(1.0)}
	}
	v := viewOf(slices.Concat(asking, downloading)...)
	v.Trials = []trial.Record{{Task: downloading[0].ID, Remembered: true}, {Task: downloading[1].ID}}
	expectLines(t, render(t, "text", v),
		"Not offered: JUDGE_KEY, V0, V1. If tasks may have a value and send it anywhere, pass --env-allow with its name.",
		"Verdicts: taken over for 2 tasks; 3 not covered, being new, changed or not judged there.",
		"the verifier of 2 tasks downloads in every episode [verifier-downloads].",
		"For 1 task, an earlier pass is remembered and nothing ran; --refresh runs all.")
}

func TestAFindingNamesItsLog(t *testing.T) {
	tasks := tasksWith(3, "trial-reward", finding.Error, "task")
	for i, log := range []string{"trials/a/setup.log", "../elsewhere", "trials/c/setup.log"} {
		tasks[i].Findings[0].Log = log
	}
	v := viewOf(tasks...)
	v.Out = "out"
	for _, format := range []string{"text", "markdown", "github", "junit"} {
		if said := render(t, format, v); strings.Count(said, "log: out/trials/") != 2 || strings.Contains(said, "elsewhere") {
			t.Errorf("%s should name the two logs in the output folder:\n%s", format, said)
		}
	}
}
