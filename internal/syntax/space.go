package syntax

import (
	"strings"
	"unicode"
)

// IsSpace is Python's str.isspace, which also counts the four separators U+001C to U+001F.
func IsSpace(r rune) bool { return unicode.IsSpace(r) || r >= 0x1c && r <= 0x1f }

// TrimSpace is Python's str.strip.
func TrimSpace(text string) string { return strings.TrimFunc(text, IsSpace) }
