package report

import (
	"os"
	"path/filepath"
	"testing"
)

func TestLinkFrom(t *testing.T) {
	for name, c := range map[string]struct {
		workDir string
		links   map[string]string
		want    string
	}{
		"no link":                   {"set", nil, ""},
		"on the way":                {"set", map[string]string{"set/results": "../outside"}, "set/results"},
		"the folder itself":         {"set", map[string]string{"set/results/run": "../../outside"}, "set/results/run"},
		"one that leads nowhere":    {"set", map[string]string{"set/results": "absent"}, "set/results"},
		"a log below the folder":    {"set", map[string]string{"set/results/run/builds/a.log": "/x"}, "set/results/run/builds/a.log"},
		"elsewhere in the dataset":  {"set", map[string]string{"set/results/other": "/x"}, ""},
		"the user's own":            {".", map[string]string{"results": "outside", "outside/run/builds": "/x"}, ""},
		"the user's, then a task's": {".", map[string]string{"results": "set/t/x", "set/t": "../outside"}, "set/t"},
		"a loop":                    {".", map[string]string{"results": "results"}, ""},
	} {
		dir, err := filepath.EvalSymlinks(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		for link, target := range c.links {
			link = filepath.Join(dir, link)
			if err := os.MkdirAll(filepath.Dir(link), 0o755); err != nil {
				t.Fatal(err)
			}
			if err := os.Symlink(target, link); err != nil {
				t.Fatal(err)
			}
		}
		want := c.want
		if want != "" {
			want = filepath.Join(dir, want)
		}
		got := Output{Dir: "results/run"}.LinkFrom(filepath.Join(dir, "set"), filepath.Join(dir, c.workDir))
		if got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
