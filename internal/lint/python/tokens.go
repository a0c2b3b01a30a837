package python

import (
	"bytes"
	"fmt"
)

// maxNesting is where Python itself gives up on brackets.
const maxNesting = 200

// scanner moves through a file once.
type scanner struct {
	text []byte
	at   int
	file File

	// nesting counts the open brackets and f-strings.
	nesting int
	tooDeep bool

	// blocks are the indented blocks around the current statement.
	blocks []block
	// guards are those of the current statement.
	guards guards
	// skips is set once the file has called importorskip or skip.
	skips bool
	// mentions counts how often the statements that require a variable name it.
	mentions map[string]int

	// line is the number of the line that starts at lineStart, and has been counted up to counted.
	line, lineStart, counted int
}

// special marks the bytes at which code needs a closer look.
var special = [256]bool{
	'\n': true, '#': true, '\\': true, '\'': true, '"': true, ':': true, ';': true,
	'(': true, ')': true, '[': true, ']': true, '{': true, '}': true,
}

func (s *scanner) stopped() bool { return s.file.Error != nil || s.tooDeep }

func (s *scanner) fail(offset int, format string, args ...any) {
	if !s.stopped() {
		s.file.Error = &SyntaxError{Pos: s.position(offset), Message: fmt.Sprintf(format, args...)}
	}
	s.at = len(s.text)
}

// position takes linear time over all calls, as only an error asks for an earlier offset than the last.
func (s *scanner) position(offset int) Pos {
	if offset < s.counted {
		s.line = 1
		s.lineStart = 0
		s.counted = 0
	}
	passed := s.text[s.counted:offset]
	if last := bytes.LastIndexByte(passed, '\n'); last >= 0 {
		s.line += bytes.Count(passed, []byte("\n"))
		s.lineStart = s.counted + last + 1
	}
	s.counted = offset
	return Pos{Line: int32(s.line), Column: int32(offset - s.lineStart + 1)}
}

// code moves past strings, comments and whole brackets to the next line end,
// colon, semicolon or closing bracket. It returns that byte, or 0 at the end of the file.
func (s *scanner) code() byte {
	text := s.text
	for {
		i := s.at
		for i < len(text) && !special[text[i]] {
			i++
		}
		if i >= len(text) {
			s.at = len(text)
			return 0
		}
		s.at = i + 1
		switch c := text[i]; c {
		case '#':
			s.skipComment()
		case '\\':
			if s.at < len(text) && text[s.at] == '\n' {
				s.at++
			}
		case '\'', '"':
			s.stringLiteral(i)
		case '(':
			s.noteCall(i)
			s.brackets(i, ')')
		case '[':
			s.brackets(i, ']')
			s.noteSubscript(i)
		case '{':
			s.brackets(i, '}')
		default:
			return c
		}
	}
}

func (s *scanner) skipComment() {
	length := bytes.IndexByte(s.text[s.at:], '\n')
	if length < 0 {
		length = len(s.text) - s.at
	}
	s.at += length
}

// enter opens a bracket or a replacement field, and reports whether the scan may go on.
func (s *scanner) enter() bool {
	s.nesting++
	if s.nesting > maxNesting {
		s.tooDeep = true
		s.at = len(s.text)
	}
	return !s.tooDeep
}

// brackets moves past the bracket that closes the one at start.
func (s *scanner) brackets(start int, closer byte) {
	for open := s.enter(); open; {
		switch c := s.code(); c {
		case closer:
			open = false
		case 0:
			s.fail(start, "%q is never closed", s.text[start])
			open = false
		case ')', ']', '}':
			s.fail(start, "%q is closed by %q", s.text[start], c)
			open = false
		}
	}
	s.nesting--
}

// quotes describes the string being read.
type quotes struct {
	start  int
	quote  byte
	triple bool
	raw    bool
	// formatted is set for an f-string or a t-string.
	formatted bool
}

func isNamePart(c byte) bool {
	return c == '_' || c >= 0x80 || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

// stringLiteral moves past the string whose opening quote is at start.
func (s *scanner) stringLiteral(start int) {
	q := quotes{start: start, quote: s.text[start]}
	prefix := start
	for prefix > 0 && start-prefix < 3 && isNamePart(s.text[prefix-1]) {
		prefix--
	}
	if prefix < start {
		switch string(bytes.ToLower(s.text[prefix:start])) {
		case "f", "t":
			q.formatted = true
		case "rf", "fr", "rt", "tr":
			q.formatted = true
			q.raw = true
		}
	}
	if s.repeats(q.quote) {
		q.triple = true
		s.at += 2
	}
	s.stringBody(q)
}

// repeats reports whether the next two bytes are both c.
func (s *scanner) repeats(c byte) bool {
	return s.at+1 < len(s.text) && s.text[s.at] == c && s.text[s.at+1] == c
}

func (s *scanner) peek() byte {
	if s.at < len(s.text) {
		return s.text[s.at]
	}
	return 0
}

var specialInString = [256]bool{'\n': true, '\\': true, '\'': true, '"': true, '{': true}

func (s *scanner) stringBody(q quotes) {
	text := s.text
	for {
		i := s.at
		for i < len(text) && !specialInString[text[i]] {
			i++
		}
		if i >= len(text) || text[i] == '\n' && !q.triple {
			s.fail(q.start, "the string is never closed")
			return
		}
		s.at = i + 1
		switch c := text[i]; {
		case c == '\\':
			s.escape(q)
		case c == q.quote && !q.triple:
			return
		case c == q.quote && s.repeats(c):
			s.at += 2
			return
		case c == '{' && q.formatted && s.peek() == '{':
			s.at++
		case c == '{' && q.formatted:
			s.field(i, q)
		}
	}
}

// escape moves past what follows a backslash in a string.
func (s *scanner) escape(q quotes) {
	switch {
	case s.at == len(s.text):
	case q.formatted && s.peek() == '{':
		// A backslash does not escape a replacement field.
	case q.formatted && !q.raw && bytes.HasPrefix(s.text[s.at:], []byte("N{")):
		s.at += 2
	default:
		s.at++
	}
}

// field moves past the replacement field of an f-string that opens at start.
func (s *scanner) field(start int, q quotes) {
	for open := s.enter(); open; {
		switch s.code() {
		case '}':
			open = false
		case ':':
			s.formatSpec(start, q)
			open = false
		case 0, ')', ']':
			s.fail(start, "'{' in the f-string is never closed")
			open = false
		}
	}
	s.nesting--
}

// formatSpec moves past the text between a field's colon and its end, which may hold further fields.
func (s *scanner) formatSpec(start int, q quotes) {
	for s.at < len(s.text) {
		c := s.text[s.at]
		s.at++
		switch {
		case c == '}':
			return
		case c == '{':
			s.field(s.at-1, q)
		case c == '\\' && s.peek() != '{' && s.peek() != '}':
			s.at = min(s.at+1, len(s.text))
		case c == q.quote && (!q.triple || s.repeats(c)):
			s.at = len(s.text)
		}
	}
	s.fail(start, "'{' in the f-string is never closed")
}
