package template

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax"
)

// This file reads and writes JSON as Python does, since a row's values become a task's bytes.
// Go's own package loses the order of keys and half of a surrogate pair, and refuses NaN.

const (
	// maxDepth is well within what Python's parser can nest.
	maxDepth = 500
	// maxDigits is the longest integer that Python reads.
	maxDigits = 4300
)

type kind uint8

const (
	literal kind = iota
	text
	list
	object
)

// value is a JSON value.
type value struct {
	kind kind
	// text is a literal as Python prints it, or a string's characters.
	// Half of a surrogate pair is in the three bytes that UTF-8 would give it.
	text string
	// members are the elements of a list, which have no keys, or those of an object.
	members []member
}

type member struct {
	key string
	value
}

func (v value) get(key string) (value, bool) {
	for _, m := range v.members {
		if m.key == key {
			return m.value, true
		}
	}
	return value{}, false
}

var (
	errNotJSON = errors.New("is not valid JSON; write one whole object on each line, with double quotes and no trailing comma")
	errTooDeep = fmt.Errorf("nests more than %d deep; flatten it", maxDepth)
	errTooLong = fmt.Errorf("has an integer of more than %d digits, which Python refuses; quote it", maxDigits)
)

// parser holds the text that is still to be read.
type parser struct{ rest string }

func parseJSON(line string) (value, error) {
	p := parser{line}
	parsed, err := p.value(0)
	if p.skipSpace(); err == nil && p.rest != "" {
		err = errNotJSON
	}
	return parsed, err
}

func (p *parser) skipSpace() { p.rest = strings.TrimLeft(p.rest, " \t\r\n") }

// take passes over a token if it comes next.
func (p *parser) take(token string) (found bool) {
	p.skipSpace()
	p.rest, found = strings.CutPrefix(p.rest, token)
	return found
}

func (p *parser) value(depth int) (value, error) {
	switch {
	case depth > maxDepth:
		return value{}, errTooDeep
	case p.take(`"`):
		characters, err := p.characters()
		return value{kind: text, text: characters}, err
	case p.take("["):
		return p.container(list, "]", depth)
	case p.take("{"):
		return p.container(object, "}", depth)
	}
	for _, word := range []string{"null", "true", "false", "NaN", "Infinity", "-Infinity"} {
		if p.take(word) {
			return value{text: word}, nil
		}
	}
	return p.number()
}

func (p *parser) container(of kind, closer string, depth int) (value, error) {
	parsed := value{kind: of}
	places := map[string]int{}
	for !p.take(closer) {
		if len(parsed.members) > 0 && !p.take(",") {
			return parsed, errNotJSON
		}
		var next member
		var err error
		if of == object {
			if !p.take(`"`) {
				return parsed, errNotJSON
			}
			if next.key, err = p.characters(); err != nil || !p.take(":") {
				return parsed, errNotJSON
			}
		}
		if next.value, err = p.value(depth + 1); err != nil {
			return parsed, err
		}
		if place, repeated := places[next.key]; repeated {
			parsed.members[place] = next
			continue
		}
		if of == object {
			places[next.key] = len(parsed.members)
		}
		parsed.members = append(parsed.members, next)
	}
	return parsed, nil
}

var number = lazyregexp.New(`^-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?`)

func (p *parser) number() (value, error) {
	written := number.FindString(p.rest)
	p.rest = p.rest[len(written):]
	switch {
	case written == "":
		return value{}, errNotJSON
	case written == "-0":
		return value{text: "0"}, nil
	case strings.ContainsAny(written, ".eE"):
		float, _ := strconv.ParseFloat(written, 64) // out of range gives infinity, as in Python
		if math.IsInf(float, 0) {
			return value{text: strings.Replace(syntax.FormatFloat(float), "inf", "Infinity", 1)}, nil
		}
		return value{text: syntax.FormatFloat(float)}, nil
	case len(strings.TrimPrefix(written, "-")) > maxDigits:
		return value{}, errTooLong
	}
	return value{text: written}, nil
}

