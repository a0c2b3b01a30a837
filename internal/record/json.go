package record

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Encode returns the bytes of Python's json.dumps(value, indent=2,
// sort_keys=True) and a newline, which is how Gym writes its files.
func Encode(value any) ([]byte, error) {
	compact, err := Compact(value)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = json.Indent(&out, compact, "", "  ")
	return append(out.Bytes(), '\n'), err
}

// Compact returns the bytes of Python's json.dumps(value, sort_keys=True, separators=(",", ":")).
func Compact(value any) ([]byte, error) {
	raw, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	out, _ := canonical(make([]byte, 0, len(raw)), raw)
	return out, nil
}

// canonical appends the first value of raw, which is valid and compact JSON,
// and returns what follows it. Values stay text throughout, so numbers and
// strings that Go cannot represent come through a rewrite unharmed.
func canonical(out, raw []byte) (appended, rest []byte) {
	switch raw[0] {
	case '"':
		return canonicalString(out, raw)
	case '{':
		return canonicalObject(out, raw)
	case '[':
		for raw[0] != ']' {
			out = append(out, raw[0]) // the opening bracket, or a comma
			raw = raw[1:]
			if raw[0] != ']' {
				out, raw = canonical(out, raw)
			}
		}
		return append(out, ']'), raw[1:]
	}
	end := bytes.IndexAny(raw, ",]}")
	if end < 0 {
		end = len(raw)
	}
	return append(out, raw[:end]...), raw[end:]
}

func canonicalObject(out, raw []byte) (appended, rest []byte) {
	members := map[string][]byte{}
	for raw[0] != '}' {
		raw = raw[1:] // the opening brace, or a comma
		if raw[0] == '}' {
			break
		}
		member, afterKey := canonicalString(nil, raw)
		key := string(member[1 : len(member)-1])
		if strings.Contains(key, `\`) {
			written := key
			_ = json.Unmarshal(member, &key) // valid, and decoded only to sort by
			if strings.ContainsRune(key, utf8.RuneError) {
				key += "\x00" + written // unpaired surrogates all decode alike, and must not replace each other
			}
		}
		members[key], raw = canonical(append(member, ':'), afterKey[1:])
	}
	out = append(out, '{')
	for i, key := range slices.Sorted(maps.Keys(members)) {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, members[key]...)
	}
	return append(out, '}'), raw[1:]
}

func canonicalString(out, raw []byte) (appended, rest []byte) {
	out = append(out, '"')
	raw = raw[1:]
	for raw[0] != '"' {
		r, size := nextCharacter(raw)
		out = appendEscaped(out, r)
		raw = raw[size:]
	}
	return append(out, '"'), raw[1:]
}

// nextCharacter reads one character or escape of a string. Half of a surrogate pair stays as it is.
func nextCharacter(raw []byte) (r rune, size int) {
	switch {
	case raw[0] != '\\':
		return utf8.DecodeRune(raw)
	case raw[1] == 'u':
		unit, _ := strconv.ParseUint(string(raw[2:6]), 16, 16)
		return rune(unit), 6
	}
	return rune("\"\\/\b\f\n\r\t"[strings.IndexByte(`"\/bfnrt`, raw[1])]), 2
}

func appendEscaped(out []byte, r rune) []byte {
	switch {
	case r >= ' ' && r <= '~' && r != '"' && r != '\\':
		return append(out, byte(r))
	case r > 0xffff:
		high, low := utf16.EncodeRune(r)
		return fmt.Appendf(out, `\u%04x\u%04x`, high, low)
	}
	if short := strings.IndexRune("\"\\\b\f\n\r\t", r); short >= 0 {
		return append(out, '\\', `"\bfnrt`[short])
	}
	return fmt.Appendf(out, `\u%04x`, r)
}
