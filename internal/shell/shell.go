// Package shell quotes words for a POSIX shell.
package shell

import (
	"strings"

	"github.com/gym-prepare/gym/internal/lazyregexp"
)

// Quote makes one word of any text that has no NUL.
func Quote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

var plainWord = lazyregexp.New(`^[\w@%+:,./-][\w@%+=:,./-]*$`)

// Word is Quote for a command that a person reads: it leaves alone a word that needs no quotes.
func Word(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return Quote(text)
}
