package group_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/plan"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/prepare"
	"github.com/gym-prepare/gym/registry"
)

type texts = map[string]string

// secret is the value of $SECRET_WORD, which no finding may show.
const secret = "walrus"

// imageConfig returns the config of acme/NAME.
func imageConfig(name string) string {
	if config, ok := (texts{
		"bare":     `{}`,
		"testless": `{"Cmd": ["x"], "Healthcheck": {"Interval": 5000000000}}`,
		"web":      `{"Entrypoint": ["/entry"], "Cmd": ["web"], "WorkingDir": "/srv", "User": "root", "Env": ["A=1"], "ExposedPorts": {"80/tcp": {}}}`,
		"dns":      `{"Cmd": ["dns"], "ExposedPorts": {"53/udp": {}}}`,
		"nonroot":  `{"Cmd": ["serve"], "User": "app"}`,
		"grouped":  `{"Cmd": ["serve"], "User": "0:0"}`,
		"healthy":  `{"Cmd": ["db"], "Healthcheck": {"Test": ["CMD", "ok"], "Interval": 30000000000, "Timeout": 1500000000, "StartPeriod": 0, "Retries": 3}}`,
	})[name]; ok {
		return config
	}
	return `{"Cmd": ["serve"]}`
}

// setup is what surrounds a Compose file. A file whose text starts with "-> " is a link.
type setup struct {
	files texts
	// config is layered over a deployment that gives all, unless bare is set.
	config, overlay string
	bare            bool
}

// bench is a loaded task, in which any Compose text can be planned.
type bench struct {
	loaded *plan.Loaded
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func (s setup) open(tb testing.TB) bench {
	tb.Helper()
	dir := tb.TempDir()
	write := func(name, text string) string {
		path := filepath.Join(dir, name)
		must(tb, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			must(tb, os.Symlink(target, path))
		} else {
			must(tb, os.WriteFile(path, []byte(text), 0o644))
		}
		return path
	}
	files := texts{"task.toml": "[environment]\ndocker_image = 'acme/task'\n", "instruction.md": "Do it.", "tests/test.sh": "", testkit.Compose: "services: {}"}
	maps.Copy(files, s.files)
	for name, text := range files {
		write("set/t/"+name, text)
	}
	sources := deployment.Sources{Env: environ.Env{"HOME": "/home/me", "SECRET_WORD": secret, "NUMBER": "4321", "OFF": "false"}}
	if !s.bare {
		sources.Sandbox, sources.Files = deployment.OpenSandbox, []string{write("all.yaml", testkit.Deployment+"  volume_sources: {mapped: m, /srv/data: d, ../../x: x}\n")}
	}
	if s.overlay != "" {
		s.config += "\n" + harbor(fmt.Sprintf("compose_overlay: {files: [%q]}", write("overlay", s.overlay)))
	}
	if s.config != "" {
		sources.Files = append(sources.Files, write("config.yaml", s.config))
	}
	job, err := prepare.Open(tb.Context(), prepare.Options{Target: filepath.Join(dir, "set"), Config: sources})
	must(tb, err)
	tasks := job.Shared().Dataset
	return bench{plan.Load(job.Shared(), tasks.Load(tb.Context(), tasks.Entries[0], nil))}
}

func harbor(settings string) string {
	return "harbor_environment_server: {environment_servers: {harbor: {" + settings + "}}}\n"
}

// plan takes text as the Compose file, or none if it is "". Only the image acme/unknown has no config.
func (b bench) plan(text string) *plan.Planned {
	loaded, found := *b.loaded, plan.Images{Recorded: map[string]*registry.Image{}}
	loaded.File = nil
	if text != "" {
		loaded.File = compose.Parse(&source.File{Name: compose.FileName, Text: text}, testkit.Compose, &found.Findings)
	}
	checked := plan.Check(&loaded)
	for _, want := range checked.Wants {
		image, _ := registry.NewImage(want.Ref.Name()+"@pin", "", []byte(`{"config": `+imageConfig(strings.TrimPrefix(want.Key, "acme/"))+"}"))
		found.Recorded[want.Key] = &image
		if want.Key == "acme/unknown" {
			found.Recorded[want.Key] = nil
		}
	}
	return plan.Plan(checked, found)
}

// refusals wants each Compose text to have exactly the findings given, as rule:line. Notes and portability are left out.
func (b bench) refusals(t *testing.T, cases texts) {
	t.Helper()
	for text, want := range cases {
		var got []string
		for _, f := range b.plan(text).Findings.Sorted() {
			if f.Severity != finding.Note && f.Rule != finding.ComposePortability {
				got = append(got, fmt.Sprintf("%s:%d", f.Rule.ID, f.Pos.Line))
			}
			if shown := f.Message + f.Remedy; strings.Contains(shown, secret) || strings.Contains(shown, "4321") || strings.Contains(shown, "%!") || f.Remedy == "" {
				t.Errorf("shows a value, is garbled, or has no fix: %v", f)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s\ngot %q, want %q", text, got, want)
		}
	}
}

// each wants a sidecar with any one of the lines to break the rule there, or no rule if it is "".
func (b bench) each(t *testing.T, rule string, lines ...string) {
	t.Helper()
	if rule != "" {
		rule += ":3"
	}
	for _, line := range lines {
		b.refusals(t, texts{api(line): rule})
	}
}

// values wants a sound plan to have, at each path of keys, the JSON given less its quotes. "null" stands for absent.
func (b bench) values(t *testing.T, text string, want texts) {
	t.Helper()
	planned := b.plan(text)
	if planned.Findings.Has(finding.Error) {
		t.Errorf("%s\nis refused: %v", text, planned.Findings)
		return
	}
	for path, value := range want {
		got := string(planned.Plan.Node().Get(strings.Fields(path)...).JSON(false))
		got = strings.NewReplacer(`"`, "'", b.loaded.Folder.Path, "TASK").Replace(got)
		if strings.ReplaceAll(got, "'", "") != value && got != value {
			t.Errorf("%s\n%s is %s, want %s", text, path, got, value)
		}
	}
}

// fields wants each line of a sidecar to be planned as given. Text may be given with single quotes, where its type matters.
func (b bench) fields(t *testing.T, cases texts) {
	t.Helper()
	for line, want := range cases {
		key, _, _ := strings.Cut(line, ":")
		b.values(t, api(line), texts{"services api " + key: want})
	}
}

// api returns a file whose sidecar has these lines, from line 3.
func api(lines ...string) string { return sidecar("api", lines...) }

// sidecar is api with the image acme/NAME.
func sidecar(image string, lines ...string) string {
	return "services:\n  api:\n    " + strings.Join(append(lines, "image: acme/"+image), "\n    ") + "\n"
}

// group returns a file with a service on each line from 2. IMG stands for a plain image.
func group(services ...string) string {
	return strings.ReplaceAll("services:\n  "+strings.Join(services, "\n  ")+"\n", "IMG", "image: acme/api")
}
