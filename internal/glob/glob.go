// Package glob matches names as Python's fnmatchcase does, which is how Gym
// reads --only-tasks and --exclude-tasks: no escapes, [!a] negates, and a
// bracket that never closes is literal.
package glob

import (
	"slices"
	"strings"
)

// Set is a list of patterns.
type Set []string

// Split reads comma-separated flag values into one set.
func Split(lists []string) Set {
	var set Set
	for _, list := range lists {
		for pattern := range strings.SplitSeq(list, ",") {
			pattern = strings.TrimSpace(pattern)
			if pattern != "" {
				set = append(set, pattern)
			}
		}
	}
	return set
}

// Match reports whether any pattern matches name.
func (s Set) Match(name string) bool {
	return slices.ContainsFunc(s, func(pattern string) bool {
		if !strings.ContainsAny(pattern, "*?[") {
			return pattern == name
		}
		return match([]rune(pattern), []rune(name))
	})
}

func match(pattern, name []rune) bool {
	p, n, star, resume := 0, 0, -1, 0
	for n < len(name) {
		if p < len(pattern) && pattern[p] == '*' {
			star, resume = p, n
			p++
			continue
		}
		if width, ok := matchOne(pattern[p:], name[n]); ok {
			p, n = p+width, n+1
			continue
		}
		if star < 0 {
			return false
		}
		resume++
		p, n = star+1, resume
	}
	return !slices.ContainsFunc(pattern[p:], func(r rune) bool { return r != '*' })
}

// matchOne matches r against the first element of pattern, and returns its width.
func matchOne(pattern []rune, r rune) (int, bool) {
	if len(pattern) == 0 {
		return 0, false
	}
	first := 1
	negated := len(pattern) > 1 && pattern[1] == '!'
	if negated {
		first++
	}
	if pattern[0] != '[' || len(pattern) <= first || !slices.Contains(pattern[first+1:], ']') {
		return 1, pattern[0] == '?' || pattern[0] == r
	}
	end := first + 1 + slices.Index(pattern[first+1:], ']')
	found := false
	for i := first; i < end; i++ {
		low, high := pattern[i], pattern[i]
		if i+2 < end && pattern[i+1] == '-' {
			high = pattern[i+2]
			i += 2
		}
		found = found || low <= r && r <= high
	}
	return end + 1, found != negated
}

// Escape returns a pattern that matches name alone. It also survives being
// trimmed, and cannot be taken for a flag or for an @FILE.
func Escape(name string) string {
	var pattern strings.Builder
	runes := []rune(name)
	for i, r := range runes {
		atEdge := i == 0 || i == len(runes)-1
		if strings.ContainsRune("*?[", r) || atEdge && strings.TrimSpace(string(r)) == "" || i == 0 && (r == '-' || r == '@') {
			pattern.WriteString("[" + string(r) + "]")
		} else {
			pattern.WriteRune(r)
		}
	}
	return pattern.String()
}
