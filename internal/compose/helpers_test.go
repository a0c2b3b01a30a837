package compose

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

type texts = map[string]string

// scene is a task and its surroundings. A file whose text starts with "-> " is a link.
type scene struct {
	compose, taskEnv string
	files, server    texts
	env              environ.Env
	overlays         []string
	atSeed, final    bool
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func (s scene) task(tb testing.TB) *dataset.Task {
	tb.Helper()
	dir := filepath.Join(tb.TempDir(), "t")
	files := texts{"task.toml": "[environment]\ndocker_image = 'acme/task:1'\nenv = {" + s.taskEnv + "}\n", "instruction.md": "Do it.", "tests/test.sh": ""}
	maps.Copy(files, s.files)
	for name, text := range files {
		path := filepath.Join(dir, name)
		must(tb, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			must(tb, os.Symlink(target, path))
		} else {
			must(tb, os.WriteFile(path, []byte(text), 0o644))
		}
	}
	dataset, err := dataset.Discover(dir)
	must(tb, err)
	must(tb, dataset.ReadConfig(tb.Context()))
	return dataset.Load(tb.Context(), dataset.Entries[0], nil)
}

func (s scene) interpolator(sources *Sources) *Interpolator {
	view := View{AsServer: s.atSeed, Server: map[string]Value{}, Infrastructure: func(name string) Value {
		return Value{Text: masked.Plain("/tests"), Set: name == "TEST_DIR"}
	}}
	for name, value := range s.server {
		view.Server[name] = Known(masked.Plain(value))
	}
	return NewInterpolator(sources, view)
}

// resolveIn returns the document with all its findings. The overlays are written to dir.
func (s scene) resolveIn(tb testing.TB, t *dataset.Task, dir string) (*Document, *File) {
	tb.Helper()
	t.Findings = nil
	var file *File
	if s.compose != "" {
		file = Parse(&source.File{Name: FileName, Text: s.compose}, Dir+"/"+FileName, &t.Findings)
	}
	var overlays []*Overlay
	for i, text := range s.overlays {
		path := filepath.Join(dir, fmt.Sprintf("overlay%d", i+1))
		must(tb, os.WriteFile(path, []byte(text), 0o644))
		overlays = append(overlays, LoadOverlay(path, false))
	}
	process := Process{Env: s.env}
	if s.final {
		process.IsServers = true
	}
	d := Resolve(t, file, overlays, s.interpolator(ReadSources(t, process).WithDotEnv(t, Dir)))
	d.Findings = append(d.Findings, t.Findings...)
	return d, file
}

func (s scene) resolve(tb testing.TB) (*Document, *File) {
	tb.Helper()
	t := s.task(tb)
	return s.resolveIn(tb, t, filepath.Dir(t.Folder.Path))
}

// places lists findings as rule:line, with the file's name if it is not the Compose file.
func places(findings finding.List) string {
	var all []string
	for _, f := range findings.Sorted() {
		all = append(all, f.Rule.ID+":"+strings.TrimPrefix(filepath.Base(f.Pos.String()), FileName+":"))
	}
	return strings.Join(all, " ")
}

// flat returns a node as JSON without its quotes, with hidden values revealed.
func flat(n *syntax.Node) string { return strings.ReplaceAll(string(n.JSON(true)), `"`, "") }

// example is a scene with its findings, and its service main unless that is "".
type example struct {
	scene
	main, findings string
}

// secret stands for a value that no finding may show.
const secret = "walrus"

func run(t *testing.T, examples map[string]example) {
	t.Helper()
	for name, e := range examples {
		t.Run(name, func(t *testing.T) {
			d, _ := e.resolve(t)
			if got := places(d.Findings); got != e.findings {
				t.Errorf("findings %q, want %q", got, e.findings)
			}
			if got := flat(d.Root.Get("services", Main)); e.main != "" && got != e.main {
				t.Errorf("main is %.300s, want %s", got, e.main)
			}
			for _, f := range d.Findings {
				if strings.Contains(f.Line(), secret) || f.Remedy == "" {
					t.Errorf("shows a value, or has no fix: %v", f)
				}
			}
		})
	}
}

// mainWith returns a file whose service main has these lines, from line 3.
func mainWith(lines ...string) string {
	return "services:\n  main:\n    " + strings.Join(lines, "\n    ") + "\n"
}
