package fix

import (
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax"
)

// setting is a value, written as TOML, for a key of a table.
type setting struct {
	table      []string
	key, value string
}

// outline says where the tables and values of a TOML text are. Its maps are keyed by dottedKey.
type outline struct {
	text   string
	values map[string]span
	// A table is spelt in one of three ways, and can be added to only in that way.
	inline map[string]*inlineTable
	// lines holds the tables that have a [header], or that dotted keys make.
	lines map[string]lineEnd
}

type inlineTable struct {
	// end is the offset after its last entry or, if it has none, after its brace.
	end     int
	isEmpty bool
}

// lineEnd is the end of a table's last line.
type lineEnd struct {
	offset int
	// depth is the length of the path of the [header] under which that line stands.
	depth int
}

// outlineTOML reads a text that is known to parse.
func outlineTOML(text string) *outline {
	o := &outline{text: text, values: map[string]span{}, inline: map[string]*inlineTable{}, lines: map[string]lineEnd{}}
	var parser unstable.Parser
	parser.Reset([]byte(text))
	var header []string
	for parser.NextExpression() {
		expression := parser.Expression()
		keys, keysEnd := keysOf(expression)
		if expression.Kind != unstable.KeyValue {
			header = keys
			o.lines[dottedKey(header)] = lineEnd{syntax.LineEnd(text, keysEnd), len(header)}
			continue
		}
		end := lineEnd{syntax.LineEnd(text, o.addValue(header, expression)), len(header)}
		for length := range keys {
			o.lines[dottedKey(slices.Concat(header, keys[:length]))] = end
		}
	}
	return o
}

// keysOf returns the parts of an expression's key, and the offset after the last.
func keysOf(expression *unstable.Node) (keys []string, end int) {
	for parts := expression.Key(); parts.Next(); {
		keys = append(keys, string(parts.Node().Data))
		end = endOf(parts.Node())
	}
	return keys, end
}

func endOf(n *unstable.Node) int { return int(n.Raw.Offset + n.Raw.Length) }

// addValue notes a key = value of a table, and returns the offset after it.
func (o *outline) addValue(table []string, expression *unstable.Node) int {
	keys, keysEnd := keysOf(expression)
	path := slices.Concat(table, keys)
	value := span{len(o.text) - len(strings.TrimLeft(o.text[keysEnd:], " \t=")), endOf(expression)}
	o.values[dottedKey(path)] = value
	if expression.Value().Kind == unstable.InlineTable {
		inline := &inlineTable{end: value.start + len("{"), isEmpty: true}
		for entries := expression.Value().Children(); entries.Next(); {
			inline.end, inline.isEmpty = o.addValue(path, entries.Node()), false
		}
		o.inline[dottedKey(path)] = inline
	}
	return value.end
}

// edits returns the edits that make the settings. A table that the text lacks gets a header at its end.
func (o *outline) edits(settings []setting) []edit {
	var edits []edit
	var headers []string
	added := map[string]string{}
	for _, s := range settings {
		if change, found := o.editInPlace(s); found {
			edits = append(edits, change)
			continue
		}
		header := dottedKey(s.table)
		if added[header] == "" {
			headers = append(headers, header)
		}
		added[header] += s.key + " = " + s.value + "\n"
	}
	if len(headers) == 0 {
		return edits
	}
	var tables []string
	for _, header := range headers {
		tables = append(tables, "["+header+"]\n"+added[header])
	}
	gap := "\n\n"
	switch {
	case o.text == "" || strings.HasSuffix(o.text, "\n\n"):
		gap = ""
	case strings.HasSuffix(o.text, "\n"):
		gap = "\n"
	}
	return append(edits, edit{len(o.text), len(o.text), gap + strings.Join(tables, "\n")})
}

// editInPlace returns the edit for a setting whose table the text has, or that must go in an inline table.
func (o *outline) editInPlace(s setting) (edit, bool) {
	path := append(slices.Clone(s.table), s.key)
	if old, found := o.values[dottedKey(path)]; found {
		return edit{old.start, old.end, s.value}, true
	}
	for depth := len(s.table); depth > 0; depth-- {
		if inline := o.inline[dottedKey(path[:depth])]; inline != nil {
			entry := dottedKey(path[depth:]) + " = " + s.value
			if !inline.isEmpty {
				entry = ", " + entry
			}
			inline.isEmpty = false
			return edit{inline.end, inline.end, entry}, true
		}
	}
	last, found := o.lines[dottedKey(s.table)]
	return edit{last.offset, last.offset, "\n" + dottedKey(path[last.depth:]) + " = " + s.value}, found
}

var bareKey = lazyregexp.New(`^[A-Za-z0-9_-]+$`)

// dottedKey spells a path of keys. Equal paths, and no others, give equal text.
func dottedKey(path []string) string {
	parts := slices.Clone(path)
	for i, part := range parts {
		if !bareKey.MatchString(part) {
			// JSON leaves DEL as it is, which TOML refuses.
			parts[i] = strings.ReplaceAll(syntax.Quote(part), "\x7f", `\u007F`)
		}
	}
	return strings.Join(parts, ".")
}
