package syntax

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

var tomlParsers = sync.Pool{New: func() any { return new(unstable.Parser) }}

// ParseTOML reads file as Python's tomllib does: TOML 1.0, without the additions of 1.1.
func ParseTOML(file *source.File) (*Node, *Error) {
	start := source.Pos{File: file, Line: 1, Column: 1}
	if strings.HasPrefix(file.Text, source.BOM) {
		return nil, &Error{Pos: start, Message: "the file starts with a BOM (byte-order mark), which Gym's TOML parser refuses", Fix: "save it as UTF-8 without a BOM"}
	}
	b := tomlBuilder{parser: tomlParsers.Get().(*unstable.Parser), text: file.Text, cursor: file.Cursor()}
	defer tomlParsers.Put(b.parser)
	b.parser.Reset([]byte(file.Text))
	root := b.newTable(start, 1)
	current := root
	for b.err == nil && b.parser.NextExpression() {
		if expression := b.parser.Expression(); expression.Kind == unstable.KeyValue {
			b.assign(current, expression)
		} else {
			current = b.header(root, expression)
		}
	}
	if syntax, ok := errors.AsType[*unstable.ParserError](b.parser.Error()); ok {
		b.syntaxError(syntax)
	}
	if b.err != nil {
		return nil, b.err
	}
	return root.node, nil
}

// tomlBuilder turns the parser's expressions into a tree. The library's own
// decoder would need a second parse for positions, and is quadratic in keys.
type tomlBuilder struct {
	parser *unstable.Parser
	text   string
	cursor *source.Cursor
	nodes  int
	err    *Error
}

// tomlTable is a table that later lines may still add to.
type tomlTable struct {
	node    *Node
	entries Keyed
	open    map[string]*tomlTable // subtables, and the last element of each table array
	depth   int
	// defined is set by the table's own header, dotted by a dotted key that creates it.
	defined, dotted bool
}

func (t *tomlTable) set(pair Pair) {
	t.entries.Set(pair)
	t.node.Pairs = t.entries.Pairs
}

func (b *tomlBuilder) refuse(pos source.Pos, problem, fix string) {
	b.err = cmp.Or(b.err, &Error{Pos: pos, Message: "not valid TOML: " + problem, Fix: fix})
}

func (b *tomlBuilder) refuseNewer(pos source.Pos, what, fix string) {
	b.refuse(pos, what+" is TOML 1.1, and Gym reads TOML 1.0", fix)
}

// curlyQuote matches a typographic quote where a straight one must open or close a value. Inside a value it is no fault.
var curlyQuote = lazyregexp.New(`^[^"'#]*([“”‘’„])|([“”‘’])\s*[,\]}]*\s*$`)

func (b *tomlBuilder) syntaxError(err *unstable.ParserError) {
	// The highlight is a slice of the input, so its capacity tells where it starts.
	offset := max(cap(b.parser.Data())-cap(err.Highlight), 0)
	pos := b.cursor.Pos(offset)
	if strings.Contains(err.Message, "nested more than") {
		b.err = cmp.Or(b.err, tooDeep(pos))
	}
	if quote := curlyQuote.FindStringSubmatch(pos.File.Line(pos.Line)); quote != nil {
		b.refuse(pos, "the line has the curly quote "+quote[1]+quote[2]+", as a word processor types it", `write straight quotes: "text"`)
	}
	problem := withWholeCharacter(strings.TrimPrefix(err.Message, "toml: "), b.text[min(offset, len(b.text)):])
	b.refuse(pos, problem, `write key = value, with text in straight quotes`)
}

