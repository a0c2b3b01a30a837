package template

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gym-prepare/gym/digest"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
)

// files maps paths to their text. A text that starts with "-> " makes a link.
type files map[string]string

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func write(tb testing.TB, dir string, all files) {
	tb.Helper()
	for name, text := range all {
		path := filepath.Join(dir, name)
		must(tb, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			must(tb, os.Symlink(target, path))
		} else {
			must(tb, os.WriteFile(path, []byte(text), 0o644))
		}
	}
}

// newTemplate writes a template of one row with no fields, with changes laid over it.
func newTemplate(tb testing.TB, changes files) string {
	tb.Helper()
	dir, err := taskfs.Real(tb.TempDir())
	must(tb, err)
	all := files{"task.toml": "", RowsFile: `{"task_id": "a"}`}
	maps.Copy(all, changes)
	write(tb, dir, all)
	return dir
}

func open(t *testing.T, dir string) *Template {
	t.Helper()
	template, err := Open(t.Context(), dir, "qa")
	must(t, err)
	return template
}

func render(t *testing.T, template *Template, row int) *taskfs.Folder {
	t.Helper()
	task, err := template.Render(t.Context(), template.Rows[row], "/task")
	must(t, err)
	return task
}

func contents(t *testing.T, folder *taskfs.Folder) files {
	t.Helper()
	entries, err := folder.Tree(".")
	must(t, err)
	all := files{}
	for _, entry := range entries {
		if entry.Kind() == taskfs.File {
			text, err := folder.Bytes(entry.Path)
			must(t, err)
			all[entry.Path] = string(text)
		}
	}
	return all
}

func TestTheDigestsAreGyms(t *testing.T) {
	template := open(t, newTemplate(t, files{
		"task.toml":                   "[task]\nname = \"acme/qa\" # set per row\n\n[environment]\ndocker_image = \"alpine:3.20\"\n",
		"instruction.template.md":     "What is {{ q }}?\n",
		"tests/test.sh":               "exit 0\n",
		"tests/expected.template.txt": "{{ task_data.a }}\n",
		RowsFile: `{"task_id": "euro", "task_data": {"q": "5 € twice", "a": [10, "€"]}}` + "\r\n\r\n" +
			`{"task_id": "add", "q": "17 + 25", "a": 42}`,
	}))
	for row, want := range []string{
		"5cd19a4bbf2919d95ffa43070c58747ea656cd99156d813776adc2a0edd75f80",
		"fa642e98ead0c8b135e3c3f50c63283f136e96b4f9cfff32df58e501a842c7cc",
	} {
		if got := digest.HashTask(render(t, template, row)).Hash; got != want {
			t.Errorf("row %d has the hash %s", row, got)
		}
	}
}

func TestValuesAreWrittenAsPythonDoes(t *testing.T) {
	for _, c := range []struct{ value, text, want string }{
		{`"a {{ b }}"`, "{{v}}", "a {{ b }}"},
		{`"\u00e9\ud83d\ude00\r\n"`, "{{\n\u00a0task_data.v\x1f}}\r\n\r", "é😀\r\n\n\n"},
		{`1.50`, "${{ v }} {{{ v }}} a }} b", "$1.5 {1.5} a }} b"},
		{`{"z": "é", "a": [1e2, null, true], "z": "\/\u007f\ud800😀"}`, "{{v}}", `{"z": "/\u007f\ud800\ud83d\ude00", "a": [100.0, null, true]}`},
		{`[1e16,1e-5,1e15,0.0001,1e999,-1e999,NaN]`, "{{v}}", "[1e+16, 1e-05, 1000000000000000.0, 0.0001, Infinity, -Infinity, NaN]"},
		{`[-0,-0.0,123456789012345678901234567890,5e-324,1e-999,{},[]]`, "{{v}}", "[0, -0.0, 123456789012345678901234567890, 5e-324, 0.0, {}, []]"},
	} {
		template := open(t, newTemplate(t, files{"a.template": c.text, RowsFile: `{"task_id": "a", "v": ` + c.value + "}"}))
		if got := contents(t, render(t, template, 0))["a"]; got != c.want {
			t.Errorf("%s in %q gives %q, want %q", c.value, c.text, got, c.want)
		}
	}
}

