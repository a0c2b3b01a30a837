package trial

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Role says what stands in for the agent in an episode.
type Role string

// The roles.
const (
	Solution Role = "solution"  // the reference solution
	Nothing  Role = "untouched" // nothing runs before the verifier
	Wrong    Role = "wrong"     // a script of solution/wrong
	Probe    Role = "probe"     // a shortcut of our own
	Custom   Role = "script"    // Options.Script
	Person   Role = "shell"     // someone at a terminal
)

// Untouched names the episode in which nothing is done.
const Untouched = string(Nothing)

// describeAgent returns what a person would call an agent.
func describeAgent(role Role, subject string) string {
	switch {
	case role == Solution && subject == "":
		return "the solution"
	case role == Solution:
		return "the solution, run " + subject
	case role == Nothing:
		return "doing nothing"
	case role == Probe:
		return fmt.Sprintf("the probe %q", subject)
	}
	return subject
}

// Script is a shell script that runs in the place of the solution.
type Script struct {
	name    string
	content []byte
}

// NewScript removes the BOM and CRLFs that an author's editor may have saved. Bash would stumble over them, and the
// script's low reward would then say nothing of the verifier. The text of an error is meant to follow the file's name.
func NewScript(name string, raw []byte) (*Script, error) {
	file, err := source.Decode(name, raw)
	if err != nil {
		return nil, err
	}
	return &Script{name, []byte(strings.TrimPrefix(file.Text, source.BOM))}, nil
}

// wrongDir is the folder, in a solution's, of the scripts that must not pass.
const wrongDir = "wrong"

// agent is what acts in an episode.
type agent struct {
	role Role
	// name and subject are those of its Outcome.
	name    string
	subject string
	// work holds what the agent does in each step. The slice, or an entry, is empty if it does nothing.
	work []*work
	// answers, if set, watches the episode to learn which files are the task's answers.
	answers *answerFinder
	// shortcut is set for a probe.
	shortcut *Shortcut
	// parts is set for an agent that combines two probes. If it scores, each is played alone to see which of them did.
	parts []agent
}

// work is what an agent does in one step.
type work struct {
	// title names it in a message.
	title string
	// dir is the task's folder that goes to /solution, or empty.
	dir string
	// script is the path below /solution of the script to run. If it is empty, the task's file that
	// answer names is copied to the workdir instead.
	script string
	answer string
	// content is the script, or nil for the one in dir.
	content []byte
	env     []episode.Variable
}

func hasSolution(ep *episode.Episode) bool {
	return !slices.ContainsFunc(ep.Steps, func(step episode.Step) bool { return step.Solution == nil })
}

// solutionFile returns the file that holds a step's solution.
func solutionFile(solution *episode.Solution) string {
	if solution.Script != "" {
		return solution.Script
	}
	return solution.Answer
}

// solutionWork returns what Gym's oracle does in a step, or nil.
func solutionWork(solution *episode.Solution) *work {
	if solution == nil {
		return nil
	}
	w := &work{title: solutionFile(solution), dir: solution.Dir, answer: solution.Answer, env: solution.Env}
	if solution.Script != "" {
		w.script = path.Base(solution.Script)
	}
	return w
}

// solutionAgents returns an agent for each run of the solution, and none unless every step has one.
func solutionAgents(ep *episode.Episode, repeats int) []agent {
	if !hasSolution(ep) {
		return nil
	}
	first := agent{role: Solution, name: string(Solution)}
	for _, step := range ep.Steps {
		first.work = append(first.work, solutionWork(step.Solution))
	}
	agents := []agent{first}
	for repeat := 2; repeat <= repeats; repeat++ {
		agents = append(agents, agent{role: Solution, name: fmt.Sprintf("solution-%d", repeat), subject: fmt.Sprint(repeat), work: first.work})
	}
	return agents
}

// inPlaceOf returns the work of running a script instead of a solution, with that solution's files and
// variables. The script is uploaded to the path at, below /solution.
func inPlaceOf(solution *episode.Solution, script *Script, at string) *work {
	w := &work{title: script.name, dir: "solution", script: at, content: script.content}
	if solution != nil {
		w.dir, w.env = solution.Dir, solution.Env
	}
	return w
}

// scriptAgent returns an agent that runs the user's script in each step.
func scriptAgent(ep *episode.Episode, script *Script) agent {
	who := agent{role: Custom, name: string(Custom), subject: display.Printable(script.name)}
	for _, step := range ep.Steps {
		who.work = append(who.work, inPlaceOf(step.Solution, script, ".gym-script.sh"))
	}
	return who
}

// wrongAgents returns an agent for each of the author's wrong solutions. A script in solution/wrong/ runs in every step.
// A step's own script runs in that step, between the right solutions of the others.
func wrongAgents(ep *episode.Episode, folder *taskfs.Folder) (agents []agent, unreadable *noVerdict) {
	add := func(dir, prefix string, runsIn func(step int) bool) {
		for _, file := range wrongFiles(folder, path.Join(dir, wrongDir)) {
			raw, err := folder.Bytes(file)
			var script *Script
			if err == nil {
				script, err = NewScript(file, raw)
			}
			if err != nil {
				unreadable = unjudgeable(taskFile(ep, file), display.Sprintf("this wrong solution %v", err), "save it as a shell script in UTF-8")
				continue
			}
			who := agent{role: Wrong, name: display.Printable(prefix + path.Base(file)), subject: display.Printable(file)}
			for i, step := range ep.Steps {
				w := solutionWork(step.Solution)
				if runsIn(i) {
					w = inPlaceOf(step.Solution, script, path.Join(wrongDir, path.Base(file)))
				}
				who.work = append(who.work, w)
			}
			agents = append(agents, who)
		}
	}
	add("solution", "wrong-", func(int) bool { return true })
	for i, step := range ep.Steps {
		if name := step.Name.Value; name != "" {
			add(path.Join("steps", name, "solution"), "step-"+name+"-wrong-", func(other int) bool { return other == i })
		}
	}
	return agents, unreadable
}

// wrongFiles lists the scripts in a folder: the .sh and .bash files, and those without an extension that start with #!.
// Any other file is there for them to use.
func wrongFiles(folder *taskfs.Folder, dir string) (files []string) {
	if folder.Kind(dir) != taskfs.Dir {
		return nil
	}
	entries, _ := folder.Transferables(dir) // the task was checked for a folder that cannot be read
	for _, entry := range entries {
		if strings.Contains(entry.Name, "/") || !folder.IsFile(entry.Path) {
			continue
		}
		switch strings.ToLower(path.Ext(entry.Name)) {
		case ".sh", ".bash":
			files = append(files, entry.Path)
		case "":
			if raw, _ := folder.Content(entry.Path); strings.HasPrefix(strings.TrimPrefix(raw, source.BOM), "#!") {
				files = append(files, entry.Path)
			}
		}
	}
	return files
}
