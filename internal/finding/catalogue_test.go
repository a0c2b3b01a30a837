package finding_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/digest"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/internal/testing/testregistry"
	"github.com/gym-prepare/gym/prepare"
)

const task = "my-dataset/my-task/"

func TestEachRuleFiresOnItsBadExampleAlone(t *testing.T) {
	testExamples(t, arrange, finding.AtPrepare, finding.AtSeed, finding.InFiles)
}

// arranger brings about the circumstances that an example describes in words.
type arranger func(s *testkit.Space, given string)

// testExamples runs both examples of every rule of the stages.
func testExamples(t *testing.T, arrange arranger, stages ...finding.Stage) {
	for _, rule := range finding.Rules() {
		if !slices.Contains(stages, rule.Stage) {
			continue
		}
		t.Run(rule.ID, func(t *testing.T) {
			findings, said := runExample(t, rule.Bad, arrange)
			i := slices.IndexFunc(findings, func(f prepare.Finding) bool { return f.Rule == rule.ID })
			switch {
			case findings == nil && strings.Contains(said, "["+rule.ID+"]"): // it ended the run
			case i < 0:
				t.Fatalf("the bad example does not break the rule:\n%s", said)
			case findings[i].Fix == "" || strings.Contains(findings[i].Message+findings[i].Fix, "%!"):
				t.Errorf("the finding is not well formed: %+v", findings[i])
			case findings[i].Severity != rule.Severity:
				t.Errorf("severity %s, but the catalogue says %s", findings[i].Severity, rule.Severity)
			}
			if slices.ContainsFunc(findings, func(f prepare.Finding) bool { return f.Rule != rule.ID && f.Severity == finding.Error }) {
				t.Errorf("the bad example has another error too:\n%s", said)
			}
			findings, said = runExample(t, rule.Good, arrange)
			if findings == nil || slices.ContainsFunc(findings, func(f prepare.Finding) bool { return f.Rule == rule.ID || f.Severity != finding.Note }) {
				t.Errorf("the good example is not clean:\n%s", said)
			}
		})
	}
}

// runExample returns all the findings, or nil if there was no report, and all that was printed.
func runExample(t *testing.T, example finding.Example, arrange arranger) ([]prepare.Finding, string) {
	s := testkit.New(t)
	s.Task("my-task", nil)
	s.FakeBuilder()
	t.Chdir(s.Dir)
	t.Setenv("DOCKER_CONFIG", s.Dir) // Docker's library reads the real environment
	line := []string{"gym", "dataset", "validate", "my-dataset"}
	for _, part := range example {
		switch part.Name {
		case finding.PartConfig:
			s.Config(part.Text)
		case finding.PartOverlay:
			s.Harbor(fmt.Sprintf("compose_overlay: {files: [%q]}", s.Write(part.Name, part.Text)))
		case finding.PartTemplate:
			s.Harbor(fmt.Sprintf("compose_overlay: {prompt_template: %q}", s.Write(part.Name, part.Text)))
		case finding.PartCommand:
			line = strings.Fields(part.Text)
		case finding.PartGiven:
			arrange(s, part.Text)
		default:
			s.Write(task+part.Name, part.Text)
		}
	}
	for ; line[0] != "gym"; line = line[1:] {
		name, value, _ := strings.Cut(line[0], "=")
		s.Env[name] = value
	}
	result := s.Run(s.Args(line[1]+" "+line[2], line[3], append(line[4:], "--format", "json")...)...)
	var report testkit.Report
	if json.Unmarshal([]byte(result.Stdout), &report) != nil {
		return nil, result.Stderr
	}
	findings := report.Findings
	for _, task := range report.Tasks {
		if task.ID == "my-task" {
			findings = append(findings, task.Findings...)
		}
	}
	return findings, result.Stdout
}

func arrange(s *testkit.Space, given string) {
	link := func(name, target string) { s.Must(os.Symlink(target, task+name)) }
	pin := func() string {
		return slices.MinFunc(s.Validate().Tasks[0].Images, strings.Compare) // acme/api@...
	}
	switch given {
	case "The dataset has no task_data.py.", "The dataset has no missing_reward.py.":
	case "The dataset was validated before.":
		pin()
	case "acme/api:1 was pushed again since it was recorded.":
		pin()
		s.Registry.Push("acme/api:1", testregistry.Image{Revision: "2"})
	case "The tag acme/api:1 was deleted since it was recorded.":
		pin()
		s.Registry.Delete("acme/api:1")
	case "The image acme/api:1 was deleted since it was recorded.":
		s.Registry.Delete(pin())
	case "There is no --sandbox and no --config.":
		s.Sandbox, s.Configs = "", nil
	case "The login is in Docker's config.json.":
		login := base64.StdEncoding.EncodeToString([]byte(testregistry.User + ":" + testregistry.Password))
		s.Write("config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, s.Registry.Host(), login))
	case "The login is in images.auth.":
		s.Config(fmt.Sprintf("sandbox: {opensandbox: {images: {auth: {%q: {username: %s, password: %s}}}}}", s.Registry.Host(), testregistry.User, testregistry.Password))
	case "The dataset has a task a-task with the same files.":
		s.Task("a-task", nil)
	case "The dataset has a task a-task with another instruction.":
		s.Task("a-task", testkit.Files{"instruction.md": "Do another thing.\n"})
	case "The dataset has more tasks from the same template.":
		// With this many, my-task is not among the two with the lowest digests.
		for n := range 20 {
			s.Task(fmt.Sprint("task-", n), testkit.Files{"task.toml": s.Read(task + "task.toml"), "instruction.md": fmt.Sprintln("Count to", n)})
		}
	case "tests/ holds no test.sh.":
		s.Must(os.Remove(task + "tests/test.sh"))
	case "tests/common.sh is a link to ../../common.sh.":
		link("tests/common.sh", "../../common.sh")
	case "environment/data/latest.csv is a link to stock.csv.":
		link("environment/data/latest.csv", "stock.csv")
	case "instruction.md is saved as UTF-16.":
		s.Write(task+"instruction.md", "\xff\xfeD\x00o\x00")
	case "tests/test.sh is saved with CRLF line ends.":
		s.Write(task+"tests/test.sh", "#!/bin/sh\r\nexit 0\r\n")
	case "The Compose file is larger than 4 MiB.":
		s.Write(task+testkit.Compose, "services: {}\n"+strings.Repeat("# padding\n", 500_000))
	case "The digest is the one that `gym task digest` prints.":
		hash := digest.HashTask(taskfs.Open(s.Context(), filepath.Join(s.Dir, task))).Hash
		s.Write("my-dataset/dataset.toml", "[[tasks]]\nname = \"acme/my-task\"\ndigest = \"sha256:"+hash+"\"\n")
	default:
		s.Fatalf("no test arranges %q", given)
	}
}

// A rule that is declared but not listed could be reported, yet never explained or ignored.
func TestEveryDeclaredRuleIsInTheCatalogueOnce(t *testing.T) {
	var declared, listed []string
	paths, _ := filepath.Glob("rules_*.go")
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			if field, ok := node.(*ast.KeyValueExpr); ok && fmt.Sprint(field.Key) == "ID" {
				declared = append(declared, strings.Trim(field.Value.(*ast.BasicLit).Value, `"`))
			}
		}
	}
	for _, rule := range finding.Rules() {
		listed = append(listed, rule.ID)
	}
	slices.Sort(declared)
	slices.Sort(listed)
	if !slices.Equal(slices.Compact(declared), listed) || len(listed) == 0 {
		t.Errorf("declared %v\nlisted   %v", declared, listed)
	}
}
