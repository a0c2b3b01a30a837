package script

import (
	"cmp"
	"slices"
	"sync"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxDepth bounds the walk's recursion. Each && of a chain is one level.
	maxDepth = 400
	// callSize is roughly the memory of a Call with its words.
	callSize = 300
	// maxWork bounds the walk, since functions that call each other can make it
	// exponential. Work is counted roughly in the bytes of memory that it takes.
	maxWork = 16 << 20
)

// walker holds the state of the shell at the statement being walked.
type walker struct {
	path  string
	calls []Call
	depth int
	work  int

	variables variables
	functions map[string]*function
	// defined lists the functions in the order of the script.
	defined []*function
	traps   []Word
	options options
	dir     string

	// afterExit holds the guards of an earlier exit, which all later code is under.
	afterExit Guards
	// afterJump holds those of a break, continue or return, which last to the end of its loop or function.
	afterJump Guards
	// mayHaveSucceeded is set once the script may have left with status 0.
	mayHaveSucceeded bool
	// tests gathers what the condition being walked tests for.
	tests Guards
	// status is set if $? cannot show that the last command failed, and substituted if that holds for the last $(...).
	status, substituted LostStatus
	// statusReads counts the uses of $? and PIPESTATUS.
	statusReads int
	// atFirstTest is the shell as its traps would find it at the first test. It may be nil.
	atFirstTest *walker
	// lost is the status, if any, on which the words expanded so far depend.
	lost *LostStatus
	// textPos, if set, is the position of the string that eval, trap or sh -c runs. All code in it is reported there.
	textPos Pos
}

type options struct{ errexit, pipefail bool }

// scope is what a statement inherits from those around it.
type scope struct {
	guards Guards
	// decisive is set if the statement's failure is the script's.
	decisive bool
	// inSubshell is set where exit does not end the script.
	inSubshell bool
	otherUser  bool
	// lost is the status, if any, that decided whether the statement runs.
	lost *LostStatus
	// output is the file that takes the standard output. It is shared if other statements write there too.
	output       *File
	sharedOutput bool
	// piped is the command whose output is the standard input, as an index of calls plus one.
	piped int
	// args are the arguments of the function being walked, and nil outside one.
	args []Word
}

// isSureToRun reports whether a statement always runs, and in the script's own shell.
func (s scope) isSureToRun() bool { return !s.guards.Has(Conditional) && !s.inSubshell }

// The lists of calls grow in these buffers, so that each script allocates its own just once.
var callBuffers = sync.Pool{New: func() any { return new([]Call) }}

func walk(statements []*syntax.Stmt, path string) *Script {
	buffer := callBuffers.Get().(*[]Call)
	w := &walker{path: path, dir: ".", calls: (*buffer)[:0]}
	w.list(statements, scope{decisive: true})
	w.walkDeferred()
	if w.exhausted() {
		return &Script{Opaque: true}
	}
	script := &Script{Calls: slices.Clone(w.calls), Requires: w.variables.required(), Sets: w.variables.names()}
	script.EarlyExit = w.walkEarlyExit()
	for _, each := range w.defined {
		script.Functions = append(script.Functions, each.name)
	}
	slices.Sort(script.Functions)
	clear(w.calls)
	*buffer = w.calls
	callBuffers.Put(buffer)
	return script
}

func (w *walker) exhausted() bool { return w.work > maxWork }

// enter goes one level down, and reports whether the walk may go on. If so, leave must follow.
func (w *walker) enter() bool {
	w.work += callSize
	if w.depth >= maxDepth {
		w.work = maxWork + 1
	}
	if w.exhausted() {
		return false
	}
	w.depth++
	return true
}

func (w *walker) leave() { w.depth-- }

func (w *walker) position(pos syntax.Pos) Pos { return cmp.Or(w.textPos, position(pos)) }

