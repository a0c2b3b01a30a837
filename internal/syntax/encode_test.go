package syntax

import (
	"encoding/json"
	"testing"

	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// checkRewrite fails unless root, written as JSON and then as YAML, reads back the same.
func checkRewrite(t *testing.T, root *Node) {
	t.Helper()
	want := root.JSON(true)
	if !json.Valid(want) {
		t.Fatalf("%s is not JSON", want)
	}
	rewritten, err := JSONToYAML(want)
	if err != nil {
		t.Fatalf("%s: %v", want, err)
	}
	if got := mustYAML(t, string(rewritten)).Root.JSON(true); string(got) != string(want) {
		t.Fatalf("%s was written as %q, which reads as %s", want, rewritten, got)
	}
}

func TestWrittenTextReadsBackAsText(t *testing.T) {
	for _, text := range []string{"plain", "", "no", "null", "22:22", "1.0", "=", "<<", "a: b", "a #b", " a", "a\tb", "a\nb\n", "\ta\nb", "é😀", "\x1b\u0085\u2028\uFEFF", "2020-02-30", `\'`, `a "b"`, "\x7f"} {
		if got := mustYAML(t, "k: "+Scalar(text)).Root.Get("k"); !got.Is(String) || got.Value() != text {
			t.Errorf("Scalar(%q) reads as %s %q", text, got.Type(), got.Value())
		}
		checkRewrite(t, NewMap(Entry(text, NewList(NewText(text)))))
	}
}

func TestJSONToYAMLKeepsOrderInBlockStyle(t *testing.T) {
	got, err := JSONToYAML([]byte(`{"z":["a","no",1],"a":{},"z2":null,"f":1e+16}`))
	if want := "z:\n  - a\n  - \"no\"\n  - 1\na: {}\nz2: null\nf: 1.0e+16\n"; err != nil || string(got) != want {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
}

func TestJSONMasksHiddenValuesOfAnyType(t *testing.T) {
	port := NewString(masked.Hidden("PORT", "80"))
	root := NewList(port, NewInt(80).From(port), NewBool(true), NewFloat(2), nil)
	for reveal, want := range map[bool]string{false: `["${PORT}","${PORT}",true,2.0,null]`, true: `["80",80,true,2.0,null]`} {
		if got := string(root.JSON(reveal)); got != want {
			t.Errorf("JSON(%v) = %s, want %s", reveal, got, want)
		}
	}
}
