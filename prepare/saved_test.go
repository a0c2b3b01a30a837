package prepare

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

func saveReports(t *testing.T, texts ...string) (paths []string) {
	t.Helper()
	dir := t.TempDir()
	for i, text := range texts {
		paths = append(paths, filepath.Join(dir, fmt.Sprint(i, ".json")))
		if err := os.WriteFile(paths[i], []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return paths
}

func keepAll(Task) bool { return true }

func TestAReportOpensAsPeopleSaveIt(t *testing.T) {
	const clean = "{\n\"format\": 1,\n\"tasks\": [{\"id\": \"é\", \"status\": \"ready\"}]\n}\n"
	redirected, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"with a BOM and CRLF":    "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"by PowerShell":          redirected,
		"reordered, and escaped": `{"tasks":[{"status":"ready","id":"\u00e9"}],"format":1}`,
		"by a later release":     `{"format":1,"new":{"a":[1]},"tasks":[{"id":"é","status":"ready","new":1}]}`,
	} {
		report, err := ReadReport(t.Context(), saveReports(t, text)[0])
		if err != nil || report.Summary != (Summary{Found: 1, Ready: 1}) || report.IDAt(0) != "é" {
			t.Errorf("%s: %+v, %v", name, report, err)
		}
	}
}

func TestWhatIsNoReportIsRefusedWithItsCause(t *testing.T) {
	withTask := func(task string) string { return `{"format":1,"tasks":[` + task + `]}` }
	for text, want := range map[string]string{
		"":                                      "empty or cut short",
		`{"format":1,"tasks":[{"id":"a"`:        "empty or cut short",
		`{"format":1,"tasks":[`:                 "empty or cut short",
		`{"a":"a reason"}`:                      "no format or no tasks",
		`["acme/task:1"]`:                       "{ is missing",
		`{"format":2,"tasks":{}}`:               "has format 2",
		withTask("") + withTask(""):             "more follows its end",
		withTask(`{"id":7}`):                    "tasks.id cannot be a JSON number",
		withTask(`{"status":"ready"}`):          "no id",
		withTask(`{"id":"a","status":"READY"}`): `task "a" has the status "READY"`,
		withTask("{\"id\":\"\xe9\"}"):           "UTF-8",
		withTask(`{"id":"a","status":"ready","findings":[{"severity":"note","rule":"<b>"}]}`): `"<b>" is no rule`,
		`{"format":1,"shard":{"index":3,"count":2},"tasks":[]}`:                               "no shard 3 of 2",
		`{"format":1,"shard":{"index":2,"count":3},"tasks":[]}`:                               "no report of 1/3, 3/3",
		`{"format":1,"shard":{"index":1,"count":2000000000},"tasks":[]}`:                      "11/2000000000, ...",
	} {
		if _, err := MergeReports(t.Context(), saveReports(t, text), keepAll); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestTheLaterReportSpeaksEvenIfItsTaskIsFilteredOut(t *testing.T) {
	paths := saveReports(t,
		`{"format":1,"depths":["files","trial"],"tasks":[{"id":"mended","status":"skipped"},{"id":"broken","status":"skipped"}]}`,
		`{"format":1,"depths":["files"],"tasks":[{"id":"mended","status":"ready"}]}`)
	merged, err := MergeReports(t.Context(), paths, func(task Task) bool { return task.Status == Skipped })
	if err != nil || merged.Summary != (Summary{Found: 1, Skipped: 1}) || merged.IDAt(0) != "broken" || !slices.Equal(merged.Depths, []string{"files"}) {
		t.Errorf("%+v, %v", merged, err)
	}
}

// heavyTasks returns more than a report keeps in memory, in reverse order.
func heavyTasks() (tasks []StoredTask) {
	for i := 20; i > 0; i-- {
		tasks = append(tasks, StoredTask{
			Task: Task{
				ID: fmt.Sprintf("\xff%02d", i), Status: Ready, Images: []string{},
				Trial:    &Trial{Untouched: new(0.0)},
				Findings: []Finding{{Detail: strings.Repeat("x", maxHeld/16), Line: i}},
			},
			Quotes: Quotes{{Line: i, Text: "a line"}},
		})
	}
	return tasks
}

func TestALargeReportReadsBackAndLeavesNoFile(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	tasks := heavyTasks()
	report := NewReport("set", tasks...)
	slices.Reverse(tasks)
	for i, want := range tasks {
		if diff := cmp.Diff(want, report.TaskAt(i)); diff != "" {
			t.Fatalf("%.2000s", diff)
		}
	}
	if left, _ := os.ReadDir(dir); report.tasks.file == nil || report.Err() != nil || len(left) > 0 {
		t.Errorf("the file is %v, with the error %v, and %v is left", report.tasks.file, report.Err(), left)
	}
}

func TestALargeReportWithNoRoomIsAnError(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	if err := NewReport("set", heavyTasks()...).Err(); err == nil || !strings.Contains(err.Error(), "set TMPDIR") {
		t.Error(err)
	}
}