func TestWhichFilesATaskGets(t *testing.T) {
	large := strings.Repeat("x", smallFile+1)
	template := open(t, newTemplate(t, files{
		RowsFile: `{"task_id": "a", "v": 1, "o": {"b": 1, "a": 2}}`, "task.toml": "# {{ v }}\r\n[task]\r\n name='x/y' # n\r\n",
		"a.template.tar.gz": "{{v}}", "env/.env.template": "{{v}}", "b.template.template.md": "{{v}}", "README.template.md": "{{v}}",
		"env/.template.md": "{{v}}", "c.templates.md": "{{v}}\r\n", "d.template/e": "{{v}}", "env/task_data.json": "", "large": large,
		".gitignore": "", ".git/x": "", "README.md": "", "manifest.toml": "", "env/x.pyc": "", "env/__pycache__/x": "-> /",
		"dataset.toml": "# {{ v }}", "verifier.py": "-> large",
	}))
	if diff := cmp.Diff(files{
		"task_data.json": `{"o": {"a": 2, "b": 1}, "v": 1}` + "\n", "task.toml": "# {{ v }}\n[task]\n name=\"x/a\" # n\n",
		"a.tar.gz": "1", "env/.env": "1", "b.template.md": "1", "README.md": "1",
		"env/.template.md": "{{v}}", "c.templates.md": "{{v}}\r\n", "d.template/e": "{{v}}", "env/task_data.json": "", "large": large,
		".gitignore": "",
	}, contents(t, render(t, template, 0))); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(files{"dataset.toml": "# {{ v }}", "verifier.py": large}, contents(t, template.Root(t.Context(), "/"))); diff != "" {
		t.Error(diff)
	}
}

func TestAFaultIsNamedOnceWithItsPlace(t *testing.T) {
	const named = "[task]\nname = 'acme/qa'\n"
	var many strings.Builder
	for n := range 5000 {
		fmt.Fprintf(&many, `{"task_id": "t%d"}`+"\n", n)
	}
	for _, c := range []struct {
		files files
		want  string
	}{
		{files{RowsFile: many.String(), "a.template": "\n{{ q }}"}, "a.template:2: {{ q }} names no field of the row; " +
			"add the field, or correct the name (5000 rows: tasks.jsonl:1-5000)"},
		{files{"a.template": "{{ task_id }}"}, "task_id is not a field"},
		{files{"a.template": "\n\n{{ o.z }}"}, `a.template:3: "{{" opens no placeholder`},
		{files{"a.template": "{{{ v }}{", RowsFile: `{"task_id": "a", "v": 1}`}, "opens no placeholder"},
		{files{"a.template": "{{v}}", RowsFile: `{"task_id": "a", "v": "\ud83d"}`}, "surrogate"},
		{files{"a.template": "\xff"}, "save it as UTF-8"},
		{files{"a.template": "", "a": ""}, "keep one of them"},
		{files{"task_data.template.json": ""}, "would become task_data.json"},
		{files{"tests/a": "-> ../task.toml"}, "tests/a: it is a link"},
		{files{"verifier.py": "-> /etc/passwd"}, "verifier.py: it "},
		{files{"task.toml": "a ="}, "task.toml:1"},
		{files{"task.toml": "[task]\nname = 'qa'"}, "ORG/NAME"},
		{files{"task.toml": "task.name = 'a/b'"}, "cannot rewrite"},
		{files{"task.toml": named, RowsFile: `{"task_id": "a b"}`}, "cannot be part of [task].name"},
		{files{RowsFile: " \n"}, "has no rows"},
		{files{RowsFile: "\ufeff" + `{"task_id": "a"}`}, "tasks.jsonl:1: the row starts with a BOM"},
		{files{RowsFile: "\xff\xfe{\x00"}, "is UTF-16"},
		{files{RowsFile: `{"task_id": "caf` + "\xe9" + `"}`}, "save the file as UTF-8"},
		{files{RowsFile: "\n" + `{"task_id": "a", "q": "x` + "\u2028" + `y"}`}, "tasks.jsonl:2: the row is cut in two"},
		{files{RowsFile: "{\n  \"task_id\": \"a\"\n}\n"}, "one whole object on each line"},
		{files{RowsFile: `{"task_id": "a",}`}, "trailing comma"},
		{files{RowsFile: `[{"task_id": "a"},`}, "no list around them"},
		{files{RowsFile: `{"task_id": 1}`}, "add one in quotes"},
		{files{RowsFile: `{"task_id": "a..b"}`}, "Gym refuses"},
		{files{RowsFile: `{"task_id": "manifest.toml.lock"}`}, "dataset's own files"},
		{files{RowsFile: `{"task_id": "a"}` + "\r" + `{"task_id": "a"}`}, "tasks.jsonl:2: the row repeats"},
		{files{RowsFile: `{"task_id": "a", "task_data": []}`}, "not an object"},
		{files{RowsFile: `{"task_id": "a", "task_data": {}, "q": 1}`}, "keys beside"},
		{files{RowsFile: `{"task_id": "a", "_ng_x": 1}`}, "reserves"},
		{files{RowsFile: `{"a": ` + strings.Repeat("[", 100_000)}, "nests more than"},
	} {
		_, err := Open(t.Context(), newTemplate(t, c.files), "qa")
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %.300v, want one line with %q", err, c.want)
		}
	}
}

