package jinja

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax"
)

type tokenKind int

const (
	endOfFile tokenKind = iota
	textToken
	nameToken
	stringToken
	integerToken
	floatToken
	// A symbolToken is an operator, a bracket, or the start or end of a tag.
	symbolToken
)

type token struct {
	kind tokenKind
	text string
	line int
}

func (t token) String() string {
	switch t.kind {
	case endOfFile:
		return "the end of the file"
	case stringToken:
		return "a string"
	}
	return strconv.Quote(t.text)
}

// blank is the class of characters that Python takes for white space.
const blank = `[\s\v\x1c-\x1f\x85\pZ]`

var (
	tagStart = lazyregexp.New(`\{[{%#][-+]?`)
	rawStart = lazyregexp.New(`^` + blank + `*raw` + blank + `*(-%\}` + blank + `*|%\})`)
	rawEnd   = lazyregexp.New(`\{%([-+]?)` + blank + `*endraw` + blank + `*(\+%\}|-%\}` + blank + `*|%\})`)

	floatPattern   = lazyregexp.New(`(?i)^\d+(_\d+)*((\.\d+(_\d+)*)?e[-+]?\d+(_\d+)*|\.\d+(_\d+)*)`)
	integerPattern = lazyregexp.New(`(?i)^(0b(_?[01])+|0o(_?[0-7])+|0x(_?[\da-f])+|[1-9](_?\d)*|0(_?0)*)`)
	namePattern    = lazyregexp.New(`^\w+`)
	stringPattern  = lazyregexp.New(`(?s)^('([^'\\]|\\.)*'|"([^"\\]|\\.)*")`)
	symbolPattern  = lazyregexp.New(`^(//|\*\*|[=!<>]=|[-+/*%~\[\](){}<>=.:|,;])`)
)

// lexer cuts a template into text and the tokens of its tags.
type lexer struct {
	rest   string
	line   int
	tokens []token
}

func lex(text string) []token {
	l := &lexer{rest: strings.TrimSuffix(text, "\n"), line: 1}
	for l.rest != "" {
		l.textAndTag()
	}
	l.emit(endOfFile, "")
	return l.tokens
}

func (l *lexer) emit(kind tokenKind, text string) {
	if len(l.tokens) >= maxTokens {
		stop(Unsupported, l.line, "it has more than %d tokens", maxTokens)
	}
	l.tokens = append(l.tokens, token{kind, text, l.line})
}

func (l *lexer) skip(length int) {
	l.line += strings.Count(l.rest[:length], "\n")
	l.rest = l.rest[length:]
}

func (l *lexer) skipBlanks() { l.skip(len(l.rest) - len(strings.TrimLeftFunc(l.rest, syntax.IsSpace))) }

// text emits the text before a tag. A "-" at the tag's start removes the blanks before it.
func (l *lexer) text(length int, trim bool) {
	text := l.rest[:length]
	if trim {
		text = strings.TrimRightFunc(text, syntax.IsSpace)
	}
	if text != "" {
		l.emit(textToken, text)
	}
	l.skip(length)
}

func (l *lexer) textAndTag() {
	at := tagStart.Compiled().FindStringIndex(l.rest)
	if at == nil {
		l.text(len(l.rest), false)
		return
	}
	opener := l.rest[at[0]:at[1]]
	l.text(at[0], strings.HasSuffix(opener, "-"))
	l.skip(len(opener))
	switch {
	case opener[1] == '#':
		l.comment()
	case opener[1] == '{':
		l.tag("{{", "}}")
	case rawStart.MatchString(l.rest):
		l.raw()
	default:
		l.tag("{%", "%}")
	}
}

func (l *lexer) comment() {
	comment, _, closed := strings.Cut(l.rest, "#}")
	switch {
	case l.rest == "": // Jinja2 overlooks an opening at the very end
	case !closed:
		stop(Invalid, l.line, `"{#" starts a comment that no "#}" ends`)
	default:
		l.skip(len(comment) + len("#}"))
		if strings.HasSuffix(comment, "-") {
			l.skipBlanks()
		}
	}
}

