package finding_test

import (
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

func TestIgnoringKeepsWhatGymRefusesAtPrepare(t *testing.T) {
	for rule, want := range map[*finding.Rule]finding.Severity{
		finding.VariableUnset: "", finding.DeployUnsized: "", finding.NetworkMode: finding.Warning, finding.PortPublished: finding.Error, finding.BuildNeeded: finding.Unchecked,
	} {
		original, got := finding.List{finding.New(rule, source.Pos{}, "x")}, finding.Severity("")
		policy, err := finding.ParsePolicy([]string{rule.ID + ":shop-*"}, nil)
		for _, f := range policy.Apply("shop-1", original) {
			got = f.Severity
		}
		if got != want || err != nil || original[0].Severity != rule.Severity {
			t.Errorf("%s: got %q, want %q, with the original unchanged", rule.ID, got, want)
		}
	}
}

func TestAGlobNarrowsWhatIsIgnored(t *testing.T) {
	policy, err := finding.ParsePolicy([]string{"network-mode:shop-*,web", "variable-unset"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	for task, want := range map[string]bool{"shop-1": true, "web": true, "shop": false, "": false} {
		if policy.Ignores(finding.NetworkMode, task) != want || !policy.Ignores(finding.VariableUnset, task) {
			t.Errorf("for the task %q, want network-mode ignored: %v", task, want)
		}
	}
	for value, want := range map[string]string{"network-mod": `did you mean "network-mode"`, "network-mode:": "names no task"} {
		if _, err := finding.ParsePolicy(nil, []string{value}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", value, err, want)
		}
	}
}

func TestTheNarrowerOfIgnoreAndDenyWins(t *testing.T) {
	for _, c := range []struct {
		ignore, deny string
		want         finding.Severity
	}{
		{"", "variable-unset", finding.Error},
		{"", "variable-unset:other", finding.Warning},
		{"variable-unset:shop", "variable-unset", ""},
		{"variable-unset", "variable-unset:sh*", finding.Error},
		{"variable-unset", "variable-unset", finding.Error},
		{"variable-unset", "variable-unset:other", ""},
	} {
		policy, err := finding.ParsePolicy(strings.Fields(c.ignore), strings.Fields(c.deny))
		got := finding.Severity("")
		for _, f := range policy.Apply("shop", finding.List{finding.New(finding.VariableUnset, source.Pos{}, "x")}) {
			got = f.Severity
		}
		if got != c.want || err != nil {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestARulesFindingsAreCappedWithACount(t *testing.T) {
	var findings finding.List
	for range 250 {
		findings.Add(finding.PortPublished, source.Pos{}, "port")
	}
	findings.Add(finding.NetworkMode, source.Pos{}, "mode")
	capped := findings.Capped()
	if len(capped) != 101 || capped[99].Message != "port (and 150 more of this rule)" || findings[99].Message != "port" {
		t.Errorf("%d are kept, and the hundredth says %q", len(capped), capped[99].Message)
	}
}
