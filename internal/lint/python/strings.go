package python

import "strings"

// quotes describes the string being read.
type quotes struct {
	start  int
	quote  byte
	triple bool
	raw    bool
	// formatted is set for an f-string or a t-string.
	formatted bool
}

// isPrefix reports whether a name before a quote belongs to the string.
func isPrefix(word string) bool { return len(word) <= 2 && strings.Trim(word, "bfrtuBFRTU") == "" }

// stringLiteral reads the string that starts at start, once its prefix has been passed.
func (s *tokenizer) stringLiteral(start int) {
	prefix := s.text[start:s.at]
	q := quotes{start: s.at, quote: s.text[s.at]}
	kind := plainString
	if prefix != "" && strings.ContainsAny(prefix, "ftFT") {
		kind = formattedString
		q.formatted = true
		q.raw = strings.ContainsAny(prefix, "rR")
	}
	s.at++
	if s.repeats(q.quote) {
		q.triple = true
		s.at += 2
	}
	index := len(s.tokens)
	s.emit(kind, start)
	s.stringBody(q)
	s.tokens[index].end = int32(s.at)
}

// repeats reports whether the next two bytes are both c.
func (s *tokenizer) repeats(c byte) bool {
	return s.at+1 < len(s.text) && s.text[s.at] == c && s.text[s.at+1] == c
}

func (s *tokenizer) peek() byte {
	if s.at < len(s.text) {
		return s.text[s.at]
	}
	return 0
}

var specialInString = [256]bool{'\n': true, '\\': true, '\'': true, '"': true, '{': true}

func (s *tokenizer) stringBody(q quotes) {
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
func (s *tokenizer) escape(q quotes) {
	switch {
	case s.at == len(s.text):
	case q.formatted && s.peek() == '{':
		// A backslash does not escape a replacement field.
	case q.formatted && !q.raw && strings.HasPrefix(s.text[s.at:], "N{"):
		s.at += 2
	default:
		s.at++
	}
}

// field moves past the replacement field of an f-string that opens at start.
func (s *tokenizer) field(start int, q quotes) {
	for open := s.enter(); open; {
		s.emit('{', start)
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
	s.depth--
}

// formatSpec moves past the text between a field's colon and its end, which may hold further fields.
func (s *tokenizer) formatSpec(start int, q quotes) {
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