func (l *lexer) raw() {
	line := l.line
	l.skip(len(rawStart.FindString(l.rest)))
	at := rawEnd.Compiled().FindStringSubmatchIndex(l.rest)
	switch {
	case l.rest == "": // Jinja2 overlooks an opening at the very end
	case at == nil:
		stop(Invalid, line, "raw has no endraw")
	default:
		l.text(at[0], l.rest[at[2]:at[3]] == "-")
		l.skip(at[1] - at[0])
	}
}

func (l *lexer) tag(opener, closer string) {
	l.emit(symbolToken, opener)
	openBrackets := 0
	for l.skipBlanks(); l.rest != ""; l.skipBlanks() {
		if openBrackets == 0 && l.closeTag(closer) {
			return
		}
		switch l.rest[0] {
		case '(', '[', '{':
			openBrackets++
		case ')', ']', '}':
			openBrackets--
		}
		if openBrackets < 0 {
			stop(Invalid, l.line, "%q closes nothing; the tag must end with %q", l.rest[:1], closer)
		}
		l.token()
	}
}

func (l *lexer) closeTag(closer string) bool {
	signs := []string{"", "-"}
	if closer == "%}" {
		signs = append(signs, "+")
	}
	for _, sign := range signs {
		if strings.HasPrefix(l.rest, sign+closer) {
			l.emit(symbolToken, closer)
			l.skip(len(sign + closer))
			if sign == "-" {
				l.skipBlanks()
			}
			return true
		}
	}
	return false
}

func (l *lexer) token() {
	// In pairs.0.1 the numbers are two subscripts.
	afterDot := l.tokens[len(l.tokens)-1].is(".")
	if !afterDot && l.match(floatToken, floatPattern) {
		return
	}
	if l.match(integerToken, integerPattern) || l.match(nameToken, namePattern) || l.match(symbolToken, symbolPattern) {
		return
	}
	if quoted := stringPattern.FindString(l.rest); quoted != "" {
		l.emit(stringToken, l.unescape(quoted[1:len(quoted)-1]))
		l.skip(len(quoted))
		return
	}
	r, _ := utf8.DecodeRuneInString(l.rest)
	switch {
	case r == '"' || r == '\'':
		stop(Invalid, l.line, "a quote is not closed")
	case unicode.In(r, unicode.L, unicode.M, unicode.N, unicode.Pc, unicode.Other_ID_Start, unicode.Other_ID_Continue):
		stop(Unsupported, l.line, "it has a name that is not ASCII")
	case unicode.In(r, unicode.Pi, unicode.Pf):
		stop(Invalid, l.line, "%c is a curly quote, where a straight one is needed", r)
	}
	stop(Invalid, l.line, "a tag cannot hold %q", r)
}

func (l *lexer) match(kind tokenKind, pattern lazyregexp.Regexp) bool {
	text := pattern.FindString(l.rest)
	if text != "" {
		l.emit(kind, text)
		l.skip(len(text))
	}
	return text != ""
}

var escape = lazyregexp.New(`(?s)\\([0-7]{1,3}|x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|.)`)

// unescape reads the backslashes of a string as Python does.
func (l *lexer) unescape(text string) string {
	return escape.Compiled().ReplaceAllStringFunc(text, func(written string) string {
		letter := written[1]
		switch simple := strings.IndexByte(`\'"abfnrtv`, letter); {
		case simple >= 0:
			return "\\'\"\a\b\f\n\r\t\v"[simple : simple+1]
		case letter == '\n':
			return ""
		case letter >= '0' && letter <= '7':
			return l.character(written[1:], 8)
		case letter == 'N' || letter >= utf8.RuneSelf:
			stop(Unsupported, l.line, "it has the escape %s", written)
		case letter != 'x' && letter != 'u' && letter != 'U':
			return written
		case len(written) == 2:
			stop(Invalid, l.line, "%s in a string lacks its hexadecimal digits; double a backslash to keep it", written)
		}
		return l.character(written[2:], 16)
	})
}

func (l *lexer) character(digits string, base int) string {
	code, err := strconv.ParseInt(digits, base, 32)
	if err != nil || !utf8.ValidRune(rune(code)) {
		stop(Unsupported, l.line, "it has an escape that is no character")
	}
	return string(rune(code))
}
