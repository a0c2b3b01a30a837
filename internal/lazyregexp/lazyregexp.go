// Package lazyregexp compiles a pattern when it is first used. A run needs few of
// the program's patterns, and compiling them all would take a third of its start.
package lazyregexp

import (
	"regexp"
	"sync"
	"testing"
)

// Regexp has the commonest methods of regexp.Regexp. For the rest, call Compiled.
type Regexp struct {
	Compiled func() *regexp.Regexp
}

// New is regexp.MustCompile, for a package's variables. In a test it compiles at once, so that a faulty pattern cannot go unseen.
func New(pattern string) Regexp {
	r := Regexp{Compiled: sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })}
	if testing.Testing() {
		r.Compiled()
	}
	return r
}

// MatchString reports whether text holds a match.
func (r Regexp) MatchString(text string) bool { return r.Compiled().MatchString(text) }

// FindString returns the first match, or "".
func (r Regexp) FindString(text string) string { return r.Compiled().FindString(text) }

// FindStringSubmatch returns the first match and its groups, or nil.
func (r Regexp) FindStringSubmatch(text string) []string {
	return r.Compiled().FindStringSubmatch(text)
}

// FindAllStringSubmatch does the same for up to limit matches, or for all if limit is negative.
func (r Regexp) FindAllStringSubmatch(text string, limit int) [][]string {
	return r.Compiled().FindAllStringSubmatch(text, limit)
}

// ReplaceAllString replaces each match. In the replacement, $1 stands for the first group.
func (r Regexp) ReplaceAllString(text, replacement string) string {
	return r.Compiled().ReplaceAllString(text, replacement)
}
