package fix

import (
	"maps"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

var twoSettings = []setting{
	{[]string{"gym", "tasks", "t", "verifier"}, "a", "1"},
	{[]string{"gym", "tasks", "t", "verifier", "environment"}, "b", "2"},
}

const (
	verifierTable    = "[gym.tasks.t.verifier]\na = 1\n"
	environmentTable = "[gym.tasks.t.verifier.environment]\nb = 2\n"
	bothTables       = verifierTable + "\n" + environmentTable
)

// spellings maps a file to what twoSettings make of it.
var spellings = map[string]string{
	"":                   bothTables,
	"# ours":             "# ours\n\n" + bothTables,
	"[[tasks]]\nn = 1\n": "[[tasks]]\nn = 1\n\n" + bothTables,

	"[ gym . tasks . 't' . verifier ] # ours\n\n# next\n[other]\n": "[ gym . tasks . 't' . verifier ] # ours\na = 1\n\n# next\n[other]\n\n" + environmentTable,
	"[gym.tasks.t.verifier]\nc = [\n  1, # one\n] # list":          "[gym.tasks.t.verifier]\nc = [\n  1, # one\n] # list\na = 1\n\n" + environmentTable,
	"[gym.tasks.t.verifier.environment]\nb = '''\n]'''  # ours\n":  "[gym.tasks.t.verifier.environment]\nb = 2  # ours\n\n" + verifierTable,

	"gym.tasks.t.environment.c = 3\n":                 "gym.tasks.t.environment.c = 3\n\n" + bothTables,
	"[gym.tasks]\n\"t\".verifier.environment.c = 3\n": "[gym.tasks]\n\"t\".verifier.environment.c = 3\nt.verifier.a = 1\nt.verifier.environment.b = 2\n",

	"gym = {}\n":                         "gym = {tasks.t.verifier.a = 1, tasks.t.verifier.environment.b = 2}\n",
	"[gym]\ntasks = { u = {} } # ours\n": "[gym]\ntasks = { u = {}, t.verifier.a = 1, t.verifier.environment.b = 2 } # ours\n",
	"[gym.tasks.t]\nverifier = {a = [0], environment = {c = '}'}}\n": "[gym.tasks.t]\nverifier = {a = 1, environment = {c = '}', b = 2}}\n",
	"[gym.tasks.t]\nverifier.environment = {}\n":                     "[gym.tasks.t]\nverifier.environment = {b = 2}\nverifier.a = 1\n",
}

func TestSettingsFollowTheFilesSpellingAndLineEnds(t *testing.T) {
	for before, want := range spellings {
		for _, lineEnd := range []string{"\n", "\r\n"} {
			if lineEnd != "\n" && !strings.Contains(before, "\n") {
				continue
			}
			before, want := strings.ReplaceAll(before, "\n", lineEnd), strings.ReplaceAll(want, "\n", lineEnd)
			if got, err := withSettings([]byte(before), twoSettings); err != nil || string(got) != want {
				t.Errorf("%q\n got %q, %v\nwant %q", before, got, err, want)
			}
		}
	}
}

func TestAnyTaskNameIsOneKey(t *testing.T) {
	for _, id := range []string{"a.b", `a"]\`, "é 😀", "a\n[b]\x7f\x1b", "1"} {
		if _, err := withSettings(nil, []setting{{[]string{"gym", "tasks", id, "verifier"}, "a", "1"}}); err != nil {
			t.Errorf("%q: %v", id, err)
		}
	}
}

func FuzzSettings(f *testing.F) {
	for before := range spellings {
		f.Add(before)
	}
	parse := func(raw []byte) *syntax.Node {
		file, err := source.Decode("", raw)
		if err != nil {
			return nil
		}
		root, _ := syntax.ParseTOML(file)
		return root
	}
	// rest returns all the values but those that twoSettings replace.
	var rest func(n *syntax.Node, path string, values map[string]string)
	rest = func(n *syntax.Node, path string, values map[string]string) {
		if path == ".gym.tasks.t.verifier.a" || path == ".gym.tasks.t.verifier.environment.b" {
			return
		}
		if !n.Is(syntax.Map) {
			values[path] = string(n.JSON(true))
		}
		for _, pair := range n.Entries() {
			rest(pair.Value, path+"."+dottedKey([]string{pair.Key}), values)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		root := parse([]byte(text))
		if root == nil {
			return
		}
		after, err := withSettings([]byte(text), twoSettings)
		if err != nil {
			return
		}
		old, now := map[string]string{}, map[string]string{}
		rest(root, "", old)
		rest(parse(after), "", now)
		if !maps.Equal(old, now) {
			t.Errorf("%q became %q", text, after)
		}
	})
}
