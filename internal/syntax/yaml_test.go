package syntax

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/syntax/source"
)

// The expected values in this package's tests are those of PyYAML 6 and tomllib.

func fileOf(t testing.TB, text string) *source.File {
	t.Helper()
	file, err := source.Decode("f", []byte(text))
	if err != nil {
		t.Skip("not text, so it never reaches a parser")
	}
	return file
}

func mustYAML(t *testing.T, text string) *YAML {
	t.Helper()
	parsed, err := ParseYAML(fileOf(t, text), true)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return parsed
}

func place(pos source.Pos) string { return fmt.Sprintf("%d:%d", pos.Line, pos.Column) }

// checkInside fails unless pos is on a line of file, or just names it for a limit.
func checkInside(t *testing.T, file *source.File, pos source.Pos, limit bool) {
	t.Helper()
	if pos.File != file || pos.Line < 1 && !limit || pos.Line > strings.Count(file.Text, "\n")+1 || pos.Column > len(file.Line(pos.Line))+1 {
		t.Fatalf("%s is not a place in %q", place(pos), file.Text)
	}
}

var yamlScalars = []struct {
	written string
	kind    Kind
	text    string
}{
	{"", Null, ""}, {"~", Null, ""}, {"nULL", String, "nULL"},
	{"yes", Bool, "true"}, {"Off", Bool, "false"}, {"y", String, "y"}, {`"no"`, String, "no"},
	{"22:22", Int, "1342"}, {"1000:50", Int, "60050"}, {"8080:80", String, "8080:80"}, {"1:30.5", Float, "90.5"},
	{"010", Int, "8"}, {"08", String, "08"}, {"0o10", String, "0o10"}, {"0x1F", Int, "31"}, {"0b11", Int, "3"}, {"+1_000", Int, "1000"},
	{"99999999999999999999", Int, "99999999999999999999"},
	{"1e3", String, "1e3"}, {"1.0e+3", Float, "1000.0"}, {"1.10", Float, "1.1"}, {".5", Float, "0.5"}, {"-.5", String, "-.5"},
	{"1.0e+16", Float, "1e+16"}, {"0.00001", Float, "1e-05"}, {"-.inf", Float, "-inf"}, {".NaN", Float, "nan"},
	{"2020-01-02", Date, "2020-01-02"}, {"2020-1-2", String, "2020-1-2"}, {"2020-01-02T03:04:05.5-5", Date, "2020-01-02 03:04:05.500000-05:00"},
	{"!!str 3", String, "3"}, {"!!float 3", Float, "3.0"}, {"!!int '3'", Int, "3"},
}

func TestYAMLTypesScalarsAsVersion11(t *testing.T) {
	for _, tt := range yamlScalars {
		got := mustYAML(t, "k: "+tt.written).Root.Get("k")
		if got.Kind != tt.kind || got.Text.Value != tt.text {
			t.Errorf("%s is %s %q, want %s %q", tt.written, got.Type(), got.Text.Value, (&Node{Kind: tt.kind}).Type(), tt.text)
		}
		if want := got.Is(Int, Float) && strings.Contains(tt.written, ":"); got.IsBase60() != want {
			t.Errorf("%s: IsBase60 = %v", tt.written, !want)
		}
	}
}

var yamlDocuments = []struct{ name, text, json string }{
	{"empty", "# nothing\n", `null`},
	{"BOM and CRLF", "\uFEFFa: 1\r\nb: |\r\n  é\r\n", `{"a":1,"b":"é\n"}`},
	{"markers around one document", "---\na: 1\n...\n", `{"a":1}`},
	{"a repeated key keeps its first place and last value", "a: 1\nb: 2\na: 3\n", `{"a":3,"b":2}`},
	{"keys are typed", "on: 1\n~: 2\n010: 3\n=: 4\n", `{"True":1,"None":2,"8":3,"=":4}`},
	{"own keys and earlier sources win a merge", "x: &x {a: 1, b: 1}\ny: &y {a: 2, c: 2}\nz: {b: 3, <<: [*x, *y]}\n",
		`{"x":{"a":1,"b":1},"y":{"a":2,"c":2},"z":{"a":1,"c":2,"b":3}}`},
	{"tabs in quotes, block text and comments", "é: \"x\ty\" # \t\nb: &b 'x''\t'\nc: |\n  x\n  \ty\n", `{"é":"x\ty","b":"x'\t","c":"x\n\ty\n"}`},
	{"a tab in quotes after a line separator", "a: 1 #\u2028\nb: '\t'\n", `{"a":1,"b":"\t"}`},
	{"question marks outside brackets", "a: ${V:?x}\nb: ['?', http://h:1]\n", `{"a":"${V:?x}","b":["?","http://h:1"]}`},
	{"backslashes before an apostrophe", `a: ["\\'", '\''']`, `{"a":["\\'","\\'"]}`},
}

func TestYAMLDocuments(t *testing.T) {
	for _, tt := range yamlDocuments {
		if got := string(mustYAML(t, tt.text).Root.JSON(true)); got != tt.json {
			t.Errorf("%s: got %s, want %s", tt.name, got, tt.json)
		}
	}
}

