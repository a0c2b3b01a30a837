package group

import (
	"cmp"
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

func (g *Group) checkCommand(s *Service, field syntax.Pair) {
	switch value := field.Value; {
	case value.Is(syntax.String):
		if _, closed := splitWords(value.Text); !closed {
			g.refuse(s, finding.ServiceCommand, value.Pos, "has an unclosed quote or a final backslash in its %s", field.Key).
				Fix("close the quote, or write a list of words")
		}
	case value.Is(syntax.List):
		for _, item := range value.Items {
			if !item.Is(syntax.String, syntax.Unknown) {
				g.refuse(s, finding.ServiceCommand, item.Pos, "has %s in its %s, and Gym takes only text", item.Type(), field.Key).
					Fix("put the item in quotes")
			}
		}
	case !value.IsNull():
		g.refuse(s, finding.ServiceCommand, value.Pos, "has %s as its %s", value.Type(), field.Key).
			Fix("write quoted text, or a list of words")
	}
}

// splitWords splits text as Gym does, by the rules of Python's shlex. That knows
// quotes and backslashes, and none of a shell's operators, comments or expansions.
// It reports whether the last word is complete.
func splitWords(text masked.Text) (words []masked.Text, closed bool) {
	var word masked.Builder
	var quote byte
	inWord := false
	// The bytes from start on belong to the word, and are not written yet.
	start := 0
	drop := func(i int) {
		if i > start {
			word.Write(text.Slice(start, i))
		}
		start = i + 1
	}
	for i := 0; i < len(text.Value); i++ {
		c := text.Value[i]
		switch {
		case quote == 0 && strings.IndexByte(" \t\r\n", c) >= 0:
			drop(i)
			if inWord {
				words = append(words, word.Text())
				word = masked.Builder{}
			}
			inWord = false
			continue
		case c == '\\' && quote != '\'':
			if i+1 == len(text.Value) {
				return words, false
			}
			// Inside double quotes, a backslash escapes only itself and the quote.
			if next := text.Value[i+1]; quote == 0 || next == '"' || next == '\\' {
				drop(i)
			}
			i++
		case quote != 0 && c == quote:
			drop(i)
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			drop(i)
			quote = c
		}
		inWord = true
	}
	if inWord {
		drop(len(text.Value))
		words = append(words, word.Text())
	}
	return words, quote == 0
}

// isEmptyCommand reports whether a command or entrypoint is sound, and adds no word to the process.
func isEmptyCommand(n *syntax.Node) bool {
	return n.Is(syntax.String) && strings.Trim(n.Value(), " \t\r\n") == "" || n.Is(syntax.List) && len(n.Items) == 0
}

// commandOf joins commands, each a list of words or text to split. The result has the place of the first that was written.
func commandOf(fallback source.Pos, parts ...*syntax.Node) episode.Command {
	var command episode.Command
	for _, part := range parts {
		if part.IsNull() {
			continue
		}
		if command.Pos.File == nil && part.Truthy() {
			command.Pos = part.Pos
		}
		words, closed := splitWords(part.Text)
		for _, word := range words {
			command.Argv = append(command.Argv, episode.Text{Text: word, Pos: part.Pos})
		}
		for _, item := range part.Items {
			command.Argv = append(command.Argv, episode.TextOf(item))
			command.Unknown = command.Unknown || !item.Is(syntax.String)
		}
		command.Unknown = command.Unknown || !closed || !part.Is(syntax.String, syntax.List)
	}
	command.Pos = cmp.Or(command.Pos, fallback)
	return command
}
