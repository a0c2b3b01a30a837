package code

import (
	"iter"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/gym-prepare/gym/internal/lint/python"
	"github.com/gym-prepare/gym/internal/lint/script"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// NamedPath is an absolute path in a program's code, outside its comments and messages.
type NamedPath struct {
	Name string
	// Call is the call that names it, or nil if a Python file does.
	Call *Call
	// Read is set if the code is seen to read the file there.
	Read bool

	word   script.Pos
	python *Python
	at     python.Pos
}

// Pos returns the place at which the path is named.
func (n NamedPath) Pos() source.Pos {
	if n.Call != nil {
		return n.Call.Script.At(n.word)
	}
	return n.python.At(n.at)
}

// NamedPaths returns the paths that the program's calls name, and then those of its Python files. A path may come twice.
func (p *Program) NamedPaths() iter.Seq[NamedPath] {
	return func(yield func(NamedPath) bool) {
		for i := range p.Calls {
			if !yieldPathsOf(&p.Calls[i], yield) {
				return
			}
		}
		for _, file := range p.Python {
			for _, each := range file.Paths {
				if !yield(NamedPath{Name: path.Clean(each.Name), Read: each.Opened, python: file, at: each.Pos}) {
					return
				}
			}
		}
	}
}

func yieldPathsOf(call *Call, yield func(NamedPath) bool) bool {
	if name := call.Program(); name == "echo" || name == "printf" || name == "cd" || name == "rm" {
		return true
	}
	add := func(word script.Word, read bool) bool {
		if word.Unsure || !path.IsAbs(word.Text) {
			return true
		}
		return yield(NamedPath{Name: path.Clean(word.Text), Call: call, Read: read, word: word.Pos})
	}
	for file := range call.AbsFiles() {
		if !add(file.Word, !file.Use.Writes()) {
			return false
		}
	}
	for _, arg := range call.Args {
		if !add(arg, false) {
			return false
		}
	}
	if call.Inline != nil {
		for _, each := range call.Inline.Paths {
			if !add(script.Word{Text: each.Name, Pos: call.Name.Pos}, each.Opened) {
				return false
			}
		}
	}
	return true
}

// Paths returns the names of NamedPaths, sorted and each once.
func (p *Program) Paths() []string {
	var names []string
	for named := range p.NamedPaths() {
		names = append(names, named.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// PathWords returns the words of prose that may be a file's name, without the punctuation around them.
func PathWords(text string) iter.Seq[string] {
	isEnd := func(c rune) bool {
		return c > unicode.MaxASCII || !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("/._-+@", c)
	}
	return func(yield func(string) bool) {
		for word := range strings.FieldsFuncSeq(text, isEnd) {
			word = strings.TrimRight(word, ".")
			if strings.ContainsAny(word, "./") && !yield(strings.TrimSuffix(strings.TrimPrefix(word, "./"), "/")) {
				return
			}
		}
	}
}

// PointsTo reports whether prose names a path, in full or by its last parts.
func PointsTo(text, name string) bool {
	for word := range PathWords(text) {
		if word == name || strings.HasSuffix(name, "/"+word) || !path.IsAbs(name) && strings.HasSuffix(word, "/"+name) {
			return true
		}
	}
	return false
}
