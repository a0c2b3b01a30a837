//go:build real

package real_test

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/testing/sandboxtest"
	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/prepare"
)

// TestTheExamplesOfTheTrialRules runs what `gym rules` shows, since only an engine can.
func TestTheExamplesOfTheTrialRules(t *testing.T) {
	c := startCluster(t)
	sandboxtest.Push(t, c.engine.Registry, "acme/api:1", sandboxtest.Variant{})
	for _, rule := range finding.Rules() {
		if rule.Stage != finding.InTrial {
			continue
		}
		t.Run(rule.ID, func(t *testing.T) {
			found := c.runExample(t, rule, rule.Bad)
			if len(found) != 1 || found[0].Rule != rule.ID || found[0].Severity != rule.Severity || found[0].Fix == "" {
				t.Errorf("the bad example gives %+v", found)
			}
			if found := c.runExample(t, rule, rule.Good); len(found) > 0 {
				t.Errorf("the good example gives %+v", found)
			}
		})
	}
}

// runExample returns an example's findings, less the notes of other rules.
func (c *cluster) runExample(t *testing.T, rule *finding.Rule, example finding.Example) []prepare.Finding {
	s := c.space(t)
	s.Env["DOCKER_HOST"] = c.engine.Host
	dir := s.Task("my-task", nil)
	var line []string
	for _, part := range example {
		switch part.Name {
		case finding.PartCommand:
			line = strings.Fields(part.Text)
		case finding.PartGiven:
			c.GivePeerAddresses(strings.Contains(part.Text, "Kubernetes"))
		default:
			s.Write("my-dataset/my-task/"+part.Name, part.Text)
		}
	}
	for ; line[0] != "gym"; line = line[1:] {
		name, value, _ := strings.Cut(line[0], "=")
		s.Env[name] = value
	}
	result := s.Run(s.Args("dataset validate", dir, slices.Concat(line[4:], c.settings(), []string{"--format=json", "--out=" + s.Out})...)...)
	var report testkit.Report
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		t.Fatal(result.Stderr)
	}
	return slices.DeleteFunc(append(report.Findings, report.Tasks[0].Findings...), func(f prepare.Finding) bool {
		return f.Severity == finding.Note && f.Rule != rule.ID
	})
}

// TestTheTaskOfTheTrialsPage follows docs/trials.md: its task fails as the page shows, and passes once corrected.
// It then gives that task each verifier of docs/rewards.md.
func TestTheTaskOfTheTrialsPage(t *testing.T) {
	engine := sandboxtest.StartEngine(t)
	sandboxtest.Push(t, engine.Registry, "library/debian:12", sandboxtest.Variant{})
	s := testkit.New(t)
	s.Env["DOCKER_HOST"] = engine.Host
	page, err := os.ReadFile("../../docs/trials.md")
	s.Must(err)
	rewardsPage, err := os.ReadFile("../../docs/rewards.md")
	s.Must(err)
	writeFiles := func(page []byte) testkit.Files {
		files := testkit.Files{}
		for _, match := range regexp.MustCompile("(?s)\n`(sum/[^`]+)`\n\n```\\w+\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
			files[match[1]] = match[2]
			s.Write(match[1], match[2])
		}
		return files
	}
	files := writeFiles(page)
	t.Chdir(s.Dir)
	run := func(flags ...string) testkit.Result {
		return s.Run(append([]string{"task", "run", "sum", "--registry-mirror=*=" + engine.Registry.URL()}, flags...)...)
	}

	failed := run()
	shown := regexp.MustCompile("(?s)```console\n\\$ gym task run sum\n(.*?)```").FindStringSubmatch(string(page))[1]
	for line := range strings.Lines(shown) {
		line, _, _ = strings.Cut(line, "...")
		if failed.Status != 1 || !strings.Contains(failed.Stderr+failed.Stdout, line) {
			t.Fatalf("status %d, and the page has %q, but the run said:\n%s%s", failed.Status, line, failed.Stderr, failed.Stdout)
		}
	}
	s.Write("sum/solution/solve.sh", strings.Replace(files["sum/solution/solve.sh"], "NR > 1 ", "", 1))
	if passed := run(); passed.Status != 0 || !strings.HasSuffix(passed.Stdout, "Reward:  1 for the solution; 0 for doing nothing\n") {
		t.Errorf("status %d:\n%s%s", passed.Status, passed.Stderr, passed.Stdout)
	}

	block := func(language string) string {
		return regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(string(rewardsPage))[1]
	}
	rows := regexp.MustCompile("(?m)^\\| `(.*/app/total.*)` \\|.*\\| (?:`(.*)` )?\\|$").FindAllStringSubmatch(string(rewardsPage), -1)
	if len(rows) < 5 {
		t.Fatalf("the page has the verifiers %q", rows)
	}
	for _, row := range rows {
		condition, rule := row[1], row[2]
		s.Must(os.RemoveAll(s.Dir + "/sum/tests"))
		if strings.Contains(condition, "/tests/want") {
			s.Write("sum/tests/want", "41\n")
		}
		if rule == finding.TrialWrongSolution.ID {
			writeFiles(rewardsPage)
		}
		s.Write("sum/tests/test.sh", strings.Replace(block("bash"), "CONDITION", condition, 1))
		said := run("--probe").Stdout
		if got := strings.Join(regexp.MustCompile(`\[trial-.*\]`).FindAllString(said, -1), ""); strings.Trim(got, "[]") != rule {
			t.Errorf("%s: want %q, but the run said:\n%s", condition, rule, said)
		}
	}
	s.Write("sum/task.toml", block("toml"))
	s.Write("attempt.sh", "echo 41 > total\r\n")
	if apart := run("--solution=attempt.sh"); !strings.HasSuffix(apart.Stdout, "Reward:  1 for attempt.sh\n") {
		t.Errorf("with a separate verifier:\n%s%s", apart.Stderr, apart.Stdout)
	}
	if left := engine.Leftovers(); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}
