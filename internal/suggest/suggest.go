// Package suggest finds the known word that a mistyped one was probably meant to be.
package suggest

import (
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// longWord is the length from which a word may hold two slips and still be recognised.
const longWord = 8

// Nearest returns the known word closest to word, or "" if none is near or word itself is known.
// Case and the separators "-", "_", "." and " " are free. A short word may hold one slip, and a long one two.
// Of equally near words the first in the alphabet wins, so the order of known does not matter.
func Nearest(word string, known []string) string {
	switch length := utf8.RuneCountInString(fold(word)); {
	case length < 3: // any two such words are a slip or two apart
		return Within(0, word, known)
	case length < longWord:
		return Within(1, word, known)
	}
	return Within(2, word, known)
}

// Within is Nearest with a fixed allowance of slips.
// A slip is a letter added, dropped or replaced, or two neighbours swapped.
func Within(slips int, word string, known []string) string {
	folded := fold(word)
	best := ""
	for _, candidate := range known {
		if candidate == word {
			return ""
		}
		apart := distance(folded, fold(candidate), slips)
		if apart < slips || apart == slips && (best == "" || candidate < best) {
			best = candidate
			slips = apart
		}
	}
	return best
}

// Hint returns `; did you mean "x"?` for the end of a message, or "" if no known word is near.
func Hint(word string, known []string) string {
	nearest := Nearest(word, known)
	if nearest == "" {
		return ""
	}
	return `; did you mean "` + nearest + `"?`
}

// fold removes the differences that are not counted as slips.
func fold(word string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("-_. ", r) {
			return -1
		}
		return r
	}, strings.ToLower(word))
}

// distance counts the slips between two words. Beyond limit, it only promises a number above limit.
func distance(a, b string, limit int) int {
	// No key or name that people type is this long, and comparing such words takes quadratic time.
	const maxLength = 200
	lengthGap := utf8.RuneCountInString(a) - utf8.RuneCountInString(b)
	if len(a) > maxLength || max(lengthGap, -lengthGap) > limit {
		return limit + 1
	}
	if isSwap(a, b) {
		return 1
	}
	return levenshtein.ComputeDistance(a, b)
}

// isSwap reports whether two words differ only in the order of two neighbouring letters.
func isSwap(a, b string) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range len(a) - 1 {
		if a[i] != b[i] {
			return a[i] == b[i+1] && a[i+1] == b[i] && a[i+2:] == b[i+2:]
		}
	}
	return false
}
