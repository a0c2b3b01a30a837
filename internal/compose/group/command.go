package group

import (
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
)

func (g *Group) checkCommand(s *Service, field syntax.Pair) {
	switch value := field.Value; {
	case value.Is(syntax.String):
		if _, closed := scanShell(value.Value()); !closed {
			g.refuse(s, finding.ServiceCommand, value.Pos, "has an unclosed quote or a final backslash in its %s", field.Key).Fix("close the quote, or write a list of words")
		}
	case value.Is(syntax.List):
		for _, item := range value.Items {
			if !item.Is(syntax.String, syntax.Unknown) {
				g.refuse(s, finding.ServiceCommand, item.Pos, "has %s in its %s, and Gym takes only text", item.Type(), field.Key).Fix("put the item in quotes")
			}
		}
	case !value.IsNull():
		g.refuse(s, finding.ServiceCommand, value.Pos, "has %s as its %s", value.Type(), field.Key).Fix("write quoted text, or a list of words")
	}
}

// scanShell reads text as POSIX shell words, and reports whether it has any, and whether its quotes close.
func scanShell(text string) (hasWords, closed bool) {
	var quote byte
	for i := 0; i < len(text); i++ {
		c := text[i]
		hasWords = hasWords || c != ' ' && c != '\t' && c != '\n' && c != '\r'
		switch {
		case c == '\\' && quote != '\'':
			if i++; i == len(text) {
				return true, false
			}
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		}
	}
	return hasWords, quote == 0
}

// isEmptyCommand reports whether a command or entrypoint is sound, and adds no word to the process.
func isEmptyCommand(n *syntax.Node) bool {
	hasWords, _ := scanShell(n.Value())
	return n.Is(syntax.String) && !hasWords || n.Is(syntax.List) && len(n.Items) == 0
}
