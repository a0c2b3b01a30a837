package skipped

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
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

// escape matches one escape of a JSON string, taking a surrogate pair as one. Its group is a stray byte's value.
var escape = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\udc([89a-f].)|\\u....|\\.`)

// unquoteID returns the id that a valid JSON string stands for.
func unquoteID(quoted string) string {
	return escape.ReplaceAllStringFunc(quoted[1:len(quoted)-1], func(written string) string {
		stray, err := strconv.ParseUint(escape.FindStringSubmatch(written)[1], 16, 8)
		if err == nil {
			return string([]byte{byte(stray)})
		}
		var text string
		_ = json.Unmarshal([]byte(`"`+written+`"`), &text) // it is part of a valid string
		return text
	})
}
