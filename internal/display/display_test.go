package display_test

import (
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/syntax/masked"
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
