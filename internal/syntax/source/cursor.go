package source

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Cursor converts between byte offsets and positions, whose columns count
// characters. It resumes from its last answer, so that visiting a long line
// from left to right costs one pass.
type Cursor struct {
	file   *File
	at     Pos
	offset int
}

// Cursor returns a cursor over f.
func (f *File) Cursor() *Cursor { return &Cursor{file: f} }

func (c *Cursor) rewind(line int) {
	c.at, c.offset = Pos{c.file, line, 1}, c.file.lineStarts()[line-1]
	if line == 1 && strings.HasPrefix(c.file.Text, BOM) {
		c.offset = len(BOM)
	}
}

func (c *Cursor) advance() {
	_, size := utf8.DecodeRuneInString(c.file.Text[c.offset:])
	c.offset += size
	c.at.Column++
}

// Pos returns the position of a byte offset.
func (c *Cursor) Pos(offset int) Pos {
	offset = min(offset, len(c.file.Text))
	line, _ := slices.BinarySearch(c.file.lineStarts(), offset+1)
	if line != c.at.Line || offset < c.offset {
		c.rewind(line)
	}
	for c.offset < offset {
		c.advance()
	}
	return c.at
}

// Offset returns the byte offset of a line and column.
func (c *Cursor) Offset(line, column int) int {
	if line < 1 || line > len(c.file.lineStarts()) {
		return len(c.file.Text)
	}
	if line != c.at.Line || column < c.at.Column {
		c.rewind(line)
	}
	for c.at.Column < column && c.offset < len(c.file.Text) && c.file.Text[c.offset] != '\n' {
		c.advance()
	}
	return c.offset
}
