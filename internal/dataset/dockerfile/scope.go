package dockerfile

import (
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/gym-prepare/gym/registry"
)

// maxExpansion is longer than any image's name. It keeps arguments that double each other small.
const maxExpansion = 512

// Scope holds the ARG lines above the first FROM, which are the only ones that the name of a base sees.
type Scope struct {
	escape rune
	// given holds the build's own arguments, and declared the variables so far.
	given    map[string]string
	declared variables
	// unsure holds the declared names whose values draw on a variable that is not declared.
	unsure map[string]bool
}

// NewScope returns the scope at the top of a file that has this escape character, in a build with these arguments.
func NewScope(escape rune, args map[string]string) *Scope {
	return &Scope{escape: escape, given: args, declared: variables{}, unsure: map[string]bool{}}
}

// DeclarePlatform adds the variables that a builder declares by itself, such as TARGETARCH.
func (s *Scope) DeclarePlatform(platform registry.Platform) {
	for _, prefix := range []string{"TARGET", "BUILD"} {
		s.declared[prefix+"PLATFORM"] = platform.String()
		s.declared[prefix+"OS"] = platform.OS
		s.declared[prefix+"ARCH"] = platform.Arch
		s.declared[prefix+"VARIANT"] = platform.Variant
	}
}

// Declare reads the words of an ARG line.
func (s *Scope) Declare(words []string) {
	for _, word := range words {
		name, written, hasDefault := strings.Cut(word, "=")
		value, sure := s.given[name]
		switch {
		case sure:
		case hasDefault:
			value, sure = s.Expand(written)
		default:
			continue
		}
		if len(value) > maxExpansion {
			value, sure = "", false
		}
		s.declared[name] = value
		s.unsure[name] = !sure
	}
}

// Expand puts the variables into a word. As in a build, one that is not declared is empty, and
// the result is then not sure. A word that is malformed or too long gives nothing.
func (s *Scope) Expand(word string) (expanded string, sure bool) {
	// Each ${NAME//a/b} could multiply the length.
	if len(word) > maxExpansion || strings.Count(word, "//") > 1 {
		return "", false
	}
	if isPlain(word) && !strings.ContainsAny(word, quoting+"$`") {
		return word, true
	}
	result, err := shell.NewLex(s.escape).ProcessWordWithMatches(word, s.declared)
	if err != nil {
		return "", false
	}
	sure = len(result.Unmatched) == 0
	for name := range result.Matched {
		sure = sure && !s.unsure[name]
	}
	return result.Result, sure
}

// variables is a shell.EnvGetter.
type variables map[string]string

func (v variables) Get(name string) (string, bool) {
	value, declared := v[name]
	return value, declared
}

func (variables) Keys() []string { return nil }
