package python

import (
	"fmt"
	"strings"
)

// token is a piece of code. Comments and line ends inside brackets give none.
type token struct {
	// kind is one of those below, or else the token's only byte, such as '(' or '='.
	kind byte
	// depth counts the brackets around it. The fields of an f-string follow the string, one level deeper.
	depth      uint8
	start, end int32
}

// The kinds of token that are not a single byte.
const (
	identifier      byte = 'a'
	number          byte = '0'
	plainString     byte = '"'
	formattedString byte = 'f'
	walrus          byte = 'w'
	// comparison is any other operator that ends in "=", such as == or +=.
	comparison byte = 'c'
)

// logicalLine is a line that holds code, with the lines that continue it.
type logicalLine struct {
	// start is the offset of its indentation, and first and end are indexes of tokens.
	start, first, end int32
}

// maxNesting is where Python itself gives up on brackets.
const maxNesting = 200

// tokenizer moves through a file once.
type tokenizer struct {
	text   string
	at     int
	tokens []token
	lines  []logicalLine

	// depth counts the open brackets and f-strings.
	depth   int
	tooDeep bool

	// fault says what is wrong at faultAt, or is empty.
	fault   string
	faultAt int
}

func (s *tokenizer) fail(offset int, format string, args ...any) {
	if s.fault == "" && !s.tooDeep {
		s.fault = fmt.Sprintf(format, args...)
		s.faultAt = offset
	}
	s.at = len(s.text)
}

// emit adds the token that ends where the tokenizer is.
func (s *tokenizer) emit(kind byte, start int) {
	s.tokens = append(s.tokens, token{kind: kind, depth: uint8(s.depth), start: int32(start), end: int32(s.at)})
}

// run reads the whole file.
func (s *tokenizer) run() {
	for s.at < len(s.text) {
		line := logicalLine{start: int32(s.at), first: int32(len(s.tokens))}
		for c := s.code(); c != 0 && c != '\n'; c = s.code() {
			if c == ':' {
				s.colon()
			} else {
				s.fail(s.at-1, "%q closes nothing", c)
			}
		}
		line.end = int32(len(s.tokens))
		if line.end > line.first {
			s.lines = append(s.lines, line)
		}
	}
}

// isNamePart marks the bytes of names and numbers.
var isNamePart = func() (table [256]bool) {
	for c := range table {
		table[c] = c == '_' || c >= 0x80 || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
	}
	return table
}()

// code reads up to the next line end, colon or closing bracket that is not inside brackets of its own.
// It returns that byte, or 0 at the end of the file.
func (s *tokenizer) code() byte {
	for s.at < len(s.text) {
		start := s.at
		c := s.text[start]
		if isNamePart[c] {
			s.word()
			continue
		}
		s.at++
		switch c {
		case ' ', '\t', '\f':
		case '\n', ':', ')', ']', '}':
			return c
		case '#':
			comment, _, _ := strings.Cut(s.text[s.at:], "\n")
			s.at += len(comment)
		case '\\':
			if s.peek() == '\n' {
				s.at++
			}
		case '\'', '"':
			s.at = start
			s.stringLiteral(start)
		case '(':
			s.brackets(start, ')')
		case '[':
			s.brackets(start, ']')
		case '{':
			s.brackets(start, '}')
		default:
			if s.peek() == '=' {
				s.at++
				c = comparison
			}
			s.emit(c, start)
		}
	}
	return 0
}

// word reads a name, a number, or a string with a prefix.
func (s *tokenizer) word() {
	text := s.text
	start := s.at
	isNumber := text[start] <= '9'
	end := start + 1
	for end < len(text) && (isNamePart[text[end]] || isNumber && text[end] == '.') {
		end++
	}
	s.at = end
	switch next := s.peek(); {
	case isNumber:
		s.emit(number, start)
	case (next == '"' || next == '\'') && isPrefix(text[start:end]):
		s.stringLiteral(start)
	default:
		s.emit(identifier, start)
	}
}

// colon adds the token that starts with the colon just passed.
func (s *tokenizer) colon() {
	start := s.at - 1
	if s.peek() != '=' {
		s.emit(':', start)
		return
	}
	s.at++
	s.emit(walrus, start)
}

// enter opens a bracket or a replacement field, and reports whether the scan may go on.
func (s *tokenizer) enter() bool {
	s.depth++
	if s.depth > maxNesting {
		s.tooDeep = true
		s.at = len(s.text)
	}
	return !s.tooDeep
}

// brackets reads up to the bracket that closes the one at start.
func (s *tokenizer) brackets(start int, closer byte) {
	s.emit(s.text[start], start)
	for open := s.enter(); open; {
		switch c := s.code(); c {
		case closer:
			open = false
		case ':':
			s.colon()
		case 0:
			s.fail(start, "%q is never closed", s.text[start])
			open = false
		case ')', ']', '}':
			s.fail(start, "%q is closed by %q", s.text[start], c)
			open = false
		}
	}
	s.depth--
	s.emit(closer, s.at-1)
}
