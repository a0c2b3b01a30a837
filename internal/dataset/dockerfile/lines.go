package dockerfile

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// This file cuts a Dockerfile into instructions and words, as Gym's own reader does.

var escapeDirective = regexp.MustCompile(`(?i)^#\s*escape\s*=`)

// isLineBreak reports whether Python's splitlines ends a line at r.
func isLineBreak(r rune) bool {
	return r >= '\n' && r <= '\r' || r >= 0x1c && r <= 0x1e || r == 0x85 || r == 0x2028 || r == 0x2029
}

// usualLines is room for the instructions of most Dockerfiles.
const usualLines = 32

// logicalLines joins continued lines, and drops comments and blank lines. It also reports whether a directive changes the escape character.
func logicalLines(file *source.File) (lines []line, escapes bool) {
	lines = make([]line, 0, min(strings.Count(file.Text, "\n")+1, usualLines))
	var pieces []string
	var start source.Pos
	flush := func() {
		text := syntax.TrimSpace(strings.Join(pieces, ""))
		if text != "" {
			name, arguments := cutWord(text, syntax.IsSpace)
			lines = append(lines, line{strings.ToUpper(name), arguments, start})
		}
		pieces = pieces[:0]
		start.Line = 0
	}
	number := 0
	for physical := range strings.SplitSeq(file.Text, "\n") {
		number++
		for text := range strings.FieldsFuncSeq(physical, isLineBreak) {
			trimmed := syntax.TrimSpace(text)
			if trimmed == "" || trimmed[0] == '#' {
				isLeading := len(lines) == 0 && start.Line == 0
				escapes = escapes || isLeading && escapeDirective.MatchString(trimmed)
				continue
			}
			if start.Line == 0 {
				start = source.Pos{File: file, Line: number, Column: strings.Index(text, trimmed) + 1}
			}
			piece, continued := strings.CutSuffix(strings.TrimRight(text, " \t"), `\`)
			pieces = append(pieces, piece)
			if !continued {
				flush()
			}
		}
	}
	flush()
	return lines, escapes
}

func isBlank(r rune) bool { return r == ' ' || r == '\t' }

// cutWord splits text at its first run of separators.
func cutWord(text string, isSeparator func(rune) bool) (word, rest string) {
	if i := strings.IndexFunc(text, isSeparator); i >= 0 {
		return text[:i], strings.TrimFunc(text[i:], isSeparator)
	}
	return text, ""
}

var heredocWord = regexp.MustCompile(`^<<-?([\pL\pN_]+|"[^"]+"|'[^']+')$`)

// hasHeredoc looks for a word such as <<EOF. To Gym a quote counts only at the start of a word, and a backslash not at all.
func hasHeredoc(command string) bool {
	if !strings.Contains(command, "<<") {
		return false
	}
	var words []string
	for rest := command; rest != ""; {
		var word string
		if quote := rest[:1]; quote == `"` || quote == "'" {
			var closed bool
			_, rest, closed = strings.Cut(rest[1:], quote)
			if !closed {
				words = strings.FieldsFunc(command, syntax.IsSpace)
			}
			rest = strings.TrimLeftFunc(rest, isBlank)
			continue
		}
		word, rest = cutWord(rest, isBlank)
		words = append(words, word)
	}
	return slices.ContainsFunc(words, heredocWord.MatchString)
}

// scanWords calls visit for each byte that no backslash escapes, with the quote that it is inside.
func scanWords(text string, visit func(i int, quote byte)) {
	var quote byte
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && quote != '\'':
			i++
		case c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		default:
			visit(i, quote)
		}
	}
}

// shellWords splits on unquoted blanks, and keeps quotes and escapes in the words.
func shellWords(text string) []string {
	var words []string
	start := 0
	scanWords(text+" ", func(i int, quote byte) {
		if quote == 0 && (i == len(text) || text[i] == ' ' || text[i] == '\t') {
			if i > start {
				words = append(words, text[start:i])
			}
			start = i + 1
		}
	})
	if start < len(text) {
		words = append(words, text[start:])
	}
	return words
}

// CopiesIn reports whether a COPY or ADD line of a Dockerfile takes a file from the top of its context.
func (f *File) CopiesIn(name string) bool {
	if f.Mode != Build {
		return false
	}
	for _, each := range f.lines {
		if each.name != "COPY" && each.name != "ADD" || strings.Contains(each.arguments, "--from=") {
			continue
		}
		words := strings.FieldsFunc(each.arguments, func(r rune) bool { return isBlank(r) || strings.ContainsRune(`[]",`, r) })
		for _, word := range words[:max(len(words)-1, 0)] {
			pattern := path.Clean("/" + word)
			if matched, _ := path.Match(pattern, "/"+name); matched || pattern == "/" {
				return true
			}
		}
	}
	return false
}
