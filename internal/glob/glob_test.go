package glob

import (
	"path"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// The answers are those of Python's fnmatchcase.
var matches = []struct {
	pattern, name string
	want          bool
}{
	{"shop", "shop", true}, {"shop", "Shop", false}, {"sh", "shop", false},
	{"*", "", true}, {"*", ".a/b", true}, {"a*b*c", "abcbc", true}, {"a*b", "abc", false},
	{"caf?", "café", true}, {"?", "", false},
	{"[a-c]", "b", true}, {"[c-a]", "b", false}, {"[!a]", "b", true}, {"[!a]", "a", false}, {"[^a]", "b", false},
	{"[]]", "]", true}, {"[!]]", "a", true}, {"[a-]", "-", true},
	{"[a", "[a", true}, {"[]", "[]", true}, {"[!]", "[!]", true}, {`\*`, `\a`, true}, {`\*`, "*", false},
	{strings.Repeat("*a", 40) + "b", strings.Repeat("a", 100), false},
}

func TestMatchFollowsPython(t *testing.T) {
	for _, tt := range matches {
		if got := (Set{tt.pattern}).Match(tt.name); got != tt.want {
			t.Errorf("%q on %q: got %v", tt.pattern, tt.name, got)
		}
	}
}

func TestSplitTrimsAndDropsBlanks(t *testing.T) {
	if got := Split([]string{" a , b c,", "", "d*"}); !slices.Equal(got, Set{"a", "b c", "d*"}) {
		t.Errorf("got %q", got)
	}
}

// FuzzMatch holds that an escaped name matches itself alone, and that we agree
// with path.Match where the two languages do.
func FuzzMatch(f *testing.F) {
	for _, tt := range matches {
		f.Add(tt.pattern, tt.name)
	}
	f.Add("-a ", " a")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		if !utf8.ValidString(pattern) || !utf8.ValidString(name) {
			t.Skip()
		}
		escaped := Escape(pattern)
		if set := (Set{escaped}); !set.Match(pattern) || set.Match(name) != (name == pattern) || escaped != strings.TrimSpace(escaped) || strings.HasPrefix(escaped, "-") {
			t.Fatalf("Escape(%q) = %q, tried on %q", pattern, escaped, name)
		}
		got := Set{pattern}.Match(name)
		// path.Match lets a star stop inside a character, so it can judge only ASCII.
		alike := !strings.ContainsAny(pattern, `\^!`) && !strings.Contains(name, "/") && utf8.RuneCountInString(name) == len(name)
		if want, err := path.Match(pattern, name); alike && err == nil && got != want {
			t.Fatalf("%q on %q: got %v", pattern, name, got)
		}
	})
}
