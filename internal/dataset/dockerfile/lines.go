package dockerfile

import (
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// This file cuts a Dockerfile into instructions and words, as Gym's own reader does.

var escapeDirective = lazyregexp.New(`(?i)^#\s*escape\s*=`)

// otherLineBreaks are the characters besides LF at which Python's splitlines ends a line.
const otherLineBreaks = "\v\f\r\x1c\x1d\x1e\u0085\u2028\u2029"

// isPlain reports whether a text has only printable ASCII, tabs and LF.
func isPlain(text string) bool {
	for i := range len(text) {
		if c := text[i]; c > '~' || c < ' ' && c != '\n' && c != '\t' {
			return false
		}
	}
	return true
}

// usualLines is room for the instructions of most Dockerfiles.
const usualLines = 32

// joiner joins continued lines, and drops comments and blank lines.
type joiner struct {
	lines []line
	// escapes is set if a directive changes the escape character.
	escapes bool
	// pieces holds the instruction that has begun at start.
	pieces []string
	start  source.Pos
}

// logicalLines returns the instructions of a file, and whether a directive changes the escape character.
func logicalLines(file *source.File, plain bool) (lines []line, escapes bool) {
	j := joiner{lines: make([]line, 0, min(strings.Count(file.Text, "\n")+1, usualLines))}
	pos := source.Pos{File: file}
	for physical := range strings.SplitSeq(file.Text, "\n") {
		pos.Line++
		if plain {
			j.add(physical, pos)
			continue
		}
		for text := range strings.FieldsFuncSeq(physical, func(r rune) bool { return strings.ContainsRune(otherLineBreaks, r) }) {
			j.add(text, pos)
		}
	}
	j.endInstruction()
	return j.lines, j.escapes
}

func (j *joiner) add(text string, pos source.Pos) {
	trimmed := syntax.TrimSpace(text)
	if trimmed == "" || trimmed[0] == '#' {
		isLeading := len(j.lines) == 0 && len(j.pieces) == 0
		j.escapes = j.escapes || isLeading && escapeDirective.MatchString(trimmed)
		return
	}
	if len(j.pieces) == 0 {
		j.start = pos
		j.start.Column = strings.Index(text, trimmed) + 1
	}
	piece, continued := strings.CutSuffix(strings.TrimRight(text, " \t"), `\`)
	j.pieces = append(j.pieces, piece)
	if !continued {
		j.endInstruction()
	}
}

func (j *joiner) endInstruction() {
	if text := syntax.TrimSpace(strings.Join(j.pieces, "")); text != "" {
		name, arguments := cutWord(text, syntax.IsSpace)
		j.lines = append(j.lines, line{strings.ToUpper(name), arguments, j.start})
	}
	j.pieces = j.pieces[:0]
}

func isBlank(r rune) bool { return r == ' ' || r == '\t' }

// cutWord splits text at its first run of separators.
func cutWord(text string, isSeparator func(rune) bool) (word, rest string) {
	if i := strings.IndexFunc(text, isSeparator); i >= 0 {
		return text[:i], strings.TrimFunc(text[i:], isSeparator)
	}
	return text, ""
}

var heredocWord = lazyregexp.New(`^<<-?([\pL\pN_]+|"[^"]+"|'[^']+')$`)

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
