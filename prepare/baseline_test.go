package prepare_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/prepare"
)

func TestOnlyWhatWasLookedAtCountsAsFixed(t *testing.T) {
	published := testkit.Sidecar("acme/api:1", "ports: ['8080:80']")
	sound := testkit.Sidecar("acme/api:1")
	with := func(files testkit.Files, name, text string) testkit.Files {
		files = maps.Clone(files)
		files[name] += text
		return files
	}
	built := testkit.Files{"task.toml": "", "environment/Dockerfile": "FROM acme/task:1\nCOPY . /app\n"}
	builtAndPublished := with(built, testkit.Compose, published[testkit.Compose])
	for name, c := range map[string]struct {
		before, after testkit.Files
		flags         []string
		fixed         string
	}{
		"a repair":                   {published, sound, nil, "port-published"},
		"beside an unbuilt image":    {builtAndPublished, with(built, testkit.Compose, sound[testkit.Compose]), nil, "port-published"},
		"another service breaks":     {published, with(sound, testkit.Compose, "  db: {image: 'acme/api:1', pid: host}\n"), nil, "port-published"},
		"a repair uncovers a fault":  {testkit.Files{testkit.Compose: "services: ["}, published, nil, "compose-invalid"},
		"the file no longer parses":  {published, with(published, testkit.Compose, "["), nil, ""},
		"task.toml no longer parses": {built, with(built, "task.toml", "["), nil, ""},
		"the field is now misread":   {published, testkit.Sidecar("acme/api:1", "ports: '8080:80'"), nil, ""},
		"the build is now invalid":   {built, with(built, "environment/Dockerfile", "COPY absent /x\n"), nil, ""},
		"the image is now gone":      {testkit.Sidecar("acme/bare:1"), testkit.Sidecar("acme/absent:1"), nil, ""},
		"the registry is not asked":  {testkit.Sidecar("acme/bare:1"), nil, []string{"--offline"}, ""},
		"nor about a build's base":   {with(built, "environment/Dockerfile", "FROM acme/absent:1\n"), nil, []string{"--offline"}, ""},
		"it is ignored for the task": {testkit.Sidecar("acme/api:1", "environment: [A=$A]"), nil, []string{"--ignore", "variable-unset:t"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := testkit.New(t)
			s.Config("builds: {repository: registry.example/t}")
			s.Task("t", c.before)
			baseline := s.Write("baseline.json", s.Report("dataset audit").Stdout)
			if c.after != nil {
				s.Task("t", c.after)
			}
			report := s.Report("dataset audit", append(c.flags, "--baseline", baseline)...)
			if got := fixedRules(report); got != c.fixed {
				t.Errorf("fixed %q, want %q:\n%s", got, c.fixed, report.Stdout)
			}
		})
	}
}

func fixedRules(report testkit.Report) string {
	var rules []string
	for _, fixed := range report.Changes.Fixed {
		rules = append(rules, fixed.Rule)
	}
	slices.Sort(rules)
	return strings.Join(rules, " ")
}

func TestARuleThatDidNotRunFixesNothing(t *testing.T) {
	s := testkit.New(t)
	s.Task("t", nil)
	baseline := s.Validate()
	for _, rule := range []string{
		"audit-tag-moved", "audit-record-stale", "image-record", "variable-unset-at-seed", "provider-node-size",
		"image-tool-missing", "trial-reward", "no-such-rule", "script-syntax",
	} {
		f := prepare.Finding{Rule: rule, Severity: finding.Warning}
		baseline.Tasks[0].Findings = append(baseline.Tasks[0].Findings, f)
	}
	encoded, err := json.Marshal(baseline)
	s.Must(err)
	report := s.Validate("--baseline", s.Write("baseline.json", string(encoded)))
	if got := fixedRules(report); got != "script-syntax" {
		t.Errorf("fixed %q", got)
	}
}