// list walks statements that run one after another.
func (w *walker) list(statements []*syntax.Stmt, outer scope) {
	outer.sharedOutput = outer.sharedOutput || len(statements) > 1
	// unread is the check whose status nothing has looked at yet.
	var unread Pos
	for i, statement := range statements {
		s := outer
		isLast := i == len(statements)-1
		s.decisive = outer.decisive && isLast
		calls, reads := len(w.calls), w.statusReads
		w.statement(statement, s)
		if unread != (Pos{}) && reads == w.statusReads && onlyPrints(statement) {
			w.status = LostStatus{Cause: Echo, Command: unread}
		} else {
			unread = w.lastCheck(statement, calls)
		}
	}
}

// stopsOnFailure reports whether set -e applies in a scope.
func (w *walker) stopsOnFailure(s scope) bool { return w.options.errexit && !s.guards.Has(Tested) }

func (w *walker) statement(statement *syntax.Stmt, s scope) {
	if !w.enter() {
		return
	}
	defer w.leave()
	if statement.Negated {
		s.guards |= Tested
		s.decisive = false
	}
	if !statement.Background {
		w.command(statement, s)
		return
	}
	s.decisive = false
	s.guards |= Background
	w.subshell(s, func(s scope) {
		w.options.errexit = false
		w.command(statement, s)
	})
	w.status = LostStatus{}
}

func (w *walker) command(statement *syntax.Stmt, s scope) {
	if call, ok := statement.Cmd.(*syntax.CallExpr); ok {
		w.simpleCommand(call, statement.Redirs, s)
		return
	}
	if len(statement.Redirs) > 0 {
		call := Call{Name: Word{Pos: w.position(statement.Pos())}, Kind: Builtin}
		s = w.redirect(&call, statement.Redirs, s)
		if s.output != nil {
			call.Files = append(call.Files, *s.output)
		}
		w.record(call, s)
	}
	switch command := statement.Cmd.(type) {
	case *syntax.BinaryCmd:
		w.binary(command, s)
	case *syntax.Block:
		w.list(command.Stmts, s)
	case *syntax.Subshell:
		stops := w.stopsOnFailure(s)
		w.subshell(s, func(s scope) { w.list(command.Stmts, s) })
		w.noteStatus(command.Pos(), stops)
	case *syntax.TestClause:
		w.search(command.X, s)
		w.status = LostStatus{}
		w.noteStatus(command.Pos(), w.stopsOnFailure(s))
	case *syntax.TimeClause:
		if command.Stmt != nil {
			w.statement(command.Stmt, s)
		}
	default:
		w.compound(command, s)
		w.status = LostStatus{}
	}
}

// compound walks the commands whose status is not followed into $?.
func (w *walker) compound(command syntax.Command, s scope) {
	switch command := command.(type) {
	case *syntax.IfClause:
		w.ifClause(command, s)
	case *syntax.WhileClause:
		w.loop(command.Do, w.condition(s, func(s scope) { w.list(command.Cond, s) }))
	case *syntax.ForClause:
		w.forClause(command, s)
	case *syntax.CaseClause:
		inner := w.condition(s, func(s scope) {
			w.expandTested(command.Word, s)
			w.status = LostStatus{}
		})
		for _, item := range command.Items {
			w.branch(item.Stmts, inner)
		}
	case *syntax.FuncDecl:
		w.define(command)
	case *syntax.DeclClause:
		w.declare(command, s)
	case *syntax.ArithmCmd, *syntax.LetClause:
		w.search(command, s)
	case *syntax.CoprocClause:
		w.branch([]*syntax.Stmt{command.Stmt}, s)
	}
}

// subshell walks code whose changes to the shell do not last.
func (w *walker) subshell(s scope, body func(scope)) {
	options := w.options
	dir := w.dir
	mark := w.variables.mark()
	s.inSubshell = true
	body(s)
	w.variables.forgetSince(mark)
	w.options = options
	w.dir = dir
}
