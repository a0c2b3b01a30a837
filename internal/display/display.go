// Package display words messages, and makes untrusted text safe to show.
package display

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxArgument keeps a huge value from becoming a huge message.
const maxArgument = 300

// Whole is a message argument that is never shortened.
type Whole string

// Sprintf formats one printable line from untrusted arguments.
func Sprintf(format string, args ...any) string {
	clipped := slices.Clone(args)
	for i, arg := range clipped {
		switch arg := arg.(type) {
		case string:
			clipped[i] = Clip(arg)
		case fmt.Stringer:
			clipped[i] = Clip(arg.String())
		}
	}
	return Printable(fmt.Sprintf(format, clipped...))
}

// Clip shortens a value that is too long for a message.
func Clip(text string) string {
	if len(text) <= maxArgument {
		return text
	}
	return strings.ToValidUTF8(text[:maxArgument], "") + "..."
}

// Printable escapes what a terminal or a CI log would act on rather than show.
func Printable(text string) string {
	// GitHub's runner takes "##[" for a command anywhere in a line.
	text = strings.ReplaceAll(text, "##[", `##\[`)
	hidden := func(r rune) bool { return (r < ' ' || r > '~') && (r == utf8.RuneError || !unicode.IsGraphic(r)) }
	if !strings.ContainsFunc(text, hidden) {
		return text
	}
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if hidden(r) {
			quoted := strconv.Quote(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		} else {
			out.WriteRune(r)
		}
		text = text[size:]
	}
	return out.String()
}

// Count returns "1 task" or "2 tasks".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// And joins words as a sentence does: "a, b and c".
func And(words []string) string {
	last := len(words) - 1
	if last < 1 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:last], ", ") + " and " + words[last]
}
