// Package python reads just enough of a Python file to tell whether its strings,
// brackets and indentation are sound, and which names, modules, variables and files it uses.
// It takes the syntax of every Python 3 up to 3.14, and judges nothing else.
package python

import (
	"slices"
	"strings"
	"sync"

	"github.com/gym-prepare/gym/internal/syntax/source"
)

// File is what a Python file shows of itself. It is shared, and must not be changed.
type File struct {
	// Error is set if the file does not parse. The other fields are then empty.
	Error   *SyntaxError
	Imports []Import
	// Requires holds the variables that unguarded code cannot do without, and that the file does not otherwise
	// name: os.environ["NAME"], a getenv whose empty result ends the program, and a model client's key.
	Requires []Variable
	// Undefined holds the first use of each name that the file binds nowhere, and has no other way to get.
	Undefined []Variable
	// Paths holds the strings that are absolute paths, each once.
	Paths []Path
	// Rewards holds the writes to Gym's reward files that can be followed.
	Rewards []Reward
}

// Path is a file's name in a string literal.
type Path struct {
	Name string
	Pos  Pos
	// Opened is set if unguarded code reads the file at Pos.
	Opened bool
}

// Reward is a write to one of Gym's reward files.
type Reward struct {
	// File is reward.txt, reward.json or Stdout.
	File string
	// Content is what is written, or empty if that is not known. In a dict, each value that is surely no number is null.
	Content string
	Pos     Pos
}

// Stdout is the File of JSON that is printed, which a script may send to a reward's file.
const Stdout = "-"

// Hole stands in a Reward's Content for a value that is not known until the file runs.
const Hole = "\x00"

// Pos is a place in a file. Line and Column count from 1, and Column counts bytes.
type Pos struct{ Line, Column int32 }

// SyntaxError is a string or bracket that does not close, or wrong indentation.
type SyntaxError struct {
	Pos     Pos
	Message string
}

// Import is a module that an import statement names.
type Import struct {
	// Module is the dotted name. That of a relative import starts with a dot.
	Module string
	Pos    Pos
	// Guarded is set if the file may do without the module: the import is in a
	// try, if, with or loop, or after a call of importorskip or skip.
	Guarded bool
	// InFunction is set if the import runs only when a function is called.
	InFunction bool
}

// Variable is a use of a name, or of an environment variable.
type Variable struct {
	Name string
	Pos  Pos
}

// Scan reads a file. One that is binary, or in an encoding whose bytes can look like quotes, gives an empty result.
func Scan(raw string) *File {
	buffers := pool.Get().(*buffers)
	defer pool.Put(buffers)
	t, ok := buffers.tokenize(raw)
	if !ok {
		return &File{}
	}
	r := &reader{text: t.text, names: names{firstUse: buffers.names}}
	if t.fault != "" {
		return &File{Error: &SyntaxError{Pos: r.position(t.faultAt), Message: t.fault}}
	}
	if strings.Contains(t.text, "reward.") || strings.Contains(t.text, "print(json.dumps(") {
		r.rewards = newRewards(r)
	}
	if err := r.readLines(t.lines, t.tokens); err != nil {
		return &File{Error: err}
	}
	r.file.Requires = slices.DeleteFunc(r.file.Requires, func(v Variable) bool { return r.isOptional(v.Name) })
	r.file.Undefined = r.undefined()
	return new(r.file)
}

// Outline returns a file's code without its comments, its layout, and the content of its strings and numbers.
// It returns a file that it cannot read as it is.
func Outline(raw string) string {
	buffers := pool.Get().(*buffers)
	defer pool.Put(buffers)
	t, ok := buffers.tokenize(raw)
	if !ok || t.fault != "" {
		return raw
	}
	var outline strings.Builder
	for _, line := range t.lines {
		var literalEnd int32
		for _, each := range t.tokens[line.first:line.end] {
			switch {
			case each.start < literalEnd:
			case each.kind == number || each.kind == plainString || each.kind == formattedString:
				literalEnd = each.end
				outline.WriteString("? ")
			case each.kind != '-':
				outline.WriteString(t.text[each.start:each.end] + " ")
			}
		}
		outline.WriteByte('\n')
	}
	return outline.String()
}

// buffers is the memory that reading a file takes, and that the next file uses again.
type buffers struct {
	tokens []token
	lines  []logicalLine
	names  map[string]int32
}

var pool = sync.Pool{New: func() any { return &buffers{names: map[string]int32{}} }}

// tokenize returns false for a file of which nothing can be said.
func (b *buffers) tokenize(raw string) (*tokenizer, bool) {
	text := strings.TrimPrefix(raw, source.BOM)
	if strings.IndexByte(text, 0) >= 0 || hasWideEncoding(text) {
		return nil, false
	}
	if strings.IndexByte(text, '\r') >= 0 {
		text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	}
	t := &tokenizer{text: text, tokens: b.tokens[:0], lines: b.lines[:0]}
	t.run()
	b.tokens = t.tokens
	b.lines = t.lines
	clear(b.names)
	return t, !t.tooDeep
}

// hasWideEncoding reports whether the file declares an encoding in which a character's second byte can be a backslash.
func hasWideEncoding(text string) bool {
	for range 2 {
		line, rest, _ := strings.Cut(text, "\n")
		text = rest
		if !strings.HasPrefix(line, "#") || !strings.Contains(line, "coding") {
			continue
		}
		for _, name := range []string{"jis", "932", "gb", "big5", "936", "949", "950", "2022", "johab"} {
			if strings.Contains(strings.ToLower(line), name) {
				return true
			}
		}
	}
	return false
}
