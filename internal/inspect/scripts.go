package inspect

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/rootfs"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/lint/script"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// The programs of a step whose calls are judged, as messages name them.
const (
	solutionRole = "solution"
	verifierRole = "verifier"
)

// checkScripts reports the commands that a solution or verifier calls and the
// sandbox lacks, and then the modules that a verifier's Python lacks.
func (c *checker) checkScripts(role string, program *code.Program, how launch) {
	functions := map[string]bool{}
	for _, s := range program.Scripts {
		for _, name := range s.Functions {
			functions[name] = true
		}
	}
	// A script and those that it runs or sources change each other's PATH.
	sharesPath := slices.ContainsFunc(program.Scripts, setsPath)
	// Only programs in the system's folders are judged. One that is called elsewhere may well be made by the agent or the script.
	earlier := earlierCalls{madeFiles: true}
	modules := moduleSearch{
		checker: c, program: program, pythonPath: how.pythonPath, wanted: map[string]source.Pos{}, listed: map[string]bool{},
	}
	if role == verifierRole && !c.hasSeen("tool", "python3") {
		modules.wantImports(-1)
	}

	for i, call := range program.Calls {
		name := call.Name.Text
		if isSureToRun(call) && !functions[name] {
			failure := c.callFault(call.Call, how, startDir(call), earlier)
			isNeeded := !isOptional(program.Calls, i)
			if failure != nil && isNeeded && c.isNew(role+" command", name) && !mayBeTestedFor(call) {
				c.report(finding.ScriptCommandMissing, call.Pos(), "the %s calls %q, which %s", role, name, failure.reason).
					Fix("%s", c.remedy(name, failure))
			}
			if failure == nil && role == verifierRole && !earlier.unfollowed {
				if call.Program() == "pytest" {
					c.history.words.add(pytestModules)
				}
				modules.wantImports(i)
				if isNeeded {
					modules.want(call.Module(), call.Pos)
					modules.wantInlineImports(call)
				}
			}
		}
		c.history.noteCall(call.Call, startDir(call))
		earlier.note(call.Call, runsUnseenScript(program, call))
		if sharesPath && slices.ContainsFunc(call.Files, isRunByShell) {
			earlier.ownPath = true
		}
	}
	modules.reportMissing()
	if program.Partial {
		c.history.noteInstall()
	}
}

func setsPath(s *code.Script) bool { return slices.Contains(s.Sets, "PATH") }

// runsUnseenScript reports whether a call runs shell code, or a program outside the system's folders, that was not analysed.
func runsUnseenScript(program *code.Program, call code.Call) bool {
	for file := range call.AbsFiles() {
		if !isRunByShell(file) || file.Use == script.Execute && isPythonTool(call.Program()) {
			continue
		}
		rel := program.Locate(file.Text).Path
		isScript := slices.ContainsFunc(program.Scripts, func(s *code.Script) bool { return s.Path == rel && !s.Opaque })
		isPython := slices.ContainsFunc(program.Python, func(p *code.Python) bool { return p.Path == rel })
		if !isScript && !isPython {
			return true
		}
	}
	return false
}

// isSureToRun reports whether a call is reached if the commands before it succeed.
func isSureToRun(call code.Call) bool {
	// A script may exit early if the agent's file is absent. The calls after that still count, since right work gets past the test.
	if call.Guards.Has(script.AfterProbe) || call.Guards.Has(script.AfterFileTest) && call.Guards.Has(script.Conditional) {
		return false
	}
	// The right side of && is conditional within its own script, but vital if nothing else can succeed in its place.
	return !call.Guards.Has(script.Conditional) || call.Vital && call.Call.Guards.Has(script.Conditional)
}

// mayBeTestedFor reports whether an earlier test for a file may have been one for the call's own program.
func mayBeTestedFor(call code.Call) bool {
	if !call.Guards.Has(script.AfterFileTest) {
		return false
	}
	isInCaller := !call.Call.Guards.Has(script.AfterFileTest)
	return isInCaller || strings.Contains(call.Script.Text.Value, "/"+call.Program())
}

