package dataset

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// The verdicts follow Python's json.loads.
var taskData = []struct{ text, problem string }{
	{" {}\r\n", ""},
	{`{"a": "_ng_x", "b": {"_ng_x": [1e999]}, "é": "\"NaN"}`, ""},
	{`{"a": [NaN, Infinity, -Infinity]}`, ""},
	{`{"a": "` + strings.Repeat(`a\u00e9\\`, 100) + `"}`, ""},
	{`{"a": [1], "b": 1, "\u005fng_x": 1}`, `has the key "_ng_x"`},
	{`[]`, "is not a JSON object"},
	{"\uFEFF{}", "starts with a BOM"},
	{"{\x00}\x00", "is not UTF-8"},
	{"{\"a\": \"caf\xe9\"}", "is not UTF-8"},
	{"", "is not valid"}, {`{"a": 1`, "is not valid"}, {`{"a": 1,}`, "is not valid"}, {"{}\n{}", "is not valid"},
	{`{"a": -NaN}`, "is not valid"}, {`{"a": 1.Infinity}`, "is not valid"},
	{`{"a": "` + strings.Repeat("a", 300) + `\x"}`, "is not valid"},
	{`{"a": "` + strings.Repeat("a", 300) + "\n\"}", "is not valid"},
}

func TestTaskData(t *testing.T) {
	for _, tt := range taskData {
		if err := checkDataJSON(strings.NewReader(tt.text)); (err == nil) != (tt.problem == "") || err != nil && !strings.HasPrefix(err.Error(), tt.problem) {
			t.Errorf("%.60q: got %v, want %q", tt.text, err, tt.problem)
		}
	}
	expect(t, load(t, files{dataFile: "[]"}), "task-data task_data.json", "a list")
}

// FuzzTaskData holds that the streamed verdict is the one that decoding the whole file gives.
func FuzzTaskData(f *testing.F) {
	for _, tt := range taskData {
		f.Add(tt.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := checkDataJSON(strings.NewReader(text))
		// Go lacks these numbers. Words of its own stand in, which are as harmless inside a string.
		standard := strings.NewReplacer("-Infinity", " true", "Infinity", " true", "NaN", " true").Replace(text)
		var object map[string]json.RawMessage
		err := json.Unmarshal([]byte(standard), &object)
		if err != nil && strings.Contains(err.Error(), "exceeded max depth") {
			t.Skip()
		}
		reserved := slices.ContainsFunc(slices.Collect(maps.Keys(object)), func(key string) bool { return strings.HasPrefix(key, "_ng_") })
		if want := err == nil && object != nil && !reserved && utf8.ValidString(text); want != (got == nil) {
			t.Fatalf("got %v; decoding gives %v", got, err)
		}
	})
}