var yamlErrors = []struct{ text, place, message string }{
	{"a:\t1\n", "1:3", "tab"},
	{"a: 1\nb: 2\t\n", "2:5", "tab"},
	{"a: x\ty\n", "1:5", "tab"},
	{"a:\n\tb: 1\n", "2:1", "tab"},
	{"{\n\t\"a\": 1\n}\n", "2:1", "tab"},
	{"a: |\t\n  x\n", "1:5", "tab"},
	{"a: 1\n---\n", "2:1", "second YAML document"},
	{"a: &x 1\nb: &x 2\n", "2:4", "defined twice"},
	{"a: &x [*x]\n", "1:8", "holds it"},
	{"a: 1\nb: *hunter2\n", "2:4", "names no anchor"},
	{"a: =\n", "1:4", "unquoted ="},
	{"a: \x1b[0m\n", "1:4", "control character"},
	{"a: [http://h/?q]\n", "1:5", `"?"`},
	{"a: [80:]\n", "1:5", `":"`},
	{"a: \"it\\'s\"\n", "1:7", `\'`},
	{"a: |# c\n  x\n", "1:5", "space"},
	{"a: 2020-02-30\n", "1:4", "date"},
	{"a: 0000-01-01\n", "1:4", "date"},
	{"a: !reset 1\n", "1:4", "overlay"},
	{"a: !hunter2 1\n", "1:4", "custom tag"},
	{"a: !!int x\n", "1:4", "does not fit"},
	{"a: {{ image }}\n", "1:5", "template"},
	{"<<: 1\n", "1:5", "not a mapping"},
	// The library counts the lines of these from 0, and of the last from 1.
	{"a: ]\n", "1:4", "not valid YAML: did not find"},
	{"a:\n    b: 1\n  c: 2\n", "3:3", "not valid YAML: did not find"},
	{"a: [1, 2\nb: 3\n", "2:2", "not valid YAML: did not find"},
	{"a: 1\nb: c: d\n", "2:5", "not valid YAML: mapping values"},
	// The library notices these only on a later line.
	{"a:\n  b: 1\n  image:nginx\n\n# note\nc: 2\n", "3:3", "could not find expected ':'"},
	{"a: 1\nb: \"x\nc: 2\nd: 3\n", "2:4", "quote is never closed"},
}

func TestYAMLErrorsHaveAPlaceAndQuoteNothing(t *testing.T) {
	for _, tt := range yamlErrors {
		_, err := ParseYAML(fileOf(t, tt.text), false)
		if err == nil || place(err.Pos) != tt.place || !strings.Contains(err.Message, tt.message) || err.Limit || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %#v, want %q at %s", tt.text, err, tt.message, tt.place)
		}
	}
}

func TestYAMLNotesPlacesTagsAndKeys(t *testing.T) {
	parsed := mustYAML(t, "é: [ü, &x b]\nc: !reset null # \u2028\nd: !override [*x]\nON: 1\ne: 1\ne: 2\n")
	root, anchored := parsed.Root, parsed.Root.Get("é").Items[1]
	if got := place(anchored.Pos) + " " + place(root.Pair("d").Pos); got != "1:8 3:1" {
		t.Errorf("places are %s", got)
	}
	if !anchored.Anchored || !anchored.Aliased || root.Get("c").Tag != Reset || root.Get("d").Tag != Override {
		t.Error("an anchor or a tag was not noted")
	}
	if len(parsed.Repeated) != 1 || parsed.Repeated[0].Pos.Line != 6 || len(parsed.Retyped) != 1 || parsed.Retyped[0].Key != "True" {
		t.Errorf("repeated %v, retyped %v", parsed.Repeated, parsed.Retyped)
	}
}

func TestYAMLLimits(t *testing.T) {
	nested := func(depth int, inner string) string {
		return strings.Repeat("[", depth) + inner + strings.Repeat("]", depth)
	}
	doubling := func(first string, levels int) string {
		text := "- &a0 " + first + "\n"
		for i := range levels {
			text += fmt.Sprintf("- &a%d [*a%d, *a%[2]d]\n", i+1, i)
		}
		return text
	}
	for _, tt := range []struct{ name, text, limit string }{
		{"at the depth", nested(MaxDepth, ""), ""},
		{"past the depth", nested(MaxDepth+1, ""), "100 levels"},
		{"past the library's depth", strings.Repeat("[", 20_000), "100 levels"},
		{"past the depth by an alias", "- &a " + nested(60, "") + "\n- " + nested(60, "*a"), "100 levels"},
		{"aliases that double values", doubling("x", 60), "100,000 values"},
		{"aliases that double bytes", doubling(strings.Repeat("x", 8<<10), 11), "16 MiB"},
		{"too many values", nested(1, strings.Repeat("a,", 3*MaxNodes)), "100,000 values"},
	} {
		_, err := ParseYAML(fileOf(t, tt.text), false)
		if (err == nil) != (tt.limit == "") || err != nil && (!err.Limit || !strings.Contains(err.Message, tt.limit)) {
			t.Errorf("%s: got %v, want the limit %q", tt.name, err, tt.limit)
		}
	}
}

// FuzzYAML holds that every place is in the file, and that a document survives being written as JSON, then as YAML.
func FuzzYAML(f *testing.F) {
	for _, tt := range yamlScalars {
		f.Add("k: " + tt.written)
	}
	for _, tt := range yamlDocuments {
		f.Add(tt.text)
	}
	for _, tt := range yamlErrors {
		f.Add(tt.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		file := fileOf(t, text)
		parsed, err := ParseYAML(file, true)
		if err != nil {
			checkInside(t, file, err.Pos, err.Limit)
			return
		}
		parsed.Root.Walk(func(n *Node) { checkInside(t, file, n.Pos, false) })
		checkRewrite(t, parsed.Root)
	})
}

func TestKeysThatAreNotText(t *testing.T) {
	parsed, err := ParseYAML(&source.File{Text: "{a: 0, '1': 0, 2: 0, yes: 0, null: 0}"}, false)
	if err != nil {
		t.Fatal(err)
	}
	for i, pair := range parsed.Root.Pairs {
		if pair.KeyNotText != (i >= 2) {
			t.Errorf("%s: got %v", pair.Key, pair.KeyNotText)
		}
	}
}
