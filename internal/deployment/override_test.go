package deployment

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

var overrideValues = []struct{ written, json string }{
	{"", `""`}, {"True", `true`}, {"yes", `"yes"`}, {"null", `null`}, {"-3", `-3`}, {"007", `"007"`}, {"1e3", `1000.0`},
	{"reg.io:5000/é x", `"reg.io:5000/é x"`}, {"a=b", `"a=b"`}, {`'3'`, `"3"`}, {`"a, \"b\""`, `"a, \"b\""`}, {`a\,b`, `"a,b"`},
	{"[]", `[]`}, {"[x, [1],'y]']", `["x",[1],"y]"]`}, {"{k:v, 'a.b/':{n: 1}}", `{"k":"v","a.b/":{"n":1}}`},
	{"[${oc.env:A,b},c]", `["${oc.env:A,b}","c"]`},
}

func TestOverrideValuesAreTyped(t *testing.T) {
	for _, tt := range overrideValues {
		if got, err := parseOverrides([]string{"+a.b=" + tt.written}); err != nil || string(got.Get("a", "b").JSON(true)) != tt.json {
			t.Errorf("%s: got %s, %v, want %s", tt.written, got.JSON(true), err, tt.json)
		}
	}
}

func TestLaterOverridesWin(t *testing.T) {
	words := []string{"+a.b=1", "+harbor_output_root=x", "++a.c=2", "++a.b=3", "++harbor_output_root=my out"}
	if got, err := parseOverrides(words); err != nil || string(got.Get("a").JSON(true)) != `{"b":3,"c":2}` || OutputRoot(words) != "my out" {
		t.Errorf("got %s, %v", got.JSON(true), err)
	}
}

func TestMalformedOverridesShowNoValue(t *testing.T) {
	for _, start := range []string{"a=", "+=", "+a..b=", "+++a=", "+a='", "+a=[", "+a={", "+a={k:", "+a=[]", "+a=" + strings.Repeat("[", 1000)} {
		_, err := parseOverrides([]string{start + secret})
		wantError(t, start, err, "override")
	}
}

// FuzzOverride holds that any value either fails or is well formed, and that quoting keeps any text.
func FuzzOverride(f *testing.F) {
	for _, tt := range overrideValues {
		f.Add(tt.written)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if !utf8.ValidString(value) {
			t.Skip()
		}
		if got, err := parseOverrides([]string{"+a=" + value}); err == nil && (got.Get("a") == nil || !json.Valid(got.JSON(true))) {
			t.Fatalf("got %s", got.JSON(true))
		}
		// Backslashes are doubled only before a quote, the closing one included.
		quoted := "'" + regexp.MustCompile(`(\\*)'`).ReplaceAllString(value+"'", `$1$1\'`)
		quoted = strings.TrimSuffix(quoted, `\'`) + "'"
		if got, err := parseOverrides([]string{"+a=[" + quoted + "]"}); err != nil || len(got.Get("a").Items) != 1 || got.Get("a").Items[0].Value() != value {
			t.Fatalf("%s reads as %s, %v", quoted, got.JSON(true), err)
		}
	})
}
