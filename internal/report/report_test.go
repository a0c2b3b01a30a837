package report

import (
	"encoding/json"
	"encoding/xml"
	"flag"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/prepare"
)

var update = flag.Bool("update", false, "rewrite docs/rules.md and the golden files")

func golden(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want, _ := os.ReadFile(path); string(want) != got {
		t.Errorf("%s is stale; if the change is meant, run make docs:\n%s", path, cmp.Diff(string(want), got))
	}
}

func TestRulesPage(t *testing.T) { golden(t, "../../docs/rules.md", rulesPage()) }

// rulesPage returns the text of docs/rules.md.
func rulesPage() string {
	var out strings.Builder
	out.WriteString(`# Rules

<!-- Generated from internal/finding by "make docs". -->

An **error** leaves a task out. **Unchecked** means that we could not tell. A **warning** fails a run only with ` + "`--strict`" + `, and a **note** shows only with ` + "`-v`" + `.
` + "`--ignore RULE`" + ` silences a warning or note, and turns into a warning an error that Gym finds only when an episode starts.

Each example shows what differs from a plain, valid task on a complete deployment, and a test runs it.
`)
	for _, family := range finding.Catalogue() {
		fmt.Fprintf(&out, "\n- **%s:**", family.Title)
		for _, rule := range family.Rules {
			fmt.Fprintf(&out, " [%s](#%[1]s)", rule.ID)
		}
	}
	for _, family := range finding.Catalogue() {
		fmt.Fprintf(&out, "\n\n## %s", family.Title)
		for _, rule := range family.Rules {
			fmt.Fprintf(&out, "\n\n### %s\n\n%s", rule.ID, strings.TrimSuffix(ruleMarkdown(rule), "\n"))
		}
	}
	return out.String() + "\n"
}

func viewOf(tasks ...prepare.Task) View {
	return viewQuoting("名簿: x: y", tasks...)
}

// viewQuoting returns a view in which line 4 of every file has that text.
func viewQuoting(line string, tasks ...prepare.Task) View {
	stored := make([]prepare.StoredTask, len(tasks))
	for i, task := range tasks {
		stored[i].Task = task
		for _, f := range task.Findings {
			stored[i].Quotes = append(stored[i].Quotes, prepare.Quote{File: f.File, Line: 4, Text: line})
		}
	}
	return View{Report: prepare.NewReport("set", stored...), Root: "/repo/data/set", WorkDir: "/repo", Program: "gym", Version: "1.0", Arguments: "data/set"}
}

func skippedTask(id, message string) prepare.Task {
	return prepare.Task{ID: id, Path: id, Status: prepare.Skipped, Findings: []prepare.Finding{{
		Rule: "port-published", Severity: finding.Error, Owner: "task", File: id + "/compose.yaml", Line: 4, Column: 7,
		Message: display.Printable(message), Fix: "write 80",
	}}}
}

func render(t *testing.T, name string, v View) string {
	t.Helper()
	var out strings.Builder
	for _, format := range Formats() {
		if format.Name == name {
			if err := format.Render(&out, v); err != nil {
				t.Fatal(err)
			}
		}
	}
	return out.String()
}

func TestEachFormat(t *testing.T) {
	known := skippedTask("known", "an old fault")
	known.Findings[0].Known = true
	v := viewOf(
		prepare.Task{ID: "fine", Status: prepare.Ready, Findings: []prepare.Finding{
			{Rule: "variable-unset", Severity: finding.Warning, Owner: "deployment", File: "../../overlay.yaml", Line: 2, Column: 1, Message: "100% unset", Fix: "export it"},
			{Rule: "deploy-unsized", Severity: finding.Note, Owner: "task", File: "fine/compose.yaml", Message: "a note", Fix: "size it"},
		}},
		known, skippedTask("my shop", "a new fault"),
		prepare.Task{ID: "waiting", Status: prepare.Unchecked, Findings: []prepare.Finding{
			{Rule: "build-needed", Severity: finding.Unchecked, Owner: "deployment", File: "waiting/Dockerfile", Message: "it must be built", Fix: "build it"},
		}},
	)
	v.Pins = []prepare.Pin{{Reference: "redis:7", Old: "library/redis@sha256:aa", New: "library/redis@sha256:bb"}}
	v.Changes = &prepare.Changes{Added: []string{"my shop"}, Fixed: []prepare.Fixed{{Task: "fine", Finding: prepare.Finding{Rule: "task-toml", Message: "it was broken"}}}}
	for _, format := range Formats() {
		if format.File != "" && format.File != htmlFile {
			golden(t, filepath.Join("testdata", format.File), render(t, format.Name, v))
		}
	}
}

