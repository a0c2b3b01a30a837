package syntax

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// This file looks at YAML as text, for what the parser's nodes do not tell.

func checkCharacters(file *source.File) *Error {
	for i, r := range file.Text {
		if r < ' ' && r != '\t' && r != '\n' || r >= 0x7f && r < 0xa0 && r != 0x85 || r == 0xfffe || r == 0xffff {
			return &Error{Pos: file.Cursor().Pos(i), Message: fmt.Sprintf("YAML cannot hold the control character %U", r), Fix: "remove it, or write it as an escape in double quotes"}
		}
	}
	return nil
}

// checkNodeEstimate refuses a file of millions of tiny values before the
// parser spends a gigabyte on it. It parses growing prefixes, each closed so
// that it is valid, and stops at the first that is past the limit by itself.
func checkNodeEstimate(file *source.File) *Error {
	for size := 4 * MaxNodes; size < len(file.Text); size *= 2 {
		prefix := file.Text[:size]
		if separators(prefix) < MaxNodes {
			continue
		}
		cut := max(strings.LastIndexAny(prefix, ",\n"), 0)
		var top yaml.Node
		if yaml.Unmarshal([]byte(prefix[:cut]+closers(prefix[:cut])), &top) == nil && countNodes(&top) > MaxNodes {
			return tooMany(source.Pos{File: file})
		}
	}
	return nil
}

func separators(text string) int {
	count := 0
	for _, separator := range []string{",", "\n", ":", "[", "- "} {
		count += strings.Count(text, separator)
	}
	return count
}

// closers guesses the brackets that text leaves open. A wrong guess only costs the shortcut.
func closers(text string) string {
	var open []byte
	for i := range len(text) {
		switch c := text[i]; {
		case c == '[' || c == '{':
			open = append(open, c+2) // "]" and "}" follow their openers at a distance of two
		case len(open) > 0 && c == open[len(open)-1]:
			open = open[:len(open)-1]
		}
	}
	var closing strings.Builder
	for i := len(open) - 1; i >= 0; i-- {
		closing.WriteByte(open[i])
	}
	return closing.String()
}

func countNodes(n *yaml.Node) int {
	count := 1
	for _, child := range n.Content {
		count += countNodes(child)
	}
	return count
}

func tabError(pos source.Pos) *Error {
	return &Error{Pos: pos, Message: "Gym's YAML parser refuses a tab outside quotes, block text and comments", Fix: "replace the tab with spaces"}
}

// places maps the library's lines and columns to the file's. The library also
// ends a line at NEL, LS and PS, which editors do not, and may point past the end.
type places struct {
	file   *source.File
	starts []source.Pos // of the library's lines; nil if they are the file's
	end    source.Pos
}

func isOtherBreak(r rune) bool { return r == '\u0085' || r == '\u2028' || r == '\u2029' }

func newPlaces(file *source.File) places {
	cursor, p := file.Cursor(), places{file: file}
	if strings.ContainsFunc(file.Text, isOtherBreak) {
		p.starts = append(p.starts, cursor.Pos(0))
		for i, r := range file.Text {
			if r == '\n' || isOtherBreak(r) {
				p.starts = append(p.starts, cursor.Pos(i+utf8.RuneLen(r)))
			}
		}
	}
	p.end = cursor.Pos(len(file.Text))
	return p
}

func (p places) pos(line, column int) source.Pos {
	switch {
	case line < 1:
		return source.Pos{File: p.file}
	case line <= len(p.starts):
		return source.Pos{File: p.file, Line: p.starts[line-1].Line, Column: p.starts[line-1].Column + column - 1}
	case line > p.end.Line:
		return p.end
	}
	return source.Pos{File: p.file, Line: line, Column: column}
}

// correct gives n and everything below it their places in the file.
func (p places) correct(n *yaml.Node) {
	pos := p.pos(n.Line, n.Column)
	n.Line, n.Column = pos.Line, pos.Column
	for _, child := range n.Content {
		p.correct(child)
	}
}

var (
	escapedApostrophe = lazyregexp.New(`^"(?s:[^\\]|\\[^'])*\\'`)
	headerComment     = lazyregexp.New(`^[|>][-+0-9]*#`)
)

