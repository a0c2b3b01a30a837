// Package python reads just enough of a Python file to tell whether its
// strings and brackets close, what it imports, and which environment variables
// it needs. It takes the syntax of every Python 3 up to 3.14, and judges nothing else.
package python

import (
	"bytes"
	"slices"

	"github.com/gym-prepare/gym/internal/syntax/source"
)

// File is what a Python file shows of itself.
type File struct {
	// Error is set if a string or bracket does not close. The other fields are then empty.
	Error   *SyntaxError
	Imports []Import
	// Requires holds the variables that unguarded code cannot do without, and that the file does not otherwise
	// name: os.environ["NAME"], a getenv whose empty result ends the program, and a model client's key.
	Requires []Variable
	// Opens holds the absolute paths that unguarded calls of open() read, if they are written out.
	Opens []Path
}

// Path is a file's name in a string literal.
type Path struct {
	Name string
	Pos  Pos
}

// Pos is a place in a file. Line and Column count from 1, and Column counts bytes.
type Pos struct{ Line, Column int32 }

// SyntaxError is the first string or bracket that does not close.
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

// Variable is a use of an environment variable.
type Variable struct {
	Name string
	Pos  Pos
}

// Scan reads a file in linear time. A file that is binary, or in an encoding
// whose bytes can look like quotes, gives an empty result.
func Scan(text []byte) *File {
	text = bytes.TrimPrefix(text, []byte(source.BOM))
	if bytes.IndexByte(text, 0) >= 0 || hasWideEncoding(text) {
		return &File{}
	}
	if bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	s := scanner{text: text, line: 1}
	s.statements()
	if s.tooDeep {
		return &File{}
	}
	if s.file.Error != nil {
		return &File{Error: s.file.Error}
	}
	s.file.Requires = slices.DeleteFunc(s.file.Requires, func(v Variable) bool { return s.isOptional(v.Name) })
	return new(s.file)
}

// hasWideEncoding reports whether the file declares an encoding in which a character's second byte can be a backslash.
func hasWideEncoding(text []byte) bool {
	for range 2 {
		line, rest, _ := bytes.Cut(text, []byte("\n"))
		text = rest
		if !bytes.HasPrefix(line, []byte("#")) || !bytes.Contains(line, []byte("coding")) {
			continue
		}
		for _, name := range []string{"jis", "932", "gb", "big5", "936", "949", "950", "2022", "johab"} {
			if bytes.Contains(bytes.ToLower(line), []byte(name)) {
				return true
			}
		}
	}
	return false
}
