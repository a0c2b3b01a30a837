package report

import (
	"encoding/json"
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/trial"
	"github.com/gym-prepare/gym/prepare"
)

type pageData struct {
	Tasks []tableRow
	Texts []string
}

// between returns the content of the first element that starts with a tag.
func between(page, start, end string) string {
	_, rest, _ := strings.Cut(page, start)
	content, _, _ := strings.Cut(rest, end)
	return content
}

func dataOf(t *testing.T, page string) (data pageData) {
	t.Helper()
	if err := json.Unmarshal([]byte(between(page, `id="data">`, "</script>")), &data); err != nil {
		t.Fatal(err)
	}
	return data
}

func TestThePageKeepsTextAsText(t *testing.T) {
	const hostile = `"><evil onload=x></script><!--<script>`
	task := skippedTask(hostile, hostile)
	task.Family = hostile
	task.Findings[0].Fix, task.Findings[0].Detail, task.Findings[0].Variables = hostile, hostile, []string{hostile}
	v := viewQuoting(hostile, task)
	v.Dataset, v.Arguments, v.Version, v.Findings = hostile, hostile, hostile, task.Findings
	page := render(t, "html", v)
	if strings.Contains(page, "<evil") || strings.Contains(page, "<!--") || strings.Count(page, "</script>") != 2 {
		t.Errorf("text became markup:\n%s", page)
	}
	if data := dataOf(t, page); data.Tasks[0].ID != hostile || data.Texts[data.Tasks[0].Findings[0].Quote] != hostile {
		t.Errorf("the text does not read back: %+v", data)
	}
}

func TestThePageMayRunItsOwnCodeAndLoadNothing(t *testing.T) {
	page := render(t, "html", viewOf(skippedTask("a", "x")))
	want := fmt.Sprintf("default-src 'none'; img-src data:; style-src %s; script-src %s",
		cspHash(between(page, "<style>", "</style>")), cspHash(between(page, "<script>", "</script>")))
	if got := html.UnescapeString(between(page, `"Content-Security-Policy" content="`, `"`)); got != want {
		t.Errorf("the policy is %q, want %q", got, want)
	}
}

func TestTheHeadline(t *testing.T) {
	for want, summary := range map[string]prepare.Summary{
		"There are no tasks in this report":                        {},
		"The task is ready":                                        {Found: 1, Ready: 1},
		"All 1,002,030 tasks are ready":                            {Found: 1_002_030, Ready: 1_002_030},
		"1 of 2 tasks has an error":                                {Found: 2, Skipped: 1, Unchecked: 1},
		"2 of 2 tasks have errors":                                 {Found: 2, Skipped: 2},
		"No errors, but 1 of 2 tasks could not be checked in full": {Found: 2, Ready: 1, Unchecked: 1},
	} {
		if got := (View{Report: &prepare.Report{Summary: summary}}).headline(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestThePageShowsTheSpreadOfRewards(t *testing.T) {
	var tasks []prepare.Task
	for i, reward := range []float64{1, 1, 0.999, 0.25, 100, -1} {
		tasks = append(tasks, prepare.Task{ID: fmt.Sprint(i), Status: prepare.Ready, Trial: &prepare.Trial{Reward: &reward, Untouched: new(0.0)}})
	}
	var bars []string
	for _, match := range regexp.MustCompile(`"reward \w+"><span>(.*?)<.*"number">(\d+)`).FindAllStringSubmatch(render(t, "html", viewOf(tasks...)), -1) {
		bars = append(bars, match[1]+": "+match[2])
	}
	want := []string{"above 1: 1", "1: 2", "0.75 to 1: 1", "0.25 to 0.5: 1", "0: 0", "below 0: 1", "1: 0", "0: 6"}
	if !slices.Equal(bars, want) {
		t.Errorf("got %q, want %q", bars, want)
	}
}

func TestThePageLinksToLogsByPathOnly(t *testing.T) {
	task := skippedTask("a #1", "x")
	task.Findings[0].Log = "javascript:alert(1)"
	v := viewOf(task)
	v.Out = "out"
	v.Trials = []trial.Record{{Task: task.ID, Episodes: []trial.EpisodeRecord{{Logs: "trials/a #1/solution"}}}}
	for inOut, start := range map[bool]string{true: "./", false: "./out/"} {
		v.inOut = inOut
		row := dataOf(t, render(t, "html", v)).Tasks[0]
		if row.Logs != start+"trials/a%20%231" || row.Findings[0].Log != start+"javascript:alert%281%29" {
			t.Errorf("the links are %q and %q", row.Logs, row.Findings[0].Log)
		}
	}
}

func TestALargePageFoldsAndSaysSo(t *testing.T) {
	const count = 1500
	tasks := tasksWith(count, "port-published", finding.Error, "task")
	for i := range tasks {
		tasks[i].ID += strings.Repeat("i", 2*rowBudget/count)
		tasks[i].Findings[0].Detail = fmt.Sprint(i, strings.Repeat("d", 4*textBudget/count))
	}
	// These come last, and must not be crowded out.
	tasks = append(tasks, tasksWith(1, "trial-reward", finding.Error, "task")[0], prepare.Task{ID: "z", Status: prepare.Ready})
	page := render(t, "html", viewOf(tasks...))
	rows := dataOf(t, page).Tasks
	if last := rows[len(rows)-2:]; len(page) > rowBudget+textBudget || len(last[0].Findings) != 1 || last[1].ID != "z" {
		t.Errorf("%d bytes, which end with %.200v", len(page), last)
	}
	omitted := 0
	for _, row := range rows {
		omitted += row.Omitted
	}
	want := fmt.Sprintf("leaves out %d tasks, and the text of %d findings.", len(tasks)-len(rows), omitted)
	if !strings.Contains(page, want) || !strings.Contains(page, "1,501 of 1,502 tasks have errors") {
		t.Errorf("want %q, and the counts of all, but it says: %s", want, between(page, `class="notice">`, "</p>"))
	}
}
