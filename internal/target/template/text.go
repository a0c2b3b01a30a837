package template

import (
	"fmt"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/lazyregexp"
)

// space is Python's \s.
const space = `[\t-\r\x1c-\x20\x{85}\p{Z}]`

var placeholder = lazyregexp.New(`\{\{` + space + `*(?:task_data\.)?([A-Za-z_][A-Za-z0-9_]*)` + space + `*\}\}`)

// piece is a stretch of a file's own text, and the placeholder that follows it.
type piece struct {
	text string
	// field is empty for the last piece.
	field string
	// line is where the text starts in the template's file.
	line int
}

func (p piece) fieldLine() int { return p.line + strings.Count(p.text, "\n") }

// universalNewlines does what Python does when it reads text.
var universalNewlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// cutAtPlaceholders returns the pieces of a file, and notes each "{{" that is not part of a placeholder.
func cutAtPlaceholders(name, content string, faults *faults) []piece {
	var pieces []piece
	line, done := 1, 0
	for _, match := range placeholder.Compiled().FindAllStringSubmatchIndex(content, -1) {
		pieces = append(pieces, piece{content[done:match[0]], content[match[2]:match[3]], line})
		line += strings.Count(content[done:match[1]], "\n")
		done = match[1]
	}
	pieces = append(pieces, piece{text: content[done:], line: line})

	// Gym looks for "{{" with the placeholders deleted, so two braces on either side of one count too.
	afterBrace := false
	for _, each := range pieces {
		for i, text := range strings.Split(each.text, "\n") {
			if strings.Contains(text, "{{") || i == 0 && afterBrace && strings.HasPrefix(text, "{") {
				faults.add(fmt.Sprintf("%s:%d", name, each.line+i),
					`"{{" opens no placeholder; write {{ name }} with a field's name alone, as there are no filters, paths or escapes`)
			}
		}
		afterBrace = strings.HasSuffix(each.text, "{") || afterBrace && each.text == ""
	}
	return pieces
}

// fillings holds the text that a row gives each placeholder.
type fillings map[string]string

func fillingsOf(fields value) fillings {
	all := make(fillings, len(fields.members))
	for _, field := range fields.members {
		if field.kind == text {
			all[field.key] = field.text
		} else {
			all[field.key] = string(field.appendJSON(nil, false))
		}
	}
	return all
}

func (f fillings) fill(pieces []piece) []byte {
	var out []byte
	for _, each := range pieces {
		out = append(out, each.text...)
		if each.field != "" {
			out = append(out, f[each.field]...)
		}
	}
	return out
}

// lineIn returns the template's line for a line of the filled text.
func (f fillings) lineIn(pieces []piece, line int) int {
	for _, each := range pieces {
		own := strings.Count(each.text, "\n")
		if line <= own || each.field == "" {
			return each.line + line - 1
		}
		line -= own + strings.Count(universalNewlines.Replace(f[each.field]), "\n")
		if line < 1 {
			return each.fieldLine()
		}
	}
	return line
}

func missingField(name string) string {
	if name == "task_id" {
		return "task_id is not a field; repeat it in each row under another name"
	}
	return display.Sprintf("{{ %s }} names no field of the row; add the field, or correct the name", name)
}
