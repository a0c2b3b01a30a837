package report

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gym-prepare/gym/prepare"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
}

func namesIn(t *testing.T, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestWhateverWeWriteIsKnownAsOurs(t *testing.T) {
	pinned := viewOf()
	pinned.Pins = []prepare.Pin{{Reference: "a", Old: "b", New: "c"}}
	compared := viewOf(prepare.Task{ID: "a", Status: prepare.Ready})
	compared.Changes = &prepare.Changes{Added: []string{"a"}}
	var tasks []prepare.Task
	for i := range 1200 {
		tasks = append(tasks, prepare.Task{ID: fmt.Sprint(i, strings.Repeat("x", 200)), Status: prepare.Ready, Family: fmt.Sprint(i)})
	}
	ofManyFamilies := viewOf(tasks...)
	ofManyFamilies.Verbose = true
	oddlyNamed := viewOf(skippedTask("::a\n`\xff", "x"))
	oddlyNamed.Dataset = "``\n\"<"

	for _, v := range []View{viewOf(), pinned, compared, ofManyFamilies, oddlyNamed} {
		output := Output{Dir: t.TempDir(), AllFormats: true}
		must(t, output.Write(t.Context(), v))
		must(t, output.Clear(t.Context()))
		if left := namesIn(t, output.Dir); len(left) > 0 {
			t.Errorf("%v are left", left)
		}
	}
}

func TestAUsersFileUnderOurNameStopsTheRun(t *testing.T) {
	lookalikes := map[string]string{
		"report.json":  `{"format": 1, "results": []}`,
		"images.json":  `[{"name": "a"}]`,
		"skipped.json": `{"a": 1}`,
		"report.txt":   "a.sh:1:1: warning: quote this [SC2086]\n",
		"junit.xml":    `<?xml version="1.0"?>` + "\n" + `<testsuites><testsuite name="pytest"/></testsuites>`,
		"report.html":  "<!doctype html>\n<title>Mine</title>\n",
		"trials/notes": "mine",
		"builds/a.log": "mine",
	}
	for _, own := range ownNames() {
		if lookalikes[own.name] == "" {
			lookalikes[own.name] = "mine\n"
		}
	}
	for name, text := range lookalikes {
		output := Output{Dir: t.TempDir(), AllFormats: true}
		writeFile(t, filepath.Join(output.Dir, name), text)
		cleared, written := output.Clear(t.Context()), output.Write(t.Context(), viewOf())
		after, _ := os.ReadFile(filepath.Join(output.Dir, name))
		if cleared == nil || written == nil || string(after) != text || len(namesIn(t, output.Dir)) != 1 {
			t.Errorf("%s: %v; %v; it holds %q", name, cleared, written, after)
		}
	}
}

func TestOnlyOurOwnLeftoversAreRemoved(t *testing.T) {
	output := Output{Dir: t.TempDir()}
	users := []string{".notes1234567890123456789", ".report.json.swp", "notes.md"}
	for _, name := range append(users, ".report.json1234567890123456789") {
		writeFile(t, filepath.Join(output.Dir, name), "x")
	}
	must(t, output.Clear(t.Context()))
	if left := namesIn(t, output.Dir); !slices.Equal(left, users) {
		t.Errorf("%v are left", left)
	}
}

func TestRunsAtOnceLeaveTheFilesOfOne(t *testing.T) {
	dir := t.TempDir()
	var runs sync.WaitGroup
	for i := range 6 {
		runs.Go(func() {
			output := Output{Dir: dir, AllFormats: i%2 == 0}
			if err := output.Write(t.Context(), viewOf(skippedTask(fmt.Sprint("of-run-", i), "x"))); err != nil {
				t.Error(err)
			}
		})
	}
	runs.Wait()
	last, err := prepare.ReadReport(t.Context(), dir)
	must(t, err)
	for _, name := range namesIn(t, dir) {
		if text, _ := os.ReadFile(filepath.Join(dir, name)); name != imagesFile && !strings.Contains(string(text), last.IDAt(0)) {
			t.Errorf("%s is of another run than %s", name, last.IDAt(0))
		}
	}
}
