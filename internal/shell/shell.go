// Package shell quotes words for a POSIX shell.
package shell

import (
	"regexp"
	"strings"
)

// Quote makes one word of any text that has no NUL.
func Quote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

var plainWord = regexp.MustCompile(`^[\w@%+:,./-][\w@%+=:,./-]*$`)

// Word is Quote for a command that a person reads: it leaves alone a word that needs no quotes.
func Word(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return Quote(text)
}
