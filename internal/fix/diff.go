package fix

import (
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/gym-prepare/gym/internal/display"
)

// Diff returns the change as a unified diff of the named file. For a terminal,
// what it would act on is escaped, and the diff is then only for reading.
func (c Change) Diff(name string, terminal bool) string {
	from := gitName("a/" + name)
	if c.Before == nil {
		from = "/dev/null"
	}
	diff := udiff.Unified(from, gitName("b/"+name), string(c.Before), string(c.After))
	if !terminal {
		return diff
	}
	var shown strings.Builder
	for line := range strings.Lines(diff) {
		shown.WriteString(display.Printable(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", " ")) + "\n")
	}
	return shown.String()
}

// gitName spells a path as git does in a diff's header.
func gitName(name string) string {
	var quoted strings.Builder
	for _, c := range []byte(name) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			fmt.Fprintf(&quoted, `\%03o`, c)
		} else {
			quoted.WriteByte(c)
		}
	}
	switch {
	case quoted.Len() > len(name):
		return `"` + quoted.String() + `"`
	case strings.Contains(name, " "):
		return name + "\t"
	}
	return name
}