// The letters that follow a backslash, and what they stand for. Python reads the last, but never writes it.
const (
	escapeLetters = `"\bfnrt/`
	escaped       = "\"\\\b\f\n\r\t/"
)

// characters reads the rest of a string, and its closing quote.
func (p *parser) characters() (string, error) {
	var read []byte
	for {
		end := strings.IndexFunc(p.rest, func(r rune) bool { return r == '"' || r == '\\' || r < ' ' })
		if end < 0 || p.rest[end] < ' ' {
			return "", errNotJSON
		}
		read, p.rest = append(read, p.rest[:end]...), p.rest[end:]
		if p.rest[0] == '"' {
			p.rest = p.rest[1:]
			return string(read), nil
		}
		if unit, ok := codeUnit(p.rest); ok {
			read = p.appendUnit(read, unit)
		} else if len(p.rest) > 1 && strings.Contains(escapeLetters, p.rest[1:2]) {
			read, p.rest = append(read, escaped[strings.IndexByte(escapeLetters, p.rest[1])]), p.rest[2:]
		} else {
			return "", errNotJSON
		}
	}
}

const unitLength = len(`\u0000`)

// codeUnit reads an escape of the form \u0000 at the start of a text.
func codeUnit(from string) (rune, bool) {
	if len(from) < unitLength || !strings.HasPrefix(from, `\u`) {
		return 0, false
	}
	unit, err := strconv.ParseUint(from[2:unitLength], 16, 16)
	return rune(unit), err == nil
}

// appendUnit passes over the escape of a code unit, and over a second one that completes it.
func (p *parser) appendUnit(read []byte, unit rune) []byte {
	p.rest = p.rest[unitLength:]
	if !utf16.IsSurrogate(unit) {
		return utf8.AppendRune(read, unit)
	}
	second, _ := codeUnit(p.rest)
	if whole := utf16.DecodeRune(unit, second); whole != utf8.RuneError {
		p.rest = p.rest[unitLength:]
		return utf8.AppendRune(read, whole)
	}
	return append(read, 0xed, 0x80|byte(unit>>6)&0x3f, 0x80|byte(unit)&0x3f)
}

// appendJSON appends Python's json.dumps(v, sort_keys=sorted).
func (v value) appendJSON(out []byte, sorted bool) []byte {
	brackets, members := "[]", v.members
	switch v.kind {
	case literal:
		return append(out, v.text...)
	case text:
		return appendQuoted(out, v.text)
	case object:
		brackets = "{}"
		if sorted {
			members = slices.SortedFunc(slices.Values(members), func(a, b member) int { return strings.Compare(a.key, b.key) })
		}
	}
	out = append(out, brackets[0])
	for i, m := range members {
		if i > 0 {
			out = append(out, ", "...)
		}
		if v.kind == object {
			out = append(appendQuoted(out, m.key), ": "...)
		}
		out = m.appendJSON(out, sorted)
	}
	return append(out, brackets[1])
}

func appendQuoted(out []byte, characters string) []byte {
	out = append(out, '"')
	for characters != "" {
		r, size := utf8.DecodeRuneInString(characters)
		if r == utf8.RuneError && size == 1 { // half of a surrogate pair
			r, size = 0xd000|rune(characters[1]&0x3f)<<6|rune(characters[2]&0x3f), 3
		}
		characters = characters[size:]
		switch {
		case r >= ' ' && r <= '~' && r != '"' && r != '\\':
			out = append(out, byte(r))
		case r < utf8.RuneSelf && strings.ContainsRune(escaped, r):
			out = append(out, '\\', escapeLetters[strings.IndexRune(escaped, r)])
		case r > 0xffff:
			high, low := utf16.EncodeRune(r)
			out = fmt.Appendf(out, `\u%04x\u%04x`, high, low)
		default:
			out = fmt.Appendf(out, `\u%04x`, r)
		}
	}
	return append(out, '"')
}
