// Package source holds the text files that findings point into.
package source

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/gym-prepare/gym/internal/lazyregexp"
)

// MaxSize bounds every file that is parsed rather than streamed.
const MaxSize = 4 << 20

// BOM is the byte-order mark that some editors put before UTF-8.
const BOM = "\uFEFF"

// Why a file cannot be read as text.
var (
	ErrTooLarge   = errors.New("is larger than the limit of 4 MiB")
	ErrNotRegular = errors.New("is not a regular file")
	ErrLFSPointer = errors.New("is a Git LFS pointer, not the file itself")
	ErrNotText    = errors.New("is not UTF-8 text")
)

// File is a text file, decoded as Gym decodes it.
type File struct {
	Name string // as findings show it
	Text string
	// Deployment marks a file that the operator wrote, not the task's author.
	Deployment bool
	// Foreign marks a Deployment file that no --config leads to, and that may have come with the dataset.
	Foreign bool

	quotable bool
	private  map[int]bool
	index    sync.Once
	starts   []int
}

// IsUsers reports whether the user has named the file, so that it may reach outside a task.
func (f *File) IsUsers() bool { return f.Deployment && !f.Foreign }

// Pos is a place in a file. Line and Column count from 1; 0 means unknown.
type Pos struct {
	File         *File
	Line, Column int
}

// In returns the position of a whole file.
func In(name string) Pos { return Pos{File: &File{Name: name}} }

// String returns file:line, or as much of it as is known.
func (p Pos) String() string {
	switch {
	case p.File == nil:
		return ""
	case p.Line == 0:
		return p.File.Name
	}
	return fmt.Sprintf("%s:%d", p.File.Name, p.Line)
}

// Decode checks that raw is UTF-8 and turns CRLF and CR into LF, as Python
// does on reading. A BOM stays: each format has its own rule for one.
func Decode[T string | []byte](name string, raw T) (*File, error) {
	text := string(raw)
	if !utf8.ValidString(text) || strings.IndexByte(text, 0) >= 0 {
		return nil, ErrNotText
	}
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	return &File{Name: name, Text: text}, nil
}

// Read decodes the regular file at path.
func Read(path, name string) (*File, error) {
	// Stat first: opening a pipe would block.
	info, err := os.Stat(path)
	if err != nil {
		return nil, Cause(err)
	}
	if !info.Mode().IsRegular() {
		return nil, ErrNotRegular
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, Cause(err)
	}
	defer file.Close()
	raw, err := io.ReadAll(io.LimitReader(file, MaxSize+1))
	if err != nil {
		return nil, Cause(err)
	}
	if len(raw) > MaxSize {
		return nil, ErrTooLarge
	}
	return Decode(name, raw)
}

// Cause rewords an operating system's error so that it can follow a file's name: "cannot be read: ...".
func Cause(err error) error {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot be read: %w", err)
}

// AllowQuotes lets reports show the file's lines, except those given to
// KeepPrivate. Files start private, so a new format cannot leak by default.
func (f *File) AllowQuotes() { f.quotable = true }

// KeepPrivate withholds one line from reports.
func (f *File) KeepPrivate(line int) {
	if f.private == nil {
		f.private = map[int]bool{}
	}
	f.private[line] = true
}

// assignsSecret catches a credential under a key that we do not know, such as a misspelt "environment".
var assignsSecret = lazyregexp.New(`(?i)(key|token|secret|password|credential)\w*["']?\s*[:=]\s*["']?[^\s$"'\[{]|://[^/\s]+:[^/\s]+@`)

// maxQuote keeps minified files off the screen and out of memory.
const maxQuote = 400

// Quote returns a line if a report may show it, else "".
func (f *File) Quote(line int) string {
	if !f.quotable || f.private[line] {
		return ""
	}
	text := f.Line(line)
	if len(text) > maxQuote || strings.ContainsAny(text, ":=") && assignsSecret.MatchString(text) {
		return ""
	}
	return strings.Clone(strings.TrimPrefix(text, BOM))
}

// Line returns a line without its end, or "" if there is none.
func (f *File) Line(line int) string {
	starts := f.lineStarts()
	if line < 1 || line > len(starts) {
		return ""
	}
	if line == len(starts) {
		return f.Text[starts[line-1]:]
	}
	return f.Text[starts[line-1] : starts[line]-1]
}

func (f *File) lineStarts() []int {
	f.index.Do(func() {
		f.starts = append(make([]int, 0, strings.Count(f.Text, "\n")+1), 0)
		end := 0
		for line := range strings.Lines(f.Text) {
			if end += len(line); strings.HasSuffix(line, "\n") {
				f.starts = append(f.starts, end)
			}
		}
	})
	return f.starts
}

// misplacedSpace is a no-break space in a line's indentation or beside a separator, as text pasted from a web page has.
var misplacedSpace = lazyregexp.New(`^[ -]*\x{a0}|[:=]\x{a0}|\x{a0}=`)

// MisplacedSpace returns the first line that has a no-break space where a plain one belongs, or 0.
func (f *File) MisplacedSpace() int {
	number := 0
	for line := range strings.Lines(f.Text) {
		number++
		if setting, _, _ := strings.Cut(line, "#"); misplacedSpace.MatchString(setting) {
			return number
		}
	}
	return 0
}

// InvisibleCause returns a remark to add to a fault at p if its line, or one
// next to it, has a character that looks right and is not. Otherwise it returns "".
func (p Pos) InvisibleCause() string {
	if p.File == nil {
		return ""
	}
	for line := p.Line - 1; p.Line > 0 && line <= p.Line+1; line++ {
		if text := p.File.Line(line); len(text) <= maxQuote && strings.Contains(text, "\u00a0") && misplacedSpace.MatchString(text) {
			return fmt.Sprintf("; line %d has a no-break space, which must be a plain one", line)
		}
	}
	return ""
}
