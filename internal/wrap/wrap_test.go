package wrap

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestLine(t *testing.T) {
	for name, c := range map[string]struct{ line, want string }{
		"it fits":              {"one two 3", "one two 3"},
		"at words":             {"one two three four", "one two\n  three four"},
		"a long word is whole": {"a 0123456789abcdef b", "a\n  0123456789abcdef\n  b"},
		"blanks inside stay":   {"  a   b    ccc", "  a   b\n  ccc"},
		"wide letters":         {"名簿名簿 名簿名簿", "名簿名簿\n  名簿名簿"},
		"colour takes no room": {"\x1b[1;31merror\x1b[0m one two", "\x1b[1;31merror\x1b[0m one\n  two"},
		"a command is whole":   {"run `gym fix`.", "run\n  `gym fix`."},
		"unless it cannot be":  {"run `gym dataset fix`", "run `gym\n  dataset\n  fix`"},
		"no workflow command":  {"one two ::error::x y", "one\n  two ::error::x\n  y"},
	} {
		if got := Line(c.line, 12, "  "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if got := Line(c.line, 0, "  "); got != c.line {
			t.Errorf("%s: with no width, got %q", name, got)
		}
	}
}

func TestTextKeepsEachLinesIndentation(t *testing.T) {
	got := Text("one two three\n\n  four five six\n", 11)
	if want := "one two\nthree\n\n  four five\n  six\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNoWordIsLostAndLinesFit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching("( {1,2}[a-c`]{1,6}){0,30}").Draw(t, "text")
		width := rapid.IntRange(8, 40).Draw(t, "width")
		wrapped := Line(strings.TrimSpace(text), width, "  ")
		if !slices.Equal(strings.Fields(wrapped), strings.Fields(text)) {
			t.Fatalf("the words changed: %q", wrapped)
		}
		for line := range strings.SplitSeq(wrapped, "\n") {
			if len(line) > width {
				t.Fatalf("%q is too long", line)
			}
		}
	})
}
