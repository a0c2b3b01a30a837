// Package testkit lays out scratch datasets, and runs the command line on them against a registry on loopback.
package testkit

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/registry"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/gym-prepare/gym/cmd"
	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/testing/testregistry"
	"github.com/gym-prepare/gym/prepare"
)

// Compose is where a task keeps its Compose file.
const Compose = "environment/docker-compose.yaml"

// Deployment is a config that gives tasks all that they can ask for, but volume sources and builds.
const Deployment = `sandbox:
  opensandbox:
    networking: {enabled: true, loopback_forwarding: true}
    runtime_requirements:
      shm_size_metadata_key: example.com/shm
      capability_probes: {NET_ADMIN: ip link}
    shared_storage: {host_path: /mnt/shared}
`

// Files maps paths to their text.
type Files map[string]string

// Space is a scratch folder with a dataset, a deployment and a registry.
type Space struct {
	testing.TB
	// Dir holds Dataset and Out.
	Dir, Dataset, Out string
	Registry          *testregistry.Registry
	// Sandbox and Configs go to every command, and so does a mirror of every registry.
	Sandbox string
	Configs []string
	// Env has only HOME and an empty PATH at first.
	Env map[string]string
}

// StartRegistry returns a registry with the images that tests and the rules' examples name.
func StartRegistry(tb testing.TB) *testregistry.Registry {
	registry := testregistry.Start()
	tb.Cleanup(registry.Close)
	plain := v1.Config{Cmd: []string{"serve"}, WorkingDir: "/app"}
	for name, image := range map[string]testregistry.Image{
		"acme/task": {Config: plain}, "acme/api": {Config: plain}, "private/api": {Config: plain}, "private/task": {Config: plain},
		"acme/multi":   {Config: plain, Index: true},
		"acme/arm":     {Config: plain, Arch: "arm64"},
		"acme/bare":    {},
		"acme/web":     {Config: v1.Config{Entrypoint: []string{"/entry.sh"}, Cmd: []string{"web"}, ExposedPorts: map[string]struct{}{"80/tcp": {}}}},
		"acme/dns":     {Config: v1.Config{Cmd: []string{"dns"}, ExposedPorts: map[string]struct{}{"53/udp": {}}}},
		"acme/nonroot": {Config: v1.Config{Cmd: []string{"serve"}, User: "app"}},
		"acme/healthy": {Config: v1.Config{Cmd: []string{"db"}, Healthcheck: &v1.HealthConfig{Test: []string{"CMD", "ok"}, Interval: 30e9, Retries: 3}}},
	} {
		registry.Push(name+":1", image)
	}
	registry.PushRuleExamples()
	return registry
}

// New returns a space with an empty dataset, on OpenSandbox with Deployment.
func New(tb testing.TB) *Space {
	tb.Helper()
	dir, err := filepath.EvalSymlinks(tb.TempDir())
	if err != nil {
		tb.Fatal(err)
	}
	s := &Space{
		TB: tb, Dir: dir, Dataset: filepath.Join(dir, "my-dataset"), Out: filepath.Join(dir, "out"),
		Registry: StartRegistry(tb), Sandbox: "opensandbox", Env: map[string]string{"HOME": dir, "PATH": ""},
	}
	s.Config(Deployment)
	return s
}

// Must fails the test on an error.
func (s *Space) Must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// Write writes a file below Dir, and returns its absolute path.
func (s *Space) Write(name, text string) string {
	s.Helper()
	path := filepath.Join(s.Dir, name)
	s.Must(os.MkdirAll(filepath.Dir(path), 0o755))
	s.Must(os.WriteFile(path, []byte(text), 0o644))
	return path
}

// Read returns a file below Dir.
func (s *Space) Read(name string) string {
	s.Helper()
	text, err := os.ReadFile(filepath.Join(s.Dir, name))
	s.Must(err)
	return string(text)
}

// PlainTask returns the files of a valid task of the image acme/task:1.
func PlainTask() Files {
	return Files{"task.toml": "[environment]\ndocker_image = \"acme/task:1\"\n", "instruction.md": "Do it.\n", "tests/test.sh": "echo 1 >/logs/verifier/reward.txt\n"}
}

// Task writes a plain task, with files laid over it, and returns its folder.
func (s *Space) Task(id string, files Files) string {
	s.Helper()
	all := PlainTask()
	maps.Copy(all, files)
	for name, text := range all {
		s.Write(filepath.Join("my-dataset", id, name), text)
	}
	return filepath.Join(s.Dataset, id)
}

