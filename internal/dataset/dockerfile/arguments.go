package dockerfile

import (
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/shell"
)

// maxExpansion is longer than any image's name. It keeps arguments that double each other small.
const maxExpansion = 512

// arguments are the ARG lines above the first FROM, which are the only ones that a FROM line sees.
type arguments struct {
	lexer *shell.Lex
	// given holds the build's own arguments, and declared the ARG names whose values we know.
	given    map[string]string
	declared map[string]string
}

func newArguments(escape rune, args []string) *arguments {
	a := &arguments{lexer: shell.NewLex(escape), given: map[string]string{}, declared: map[string]string{}}
	for _, arg := range args {
		name, value, _ := strings.Cut(arg, "=")
		a.given[name] = value
	}
	return a
}

// Get and Keys make arguments a shell.EnvGetter.
func (a *arguments) Get(name string) (string, bool) {
	value, known := a.declared[name]
	return value, known
}

func (a *arguments) Keys() []string { return nil }

func (a *arguments) declare(words []string) {
	for _, word := range words {
		name, written, hasDefault := strings.Cut(word, "=")
		value, known := a.given[name]
		if !known && hasDefault {
			value, known = a.process(written)
		}
		if known && len(value) <= maxExpansion {
			a.declared[name] = value
		} else {
			delete(a.declared, name)
		}
	}
}

// expand returns a word with its variables put in, or "" if we do not know them all.
func (a *arguments) expand(word string) string {
	expanded, _ := a.process(word)
	return expanded
}

func (a *arguments) process(word string) (expanded string, known bool) {
	// Each ${NAME//a/b} could multiply the length.
	if len(word) > maxExpansion || strings.Count(word, "//") > 1 {
		return "", false
	}
	result, err := a.lexer.ProcessWordWithMatches(word, a)
	if err != nil || len(result.Unmatched) > 0 {
		return "", false
	}
	return result.Result, true
}
