package deployment

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

var overrideKey = lazyregexp.New(`^\+{1,2}([^+.=\s][^.=\s]*(\.[^.=\s]+)*)=`)

// IsOverride reports whether a command-line word has the form +a.b=value.
func IsOverride(word string) bool { return overrideKey.MatchString(word) }

// OutputRoot returns the value of a +harbor_output_root override, or "".
func OutputRoot(overrides []string) string {
	merged, _ := parseOverrides(overrides) // Load reports a malformed one
	return merged.Get("harbor_output_root").Value()
}

// parseOverrides merges Hydra overrides into one layer. Its errors never show a value.
func parseOverrides(words []string) (*syntax.Node, error) {
	merged := syntax.NewMap()
	for _, word := range words {
		match := overrideKey.FindStringSubmatch(word)
		if match == nil {
			key, _, _ := strings.Cut(word, "=")
			return nil, fmt.Errorf("%q is not an override; write +key.path=value", key)
		}
		pos := source.In("override +" + match[1])
		value, err := parseValue(word[len(match[0]):], pos)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", pos, err)
		}
		for _, key := range slices.Backward(strings.Split(match[1], ".")) {
			value = &syntax.Node{Kind: syntax.Map, Pos: pos, Pairs: []syntax.Pair{{Key: key, Pos: pos, Value: value}}}
		}
		merged = merge(merged, value)
	}
	return merged, nil
}

var errMalformedValue = errors.New("the value has an unclosed quote, bracket or brace; put text in quotes")

func parseValue(text string, pos source.Pos) (*syntax.Node, error) {
	p := valueParser{rest: text, pos: pos}
	value, err := p.value("", 0)
	if err == nil && strings.TrimSpace(p.rest) != "" {
		err = errMalformedValue
	}
	return value, err
}

// valueParser reads Hydra's value grammar, which unlike YAML needs no blank after a colon.
type valueParser struct {
	rest string
	pos  source.Pos
}

func (p *valueParser) take(prefix string) bool {
	var found bool
	p.rest, found = strings.CutPrefix(strings.TrimLeft(p.rest, " "), prefix)
	return found
}

func (p *valueParser) value(stops string, depth int) (node *syntax.Node, err error) {
	switch {
	case depth > syntax.MaxDepth:
		return nil, errMalformedValue
	case p.take("["):
		node = syntax.NewList()
		err = p.elements("]", func() error {
			item, err := p.value(",]", depth+1)
			node.Items = append(node.Items, item)
			return err
		})
	case p.take("{"):
		node = syntax.NewMap()
		err = p.elements("}", func() error {
			key, _, err := p.text(":}")
			if err != nil || !p.take(":") {
				return errMalformedValue
			}
			value, err := p.value(",}", depth+1)
			node = node.With(syntax.Pair{Key: key, Pos: p.pos, Value: value})
			return err
		})
	default:
		var text string
		var quoted bool
		text, quoted, err = p.text(stops)
		node = typed(text)
		if quoted {
			node = syntax.NewText(text)
		}
	}
	node.Pos = p.pos
	return node, err
}

func (p *valueParser) elements(closer string, element func() error) error {
	for first := true; !p.take(closer); first = false {
		if !first && !p.take(",") || p.rest == "" {
			return errMalformedValue
		}
		if err := element(); err != nil {
			return err
		}
	}
	return nil
}

// text reads a quoted string, or an unquoted one up to one of stops.
func (p *valueParser) text(stops string) (text string, quoted bool, err error) {
	for _, quote := range []string{`"`, `'`} {
		if p.take(quote) {
			text, err = p.quoted(quote[0])
			return text, true, err
		}
	}
	return p.unquoted(stops), false, nil
}

// quoted reads up to the closing quote. Backslashes escape each other only where a quote follows them.
func (p *valueParser) quoted(quote byte) (string, error) {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(p.rest, string(quote))
		if !found {
			return "", errMalformedValue
		}
		p.rest = after
		backslashes := len(before) - len(strings.TrimRight(before, `\`))
		out.WriteString(before[:len(before)-(backslashes+1)/2])
		if backslashes%2 == 0 {
			return out.String(), nil
		}
		out.WriteByte(quote)
	}
}

// unquoted reads up to a stop that is outside any ${...}.
func (p *valueParser) unquoted(stops string) string {
	const escapable = `\()[]{}:=, `
	var out []byte
	for open := 0; p.rest != ""; p.rest = p.rest[1:] {
		switch c := p.rest[0]; {
		case c == '\\' && len(p.rest) > 1 && strings.IndexByte(escapable, p.rest[1]) >= 0:
			p.rest = p.rest[1:]
		case strings.HasPrefix(p.rest, "${"):
			open++
		case open > 0 && c == '}':
			open--
		case open == 0 && strings.IndexByte(stops, c) >= 0:
			return strings.TrimSpace(string(out))
		}
		out = append(out, p.rest[0])
	}
	return strings.TrimSpace(string(out))
}

var wholeNumber = lazyregexp.New(`^[-+]?(0|[1-9](_?[0-9])*)$`)

// typed gives unquoted text the type that Hydra and OmegaConf give it.
func typed(text string) *syntax.Node {
	switch lower := strings.ToLower(text); lower {
	case "null":
		return &syntax.Node{Kind: syntax.Null}
	case "true", "false":
		return syntax.NewBool(lower == "true")
	}
	if value, err := strconv.ParseInt(text, 0, 64); err == nil && wholeNumber.MatchString(text) {
		return syntax.NewInt(value)
	}
	if value, ok := syntax.ParseNumber(text); ok && strings.ContainsAny(text, ".eE") {
		return syntax.NewFloat(value)
	}
	return syntax.NewText(text)
}
