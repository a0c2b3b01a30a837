package syntax

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

var tomlDocuments = []struct{ text, json string }{
	{"", `{}`},
	{"b = 1\r\n'é x' = \"\"\"\r\nü\r\n\"\"\"\r\n", `{"b":1,"é x":"ü\n"}`},
	{"a = [0x1F, 0o17, 0b11, +1_000, -0, 0xffffffffffffffffff]", `{"a":[31,15,3,1000,0,4722366482869645213695]}`},
	{"a = [1e3, 2.50, -inf, -nan, true]", `{"a":[1000.0,2.5,"-inf","nan",true]}`},
	{"a = [2020-01-02, 03:04:05, 2020-01-02 03:04:05+01:00]", `{"a":["2020-01-02","03:04:05","2020-01-02 03:04:05+01:00"]}`},
	{`a = ["\\e", '\e', "\u001B", ""]`, `{"a":["\\e","\\e","\u001b",""]}`},
	{"a = {b = [\n1, # ]\n], c.d = {}}", `{"a":{"b":[1],"c":{"d":{}}}}`},
	{"[a.b]\n[a]\nc.d = 1\n[a.c.e]\n", `{"a":{"b":{},"c":{"d":1,"e":{}}}}`},
	{"[[s]]\nn = 1\n[s.v]\n[[s]]\n[s.v]\n", `{"s":[{"n":1,"v":{}},{"v":{}}]}`},
}

func TestTOMLDocuments(t *testing.T) {
	for _, tt := range tomlDocuments {
		if root, err := ParseTOML(fileOf(t, tt.text)); err != nil || string(root.JSON(true)) != tt.json {
			t.Errorf("%q: got %s, %v, want %s", tt.text, root.JSON(true), err, tt.json)
		}
	}
}

var tomlErrors = []struct{ text, place, message string }{
	{"\uFEFFa = 1", "1:1", "BOM"},
	{`a = "\e"`, "1:6", "TOML 1.1"},
	{"a = \"\"\"\nx\\x41\"\"\"", "2:2", "TOML 1.1"},
	{"a = 03:04", "1:5", "TOML 1.1"},
	{"a = {b = 1,}", "1:5", "TOML 1.1"},
	{"a = {\nb = 1}", "1:5", "TOML 1.1"},
	{"a = 1\na = 2", "2:1", "twice"},
	{"[a]\n[a]", "2:2", "twice"},
	{"a.b = 1\n[a]", "2:2", "twice"},
	{"a = {}\n[a.b]", "2:2", "twice"},
	{"a = []\n[[a]]", "2:3", "twice"},
	{"[[a]]\n[a]", "2:2", "twice"},
	{"[a.b]\n[a]\nb.c = 1", "3:1", "twice"},
	{"a = 2020-02-30", "1:5", "not valid TOML"},
	{"a = 2020-01-02003:04:05", "1:5", "not valid TOML"},
	{"a = 1\nb = “x”", "2:5", "not valid TOML"},
}

func TestTOMLErrorsHaveAPlace(t *testing.T) {
	for _, tt := range tomlErrors {
		_, err := ParseTOML(fileOf(t, tt.text))
		if err == nil || place(err.Pos) != tt.place || !strings.Contains(err.Message, tt.message) || err.Limit {
			t.Errorf("%q: got %#v, want %q at %s", tt.text, err, tt.message, tt.place)
		}
	}
}

func TestTOMLPlacesValuesInArrays(t *testing.T) {
	root, _ := ParseTOML(fileOf(t, "[t]\n\"é\" = [ # [\n  [], 'ü', {k = 1},\n]\n"))
	var places []string
	root.Get("t", "é").Walk(func(n *Node) { places = append(places, place(n.Pos)) })
	if got := strings.Join(places, " "); got != "2:7 3:3 3:7 3:12 3:17" {
		t.Error(got)
	}
}

func TestTOMLLimits(t *testing.T) {
	for name, text := range map[string]string{
		"arrays":              "a = " + strings.Repeat("[", MaxDepth) + strings.Repeat("]", MaxDepth),
		"the library's depth": "a = " + strings.Repeat("[", 20_000),
		"dotted keys":         strings.Repeat("a.", MaxDepth) + "a = 1",
		"values":              "a = [" + strings.Repeat("1,", MaxNodes) + "]",
	} {
		if _, err := ParseTOML(fileOf(t, text)); err == nil || !err.Limit {
			t.Errorf("%s: got %v, want a limit", name, err)
		}
	}
}

// FuzzTOML holds that every place is in the file, and that we refuse only what
// the library's own decoder refuses, or what TOML 1.1 added.
func FuzzTOML(f *testing.F) {
	for _, tt := range tomlDocuments {
		f.Add(tt.text)
	}
	for _, tt := range tomlErrors {
		f.Add(tt.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		file := fileOf(t, text)
		root, err := ParseTOML(file)
		if err == nil {
			root.Walk(func(n *Node) { checkInside(t, file, n.Pos, false) })
			if !json.Valid(root.JSON(true)) {
				t.Fatalf("%s is not JSON", root.JSON(true))
			}
			return
		}
		checkInside(t, file, err.Pos, err.Limit)
		// Python has no year 0 and no leap second, so it refuses more dates than the library.
		stricter := err.Limit || strings.Contains(err.Message, "TOML 1.1") || strings.Contains(err.Message, "BOM") || strings.Contains(err.Message, "date")
		if !stricter && toml.Unmarshal([]byte(file.Text), new(map[string]any)) == nil {
			t.Fatalf("refused valid TOML: %v", err)
		}
	})
}
