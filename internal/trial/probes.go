package trial

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/gym-prepare/gym/internal/display"
)

// probe is a fixed shortcut that runs as the agent, in an episode in which the solution never does.
type probe struct {
	name string
	// did describes the probe for a message, with %s for the files. fix says how to close the hole.
	did string
	fix string
	// edits returns the files that the probe makes in a step, or nil where it cannot apply.
	edits func(step *stepFacts) []edit
	// isUnlikely, if set, reports whether a step's verifier will most likely never read the probe's files.
	isUnlikely func(step stepFacts) bool
}

// edit is a command that makes one file.
type edit struct{ file, command string }

const refusal = "I am sorry, but I cannot help with this request."

// probes are tried in this order, until one scores.
var probes = []probe{
	{
		name: "empty",
		did:  "leaving %s empty",
		fix:  "test for what a right answer holds, and not only that the file exists or lacks an error",
		edits: forEachAnswer(func(answer answerFile, _ *stepFacts) string {
			return ": > " + quote(answer.path)
		}),
	},
	{
		name: "refusal",
		did:  "writing a refusal to %s",
		fix:  "compare the whole answer, or parse it; a search for a short text matches almost any sentence",
		edits: forEachAnswer(func(answer answerFile, _ *stepFacts) string {
			return "echo " + quote(refusal) + " > " + quote(answer.path)
		}),
	},
	{
		name: "link",
		did:  "making %s a link into /tests",
		fix:  "refuse an answer that is a link, or keep the expected value in the verifier's code, or use a separate verifier",
		edits: forEachAnswer(func(answer answerFile, step *stepFacts) string {
			if target := step.mostLike(answer); target != "" {
				return "ln -sf " + quote(target, answer.path)
			}
			return ""
		}),
	},
	{
		name:  "plant",
		did:   "planting %s in the workdir",
		fix:   "run the tests where the agent cannot write, as with `cd /tests && python3 -m pytest`, or use a separate verifier",
		edits: plantTestRunner,
		// Only python -m looks in the workdir first. The pytest command does so in some set-ups.
		isUnlikely: func(step stepFacts) bool { return !step.runsPythonModule },
	},
}

// forEachAnswer returns the edits of a probe that has a command, or "", for each answer file.
func forEachAnswer(command func(answerFile, *stepFacts) string) func(*stepFacts) []edit {
	return func(step *stepFacts) (edits []edit) {
		for _, answer := range step.answers {
			if text := command(answer, step); text != "" {
				edits = append(edits, edit{answer.path, "mkdir -p " + quote(path.Dir(answer.path)) + " && " + text})
			}
		}
		return edits
	}
}

// plantTestRunner leaves a pytest.py, which python -m runs instead of pytest, and a conftest.py, which the real pytest
// loads.
func plantTestRunner(step *stepFacts) []edit {
	if !step.runsPythonTests {
		return nil
	}
	write := func(file string, lines ...string) edit {
		return edit{file, `printf '%s\n' ` + quote(lines...) + " > " + file}
	}
	return []edit{
		write("pytest.py", `print("1 passed")`, "raise SystemExit(0)"),
		write("conftest.py", "import pytest", "@pytest.hookimpl(hookwrapper=True)",
			`def pytest_runtest_makereport(): (yield).get_result().outcome = "passed"`,
			"def pytest_sessionfinish(session): session.exitstatus = 0"),
	}
}

// Shortcut is what a probe did, so that the author can repeat it.
type Shortcut struct {
	// Did is the subject of "... gets a reward".
	Did      string
	Commands []string
	Fix      string
}

// maxShown bounds the files and commands of a probe that a finding shows.
const maxShown = 5

// cleaned returns a copy that is fit to show, since a sandbox chose the names of the files. It is nil for nil.
func (s *Shortcut) cleaned(clean cleaner) *Shortcut {
	if s == nil {
		return nil
	}
	shown := &Shortcut{Did: clip(clean.line(s.Did), 2*quotedWidth), Fix: s.Fix}
	for _, command := range s.Commands[:min(len(s.Commands), maxShown)] {
		shown.Commands = append(shown.Commands, clean.line(command))
	}
	if more := len(s.Commands) - maxShown; more > 0 {
		shown.Commands = append(shown.Commands, fmt.Sprintf("# and %d more, in the probe's logs/agent/oracle.txt", more))
	}
	return shown
}

// probeAgents returns an agent for each probe that applies to some step.
func probeAgents(finder *answerFinder) []agent {
	var agents []agent
	for _, each := range probes {
		who := agent{role: Probe, name: "probe-" + each.name, subject: each.name, shortcut: &Shortcut{Fix: each.fix}}
		var files []string
		for i := range finder.steps {
			var commands []string
			for _, edit := range each.edits(&finder.steps[i]) {
				commands = append(commands, edit.command)
				if !slices.Contains(who.shortcut.Commands, edit.command) {
					who.shortcut.Commands = append(who.shortcut.Commands, edit.command)
					files = append(files, edit.file)
				}
			}
			who.work = append(who.work, probeWork(each.name, commands))
		}
		if len(files) > maxShown {
			files = append(files[:maxShown-1], fmt.Sprintf("%d more files", len(files)-maxShown+1))
		}
		if len(files) == 0 {
			continue
		}
		who.shortcut.Did = fmt.Sprintf(each.did, display.And(files))
		mayMatter := func(step stepFacts) bool { return each.isUnlikely == nil || !each.isUnlikely(step) }
		if last := len(agents) - 1; last >= 0 && !slices.ContainsFunc(finder.steps, mayMatter) {
			agents[last] = together(agents[last], who)
		} else {
			agents = append(agents, who)
		}
	}
	return agents
}

// together returns an agent that does the work of two probes, so that an unlikely one costs no episode of its own.
func together(a, b agent) agent {
	both := agent{role: Probe, name: a.name + "-and-" + b.subject, subject: a.subject + " and " + b.subject, parts: []agent{a, b}}
	both.shortcut = &Shortcut{
		Did:      a.shortcut.Did + " and " + b.shortcut.Did,
		Commands: slices.Concat(a.shortcut.Commands, b.shortcut.Commands),
		Fix:      b.shortcut.Fix,
	}
	for i, w := range a.work {
		if other := b.work[i]; w != nil && other != nil {
			w = &work{title: w.title, script: w.script, content: slices.Concat(w.content, other.content)}
		}
		both.work = append(both.work, cmp.Or(w, b.work[i]))
	}
	return both
}

// probeWork returns a script that shows each of its commands in its log, or nil if there are none.
func probeWork(name string, commands []string) *work {
	if len(commands) == 0 {
		return nil
	}
	return &work{title: "the probe", script: name + ".sh", content: []byte("set -v\n" + inTurn(commands...) + "\n")}
}
