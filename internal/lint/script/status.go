package script

import (
	"maps"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// LostStatus is a command whose failure the code that reads its status can never see.
type LostStatus struct {
	Cause   Cause
	Command Pos
	Read    Pos
}

// Cause is why a status is lost.
type Cause uint8

// The causes. All but Errexit are noted only for a call that Checks.
const (
	Errexit Cause = iota + 1 // set -e ends the script first
	Pipe                     // without pipefail, a pipeline has the status of its last command
	OrTrue                   // || true, or its like, takes its place
	Echo                     // a command that only prints comes before $? is read
)

// isReplaced reports whether the status is always 0.
func (l LostStatus) isReplaced() bool { return l.Cause != 0 && l.Cause != Errexit }

// noteStatus notes the command that a following $? would be about. A status that was replaced inside it stays so.
func (w *walker) noteStatus(pos syntax.Pos, stopsOnFailure bool) {
	switch {
	case w.status.isReplaced():
	case stopsOnFailure:
		w.status = LostStatus{Cause: Errexit, Command: w.position(pos)}
	default:
		w.status = LostStatus{}
	}
}

// replaceStatus notes that the calls from an index on have their status replaced by 0.
func (w *walker) replaceStatus(from int, cause Cause) {
	w.work += len(w.calls) - from
	for i := from; i < len(w.calls); i++ {
		if call := &w.calls[i]; call.Checks {
			call.Guards |= Overruled
			w.status = LostStatus{Cause: cause, Command: call.Name.Pos}
		}
	}
}

// lastCheck returns the place of the last check that a command or a pipeline has made, given the index of its first call.
// It returns the zero Pos if there is none, or if set -e acts on the status.
func (w *walker) lastCheck(statement *syntax.Stmt, from int) Pos {
	_, isCommand := statement.Cmd.(*syntax.CallExpr)
	if w.options.errexit || statement.Background || !isCommand && pipeline(statement) == nil {
		return Pos{}
	}
	w.work += len(w.calls) - from
	for i := len(w.calls) - 1; i >= from; i-- {
		if call := &w.calls[i]; call.Checks && !call.Guards.Has(Tested) {
			return call.Name.Pos
		}
	}
	return Pos{}
}

// readStatus returns the value of $? or PIPESTATUS.
func (w *walker) readStatus(p *syntax.ParamExp) value {
	w.statusReads++
	result := unknown
	if w.status.Cause != 0 && (w.status.Cause != Pipe || p.Param.Value == "?") {
		result.lost = new(w.status)
		result.lost.Read = w.position(p.Pos())
	}
	return result
}

// pipeline returns the statement as one, or nil.
func pipeline(statement *syntax.Stmt) *syntax.BinaryCmd {
	if pipe, ok := statement.Cmd.(*syntax.BinaryCmd); ok && (pipe.Op == syntax.Pipe || pipe.Op == syntax.PipeAll) {
		return pipe
	}
	return nil
}

// hidesFailure reports whether a pipeline succeeds whatever its first commands do. The pipeline may be nil.
func (w *walker) hidesFailure(pipe *syntax.BinaryCmd) bool {
	return pipe != nil && !w.options.pipefail && (showsInput(pipe.Y) || editsInput(pipe.Y))
}

// showsInput matches the programs that pass their input on, and never fail.
func showsInput(statement *syntax.Stmt) bool {
	switch path.Base(commandName(statement)) {
	case "tee", "cat", "head", "tail":
		return true
	}
	return false
}

// editsInput matches the programs that make other text of their input, and never fail.
func editsInput(statement *syntax.Stmt) bool {
	switch path.Base(commandName(statement)) {
	case "sed", "sort", "uniq", "tr", "cut", "wc":
		return true
	}
	return false
}

// onlyPrints matches the commands that authors put between a test and its $? without a thought for the status.
func onlyPrints(statement *syntax.Stmt) bool {
	name := commandName(statement)
	return !statement.Negated && (name == "echo" || name == "printf" || name == "cat" || name == "date")
}

// doesNothing matches a statement that succeeds, and leaves no trace that a script could act on.
func doesNothing(statement *syntax.Stmt) bool {
	name := commandName(statement)
	return name == "true" || name == ":" || name == "echo" && len(statement.Redirs) == 0
}

// checks reports whether a call's status is a verdict on the agent's work.
func checks(call *Call) bool {
	if call.Kind != External || isProbe(call) {
		return false
	}
	switch tool, args := call.tool(); tool {
	case "pytest", "py.test", "unittest", "nosetests", "tox", "jest", "vitest", "mocha", "ctest", "bats", "rspec", "phpunit", "cmp", "diff":
		return true
	case "go", "cargo", "npm", "pnpm", "yarn", "bun", "deno", "mvn", "mvnw", "gradle", "gradlew", "make", "dotnet":
		return hasArg(args, "test", "check", "verify")
	case "coverage":
		return hasArg(args, "pytest", "unittest")
	case "grep":
		return len(call.Files) > 0 && !hasArg(args, "-c")
	case "jq":
		return hasArg(args, "-e", "--exit-status")
	case "node", "ruby", "perl", "Rscript", "php", "tsx":
		return hasArg(args, "--test") || len(call.Files) > 0 && isTestCode(call.Files[0].Text)
	}
	return strings.Contains(call.InlinePython(), "assert ") || slices.ContainsFunc(call.Files, func(file File) bool {
		return file.Use != Read && file.Use != Include && !file.Use.Writes() && isTestCode(file.Text)
	})
}

// isTestCode matches a program in /tests, and one whose name says that it runs tests.
func isTestCode(name string) bool {
	base := path.Base(name)
	return strings.HasPrefix(name, "/tests/") ||
		strings.HasPrefix(base, "test_") || strings.HasPrefix(base, "run_tests") || strings.HasPrefix(base, "run-tests")
}

// noteFirstTest keeps the variables as a trap would see them if the script ended at its first test.
func (w *walker) noteFirstTest(call *Call) {
	if len(w.traps) > 0 && w.atFirstTest == nil && (call.Checks || call.Guards.Has(Tested)) {
		w.atFirstTest = &walker{path: w.path, dir: Hole, traps: slices.Clip(w.traps)}
		w.atFirstTest.variables.values = maps.Clone(w.variables.values)
	}
}

// walkEarlyExit returns the calls of the traps, were the script to end at its first test.
func (w *walker) walkEarlyExit() []Call {
	early := w.atFirstTest
	if early == nil {
		return nil
	}
	early.functions = w.functions
	early.work = w.work
	for _, trap := range early.traps {
		early.runText(trap, scope{})
	}
	if early.exhausted() {
		return nil
	}
	return early.calls
}
