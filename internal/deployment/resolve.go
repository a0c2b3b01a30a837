package deployment

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// tree resolves OmegaConf interpolations lazily: real configs hold blocks for
// other servers, whose variables are rightly unset at prepare.
type tree struct {
	root  *syntax.Node
	env   environ.Env
	depth int
	// resolved keeps references that double each other from doubling the work.
	resolved map[*syntax.Node]setting
	// err is the first failure. Reading goes on after one, and yields absent values.
	err error
}

// setting is a resolved value with its key path. Its Node is nil if it is absent.
type setting struct {
	*syntax.Node
	tree *tree
	path []string
	// home is where the value is written, which a reference makes differ from path.
	home []string
}

// unresolvedError is a setting whose interpolation fails.
type unresolvedError struct {
	pos   source.Pos
	name  string
	cause error
}

func (e *unresolvedError) Error() string {
	return fmt.Sprintf("%s: %s does not resolve: %v", e.pos, e.name, e.cause)
}

func (t *tree) top() setting { return setting{Node: t.root, tree: t} }

func (s setting) name() string { return strings.Join(s.path, ".") }

// at returns the setting under keys, and notes in the tree if it does not resolve.
func (s setting) at(keys ...string) setting {
	found, err := s.try(keys...)
	s.tree.err = cmp.Or(s.tree.err, err)
	return found
}

func (s setting) try(keys ...string) (setting, error) {
	for _, key := range keys {
		raw := s.Get(key)
		if index, err := strconv.Atoi(key); err == nil && index >= 0 && index < len(s.Elements()) {
			raw = s.Items[index]
		}
		next := setting{raw, s.tree, append(slices.Clip(s.path), key), append(slices.Clip(s.home), key)}
		resolved, err := next.resolve()
		if err != nil {
			next.Node = nil
			if s.tree.depth == 0 {
				err = &unresolvedError{pos: raw.Pos, name: next.name(), cause: err}
			}
			return next, err
		}
		s, s.path = resolved, next.path
	}
	return s, nil
}

func (s setting) resolve() (setting, error) {
	if s.Value() == missingValue {
		s.Node = nil
	}
	if !s.Is(syntax.String) || !strings.Contains(s.Value(), "${") {
		return s, nil
	}
	t := s.tree
	if known, ok := t.resolved[s.Node]; ok {
		return known, nil
	}
	resolved, err := s.interpolate(s.Value())
	if err != nil {
		return s, err
	}
	if resolved.IsScalar() {
		placed := *resolved.Node
		placed.Pos, resolved.Node = s.Pos, &placed
	}
	t.resolved[s.Node] = resolved
	return resolved, nil
}

// interpolate evaluates text as written at s. A reference that is the whole text keeps its type.
func (s setting) interpolate(text string) (setting, error) {
	s.tree.depth++
	defer func() { s.tree.depth-- }()
	if s.tree.depth > syntax.MaxDepth {
		return s, errors.New("its references form a cycle, or nest too deeply")
	}
	var out masked.Builder
	for whole := true; ; whole = false {
		before, after, found := strings.Cut(text, "${")
		if !found {
			out.WriteString(text)
			s.Node = syntax.NewString(out.Text())
			return s, nil
		}
		// Backslashes before ${ escape each other, and an odd one escapes the ${.
		backslashes := len(before) - len(strings.TrimRight(before, `\`))
		if before = before[:len(before)-(backslashes+1)/2]; backslashes%2 == 1 {
			out.WriteString(before + "${")
			text = after
			continue
		}
		end := indexOutside(after, '}')
		if end < 0 {
			return s, errors.New("a ${ is not closed")
		}
		value, err := s.reference(strings.TrimSpace(after[:end]))
		if text = after[end+1:]; err != nil || whole && before == "" && text == "" {
			return value, err
		}
		if !value.IsScalar() || out.Len() > syntax.MaxBytes {
			return s, errors.New("it joins text with something that is not text, or grows past 16 MiB")
		}
		// Empty text is left out: its origins could double without the length telling.
		if out.WriteString(before); value.Value() != "" {
			out.Write(value.Text)
		}
	}
}

// indexOutside finds stop outside quotes and nested braces.
func indexOutside(text string, stop byte) int {
	var quote byte
	for i, open := 0, 0; i < len(text); i++ {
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
			return i
		case c == '{':
			open++
		case c == '}':
			open--
		}
	}
	return -1
}

func (s setting) reference(body string) (setting, error) {
	colon := indexOutside(body, ':')
	if colon < 0 {
		found, err := s.lookup(body)
		if err == nil && found.Node == nil {
			err = fmt.Errorf("no key %s exists", body)
		}
		return found, err
	}
	resolver, first, fallback := body[:colon], body[colon+1:], ""
	comma := indexOutside(first, ',')
	if comma >= 0 {
		first, fallback = first[:comma], first[comma+1:]
	}
	subject, err := s.argument(first)
	if err != nil {
		return s, err
	}
	switch name := subject.Value(); resolver {
	case "oc.env":
		if value, set := s.tree.env[name]; set {
			s.Node = syntax.NewString(masked.Hidden(subject.String(), value))
			return s, nil
		}
		if comma < 0 {
			return s, fmt.Errorf("the environment variable %s is not set", subject)
		}
		value, err := s.argument(fallback)
		if value.IsScalar() {
			value.Node = syntax.NewString(value.Text)
		}
		return value, err
	case "oc.select":
		if found, err := s.lookup(name); err != nil || found.Node != nil || comma < 0 {
			return found, err
		}
		return s.argument(fallback)
	case "oc.decode":
		if subject.Is(syntax.String) {
			var decoded *syntax.Node
			decoded, err = (&valueParser{rest: name, pos: s.Pos}).value("", 0)
			decoded.Walk(func(each *syntax.Node) { each.Text = subject.Text.Derive(each.Text.Value) })
			subject.Node = decoded
		}
		return subject, err
	}
	return s, fmt.Errorf("the resolver %s is not one of oc.env, oc.select and oc.decode", resolver)
}

func (s setting) argument(text string) (setting, error) {
	text = strings.TrimSpace(text)
	if len(text) > 1 && (text[0] == '"' || text[0] == '\'') && text[len(text)-1] == text[0] {
		return s.interpolate(strings.ReplaceAll(text[1:len(text)-1], `\`+text[:1], text[:1]))
	}
	if strings.Contains(text, "${") {
		return s.interpolate(text)
	}
	s.Node = typed(text)
	return s, nil
}

// lookup follows a key path, from the top or, after leading dots, from the mappings around s.
func (s setting) lookup(path string) (setting, error) {
	if strings.Contains(path, "${") {
		expanded, err := s.interpolate(path)
		if err != nil {
			return s, err
		}
		path = expanded.Value()
	}
	keys := strings.FieldsFunc(path, func(r rune) bool { return r == '.' || r == '[' || r == ']' })
	if dots := len(path) - len(strings.TrimLeft(path, ".")); dots > 0 {
		keys = slices.Concat(s.home[:max(len(s.home)-dots, 0)], keys)
	}
	return s.tree.top().try(keys...)
}
