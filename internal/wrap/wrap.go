// Package wrap breaks text at words, to fit a terminal.
package wrap

import (
	"strings"

	"github.com/rivo/uniseg"

	"github.com/gym-prepare/gym/internal/lazyregexp"
)

// Line breaks one line to fit width columns, and starts each further line with indent.
// A width of 0 leaves it whole. A word is never split, so that a path or a digest can still be copied.
func Line(line string, width int, indent string) string {
	if width <= 0 || columns(line) <= width {
		return line
	}
	var out strings.Builder
	used := 0
	for i, piece := range pieces(line, width-columns(indent)) {
		if i > 0 && used+columns(piece) > width {
			piece = indent + strings.TrimLeft(piece, " ")
			out.WriteByte('\n')
			used = 0
		}
		out.WriteString(piece)
		used += columns(piece)
	}
	return out.String()
}

// Text breaks each line of text as Line does. The parts of a line keep its indentation.
func Text(text string, width int) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		indent := line[:len(line)-len(strings.TrimLeft(line, " "))]
		lines[i] = Line(line, width, indent)
	}
	return strings.Join(lines, "\n")
}

var (
	// word matches a word with the blanks before it.
	word = lazyregexp.New(` *[^ ]+`)
	// wordOrCommand does too, but takes all that is between backticks for one word.
	wordOrCommand = lazyregexp.New(" *(`[^`]*`|[^ ])+")
	// style matches a terminal's code for a colour, which takes no room.
	style = lazyregexp.New("\x1b\\[[0-9;]*m")
)

// pieces cuts a line where it may be broken. A command in backticks stays whole if it fits in room.
func pieces(line string, room int) []string {
	var all []string
	for _, span := range wordOrCommand.Compiled().FindAllString(line, -1) {
		words := []string{span}
		if columns(strings.TrimLeft(span, " ")) > room {
			words = word.Compiled().FindAllString(span, -1)
		}
		for _, piece := range words {
			// A CI runner takes a line that starts with "::" for a command, so such a word must not start one.
			if len(all) > 0 && strings.HasPrefix(strings.TrimSpace(piece), "::") {
				all[len(all)-1] += piece
			} else {
				all = append(all, piece)
			}
		}
	}
	return all
}

func columns(text string) int {
	return uniseg.StringWidth(style.ReplaceAllString(text, ""))
}
