package skipped

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// A task's id is its folder's name, which need not be UTF-8. encoding/json would turn each stray byte
// into U+FFFD, and so make one key of two ids. Python, and thus Gym, writes the byte 0xNN as \udcNN.

// quoteID returns an id as a JSON string.
func quoteID(id string) string {
	var out strings.Builder
	for id != "" {
		r, size := utf8.DecodeRuneInString(id)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\udc%02x`, id[0])
		case r < ' ' || r == '"' || r == '\\':
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
		id = id[size:]
	}
	return `"` + out.String() + `"`
}
