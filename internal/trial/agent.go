package trial

import (
	"bytes"
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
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

// wrongDir is the folder, in a solution's, of the scripts that must not pass.
const wrongDir = "wrong"

// agent is what acts in an episode.
type agent struct {
	role Role
	// name and subject are those of its Outcome.
	name    string
	subject string
	// work holds what it does in each step. It is empty if that is nothing, and so may an entry be.
	work []*work
	// answers, if set, learns from the episode which files are the answers.
	answers *answerFinder
	// shortcut is set for a probe.
	shortcut *Shortcut
}

// work is what an agent does in one step.
type work struct {
	// title names it in a message.
	title string
	// dir is the task's folder that goes to /solution, or empty.
	dir string
	// script is the path in /solution of what runs. If it is empty, the task's file answer is copied to the workdir.
	script string
	answer string
	// content is the script, unless it is in dir.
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

// inPlaceOf returns the work of a script that has a solution's files and variables, at a path among those files.
func inPlaceOf(solution *episode.Solution, title, script string, content []byte) *work {
	w := &work{title: title, dir: "solution", script: script, content: append([]byte{}, content...)}
	if solution != nil {
		w.dir, w.env = solution.Dir, solution.Env
	}
	return w
}

// scriptAgent returns an agent that runs the user's script in each step.
func scriptAgent(ep *episode.Episode, script *Script) agent {
	who := agent{role: Custom, name: string(Custom), subject: display.Printable(script.Name)}
	for _, step := range ep.Steps {
		who.work = append(who.work, inPlaceOf(step.Solution, script.Name, ".gym-script.sh", script.Content))
	}
	return who
}

// wrongAgents returns an agent for each of the author's wrong solutions. One of the task's runs in
// each step. One of a step's runs in that step, between the right solutions of the others.
func wrongAgents(ep *episode.Episode, folder *taskfs.Folder) []agent {
	var agents []agent
	add := func(dir, prefix string, runsIn func(step int) bool) {
		for file, content := range wrongScripts(folder, path.Join(dir, wrongDir)) {
			who := agent{role: Wrong, name: display.Printable(prefix + path.Base(file)), subject: display.Printable(file)}
			for i, step := range ep.Steps {
				w := solutionWork(step.Solution)
				if runsIn(i) {
					w = inPlaceOf(step.Solution, file, path.Join(wrongDir, path.Base(file)), content)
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
	return agents
}

// wrongScripts yields the path and text of each script in a folder: a .sh file, or one without an extension that starts with #!.
func wrongScripts(folder *taskfs.Folder, dir string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		if folder.Kind(dir) != taskfs.Dir {
			return
		}
		entries, _ := folder.Transferables(dir) // the task was checked for a folder that cannot be read
		for _, entry := range entries {
			extension := path.Ext(entry.Name)
			if strings.Contains(entry.Name, "/") || extension != ".sh" && extension != "" {
				continue
			}
			content, err := folder.Bytes(entry.Path)
			if err == nil && (extension == ".sh" || bytes.HasPrefix(content, []byte("#!"))) && !yield(entry.Path, content) {
				return
			}
		}
	}
}
