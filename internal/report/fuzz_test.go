package report

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/gym-prepare/gym/prepare"
)

// A saved report is either refused, or safe to print in every format and read again.
func FuzzSavedReport(f *testing.F) {
	sample, err := os.ReadFile("testdata/report.json")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(sample)
	f.Add([]byte(`{"format":1,"dataset":"\u001b","shard":{"index":1,"count":1},"depths":["trial"],"tasks":[{"id":"::error::","status":"ready",
		"family":"\u001b","sampled":true,"trial":{"reward":-1e300},"findings":[{"rule":"new","severity":"warning","message":"##[","fix":"\n::error::",
		"detail":"\u001b","log":"\u001b","variables":["\u001b"],"line":-1,"template":{"file":"\u001b"}}]}]}`))
	path := filepath.Join(f.TempDir(), prepare.ReportFile)
	f.Fuzz(func(t *testing.T, saved []byte) {
		read := func(text string) (*prepare.Report, error) {
			writeFile(t, path, text)
			return prepare.MergeReports(t.Context(), []string{path}, func(prepare.Task) bool { return true })
		}
		first, err := read(string(saved))
		if err != nil {
			return
		}
		v := View{Report: first, Root: "/set", WorkDir: "/set"}
		for _, format := range FormatNames() {
			if said := render(t, format, v); actedOn.MatchString(said) {
				t.Errorf("%s lets an escape or a workflow command through:\n%s", format, said)
			}
		}
		written := render(t, "json", v)
		v.Report, err = read(written)
		must(t, err)
		if again := render(t, "json", v); again != written {
			t.Errorf("reading changes\n%s\nto\n%s", written, again)
		}
	})
}
