package finding

import (
	"strings"
	"testing"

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
		{Whole(strings.Repeat("x", 400)), strings.Repeat("x", 400)},
	} {
		if got := Sprintf("%s", c.argument); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestIgnoringKeepsWhatGymRefusesAtPrepare(t *testing.T) {
	for rule, want := range map[*Rule]Severity{
		VariableUnset: "", DeployUnsized: "", NetworkMode: Warning, PortPublished: Error, BuildNeeded: Unchecked,
	} {
		original, got := List{New(rule, source.Pos{}, "x")}, Severity("")
		for _, f := range original.Ignoring([]*Rule{rule}) {
			got = f.Severity
		}
		if got != want || original[0].Severity != rule.Severity {
			t.Errorf("%s: got %q, want %q, with the original unchanged", rule.ID, got, want)
		}
	}
}