func TestOriginPassesOverTheLinesOfAValue(t *testing.T) {
	template := open(t, newTemplate(t, files{"a.template.sh": "one\n{{ v }}\nthree\n", RowsFile: "\n" + `{"task_id": "a", "v": "x\ny\nz"}`}))
	for line, want := range []int{0, 1, 2, 2, 2, 3} {
		if file, got := template.Origin(template.Rows[0], "a.sh", line); file != "a.template.sh" || got != want {
			t.Errorf("line %d leads to %s:%d, want line %d", line, file, got, want)
		}
	}
	if file, line := template.Origin(template.Rows[0], dataFile, 1); file != RowsFile || line != 2 {
		t.Errorf("the fields lead to %s:%d", file, line)
	}
}

func TestARowThatChangesIsNotRendered(t *testing.T) {
	dir := newTemplate(t, nil)
	template := open(t, dir)
	write(t, dir, files{RowsFile: `{"task_id": "b"}`})
	if _, err := template.Render(t.Context(), template.Rows[0], "/task"); err == nil || !strings.Contains(err.Error(), "changed during the run") {
		t.Errorf("got %v", err)
	}
}

func TestInstallTouchesOnlyWhatChanged(t *testing.T) {
	rows := func(ids ...string) (text string) {
		for _, id := range ids {
			text += fmt.Sprintf(`{"task_id": %q, "v": %q}`+"\n", id[:1], id)
		}
		return text
	}
	dir := newTemplate(t, files{"tests/a.template.sh": "{{v}}", "verifier.py": "", "dataset.toml": "", RowsFile: rows("a", "b", "c")})
	out := filepath.Join(t.TempDir(), "rendered")
	stat := func(name string) fs.FileInfo {
		info, _ := os.Stat(filepath.Join(out, name))
		return info
	}
	install := func() {
		var runs sync.WaitGroup
		for range 3 {
			template := open(t, dir)
			runs.Go(func() {
				if err := template.Install(t.Context(), out, 2, func(string) {}); err != nil {
					t.Error(err)
				}
			})
		}
		runs.Wait()
	}
	install()
	a, config := stat("a/tests/a.sh"), stat("dataset.toml")
	write(t, out, files{"compose-images.json": "{}", "notes/mine": "", "../.rendered.staging/1/left-by-a-kill": ""})
	write(t, dir, files{RowsFile: rows("a", "b2")})
	must(t, os.Remove(filepath.Join(dir, "verifier.py")))
	install()
	if !os.SameFile(a, stat("a/tests/a.sh")) || !os.SameFile(config, stat("dataset.toml")) {
		t.Error("an unchanged file was written again")
	}
	if stat("c") != nil || stat("verifier.py") != nil || stat("../.rendered.staging") != nil || stat("b/tests/a.sh").Size() != 2 {
		t.Error("something stale is left")
	}
	if stat("compose-images.json") == nil || stat("notes/mine") == nil {
		t.Error("a file that we did not render is gone")
	}
	must(t, os.Chmod(filepath.Join(dir, "tests/a.template.sh"), 0o750))
	install()
	if mode := stat("a/tests/a.sh").Mode(); mode != 0o750 {
		t.Errorf("the mode is %v", mode)
	}
}

// FuzzJSON holds that we read what Go reads, and that what we write reads back as the same.
func FuzzJSON(f *testing.F) {
	f.Add(`{"a": [1e2, -0, "\ud83d\ude00\ud800\n", NaN], "a": {"é": null}}`)
	f.Fuzz(func(t *testing.T, line string) {
		line = strings.ToValidUTF8(line, "")
		parsed, err := parseJSON(line)
		if err != nil {
			if json.Valid([]byte(line)) && len(line) < maxDepth {
				t.Fatalf("refused: %v", err)
			}
			return
		}
		if !json.Valid([]byte(line)) && !strings.Contains(line, "NaN") && !strings.Contains(line, "Infinity") {
			t.Fatal("accepted")
		}
		once := string(parsed.appendJSON(nil, true))
		again, err := parseJSON(once)
		if twice := string(again.appendJSON(nil, true)); err != nil || twice != once {
			t.Fatalf("%s became %s: %v", once, twice, err)
		}
	})
}

// FuzzOpen holds that every row of a template that opens can be rendered.
func FuzzOpen(f *testing.F) {
	f.Add(`{"task_id": "a", "v": "x\ny"}`+"\r\n\u2028"+`{"task_id": "b", "task_data": {"v": 1.0}}`, "{{ v }}\n{", "[task]\nname = 'a/b'\n")
	dir := newTemplate(f, nil)
	f.Fuzz(func(t *testing.T, rows, text, settings string) {
		write(t, dir, files{RowsFile: " " + rows, "a.template": " " + text, "task.toml": " " + settings})
		template, err := Open(t.Context(), dir, "qa")
		if err != nil {
			return
		}
		for i, row := range template.Rows {
			render(t, template, i)
			if _, line := template.Origin(row, "a", 1); line < 1 {
				t.Fatalf("line 1 leads to line %d", line)
			}
		}
	})
}
