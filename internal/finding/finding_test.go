package finding

import (
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

func TestSprintfGivesOnePrintableLine(t *testing.T) {
	for _, c := range []struct {
		argument any
		want     string
	}{
		{"grüß 名簿 🙂", "grüß 名簿 🙂"},
		{"a\n::error::b", `a\n::error::b`},
		{"\x1b[31m\u202e\xff", `\x1b[31m\u202e\xff`},
		{"##[error]", `##\[error]`},
		{masked.Hidden("TOKEN", "hunter2"), "${TOKEN}"},
		{strings.Repeat("é", 200), strings.Repeat("é", 150) + "..."},
		{display.Whole(strings.Repeat("x", 400)), strings.Repeat("x", 400)},
	} {
		if got := display.Sprintf("%s", c.argument); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestIgnoringKeepsWhatGymRefusesAtPrepare(t *testing.T) {
	for rule, want := range map[*Rule]Severity{
		VariableUnset: "", DeployUnsized: "", NetworkMode: Warning, PortPublished: Error, BuildNeeded: Unchecked,
	} {
		original, got := List{New(rule, source.Pos{}, "x")}, Severity("")
		for _, f := range (Policy{ignored: scopes{rule: {"shop-*"}}}).Apply("shop-1", original) {
			got = f.Severity
		}
		if got != want || original[0].Severity != rule.Severity {
			t.Errorf("%s: got %q, want %q, with the original unchanged", rule.ID, got, want)
		}
	}
}

func TestAGlobNarrowsWhatIsIgnored(t *testing.T) {
	policy, err := ParsePolicy([]string{"network-mode:shop-*,web", "variable-unset"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	for task, want := range map[string]bool{"shop-1": true, "web": true, "shop": false, "": false} {
		if policy.Ignores(NetworkMode, task) != want || !policy.Ignores(VariableUnset, task) {
			t.Errorf("for the task %q, want network-mode ignored: %v", task, want)
		}
	}
	for value, want := range map[string]string{"network-mod": `did you mean "network-mode"`, "network-mode:": "names no task"} {
		if _, err := ParsePolicy(nil, []string{value}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", value, err, want)
		}
	}
}

func TestTheNarrowerOfIgnoreAndDenyWins(t *testing.T) {
	for _, c := range []struct {
		ignore, deny string
		want         Severity
	}{
		{"", "variable-unset", Error},
		{"", "variable-unset:other", Warning},
		{"variable-unset:shop", "variable-unset", ""},
		{"variable-unset", "variable-unset:sh*", Error},
		{"variable-unset", "variable-unset", Error},
		{"variable-unset", "variable-unset:other", ""},
	} {
		policy, err := ParsePolicy(strings.Fields(c.ignore), strings.Fields(c.deny))
		got := Severity("")
		for _, f := range policy.Apply("shop", List{New(VariableUnset, source.Pos{}, "x")}) {
			got = f.Severity
		}
		if got != c.want || err != nil {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestARulesFindingsAreCappedWithACount(t *testing.T) {
	var findings List
	for range 250 {
		findings.Add(PortPublished, source.Pos{}, "port")
	}
	findings.Add(NetworkMode, source.Pos{}, "mode")
	capped := findings.Capped()
	if len(capped) != 101 || capped[99].Message != "port (and 150 more of this rule)" || findings[99].Message != "port" {
		t.Errorf("%d are kept, and the hundredth says %q", len(capped), capped[99].Message)
	}
}