// checkText finds what PyYAML refuses and Go's parser lets through: tabs, \' and "|#".
func checkText(file *source.File, top *yaml.Node) *Error {
	text := file.Text
	if !strings.ContainsAny(text, "\t|>") && !strings.Contains(text, `\'`) {
		return nil
	}
	var refused *Error
	cursor := file.Cursor()
	done, tab := 0, -1
	scanTo := func(end int) {
		for ; tab < 0 && done < end; done++ {
			if text[done] == '\t' {
				tab = done
			} else if text[done] == '#' && (done == 0 || text[done-1] == ' ' || text[done-1] == '\n' || text[:done] == source.BOM) {
				done = LineEnd(text, done)
			}
		}
	}
	var visit func(n *yaml.Node)
	visit = func(n *yaml.Node) {
		if style := styleOf(n); style == Quoted || style == BlockText {
			start := SkipProperties(text, cursor.Offset(n.Line, n.Column))
			if style == BlockText {
				scanTo(LineEnd(text, start))
			} else {
				scanTo(start)
			}
			end := ScalarEnd(text, start, style, n.Value)
			done = max(done, end)
			if refused == nil {
				refused = checkScalar(text[start:end], cursor, start)
			}
		}
		for _, child := range n.Content {
			visit(child)
		}
	}
	visit(top)
	scanTo(len(text))
	if tab >= 0 {
		return tabError(cursor.Pos(tab))
	}
	return refused
}

// checkScalar looks at a quoted or block scalar as it is written at start.
func checkScalar(written string, cursor *source.Cursor, start int) *Error {
	if match := headerComment.FindString(written); match != "" {
		return &Error{Pos: cursor.Pos(start + len(match) - 1), Message: `Gym's YAML parser needs a space between "|" or ">" and a comment`, Fix: `add a space before "#"`}
	}
	if strings.Contains(written, `\'`) {
		if match := escapedApostrophe.FindString(written); match != "" {
			return &Error{Pos: cursor.Pos(start + len(match) - 2), Message: `Gym's YAML parser refuses the escape \' in double quotes`, Fix: "remove the backslash, or double it to keep it"}
		}
	}
	return nil
}

// LineEnd returns the offset of the end of the line that holds offset.
func LineEnd(text string, offset int) int {
	if i := strings.IndexByte(text[offset:], '\n'); i >= 0 {
		return offset + i
	}
	return len(text)
}

// SkipProperties moves from the start of a node past its anchor and tag.
func SkipProperties(text string, offset int) int {
	for offset < len(text) && (text[offset] == '&' || text[offset] == '!') {
		for offset < len(text) && !isBlank(text[offset]) {
			offset++
		}
		offset = SkipBlanks(text, offset)
	}
	return offset
}

// SkipBlanks moves past white space and comments.
func SkipBlanks(text string, offset int) int {
	for offset < len(text) && (isBlank(text[offset]) || text[offset] == '#') {
		if text[offset] == '#' {
			offset = LineEnd(text, offset)
		} else {
			offset++
		}
	}
	return offset
}

func isBlank(c byte) bool { return c == ' ' || c == '\t' || c == '\n' }

// ScalarEnd returns the offset just past the scalar that starts at start and reads as value.
func ScalarEnd(text string, start int, style Style, value string) int {
	if start >= len(text) {
		return len(text)
	}
	if style == Quoted {
		return quotedEnd(text, start)
	}
	if style == BlockText {
		start = LineEnd(text, start)
	}
	// Folding changes only white space, so the value's other bytes mark its extent.
	end := start
	for i := range len(value) {
		if !isBlank(value[i]) {
			for end < len(text) && isBlank(text[end]) {
				end++
			}
			end = min(end+1, len(text))
		}
	}
	if style != BlockText {
		return end
	}
	// Trailing lines that hold only a tab are still the block's text.
	for range strings.Count(value[len(strings.TrimRight(value, " \t\n")):], "\t") {
		end += strings.IndexByte(text[end:], '\t') + 1
	}
	return LineEnd(text, end)
}

func quotedEnd(text string, start int) int {
	quote := text[start]
	for i := start + 1; i < len(text); i++ {
		switch {
		case quote == '"' && text[i] == '\\', quote == '\'' && strings.HasPrefix(text[i:], "''"):
			i++
		case text[i] == quote:
			return i + 1
		}
	}
	return len(text)
}
