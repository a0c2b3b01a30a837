//go:build real

package real

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/internal/testkit"
	"github.com/gym-prepare/gym/internal/testregistry"
)

// TestTheJobsOfTheCIPage lints the workflow, and runs each job's audit command over several nights.
func TestTheJobsOfTheCIPage(t *testing.T) {
	s := testkit.New(t)
	page, err := os.ReadFile("../../docs/ci.md")
	s.Must(err)
	var jobs []*syntax.YAML
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		job, err := syntax.ParseYAML(&source.File{Name: "ci.md", Text: block[1]}, false)
		if err != nil {
			t.Fatal(err)
		}
		jobs = append(jobs, job)
	}
	for _, argv := range [][]string{
		{"actionlint", s.Write("workflow.yaml", jobs[0].File.Text)},
		{"go", "build", "-o", filepath.Join(s.Dir, ".gym/bin/gym"), "../.."},
	} {
		if said, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", argv[0], err, said)
		}
	}
	s.Write("deployment.yaml", testkit.Deployment)
	s.Task("t", testkit.Sidecar("acme/api:1"))
	s.Validate()
	s.Env["PATH"], s.Env["GYM_REGISTRY_MIRROR"] = filepath.Join(s.Dir, ".gym/bin")+":"+os.Getenv("PATH"), "*="+s.Registry.URL()
	s.Env["GITHUB_STEP_SUMMARY"] = s.Write("summary.md", "")
	expect := func(script string, status int, words string) {
		t.Helper()
		shell := exec.Command("bash", "-e", "-c", script)
		shell.Dir, shell.Env = s.Dir, s.Environ()
		if said, _ := shell.CombinedOutput(); shell.ProcessState.ExitCode() != status || !strings.Contains(string(said), words) {
			t.Errorf("%s, want %d and %q:\n%s", shell.ProcessState, status, words, said)
		}
	}
	var nightly string
	for _, step := range jobs[0].Root.Get("jobs", "audit", "steps").Elements() {
		if step.Get("name").Value() == "Audit" {
			nightly = step.Get("run").Value()
		}
	}
	expect(nightly, 0, "1 ready")
	s.Registry.Push("acme/api:1", testregistry.Image{Revision: "moved"})
	expect(nightly, 1, "::warning file=my-dataset/t/environment/docker-compose.yaml,line=3,col=12,title=audit-tag-moved::")
	expect(nightly, 0, "1 ready")
	expect(`cat "$GITHUB_STEP_SUMMARY"`, 0, "1 new finding")
	expect(jobs[1].Root.Get("audit", "script").Items[0].Value()+" && xmllint --noout audit/junit.xml", 0, "audit-tag-moved")
	s.Registry.Close()
	expect(jobs[2].Root.Get("repos").Items[0].Get("hooks").Items[0].Get("entry").Value(), 0, "1 ready")
}