// actedOn matches what a terminal or a CI runner would act on, if it came from a task.
var actedOn = regexp.MustCompile(`(?m)\x1b|^\s*::error::|##\[`)

func TestHostileTextStaysText(t *testing.T) {
	const hostile = "::error::x\n::error::y ##[error] <b>&|``` [link](http://a) @me \x1b[31m]]>,%0A{0}"
	v := viewQuoting(hostile, skippedTask(hostile, hostile), skippedTask("z", hostile))
	v.Root, v.Dataset = v.WorkDir, hostile
	for _, format := range Formats() {
		said := render(t, format.Name, v)
		if actedOn.MatchString(said) {
			t.Errorf("%s lets an escape or a workflow command through:\n%s", format.Name, said)
		}
	}

	var suites struct {
		Cases []junitCase `xml:"testsuite>testcase"`
	}
	if err := xml.Unmarshal([]byte(render(t, "junit", v)), &suites); err != nil || suites.Cases[0].Name != display.Printable(hostile) {
		t.Errorf("junit: %v, %+v", err, suites)
	}

	var log sarifLog
	if err := json.Unmarshal([]byte(render(t, "sarif", v)), &log); err != nil {
		t.Fatal(err)
	}
	result := log.Runs[0].Results[1]
	if uri, err := url.Parse(log.Runs[0].Results[0].Locations[0].Physical.Artifact.URI); err != nil || uri.IsAbs() || filepath.Clean(uri.Path) != filepath.Clean(hostile+"/compose.yaml") {
		t.Errorf("sarif: the location reads as %v, %v", uri, err)
	}
	if strings.Contains(result.Message.Text, " [link](") || !strings.Contains(result.Message.Text, "{{0}}") {
		t.Errorf("sarif: the message holds a link or a placeholder: %s", result.Message.Text)
	}

	lines := strings.Split(strings.TrimSpace(render(t, "github", v)), "\n")
	if command := regexp.MustCompile(`^::error file=[^:,]+,line=4,col=7,title=port-published::`); len(lines) != 3 || !command.MatchString(lines[0]) || !strings.Contains(lines[0], ",%250A") {
		t.Errorf("github: %q", lines)
	}

	outsideCode := regexp.MustCompile("(?s)````.*?````").ReplaceAllString(render(t, "markdown", v), "")
	if strings.Contains(outsideCode, "<b>") || strings.Contains(outsideCode, "@me") {
		t.Errorf("markdown: text outside code:\n%s", outsideCode)
	}
}

func TestRepeatsFold(t *testing.T) {
	var same, distinct []prepare.Task
	for i := range maxWordings + 1000 {
		id := fmt.Sprintf("task-%05d", i)
		same, distinct = append(same, skippedTask(id, "one cause")), append(distinct, skippedTask(id, id+strings.Repeat(" long", 50)))
	}
	said := render(t, "text", viewOf(same...))
	if !strings.Contains(said, "in 6000 tasks: task-00000, task-00001, task-00002 and 5997 more") || strings.Count(said, "one cause") != 1 {
		t.Errorf("one cause is not one entry:\n%s", said)
	}
	said = render(t, "text", viewOf(distinct...))
	if strings.Count(said, "\n") > 40 || !strings.Contains(said, "5997 more like it") {
		t.Errorf("a long run is not folded: %d lines", strings.Count(said, "\n"))
	}
	verbose := viewOf(same...)
	verbose.Verbose = true
	if !strings.Contains(render(t, "text", verbose), "also at data/set/task-05999/compose.yaml:4:7") {
		t.Error("-v does not list all")
	}

	// Every rule, with a message of its own in each task, is the worst case for a job summary.
	rules := finding.Rules()
	for i := range distinct {
		distinct[i].Findings[0].Rule = rules[i%len(rules)].ID
	}
	verbose = viewOf(distinct...)
	verbose.Verbose = true
	if len(render(t, "markdown", verbose)) >= 1<<20 {
		t.Error("the summary is past GitHub's limit")
	}
}

func TestColourOnlyWhenAsked(t *testing.T) {
	v := viewOf(skippedTask("a", "x"))
	plain := render(t, "text", v)
	v.Colour = true
	if coloured := render(t, "text", v); coloured == plain || regexp.MustCompile("\x1b\\[[0-9;]*m").ReplaceAllString(coloured, "") != plain {
		t.Errorf("colour changes more than colour:\n%s", coloured)
	}
}
