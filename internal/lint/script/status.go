package script

import (
	"maps"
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
)

// isReplaced reports whether the status is always 0.
func (l LostStatus) isReplaced() bool { return l.Cause == Pipe || l.Cause == OrTrue }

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

// readStatus returns the value of $? or PIPESTATUS.
func (w *walker) readStatus(p *syntax.ParamExp) value {
	result := unknown
	if w.status.Cause != 0 && (w.status.Cause != Pipe || p.Param.Value == "?") {
		result.lost = new(w.status)
		result.lost.Read = w.position(p.Pos())
	}
	return result
}

// hidesFailure reports whether a statement is a pipeline that succeeds whatever its first commands do.
func (w *walker) hidesFailure(statement *syntax.Stmt) bool {
	pipe, ok := statement.Cmd.(*syntax.BinaryCmd)
	return ok && (pipe.Op == syntax.Pipe || pipe.Op == syntax.PipeAll) && !w.options.pipefail && neverFails(commandName(pipe.Y))
}

// neverFails matches the programs that only pass their input on.
func neverFails(program string) bool {
	switch program {
	case "tee", "cat", "head", "tail", "sed", "sort", "uniq", "tr", "cut", "wc":
		return true
	}
	return false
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
	case "pytest", "py.test", "unittest", "tox", "jest", "vitest", "mocha", "ctest", "bats", "rspec", "phpunit", "cmp", "diff":
		return true
	case "go", "cargo", "npm", "pnpm", "yarn", "bun", "mvn", "gradle", "gradlew", "make", "dotnet":
		return hasArg(args, "test")
	case "grep":
		return len(call.Files) > 0 && !hasArg(args, "-c")
	case "node":
		return len(call.Files) > 0 && strings.HasPrefix(call.Files[0].Text, "/tests/")
	}
	return strings.Contains(call.InlinePython(), "assert ") || slices.ContainsFunc(call.Files, func(file File) bool {
		return file.Use != Read && !file.Use.Writes() && strings.HasPrefix(file.Text, "/tests/")
	})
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
