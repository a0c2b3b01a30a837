package deployment

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// This file evaluates OmegaConf's ${...}.

// maxInterpolations bounds the work for references that multiply and whose results tree.resolved cannot reuse.
const maxInterpolations = 1_000_000

var errUnset = errors.New("is not set")

// interpolate evaluates text as written at s. A reference that is the whole text keeps its type.
func (s Setting) interpolate(text string) (Setting, error) {
	s.tree.depth++
	defer func() { s.tree.depth-- }()
	s.tree.interpolations++
	if s.tree.depth > syntax.MaxDepth || s.tree.interpolations > maxInterpolations {
		return s, errors.New("its references form a cycle, or nest too deeply")
	}
	var out masked.Builder
	foreign := s.foreign
	for first := true; ; first = false {
		before, after, found := strings.Cut(text, "${")
		if !found {
			out.WriteString(text)
			s.Node, s.foreign = syntax.NewString(out.Text()), foreign
			if foreign {
				return s, s.tree.envFile.checkText(s.Text)
			}
			return s, nil
		}
		// Backslashes before ${ escape each other, and an odd one escapes the ${.
		backslashes := len(before) - len(strings.TrimRight(before, `\`))
		out.WriteString(before[:len(before)-(backslashes+1)/2])
		if backslashes%2 == 1 {
			out.WriteString("${")
			text = after
			continue
		}
		body, rest, closed := cutOutside(after, '}')
		if !closed {
			return s, errors.New("a ${ is not closed")
		}
		value, err := s.reference(strings.TrimSpace(body))
		if err != nil || first && before == "" && rest == "" {
			return value, err
		}
		if !value.IsScalar() || out.Len() > syntax.MaxBytes {
			return s, errors.New("it joins text with something that is not text, or grows past 16 MiB")
		}
		foreign = foreign || value.foreign
		// Empty text is left out. It still carries the names of its variables, which could pile up unseen by the limit on length.
		if value.Value() != "" {
			out.Write(pythonText(value.Node))
		}
		text = rest
	}
}

// pythonText is Python's str() of a scalar, which spells booleans with a capital.
func pythonText(scalar *syntax.Node) masked.Text {
	switch {
	case !scalar.Is(syntax.Bool):
		return scalar.Text
	case scalar.Truthy():
		return scalar.Text.Derive("True")
	}
	return scalar.Text.Derive("False")
}

// cutOutside cuts text at the first stop that is outside quotes, braces and brackets.
func cutOutside(text string, stop byte) (before, after string, found bool) {
	var quote byte
	open := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case c == stop && open == 0:
			return text[:i], text[i+1:], true
		case c == '{' || c == '[':
			open++
		case c == '}' || c == ']':
			open--
		}
	}
	return text, "", false
}

// reference evaluates what stands between ${ and }: a key path, or a resolver with its arguments.
func (s Setting) reference(body string) (Setting, error) {
	resolver, written, isResolver := cutOutside(body, ':')
	if !isResolver {
		found, err := s.lookup(body)
		if err == nil && found.Node == nil {
			err = fmt.Errorf("no key %s exists", body)
		}
		return found, err
	}
	resolver = strings.TrimSpace(resolver)
	if !slices.Contains([]string{"oc.env", "oc.select", "oc.decode"}, resolver) {
		return s, fmt.Errorf("the resolver %s is not one of oc.env, oc.select and oc.decode", resolver)
	}
	// OmegaConf evaluates every argument, even a default that is not needed.
	var arguments []Setting
	for more := true; more; {
		var text string
		text, written, more = cutOutside(written, ',')
		argument, err := s.argument(text)
		if err != nil {
			return s, err
		}
		arguments = append(arguments, argument)
	}
	switch {
	case len(arguments) > 2 || resolver == "oc.decode" && len(arguments) > 1:
		return s, fmt.Errorf("%s has too many arguments; quote a value that holds a comma", resolver)
	case resolver == "oc.env":
		return s.fromEnvironment(arguments)
	case resolver == "oc.decode":
		return arguments[0].decoded()
	}
	s.foreign = s.foreign || arguments[0].foreign
	found, err := s.lookup(arguments[0].Value())
	if err != nil || found.Node != nil {
		return found, err
	}
	if len(arguments) == 1 {
		found.Node = &syntax.Node{Kind: syntax.Null, Pos: s.Pos}
		return found, nil
	}
	return arguments[1], nil
}

// fromEnvironment is oc.env, whose arguments are a variable's name and, if given, its default.
func (s Setting) fromEnvironment(arguments []Setting) (Setting, error) {
	name := arguments[0]
	if value, set := s.tree.env[name.Value()]; set {
		s.Node, s.foreign = syntax.NewString(masked.Hidden(name.String(), value)), s.foreign || name.foreign
		if s.foreign {
			return s, s.tree.envFile.checkVariable(name.String())
		}
		return s, nil
	}
	if len(arguments) == 1 {
		return s, fmt.Errorf("the environment variable %s %w", name, errUnset)
	}
	fallback := arguments[1]
	if fallback.Is(syntax.List, syntax.Map) {
		return s, errors.New("oc.env would turn its default, a list or a mapping, into text")
	}
	if fallback.IsScalar() {
		fallback.Node = syntax.NewString(pythonText(fallback.Node))
	}
	return fallback, nil
}

// decoded is oc.decode, which reads text as a value on the command line is read.
func (s Setting) decoded() (Setting, error) {
	if s.IsNull() {
		return s, nil
	}
	if !s.Is(syntax.String) || isInterpolated(s.Node) {
		return s, errors.New("we can decode only text, and only without a ${ in it")
	}
	value, err := parseValue(s.Value(), s.Pos)
	value.Walk(func(each *syntax.Node) { each.Text = s.Text.Derive(each.Text.Value) })
	s.Node = value
	return s, err
}

func (s Setting) argument(text string) (Setting, error) {
	text = strings.TrimSpace(text)
	switch {
	case !strings.Contains(text, "${"):
		var err error
		s.Node, err = parseValue(text, s.Pos)
		return s, err
	case text[0] == '[' || text[0] == '{':
		return s, errors.New("we cannot read a ${ inside a list or a mapping that is a resolver's argument")
	case text[0] != '"' && text[0] != '\'':
		return s.interpolate(text)
	}
	quote := text[:1]
	value, err := s.interpolate(strings.ReplaceAll(strings.TrimSuffix(text[1:], quote), `\`+quote, quote))
	if err != nil {
		return s, err
	}
	if !value.IsScalar() {
		return s, errors.New("it quotes something that is not text")
	}
	value.Node = syntax.NewString(pythonText(value.Node))
	return value, nil
}

// lookup follows a key path, from the top or, after leading dots, from the mappings around s.
func (s Setting) lookup(path string) (Setting, error) {
	if strings.Contains(path, "${") {
		expanded, err := s.interpolate(path)
		if err != nil {
			return s, err
		}
		path, s.foreign = expanded.Value(), expanded.foreign
	}
	keys := strings.FieldsFunc(path, func(r rune) bool { return r == '.' || r == '[' || r == ']' })
	dots := len(path) - len(strings.TrimLeft(path, "."))
	if dots > len(s.writtenAt) {
		return s, errors.New("a reference has more leading dots than there are mappings around it")
	}
	if dots > 0 {
		keys = slices.Concat(s.writtenAt[:len(s.writtenAt)-dots], keys)
	}
	found, err := s.tree.top().try(keys...)
	if err == nil && len(found.writtenAt) < len(s.writtenAt) && slices.Equal(found.writtenAt, s.writtenAt[:len(found.writtenAt)]) {
		return s, errors.New("it refers to a mapping or a list that it is part of")
	}
	if err == nil && s.foreign {
		found.foreign = true
		err = s.tree.envFile.checkTarget(found)
	}
	return found, err
}
