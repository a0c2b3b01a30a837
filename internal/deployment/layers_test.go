package deployment

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/environ"
)

type files map[string]string

// workIn makes a folder of files the working directory, and returns it.
func workIn(t *testing.T, tree files) string {
	t.Helper()
	dir, err := taskfs.Real(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	for name, content := range tree {
		writeFile(t, name, content)
	}
	return dir
}

func writeFile(t *testing.T, name, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

// secret stands for a credential, which no error may show.
const secret = "hunter2"

func wantError(t *testing.T, input string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
		t.Errorf("%q: got %v, want %q and no secret", input, err, want)
	}
}

func TestLayering(t *testing.T) {
	for _, tt := range []struct {
		name    string
		files   files
		sources Sources
		want    string
	}{
		{"each layer outranks the last", files{"a": "{a: 1, b: 1, c: 1, d: 1}", "b": "{b: 2, c: 2, d: 2}", "env.yaml": "{c: 3, d: 3}"},
			Sources{Files: []string{"a", "b"}, Overrides: []string{"+d=4"}}, `{"a":1,"b":2,"c":3,"d":4}`},
		{"a file outranks the provider", files{"a": "sandbox: {docker: {pull: no}}"},
			Sources{Sandbox: "docker", Files: []string{"a"}}, `{"sandbox":{"docker":{"pull":false}}}`},
		{"maps merge, lists replace and ??? yields", files{"a": "m: {Reg.io/A: 1, l: [1, 2], k: 1}", "b": "m: {l: [3], k: '???'}", "empty": ""},
			Sources{Files: []string{"a", "b", "empty"}}, `{"m":{"Reg.io/A":1,"l":[3],"k":1}}`},
		{"a layer merges into what a reference stands for", files{"a": "{base: {x: 1, y: 1}, use: '${base}'}", "b": "use: {y: 2}"},
			Sources{Files: []string{"a", "b"}, Overrides: []string{"+base.x=3"}}, `{"base":{"x":3,"y":1},"use":{"x":1,"y":2}}`},
		{"as that is so far", files{"a": "use: ${base}", "b": "{base: {x: 1}, use: {y: 2}}"},
			Sources{Files: []string{"a", "b"}}, `{"use":{"x":1,"y":2},"base":{"x":1}}`},
		{"and replaces one that stands for nothing", files{"a": "{use: '${later}', own: {in: '${own}'}}", "b": "{use: {y: 2}, own: {in: {z: 1}}}"},
			Sources{Files: []string{"a", "b"}}, `{"use":{"y":2},"own":{"in":{"z":1}}}`},
		{"dates are text, and 1e3 is a number", files{"a": "{a: 2026-01-01, b: 2026-13-45, c: 2026-01-01T10:00:00Z, d: 1e3}"},
			Sources{Files: []string{"a"}}, `{"a":"2026-01-01","b":"2026-13-45","c":"2026-01-01T10:00:00Z","d":1000.0}`},
		{"includes rank below their file, load once, and are not relative to it",
			files{"d/a": "{config_paths: [b], x: a}", "b": "{config_paths: [d/a], x: b, y: b}", "d/b": "y: wrong"},
			Sources{Files: []string{"d/a"}}, `{"x":"a","y":"b"}`},
		{"env.yaml names configs", files{"env.yaml": "config_paths: [a]", "a": "a: 1"}, Sources{}, `{"a":1}`},
		{"unless the command line does", files{"env.yaml": "config_paths: [absent]", "b": "b: 1"}, Sources{Files: []string{"b"}}, `{"b":1}`},
		{"an override names configs", files{"a": "a: 1"}, Sources{Overrides: []string{"+config_paths=[a]"}}, `{"a":1}`},
		{"search roots, in order", files{"s/a": "a: s", "x/a": "a: x", "x/b": "b: x", "b": "b: w", "c": "c: w"},
			Sources{Files: []string{"a", "b", "c"}, SearchDirs: []string{"s"}, Env: environ.Env{"NEMO_GYM_EXTRA_ROOTS": "absent:x"}}, `{"a":"s","b":"x","c":"w"}`},
		{"home, accents, BOM and CRLF", files{"h/my café": "\uFEFFa: é\r\n"},
			Sources{Files: []string{"~/my café"}, Env: environ.Env{"HOME": "h"}}, `{"a":"é"}`},
	} {
		t.Run(tt.name, func(t *testing.T) {
			workIn(t, tt.files)
			l, err := loadLayers(tt.sources)
			if err != nil {
				t.Fatal(err)
			}
			if got := string(l.merged.Without("config_paths").JSON(true)); got != tt.want {
				t.Errorf("got %s, want %s", got, tt.want)
			}
		})
	}
}

func TestLayersAreListedWithoutValues(t *testing.T) {
	workIn(t, files{"a": "config_paths: [b]", "b": "", "env.yaml": ""})
	d, err := Load(Sources{Sandbox: "docker", Files: []string{"a"}, Overrides: []string{"+key=" + secret}})
	if err != nil || strings.Join(d.Layers, ", ") != "--sandbox docker, b, a, env.yaml, +key=..." {
		t.Errorf("got %v, %v", d, err)
	}
}

func TestFilesThatCannotBeLayers(t *testing.T) {
	for text, want := range map[string]string{
		"\xff\xfea\x00":             "save it as UTF-8",
		"- a":                       "a:1: a config file must be a mapping",
		"k: 1\nk: 2":                `a:2: the key "k" is written twice`,
		"k: 1\np: *" + secret:       "a:2: not valid YAML",
		"config_paths: b":           "a:1: config_paths must be a list",
		"\nconfig_paths: [absent]":  "a:2: config file absent does not exist",
		"config_paths: [directory]": "directory is not a regular file",
	} {
		workIn(t, files{"a": text, "directory/a": ""})
		_, err := Load(Sources{Files: []string{"a"}})
		wantError(t, text, err, want)
	}
	workIn(t, files{"a": "k: {l: [1]}"})
	_, err := Load(Sources{Files: []string{"a"}, Overrides: []string{"+k.l.x=1"}})
	wantError(t, "a mapping on a list", err, "override +k.l.x: k.l is a mapping here and a list in a layer below")
	_, err = Load(Sources{Sandbox: "newer"})
	wantError(t, "--sandbox newer", err, "apptainer, daytona, docker")
}

func TestFaultsOfTheCommandLineAreToldFromThoseOfFiles(t *testing.T) {
	workIn(t, files{"a": "config_paths: [absent]"})
	for _, sources := range []Sources{{Sandbox: "newer"}, {Files: []string{"absent"}}, {Overrides: []string{"+a=["}}} {
		if _, err := Load(sources); !errors.As(err, new(ArgumentError)) {
			t.Errorf("%v: got %v", sources, err)
		}
	}
	if _, err := Load(Sources{Files: []string{"a"}}); err == nil || errors.As(err, new(ArgumentError)) {
		t.Errorf("got %v", err)
	}
}

func TestAnEnvFileInTheDatasetMustBeNamed(t *testing.T) {
	dir := workIn(t, files{"data/env.yaml": "builds: {force: true}", "data/sub/env.yaml": "", "data-2/env.yaml": "builds: {force: true}"})
	for _, search := range []string{"data", "data/sub"} {
		_, err := Load(Sources{DatasetRoot: dir + "/data", SearchDirs: []string{search}})
		wantError(t, search, err, "name it with --config "+search+"/env.yaml")
	}
	for _, sources := range []Sources{{SearchDirs: []string{"data-2"}}, {SearchDirs: []string{"data"}, Files: []string{dir + "/data/env.yaml"}}} {
		sources.DatasetRoot = dir + "/data"
		if d, err := Load(sources); err != nil || !d.Builds.Force {
			t.Errorf("%v: not read: %v", sources, err)
		}
	}
	t.Chdir("data")
	_, err := Load(Sources{DatasetRoot: dir + "/data"})
	wantError(t, "the working directory", err, "env.yaml lies inside the dataset")
}
