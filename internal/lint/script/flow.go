package script

import (
	"cmp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// condition walks code whose status is tested, and returns the scope of the code that depends on it.
func (w *walker) condition(s scope, body func(scope)) scope {
	outerTests := w.tests
	w.tests = 0
	w.lost = nil
	tested := s
	tested.guards |= Tested
	tested.output = nil
	body(tested)
	if w.status.isReplaced() && w.lost == nil {
		w.lost = new(w.status)
	}

	s.guards |= w.tests
	s.lost = cmp.Or(w.lost, s.lost)
	w.tests |= outerTests
	w.status = LostStatus{}
	return s
}

// branch walks code that may not run. Whatever it changes is unknown afterwards.
func (w *walker) branch(statements []*syntax.Stmt, s scope) {
	s.decisive = false
	w.maybe(statements, s)
}

func (w *walker) maybe(statements []*syntax.Stmt, s scope) {
	before := w.options
	dir := w.dir
	mark := w.variables.mark()
	s.guards |= Conditional
	w.list(statements, s)
	w.variables.forgetSince(mark)
	w.options.errexit = w.options.errexit && before.errexit
	w.options.pipefail = w.options.pipefail && before.pipefail
	if w.dir != dir {
		w.dir = Hole
	}
	w.status = LostStatus{}
}

func (w *walker) ifClause(clause *syntax.IfClause, s scope) {
	if len(clause.Cond) == 1 && len(clause.Then) > 0 {
		w.noteExitIfUnset(clause.Cond[0], "-z", lastOf(clause.Then, nil), s)
	}
	s.decisive = false
	for ; clause != nil; clause = clause.Else {
		if len(clause.Cond) > 0 {
			s = w.condition(s, func(s scope) { w.list(clause.Cond, s) })
		} else {
			s.guards |= Otherwise
		}
		w.branch(clause.Then, s)
		s.guards |= Conditional
	}
}

func (w *walker) forClause(clause *syntax.ForClause, s scope) {
	words, ok := clause.Loop.(*syntax.WordIter)
	if !ok {
		w.search(clause.Loop, s)
		w.loop(clause.Do, s)
		return
	}
	// A loop over a pattern or a listing runs only for the files that there are.
	s = w.condition(s, func(s scope) {
		for _, item := range w.expandAll(words.Items, s) {
			if item.Unsure && strings.ContainsAny(item.Text, "*?[") {
				w.tests |= AfterFileTest
			}
		}
		w.status = LostStatus{}
	})
	w.variables.set(words.Name.Value, unknown)
	w.loop(clause.Do, s)
}

func (w *walker) loop(body []*syntax.Stmt, s scope) {
	afterJump := w.afterJump
	s.sharedOutput = true
	w.branch(body, s)
	w.afterJump = afterJump
}

func (w *walker) binary(command *syntax.BinaryCmd, s scope) {
	switch command.Op {
	case syntax.AndStmt:
		w.and(command, s)
	case syntax.OrStmt:
		w.or(command, s)
	default:
		w.pipe(command, s)
	}
}

func (w *walker) and(command *syntax.BinaryCmd, s scope) {
	w.noteExitIfUnset(command.X, "-z", command.Y, s)
	s.sharedOutput = true
	right := w.condition(s, func(s scope) { w.statement(command.X, s) })
	if commandName(command.Y) != "cd" && !onlyPrepares(command.X) {
		w.maybe([]*syntax.Stmt{command.Y}, right)
		return
	}
	w.statement(command.Y, right)
}

// onlyPrepares matches the commands that authors join with && out of habit, and expect to work.
func onlyPrepares(statement *syntax.Stmt) bool {
	// A longer chain is not followed, so that walking one takes linear time.
	const maxChain = 4
	prepares := func(each *syntax.Stmt) bool {
		name := commandName(each)
		return !each.Negated && (name == "cd" || name == "mkdir" || name == "chmod")
	}
	for range maxChain {
		chain, ok := statement.Cmd.(*syntax.BinaryCmd)
		if !ok || chain.Op != syntax.AndStmt || !prepares(chain.Y) {
			break
		}
		statement = chain.X
	}
	return prepares(statement)
}

func (w *walker) or(command *syntax.BinaryCmd, s scope) {
	w.noteExitIfUnset(command.X, "-n", command.Y, s)
	left := s
	switch ending(command.Y) {
	case exitsWithFailure:
		left.decisive = s.decisive || s.isSureToRun()
	case fails:
	default:
		left.decisive = false
		left.guards |= Fallback
	}
	calls := len(w.calls)
	right := w.condition(left, func(s scope) { w.statement(command.X, s) })
	right.guards = right.guards&^Fallback | s.guards | Otherwise
	w.branch([]*syntax.Stmt{command.Y}, right)
	switch {
	case !doesNothing(command.Y):
	case w.hidesFailure(pipeline(command.X)):
		w.replaceStatus(calls, Pipe)
	default:
		w.replaceStatus(calls, OrTrue)
	}
}

func (w *walker) pipe(command *syntax.BinaryCmd, s scope) {
	stops := w.stopsOnFailure(s)
	s.decisive = s.decisive || stops && s.isSureToRun()
	left := s
	left.output = nil
	// The shell's own "not found" may reach the right side through 2>&1.
	sendsOnlyOutput := command.Op == syntax.Pipe && !slices.ContainsFunc(command.X.Redirs, joinsStreams)
	left.decisive = s.decisive && (w.options.pipefail || sendsOnlyOutput && failsWithoutInput(command.Y))
	calls := len(w.calls)
	w.subshell(left, func(s scope) { w.statement(command.X, s) })

	s.lost = cmp.Or(w.lost, s.lost)
	if len(w.calls) > calls {
		s.piped = len(w.calls)
	}
	w.subshell(s, func(s scope) { w.statement(command.Y, s) })
	// Without pipefail the status is the last command's.
	last := commandName(command.Y)
	w.noteStatus(command.Pos(), stops && !w.hidesFailure(command) && (w.options.pipefail || last != "awk" && last != ""))
	// Before a program that edits text, grep only selects lines.
	isFilter := editsInput(command.Y) && len(w.calls) > calls && w.calls[calls].Program() == "grep"
	if w.hidesFailure(command) && !isFilter {
		w.replaceStatus(calls, Pipe)
	}
}

func joinsStreams(redirect *syntax.Redirect) bool { return redirect.Op == syntax.DplOut }

// failsWithoutInput matches a grep that looks for a match in its input, and in no file.
func failsWithoutInput(statement *syntax.Stmt) bool {
	if commandName(statement) != "grep" || len(statement.Redirs) > 0 && statement.Redirs[0].Op != syntax.RdrOut {
		return false
	}
	patterns := 0
	for _, arg := range statement.Cmd.(*syntax.CallExpr).Args[1:] {
		flag := literal(arg)
		if !strings.HasPrefix(flag, "-") {
			patterns++
		} else if strings.Trim(flag[1:], "EFiqswx") != "" {
			return false
		}
	}
	return patterns == 1
}

type outcome int

const (
	goesOn outcome = iota
	fails
	exitsWithFailure
)

// ending tells how the right side of a || ends.
func ending(statement *syntax.Stmt) outcome {
	if exitsWithLastStatus(statement) {
		return exitsWithFailure
	}
	inSubshell := false
	switch group := statement.Cmd.(type) {
	case *syntax.Block:
		statement = lastOf(group.Stmts, statement)
	case *syntax.Subshell:
		statement = lastOf(group.Stmts, statement)
		inSubshell = true
	}
	switch commandName(statement) {
	case "false":
		return fails
	case "exit":
		args := statement.Cmd.(*syntax.CallExpr).Args
		switch {
		case len(args) < 2 || literal(args[1]) == "" || literal(args[1]) == "0":
			return goesOn
		case inSubshell:
			return fails
		}
		return exitsWithFailure
	}
	return goesOn
}

// exitsWithLastStatus matches "exit" and "exit $?".
func exitsWithLastStatus(statement *syntax.Stmt) bool {
	if commandName(statement) != "exit" {
		return false
	}
	args := statement.Cmd.(*syntax.CallExpr).Args
	if len(args) == 1 {
		return true
	}
	parameter, _ := loneParameter(args[1])
	return parameter != nil && parameter.Param.Value == "?"
}

func lastOf(statements []*syntax.Stmt, otherwise *syntax.Stmt) *syntax.Stmt {
	if len(statements) == 0 {
		return otherwise
	}
	return statements[len(statements)-1]
}

// function is a function of the script.
type function struct {
	name string
	body *syntax.Stmt
	// textPos is the value that the walker's textPos had when the function was defined.
	textPos Pos
	called  bool
	running bool
}

func (w *walker) define(declaration *syntax.FuncDecl) {
	if declaration.Name == nil || declaration.Body == nil {
		return
	}
	if w.functions == nil {
		w.functions = map[string]*function{}
	}
	defined := &function{name: declaration.Name.Value, body: declaration.Body, textPos: w.textPos}
	w.functions[defined.name] = defined
	w.defined = append(w.defined, defined)
}

// callFunction walks a function's body in the place of its call.
func (w *walker) callFunction(f *function, args []Word, s scope) {
	if f.running {
		return
	}
	f.called = true
	f.running = true
	textPos := w.textPos
	w.textPos = f.textPos
	s.args = append([]Word{}, args...)
	locals := len(w.variables.locals)
	afterJump := w.afterJump
	w.statement(f.body, s)
	w.afterJump = afterJump
	w.variables.dropLocals(locals)
	w.textPos = textPos
	f.running = false
}

// mayNeverRun holds the guards of a function that is not seen to be called, and of code after the script's exit.
const mayNeverRun = Conditional | AfterFileTest | AfterProbe

// walkDeferred walks the code that the script does not call by name: its traps, and its other functions.
func (w *walker) walkDeferred() {
	w.options = options{}
	w.dir = Hole
	w.afterExit = 0
	w.afterJump = 0
	for _, trap := range w.traps {
		w.runText(trap, scope{guards: Conditional | Trapped})
	}
	for _, each := range w.defined {
		if !each.called {
			w.callFunction(each, []Word{{Text: Hole, Unsure: true}}, scope{guards: mayNeverRun})
		}
	}
}

// runText walks a word that the script runs as code, and reports whether it could.
func (w *walker) runText(code Word, s scope) bool {
	w.work += 20 * len(code.Text)
	if code.HasHole() || w.exhausted() {
		return false
	}
	statements, err := parse(code.Text, false)
	if err != nil {
		return false
	}
	textPos := w.textPos
	w.textPos = cmp.Or(textPos, code.Pos)
	w.list(statements, s)
	w.textPos = textPos
	return true
}
