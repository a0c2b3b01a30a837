package published_test

import (
	"strings"
	"testing"

	"github.com/gym-prepare/gym/digest"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/testing/testkit"
)

func TestPublishedDigests(t *testing.T) {
	const other = "0000000000000000000000000000000000000000000000000000000000000000"
	manifest := func(source, tasks string) string {
		return "schema_version = 1\n[dataset]\nsource = \"" + source + "\"\n" + tasks
	}
	for name, c := range map[string]struct {
		files testkit.Files
		// want is the severity and a word of the one finding, in a task or for the run.
		want string
	}{
		"published":           {testkit.Files{"dataset.toml": "[[tasks]]\nname = \"acme/t\"\ndigest = \"sha256:HASH\"\n"}, ""},
		"changed":             {testkit.Files{"dataset.toml": "[[tasks]]\nname = \"acme/t\"\ndigest = \"sha256:" + other + "\"\n"}, "warning: the task has changed"},
		"covered differently": {testkit.Files{"dataset.toml": "[[tasks]]\nname = \"acme/t\"\ndigest = \"sha256:" + other + "\"\n", "t/.gitignore": ""}, "warning: may be unchanged"},
		"fetched":             {testkit.Files{"manifest.toml": manifest("git", "[tasks.t]\ndigest = \"HASH\"\n")}, ""},
		"local and changed":   {testkit.Files{"manifest.toml": manifest("local", "[tasks.t]\ndigest = \""+other+"\"\n[tasks.gone]\n")}, "warning: has changed"},
		"fetched and changed": {testkit.Files{"manifest.toml": manifest("git", "[tasks.t]\ndigest = \""+other+"\"\n")}, "error: has changed"},
		"extra":               {testkit.Files{"manifest.toml": manifest("harbor-registry", "")}, "error: not part of"},
		"half fetched":        {testkit.Files{"manifest.toml": manifest("git", "[tasks.t]\n")}, "error: did not finish"},
		"missing":             {testkit.Files{"manifest.toml": manifest("git", "[tasks.t]\ndigest = \"HASH\"\n[tasks.gone]\n")}, `error: lacks the task "gone"`},
		"unknown source":      {testkit.Files{"manifest.toml": manifest("ftp", "")}, "error: does not know"},
		"unknown version":     {testkit.Files{"manifest.toml": "schema_version = 2\n"}, "error: schema_version"},
		"unreadable":          {testkit.Files{"manifest.toml": "\uFEFF"}, "error: BOM"},
		"a group folder":      {testkit.Files{"../manifest.toml": manifest("git", "")}, "error: inside a fetched dataset"},
	} {
		t.Run(name, func(t *testing.T) {
			s := testkit.New(t)
			hash := digest.HashTask(taskfs.Open(t.Context(), s.Task("t", nil))).Hash
			for name, text := range c.files {
				s.Write("my-dataset/"+name, strings.ReplaceAll(text, "HASH", hash))
			}
			report := s.Report("dataset audit")
			findings := append(report.Findings, report.Tasks[0].Findings...)
			severity, words, found := strings.Cut(c.want, ": ")
			if found != (len(findings) == 1) || found && (string(findings[0].Severity) != severity || !strings.Contains(findings[0].Message, words)) {
				t.Errorf("got %+v, want %q", findings, c.want)
			}
			if gate := s.Report("eval run", "--skip-unloadable"); (report.Status == 1) != (severity == "error") || (gate.Status == 2) != (severity == "error") {
				t.Errorf("audit exits %d, and eval run %d", report.Status, gate.Status)
			}
		})
	}
}
