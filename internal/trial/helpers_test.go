package trial

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gym-prepare/gym/digest"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// fixture is a sound task with one sandbox and a solution, and a provider to try it on.
type fixture struct {
	*testing.T
	*fakeProvider
	// root is the dataset's folder, and dir the task's.
	root    string
	dir     string
	images  []string
	ep      *episode.Episode
	options Options
}

func newFixture(t *testing.T) *fixture {
	root := t.TempDir()
	f := &fixture{T: t, fakeProvider: &fakeProvider{answers: map[string]func(*fakeRun){}}}
	f.ep = &episode.Episode{
		TaskID:     "t",
		Pos:        source.In("t/task.toml"),
		Sandboxes:  []*episode.Sandbox{newSandbox(episode.Main)},
		RunTimeout: time.Minute,
		Steps:      []episode.Step{newStep("")},
	}
	f.root = root
	f.dir = filepath.Join(root, "t")
	f.images = []string{"digest"}
	// With one job the episodes run in turn, the solution's first.
	f.options = Options{Provider: f.fakeProvider, Jobs: 1}
	f.write("instruction.md", "Add them up.")
	f.write("solution/solve.sh", "solve")
	f.write("tests/test.sh", "grade")
	return f
}

func newSandbox(name string) *episode.Sandbox {
	return &episode.Sandbox{Name: name, Pos: line(1), Image: episode.Image{Reference: episode.Plain("acme/" + name)}}
}

func newStep(name string) episode.Step {
	return episode.Step{
		Name:         episode.Plain(name),
		Instruction:  "instruction.md",
		AgentTimeout: time.Hour,
		Solution:     &episode.Solution{Dir: "solution", Script: "solution/solve.sh"},
		Verifier:     episode.Verifier{Dirs: []string{"tests"}, Script: "tests/test.sh", Timeout: time.Minute},
	}
}

func line(number int) source.Pos {
	return source.Pos{File: &source.File{Name: "t/file"}, Line: number}
}

// argv returns a command that is written on a line.
func argv(number int, words ...string) episode.Command {
	command := episode.Command{Pos: line(number)}
	for _, word := range words {
		command.Argv = append(command.Argv, episode.Plain(word))
	}
	return command
}

func newCheck(program string, retries int) *episode.HealthCheck {
	return &episode.HealthCheck{
		Command: argv(7, program), Interval: 30 * time.Second, Timeout: time.Second, StartInterval: 5 * time.Second, Retries: retries,
	}
}

func (f *fixture) write(name, content string) {
	f.Helper()
	name = filepath.Join(f.dir, name)
	f.must(os.MkdirAll(filepath.Dir(name), 0o755))
	f.must(os.WriteFile(name, []byte(content), 0o644))
	f.must(os.Chmod(name, 0o644))
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// sidecar adds a service whose process keeps running, unless it is given another than "serve".
func (f *fixture) sidecar(name string) *episode.Sandbox {
	def := newSandbox(name)
	def.Process = argv(3, "serve", name)
	f.ep.Grouped = true
	f.ep.Sandboxes = append(f.ep.Sandboxes, def)
	return def
}

func (f *fixture) mainWaitsFor(service string, condition episode.Condition) {
	main := f.ep.Main()
	main.DependsOn = append(main.DependsOn, episode.Dependency{Service: service, Condition: condition, Pos: line(2)})
}

// exits makes the scripts that hold a piece end with a status.
func (f *fixture) exits(piece string, status int, output string) {
	f.answers[piece] = func(run *fakeRun) {
		run.hangs = false
		run.status = status
		run.output = output
	}
}

// rewards makes the verifier write these in turn to reward.txt. An empty one is no file.
func (f *fixture) rewards(contents ...string) {
	f.answers[runsVerifier] = func(run *fakeRun) {
		run.reward = contents[0]
		contents = contents[1:]
	}
}

// task reads the task's files as they are now.
func (f *fixture) task() *Task {
	folder := taskfs.Open(f.Context(), f.dir)
	return &Task{
		Episode: f.ep,
		Folder:  folder,
		Code:    code.Read(f.ep, folder, "t", new(code.Cache)),
		Root:    taskfs.Open(f.Context(), f.root),
		Hash:    digest.HashTask(folder).Hash,
		Images:  f.images,
	}
}

func (f *fixture) try() *Result {
	f.Helper()
	task := f.task()
	if obstacles := task.Obstacles(f.Context(), true); len(obstacles) > 0 {
		return &Result{Findings: obstacles}
	}
	result, err := NewRunner(f.options).Try(f.Context(), task)
	f.must(err)
	if f.open != 0 {
		f.Errorf("%d groups were left open", f.open)
	}
	return result
}

// expect tries the task, and checks that each finding, in order, holds one of the texts.
func (f *fixture) expect(findings ...string) *Result {
	f.Helper()
	result := f.try()
	var lines []string
	matches := len(result.Findings) == len(findings)
	for i, found := range result.Findings {
		lines = append(lines, fmt.Sprintf("%s (%s) %s", found.Line(), found.Cause, strings.ReplaceAll(found.Detail, "\n", " | ")))
		matches = matches && holdsInOrder(lines[i:], strings.Split(findings[i], " … ")) && found.Remedy != ""
	}
	if !matches {
		f.Errorf("findings:\n%s\nwant:\n%s", strings.Join(lines, "\n"), strings.Join(findings, "\n"))
	}
	return result
}

// happened checks that the provider saw these things in this order.
func (f *fixture) happened(pieces ...string) {
	f.Helper()
	if !holdsInOrder(f.events, pieces) {
		f.Errorf("want %q in this order, but the provider saw:\n%s", pieces, strings.Join(f.events, "\n---\n"))
	}
}

func (f *fixture) happenedTimes(piece string, want int) {
	f.Helper()
	if got := f.count(piece); got != want {
		f.Errorf("%q happened %d times, want %d", piece, got, want)
	}
}

// trajectoryHolds checks the trajectory of the first episode.
func (f *fixture) trajectoryHolds(text string) {
	f.Helper()
	for name, content := range f.sandboxes[0].files {
		if filepath.Ext(name) == ".json" && strings.Contains(string(content), text) {
			return
		}
	}
	f.Errorf("no trajectory holds %.100q", text)
}

func holdsInOrder(texts, pieces []string) bool {
	rest := strings.Join(texts, "\n")
	for _, piece := range pieces {
		var found bool
		_, rest, found = strings.Cut(rest, piece)
		if !found {
			return false
		}
	}
	return true
}

func (f *fixture) checkRewards(result *Result, solved, untouched any) {
	f.Helper()
	value := func(reward *float64) any {
		if reward == nil {
			return nil
		}
		return *reward
	}
	if value(result.Reward()) != solved || value(result.UntouchedReward()) != untouched {
		f.Errorf("rewards are %v and %v, want %v and %v", value(result.Reward()), value(result.UntouchedReward()), solved, untouched)
	}
}