// withWholeCharacter corrects a message of the parser about the first character of rest.
// The parser names only its first byte, and so calls a no-break space "Â".
func withWholeCharacter(message, rest string) string {
	rest = strings.TrimPrefix(rest, `\`) // a faulty escape is shown from its backslash
	if rest == "" {
		return message
	}
	character, _ := utf8.DecodeRuneInString(rest)
	return strings.Replace(message, fmt.Sprintf("%#U", rest[0]), fmt.Sprintf("%#U", character), 1)
}

func (b *tomlBuilder) newNode(kind Kind, pos source.Pos, depth int) *Node {
	b.nodes++
	// Only a dataset's manifest is large enough for the second bound. It takes over 40 bytes for each node.
	if b.nodes > max(MaxNodes, len(b.text)/40) {
		b.err = cmp.Or(b.err, tooMany(pos))
	} else if depth > MaxDepth {
		b.err = cmp.Or(b.err, tooDeep(pos))
	}
	return &Node{Kind: kind, Pos: pos}
}

func (b *tomlBuilder) newTable(pos source.Pos, depth int) *tomlTable {
	return &tomlTable{node: b.newNode(Map, pos, depth), depth: depth}
}

func (b *tomlBuilder) raw(n *unstable.Node) string {
	return b.text[n.Raw.Offset : n.Raw.Offset+n.Raw.Length]
}

func (b *tomlBuilder) key(n *unstable.Node) (string, source.Pos) {
	pos := b.cursor.Pos(int(n.Raw.Offset))
	return b.str(n), pos
}

var newerEscape = lazyregexp.New(`(^|[^\\])(\\\\)*\\[ex]`)

func (b *tomlBuilder) str(n *unstable.Node) string {
	raw := b.raw(n)
	if raw == string(n.Data) {
		return raw
	}
	if raw[0] == '"' && strings.Contains(raw, `\`) {
		if match := newerEscape.Compiled().FindStringIndex(raw); match != nil {
			b.refuseNewer(b.cursor.Pos(int(n.Raw.Offset)+match[1]-len(`\e`)), `the escape \e or \x`, `write it as \u001B`)
		}
	}
	return string(n.Data)
}

func (b *tomlBuilder) defineTwice(pos source.Pos, key string) {
	b.refuse(pos, strconv.Quote(key)+" is defined twice", "keep one definition, and move the other's keys into it")
}

// child returns the open subtable under key, and creates it if the key is free.
func (b *tomlBuilder) child(parent *tomlTable, key string, pos source.Pos) (table *tomlTable, created bool) {
	if table := parent.open[key]; table != nil {
		return table, false
	}
	if parent.entries.Get(key) != nil {
		b.defineTwice(pos, key)
	}
	table = b.newTable(pos, parent.depth+1)
	if parent.open == nil {
		parent.open = map[string]*tomlTable{}
	}
	parent.open[key] = table
	parent.set(Pair{Key: key, Pos: pos, Value: table.node})
	return table, true
}

// header opens the table that a [header] or [[header]] names.
func (b *tomlBuilder) header(table *tomlTable, expression *unstable.Node) *tomlTable {
	for keys := expression.Key(); b.err == nil && keys.Next(); {
		key, pos := b.key(keys.Node())
		parent := table
		var created bool
		table, created = b.child(parent, key, pos)
		if !keys.IsLast() {
			continue
		}
		existing := parent.entries.Get(key)
		switch {
		case expression.Kind == unstable.Table && !table.defined && !table.dotted:
		case expression.Kind == unstable.ArrayTable && created:
			parent.set(Pair{Key: key, Pos: pos, Value: &Node{Kind: List, Pos: pos, Items: []*Node{table.node}}})
		case expression.Kind == unstable.ArrayTable && existing.Is(List):
			table = b.newTable(pos, table.depth)
			parent.open[key], existing.Items = table, append(existing.Items, table.node)
		default:
			b.defineTwice(pos, key)
		}
		table.defined = true
	}
	return table
}

// assign stores a key = value expression, and returns the offset past it.
func (b *tomlBuilder) assign(table *tomlTable, expression *unstable.Node) int {
	for keys := expression.Key(); b.err == nil && keys.Next(); {
		key, pos := b.key(keys.Node())
		if !keys.IsLast() {
			table, _ = b.child(table, key, pos)
			if table.defined {
				b.defineTwice(pos, key)
			}
			table.dotted = true
			continue
		}
		if table.entries.Get(key) != nil {
			b.defineTwice(pos, key)
		}
		afterKey := int(keys.Node().Raw.Offset + keys.Node().Raw.Length)
		value, _ := b.value(expression.Value(), b.skip(afterKey, " \t="), table.depth+1)
		table.set(Pair{Key: key, Pos: pos, Value: value})
	}
	return int(expression.Raw.Offset + expression.Raw.Length)
}

// skip moves past the given characters. If a newline is among them, it moves past comments too.
func (b *tomlBuilder) skip(offset int, characters string) int {
	for offset < len(b.text) {
		switch c := b.text[offset]; {
		case c == '#' && strings.Contains(characters, "\n"):
			offset = LineEnd(b.text, offset)
		case strings.IndexByte(characters, c) >= 0:
			offset++
		default:
			return offset
		}
	}
	return offset
}

// value converts the value at start, and returns the offset past it. The
// parser gives arrays no range, so offsets are tracked here.
func (b *tomlBuilder) value(n *unstable.Node, start, depth int) (*Node, int) {
	pos := b.cursor.Pos(start)
	switch n.Kind {
	case unstable.Array:
		list, next := b.newNode(List, pos, depth), start+1
		for items := n.Children(); b.err == nil && items.Next(); {
			var item *Node
			item, next = b.value(items.Node(), b.skip(next, " \t\n,"), depth+1)
			list.Items = append(list.Items, item)
		}
		return list, b.skip(next, " \t\n,") + 1
	case unstable.InlineTable:
		table, next := b.newTable(pos, depth), start+1
		for entries := n.Children(); b.err == nil && entries.Next(); {
			if b.skip(next, " \t,") != int(entries.Node().Raw.Offset) {
				b.refuseNewer(pos, "a line break in an inline table", "put the table on one line, or give it a [header]")
			}
			next = b.assign(table, entries.Node())
		}
		next = b.skip(next, " \t")
		if next < len(b.text) && b.text[next] != '}' {
			b.refuseNewer(pos, "a line break or trailing comma in an inline table", "put the table on one line, with no comma at its end")
		}
		return table.node, next + 1
	}
	node := b.newNode(String, pos, depth)
	b.scalar(n, node)
	return node, start + int(n.Raw.Length)
}

var (
	tomlInt   = lazyregexp.New(`^([-+]?(0|[1-9](_?[0-9])*)|0x[0-9a-fA-F](_?[0-9a-fA-F])*|0o[0-7](_?[0-7])*|0b[01](_?[01])*)$`)
	tomlFloat = lazyregexp.New(`^[-+]?(inf|nan|(0|[1-9](_?[0-9])*)(\.[0-9](_?[0-9])*)?([eE][-+]?[0-9](_?[0-9])*)?)$`)
	tomlClock = lazyregexp.New(`^([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]+)?)?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])?$`)
)

func (b *tomlBuilder) scalar(n *unstable.Node, node *Node) {
	text, valid := b.raw(n), true
	switch n.Kind {
	case unstable.String:
		text = b.str(n)
	case unstable.Bool:
		node.Kind = Bool
	case unstable.Integer:
		node.Kind = Int
		valid = len(text) <= maxDigits && (IsDigits(text) && text[0] != '0' || tomlInt.MatchString(text))
		if value, err := strconv.ParseInt(text, 0, 64); err == nil {
			text = strconv.FormatInt(value, 10)
		} else if valid {
			value, _ := new(big.Int).SetString(text, 0) // it has the form of an integer
			text = value.String()
		}
	case unstable.Float:
		node.Kind, valid = Float, tomlFloat.MatchString(text)
		value, _ := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
		if strings.HasSuffix(text, "nan") {
			value = math.NaN()
		}
		text = FormatFloat(value)
	default:
		node.Kind, valid = Date, b.validTime(text, node.Pos)
	}
	if !valid {
		b.refuse(node.Pos, "a malformed number or date", "correct it, or quote it if it is text")
	}
	node.Text = masked.Plain(text)
}

func (b *tomlBuilder) validTime(text string, pos source.Pos) bool {
	const dateLength = len("2006-01-02")
	clock, hasDate := text, len(text) >= dateLength && text[4] == '-'
	if hasDate {
		if kind, _, err := resolve(text[:dateLength]); kind != Date || err != nil {
			return false
		}
		if len(text) == dateLength {
			return true
		}
		if !strings.Contains("Tt ", text[dateLength:dateLength+1]) {
			return false
		}
		clock = text[dateLength+1:]
	}
	match := tomlClock.FindStringSubmatch(clock)
	if match != nil && match[2] == "" {
		b.refuseNewer(pos, "a time without seconds", "add :00")
	}
	return match != nil && (hasDate || match[4] == "")
}