// Sidecar returns the Compose file of one sidecar, api, with further lines for it.
func Sidecar(image string, lines ...string) Files {
	return Files{Compose: strings.Join(append([]string{"services:\n  api:", "image: " + image}, lines...), "\n    ") + "\n"}
}

// Config layers one more config file over the others.
func (s *Space) Config(text string) {
	s.Helper()
	s.Configs = append(s.Configs, s.Write("config"+strings.Repeat("+", len(s.Configs))+".yaml", text))
}

// Harbor layers settings of the harbor server, written as the inside of a YAML flow mapping.
func (s *Space) Harbor(settings string) {
	s.Helper()
	s.Config("harbor_environment_server: {environment_servers: {harbor: {" + settings + "}}}\n")
}

// Environ returns Env as NAME=value.
func (s *Space) Environ() (list []string) {
	for name, value := range s.Env {
		list = append(list, name+"="+value)
	}
	return list
}

// Options returns what a command with no further flags would pass to prepare.Open.
func (s *Space) Options() prepare.Options {
	return prepare.Options{
		Target:   s.Dataset,
		Config:   deployment.Sources{Sandbox: s.Sandbox, Files: s.Configs, Env: s.Env},
		Registry: registry.Options{Mirrors: map[string]string{"*": s.Registry.URL()}, Wait: -1},
	}
}

// Prepare runs the driver without the command line, and returns the report's tasks.
func Prepare(ctx context.Context, options prepare.Options) ([]prepare.Task, error) {
	job, err := prepare.Open(ctx, options)
	if err != nil {
		return nil, err
	}
	report, err := job.Run(ctx, nil)
	if err != nil {
		return nil, err
	}
	return slices.Collect(report.EachTask), nil
}

// Visit runs the driver, and shows each task's result to the visitor.
func (s *Space) Visit(options prepare.Options, visit prepare.Visitor) {
	s.Helper()
	job, err := prepare.Open(s.Context(), options)
	s.Must(err)
	_, err = job.Visit(s.Context(), visit)
	s.Must(err)
}

// Args returns the arguments of a command, such as "dataset validate", on a target.
func (s *Space) Args(command, target string, flags ...string) []string {
	args := append(strings.Fields(command), target, "--registry-mirror", "*="+s.Registry.URL(), "--registry-wait", "0")
	if s.Sandbox != "" {
		args = append(args, "--sandbox", s.Sandbox)
	}
	for _, config := range s.Configs {
		args = append(args, "--config", config)
	}
	return append(args, flags...)
}

// Result is how a command ended.
type Result struct {
	Status         int
	Stdout, Stderr string
}

// Run runs the command line in this process.
func (s *Space) Run(args ...string) Result {
	var stdout, stderr bytes.Buffer
	status := cmd.Run(s.Context(), cmd.Process{Args: append([]string{"gym"}, args...), Env: s.Environ(), Stdout: &stdout, Stderr: &stderr})
	return Result{status, stdout.String(), stderr.String()}
}

// Report is a command's JSON report, and how the command ended.
type Report struct {
	prepare.Report
	Tasks  []prepare.Task `json:"tasks"`
	Result `json:"-"`
}

// Validate runs dataset validate on the dataset.
func (s *Space) Validate(flags ...string) Report {
	s.Helper()
	return s.Report("dataset validate", flags...)
}

// Report runs a command on the dataset, with its files in Out.
func (s *Space) Report(command string, flags ...string) Report {
	s.Helper()
	report := Report{Result: s.Run(s.Args(command, s.Dataset, append([]string{"--format", "json", "--out", s.Out}, flags...)...)...)}
	if err := json.Unmarshal([]byte(report.Stdout), &report); err != nil {
		s.Fatalf("exit %d with no report: %s", report.Status, report.Stderr)
	}
	return report
}

// Task returns a task of the report, or the zero task.
func (r Report) Task(id string) prepare.Task {
	if i := slices.IndexFunc(r.Tasks, func(task prepare.Task) bool { return task.ID == id }); i >= 0 {
		return r.Tasks[i]
	}
	return prepare.Task{}
}

// Rules returns the ids of a task's findings other than notes, sorted and joined by blanks.
func (r Report) Rules(id string) string {
	var rules []string
	for _, f := range r.Task(id).Findings {
		if f.Severity != finding.Note {
			rules = append(rules, f.Rule)
		}
	}
	slices.Sort(rules)
	return strings.Join(rules, " ")
}
