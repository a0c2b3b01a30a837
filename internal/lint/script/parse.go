package script

import (
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

const (
	// maxSize bounds a script, whose tree can take a hundred times its size.
	maxSize = 1 << 20
	// maxFrames bounds the parser's recursion, for which it has no limit of its own.
	maxFrames = 10_000
)

var errTooDeep = errors.New("the script is nested too deeply")

// Analyze parses a script and walks it.
func Analyze(src Source) *Script {
	if fault := encodingFault(src.Text); fault != "" && src.Path != "" {
		return &Script{Opaque: true, Error: &SyntaxError{Message: fault, InEncoding: true}}
	}
	if len(src.Text) > maxSize || strings.Contains(src.Text, Hole) {
		return &Script{Opaque: true}
	}
	text := parsable(src.Text)
	statements, err := parse(text, src.POSIX)
	if err != nil {
		return &Script{Opaque: true, Error: syntaxError(text, err)}
	}
	return walk(statements, src.Path)
}

// parsable returns text as UTF-8, which the parser wants. A shell takes any bytes, as in a comment saved as Latin-1.
func parsable(text string) string {
	return strings.ToValidUTF8(strings.TrimPrefix(text, source.BOM), "_")
}

// encodingFault says how an editor has made a file unreadable to a shell, or returns "".
func encodingFault(text string) string {
	switch {
	case strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff"):
		return "it is saved as UTF-16"
	case strings.HasPrefix(text, "#") && !strings.Contains(text, "\n") && strings.Contains(text, "\r"):
		return "its lines end in CR alone, so all of it is one comment"
	}
	return ""
}

// parse returns the statements that a shell would get to.
func parse(text string, posix bool) ([]*syntax.Stmt, error) {
	if posix {
		// In many images sh is bash, so what only bash takes is no sure fault.
		if statements, err := parseAs(syntax.LangPOSIX, text); err == nil {
			return statements, nil
		}
	}
	return parseAs(syntax.LangBash, text)
}

var parsers = sync.Pool{New: func() any { return syntax.NewParser() }}

func parseAs(dialect syntax.LangVariant, text string) ([]*syntax.Stmt, error) {
	parser := parsers.Get().(*syntax.Parser)
	syntax.Variant(dialect)(parser)
	file, err := parser.Parse(&shallowReader{Reader: *strings.NewReader(text)}, "")
	parsers.Put(parser)
	if err == nil {
		return file.Stmts, nil
	}
	// A shell parses as it goes, so it never sees what follows an exit, such as an archive.
	if fault, ok := errors.AsType[syntax.ParseError](err); ok {
		last := slices.IndexFunc(file.Stmts, func(s *syntax.Stmt) bool { return commandName(s) == "exit" })
		if last >= 0 && file.Stmts[last].End().Line() < fault.Pos.Line() {
			return file.Stmts[:last+1], nil
		}
	}
	return nil, err
}

// shallowReader fails once its caller has recursed too far. A stack overflow
// cannot be recovered from, and the parser comes back for more every kilobyte.
type shallowReader struct{ strings.Reader }

func (r *shallowReader) Read(buffer []byte) (int, error) {
	var frame [1]uintptr
	isFirstOrLast := r.Len() == int(r.Size()) || r.Len() == 0
	if !isFirstOrLast && runtime.Callers(maxFrames, frame[:]) > 0 {
		return 0, errTooDeep
	}
	return r.Reader.Read(buffer)
}

// syntaxError returns nil for an error that a shell may not share.
func syntaxError(text string, err error) *SyntaxError {
	fault, ok := errors.AsType[syntax.ParseError](err)
	if !ok {
		return nil
	}
	offset := min(int(fault.Pos.Offset()), len(text))
	if parserIsStricter(text, offset) || endsWithSubstitution(text[offset:]) {
		return nil
	}
	return &SyntaxError{Pos: position(fault.Pos), Message: fault.Text}
}

var hereDocumentStart = lazyregexp.New(`^<<-? *["'\\]?(\w+)`)

// endsWithSubstitution reports whether text starts a here-document that ends in "EOF)", which bash takes.
func endsWithSubstitution(text string) bool {
	match := hereDocumentStart.FindStringSubmatch(text)
	return match != nil && strings.Contains(text, "\n"+match[1]+")")
}

// parserIsStricter reports whether an offset is in backquotes, arithmetic or an array's index. Bash
// reads those only if it gets to them, and then also takes "((" for two subshells and any text for a key.
func parserIsStricter(text string, offset int) bool {
	start := strings.LastIndexByte(text[:offset], '\n') + 1
	line := text[start:offset]
	if strings.Count(line, "`")%2 == 1 && strings.Contains(text[offset:], "`") {
		return true
	}
	// The parser may point at the opening itself.
	ahead := text[start:min(offset+len("$(("), len(text))]
	if opening := strings.LastIndex(ahead, "(("); opening >= 0 && !strings.Contains(ahead[opening:], "))") {
		return true
	}
	bracket := strings.LastIndexByte(text[start:min(offset+1, len(text))], '[')
	if bracket < 0 || strings.Contains(line[bracket:], "]") {
		return false
	}
	name := line[strings.LastIndexAny(line[:bracket], " \t;({!#")+1 : bracket]
	isTest := strings.HasPrefix(text[start+bracket:], "[ ") || strings.HasPrefix(text[start+bracket:], "[[")
	return syntax.ValidName(name) || name == "" && !isTest
}

func position(pos syntax.Pos) Pos { return Pos{Line: int32(pos.Line()), Column: int32(pos.Col())} }

// commandName returns the name of a simple command that runs in the foreground, as written, or "".
func commandName(statement *syntax.Stmt) string {
	call, ok := statement.Cmd.(*syntax.CallExpr)
	if !ok || len(call.Args) == 0 || statement.Background {
		return ""
	}
	return literal(call.Args[0])
}

// literal returns a word that is one piece of unquoted text, or "".
func literal(word *syntax.Word) string {
	if word == nil || len(word.Parts) != 1 {
		return ""
	}
	if lit, ok := word.Parts[0].(*syntax.Lit); ok {
		return lit.Value
	}
	return ""
}