// maxAlternatives is how many calls ahead the other side of a || is looked for.
const maxAlternatives = 100

// isOptional reports whether a script shows that it can do without one of its calls.
func isOptional(calls []code.Call, index int) bool {
	call := calls[index]
	// With more arguments, as in "if jq -e .ok out >/dev/null 2>&1", a quiet call is a check of the agent's work.
	isQuietTry := call.Guards.Has(script.Silenced) && (len(call.Args) <= 1 || call.Guards.Has(script.Fallback))
	switch {
	case call.Guards.Has(script.Tested) && (isQuietTry || asksForVersion(call)):
		return true
	case !call.Guards.Has(script.Fallback):
		return false
	}
	// After the ||, another program or a plain true makes the call optional. A reward of 0 does not.
	rest := calls[index:min(index+maxAlternatives, len(calls))]
	after := slices.IndexFunc(rest, func(later code.Call) bool { return !later.Guards.Has(script.Fallback) })
	if after < 0 {
		return false
	}
	// In a || b || c, both b and c are alternatives to a.
	return slices.ContainsFunc(rest[1:after+1], func(later code.Call) bool {
		isAlternative := later.Kind == script.External || later.Name.Text == "true" || later.Name.Text == ":"
		return later.Guards.Has(script.Conditional) && isAlternative
	})
}

func asksForVersion(call code.Call) bool {
	return len(call.Args) == 1 && slices.Contains([]string{"--version", "-version", "version", "-V", "-v", "--help"}, call.Args[0].Text)
}

// checkRelativeNames reports the files of tests/ that test.sh names as if it started in that folder.
// It must come before the verifier's calls are noted, since those name the files.
func (c *checker) checkRelativeNames(verifier *code.Program) {
	workdir := c.workdir()
	if !isSure(workdir) || !path.IsAbs(workdir.Value) || c.history.replayed {
		return
	}
	written := map[string]bool{}
	for _, call := range verifier.Calls {
		dir := script.Join(workdir.Value, call.Dir)
		for _, file := range call.Files {
			name := script.Join(workdir.Value, file.Text)
			if file.Use.Writes() {
				written[name] = true
			}
			rel, isBelow := taskfs.Rel(dir, name)
			shipped := path.Join(episode.TestsDir, rel)
			if !isBelow || written[name] || file.Unsure || !isWrittenAs(call, rel) || verifier.Locate(shipped).Kind != taskfs.File {
				continue
			}
			// A call that names both compares the agent's file with the one in tests/.
			if slices.ContainsFunc(call.Args, func(arg script.Word) bool { return arg.Text == shipped }) {
				continue
			}
			_, err := c.files.Lookup(name, rootfs.User{})
			isNeeded := isSureToRun(call) && !call.Guards.Has(script.AfterFileTest)
			// The agent or the solution may make a file that the instruction or a command names.
			if errors.Is(err, fs.ErrNotExist) && isNeeded && !c.history.words[path.Base(rel)] && c.isNew("file", name) {
				const message = "test.sh looks for %s in %s, where the image has no such file; only tests/ has one"
				c.report(finding.ScriptFileMissing, call.Script.At(file.Pos), message, rel, dir).
					Fix("write %s; test.sh starts in the workdir", shipped)
			}
		}
		if mayMoveTests(call) {
			return
		}
	}
}

// isWrittenAs reports whether a word of a call is the relative path.
func isWrittenAs(call code.Call, rel string) bool {
	isRel := func(word script.Word) bool { return path.Clean(word.Text) == rel }
	return isRel(call.Name) || slices.ContainsFunc(call.Args, isRel)
}

// mayMoveTests reports whether a call may bring files of /tests elsewhere, or change the script's directory unseen.
func mayMoveTests(call code.Call) bool {
	program := call.Program()
	if call.Kind == script.Dynamic || copies(program) || unpacks(program) || slices.Contains([]string{"git", "patch", "find", "make"}, program) {
		return true
	}
	return isPythonTool(program) && !call.Effects.Has(script.Installs) || slices.ContainsFunc(call.Files, isRunByShell)
}
