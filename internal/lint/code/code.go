// Package code finds and analyses the code that an episode runs: its test.sh,
// solve.sh and setup.sh, the task's files that those run, and its commands
// that are written as shell text. The lint, inspect and trial stages share the result.
//
// Any other file is exercise material, which may be broken on purpose, and is not read.
package code

import (
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/lint/script"
	"github.com/gym-prepare/gym/internal/shell"
)

// Task is the code of one episode. Like its Folder, it is not safe for concurrent use.
type Task struct {
	// Steps and RunLines match the episode's, index for index. A RUN line in JSON form is nil.
	Steps    []Step
	RunLines []*Script

	// Folder holds the task's files.
	Folder  *taskfs.Folder
	episode *episode.Episode
	name    string
	cache   *Cache
	// spent counts the bytes of the files that have been analysed, and of their calls.
	spent int
}

const (
	// MaxSteps bounds the steps that are analysed, since all may share one large tests/. Later ones are Partial.
	MaxSteps = 200
	// maxSpent bounds what one task may make us read.
	maxSpent = 32 << 20
	// callCost is what a call counts for towards that.
	callCost = 200
)

// read returns a file to analyse, and false if it cannot be read or the task has used up maxSpent.
func (t *Task) read(rel string) (string, bool) {
	if t.spent > maxSpent {
		return "", false
	}
	text, err := t.Folder.Content(rel)
	t.spent += len(text) + callCost
	return text, err == nil
}

// Step is the code of one step. A program that the step lacks is empty.
type Step struct {
	Setup    Program
	Solution Program
	Verifier Program
}

// Read analyses an episode's code. The name is the task's path as findings show it.
func Read(e *episode.Episode, folder *taskfs.Folder, name string, cache *Cache) *Task {
	t := &Task{Folder: folder, episode: e, name: name, cache: cache, Steps: make([]Step, len(e.Steps))}
	for _, line := range e.RunLines {
		t.RunLines = append(t.RunLines, t.Command(line.Command))
	}
	workdir := knownDir(e.Workdir)
	for i := range e.Steps {
		if i >= MaxSteps {
			unread := Program{Partial: true}
			t.Steps[i] = Step{Setup: unread, Solution: unread, Verifier: unread}
			continue
		}
		step := &e.Steps[i]
		t.readSetup(&t.Steps[i].Setup, step, workdir)
		t.readSolution(&t.Steps[i].Solution, step.Solution, workdir)
		t.readVerifier(&t.Steps[i].Verifier, &step.Verifier, workdir)
	}
	return t
}

func knownDir(dir episode.Text) string {
	if dir.Unknown || dir.HasHidden() || !path.IsAbs(dir.Value) {
		return script.Hole
	}
	return path.Clean(dir.Value)
}

func (t *Task) readSetup(p *Program, step *episode.Step, workdir string) {
	if step.Setup != "" {
		*p = Program{task: t, Dir: workdir, sources: []string{step.WorkdirFiles}}
		p.addScript(step.Setup, workdir+"/setup.sh", false, Call{StartDir: workdir})
	}
}

func (t *Task) readSolution(p *Program, solution *episode.Solution, workdir string) {
	if solution != nil && solution.Script != "" {
		*p = Program{task: t, Dir: episode.SolutionDir, sources: []string{solution.Dir}}
		p.addScript(solution.Script, episode.SolutionDir+"/solve.sh", false, Call{StartDir: workdir})
	}
}

func (t *Task) readVerifier(p *Program, verifier *episode.Verifier, workdir string) {
	if verifier.Sandbox != nil {
		workdir = knownDir(verifier.Sandbox.Workdir)
	}
	*p = Program{task: t, Dir: episode.TestsDir, sources: verifier.Dirs}
	switch {
	case verifier.Script != "":
		p.addScript(verifier.Script, episode.TestsDir+"/test.sh", false, Call{StartDir: workdir})
	case verifier.PythonAtRoot:
		p.Partial = true
	case verifier.Python != "":
		p.addPython(episode.TestsDir+"/verifier.py", Python{Call: -1})
	}
}

// Command analyses a command that was written as shell text, or that gives such text to sh -c or bash -c.
// It returns nil for any other, and for one that is unknown.
func (t *Task) Command(command episode.Command) *Script {
	shell := "sh"
	if len(command.Argv) > 0 {
		shell = path.Base(command.Argv[0].Value)
	}
	text := command.Script
	givesText := !command.Unknown && len(command.Argv) >= 3 && script.IsCommandFlag(script.Word{Text: command.Argv[1].Value})
	if text.Value == "" && givesText {
		text = command.Argv[2]
	}
	if text.Value == "" || text.Unknown || !script.IsShell(shell) {
		return nil
	}
	s := &Script{Script: t.Analyze(script.Source{Text: text.Value, POSIX: shell != "bash"}), Text: text}
	if s.Text.Pos.File == nil {
		s.Text.Pos = command.Pos
	}
	return s
}

// Analyze analyses any script, through the run's cache.
func (t *Task) Analyze(source script.Source) *script.Script { return t.cache.analyzeScript(source) }

// Argv analyses a list of arguments as the one command that it is.
func (t *Task) Argv(argv []string) *script.Script {
	var text strings.Builder
	for _, arg := range argv {
		text.WriteString(shell.Quote(arg) + " ")
	}
	return t.Analyze(script.Source{Text: text.String()})
}

// Downloads reports whether any RUN line or script is seen to need the internet.
func (t *Task) Downloads() bool {
	for _, line := range t.RunLines {
		if line != nil && slices.ContainsFunc(line.Calls, func(c script.Call) bool { return c.Effects.Has(script.Downloads) }) {
			return true
		}
	}
	return slices.ContainsFunc(t.Steps, func(step Step) bool {
		return step.Setup.Downloads() || step.Solution.Downloads() || step.Verifier.Downloads()
	})
}

// Name returns a path in the task as findings show it.
func (t *Task) Name(rel string) string { return t.name + "/" + rel }
