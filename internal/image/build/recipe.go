package build

import (
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

// recipe is the Dockerfile of a build in progress.
type recipe struct {
	text string
	// steps is empty, and err is set, if the text does not parse.
	steps  []*parser.Node
	escape rune
	err    error
}

func parseRecipe(text string) recipe {
	parsed, err := parser.Parse(strings.NewReader(text))
	if err != nil {
		return recipe{text: text, err: err}
	}
	return recipe{text: text, steps: parsed.AST.Children, escape: parsed.EscapeToken}
}

// firstHeredoc returns the line of the first instruction that has a here-document, or 0.
func (r recipe) firstHeredoc() int {
	if i := slices.IndexFunc(r.steps, func(step *parser.Node) bool { return len(step.Heredocs) > 0 }); i >= 0 {
		return r.steps[i].StartLine
	}
	return 0
}

// lineOf returns the line of the last of the steps that a builder has announced, or 0.
func (r recipe) lineOf(announced []string) (line int) {
	rest := r.steps
	for _, text := range announced {
		words := strings.Fields(text)
		i := slices.IndexFunc(rest, func(step *parser.Node) bool {
			return slices.EqualFunc(strings.Fields(step.Original), words, strings.EqualFold)
		})
		line = 0
		if i >= 0 {
			line = rest[i].StartLine
			rest = rest[i+1:]
		}
	}
	return line
}
