package syntax

import (
	"cmp"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// YAML is a parsed YAML file.
type YAML struct {
	File *source.File
	// Root is a null node for a file with no content.
	Root *Node
	// Repeated lists the keys that replaced an earlier one of the same name.
	Repeated []Pair
	// Retyped lists the unquoted keys, such as ON, that are not read as written.
	Retyped []Pair
}

// AllowComposeQuotes lets reports show the lines of a Compose file, except those that may hold a secret.
func (y *YAML) AllowComposeQuotes() {
	y.File.AllowQuotes()
	y.Root.KeepPrivate("environment", "args")
	// A repeated key has left the tree, so we cannot tell whether its line holds a secret.
	for _, pair := range y.Repeated {
		y.File.KeepPrivate(pair.Pos.Line)
	}
}

// ParseYAML reads file as PyYAML's safe loader does. With mergeTags it also
// accepts Compose's !reset and !override.
func ParseYAML(file *source.File, mergeTags bool) (*YAML, *Error) {
	return parseYAML(file, converter{typeOf: resolve, mergeTags: mergeTags})
}

func parseYAML(file *source.File, c converter) (*YAML, *Error) {
	parsed := &YAML{File: file}
	if err := checkCharacters(file); err != nil {
		return nil, err
	}
	if err := checkNodeEstimate(file); err != nil {
		return nil, err
	}
	top, err := decodeYAML(file)
	if err != nil {
		return nil, err
	}
	if err := checkText(file, top); err != nil {
		return nil, err
	}
	c.parsed = parsed
	parsed.Root = c.convert(top, 1, false)
	if c.err != nil {
		return nil, c.err
	}
	return parsed, nil
}

func decodeYAML(file *source.File) (*yaml.Node, *Error) {
	decoder := yaml.NewDecoder(strings.NewReader(strings.TrimPrefix(file.Text, source.BOM)))
	var first, second yaml.Node
	if err := decoder.Decode(&first); errors.Is(err, io.EOF) || err == nil && len(first.Content) == 0 {
		return &yaml.Node{Kind: yaml.ScalarNode, Line: 1, Column: 1}, nil
	} else if err != nil {
		return nil, syntaxError(file, err)
	}
	switch err := decoder.Decode(&second); {
	case err == nil:
		return nil, &Error{
			Pos:     newPlaces(file).pos(second.Line, 1),
			Message: "a second YAML document starts here", Fix: `remove the "---" line: Gym reads exactly one document`,
		}
	case !errors.Is(err, io.EOF):
		return nil, syntaxError(file, err)
	}
	newPlaces(file).correct(first.Content[0])
	return first.Content[0], nil
}

// Two of the library's messages.
const (
	missingColon  = "could not find expected ':'"
	unclosedQuote = "found unexpected end of stream"
)

// markOf returns the place and the problem of one of the library's errors. It
// uses reflection, since the library does not export their types, and their text has the wrong line or none.
func markOf(err error) (line, column int, problem string) {
	for cause := err; cause != nil; cause = errors.Unwrap(cause) {
		value := reflect.Indirect(reflect.ValueOf(cause))
		if value.Kind() != reflect.Struct || !value.FieldByName("Mark").IsValid() {
			continue
		}
		mark, problem := value.FieldByName("Mark"), value.FieldByName("Message").String()
		// The library notices these two only further down. Its context mark is where the key or the quote began.
		if problem == missingColon || problem == unclosedQuote {
			mark = value.FieldByName("ContextMark")
		}
		line, column = int(mark.FieldByName("Line").Int()), int(mark.FieldByName("Column").Int())
		switch {
		case strings.Contains(problem, "unknown anchor"): // has a node's place, which counts from 1
			return line, column, problem
		case value.Type().Name() == "ParserError": // unlike the scanner, counts lines from 0
			line++
		}
		return line, column + 1, problem
	}
	return 0, 0, strings.TrimPrefix(err.Error(), "yaml: ")
}

func syntaxError(file *source.File, err error) *Error {
	line, column, problem := markOf(err)
	pos := newPlaces(file).pos(line, column)
	switch {
	case strings.Contains(problem, "exceeded max depth"):
		return tooDeep(pos)
	case strings.Contains(problem, "unknown anchor"):
		// The library quotes the name, which may be a password that starts with "*".
		return &Error{Pos: pos, Message: "not valid YAML: an alias names no anchor", Fix: `quote a value that starts with "*", or define the anchor above it`}
	case problem == unclosedQuote:
		return &Error{Pos: pos, Message: "not valid YAML: a quote is never closed", Fix: "close it at the end of the value"}
	case strings.Contains(problem, "tab char"), strings.HasPrefix(strings.TrimLeft(file.Line(pos.Line), " "), "\t"):
		return tabError(pos)
	}
	return &Error{Pos: pos, Message: "not valid YAML: " + problem, Fix: `check the indentation and brackets here, and quote values that hold ": " or " #"`}
}

// converter types the library's nodes, resolves aliases and holds the limits.
type converter struct {
	parsed *YAML
	// typeOf types a plain scalar, and gives its text.
	typeOf       func(raw string) (Kind, string, error)
	mergeTags    bool
	anchors      map[string]*anchor
	nodes, bytes int
	deepest      int
	err          *Error
}

// anchor holds the size of an anchored node, so that each alias counts against the limits without being copied.
type anchor struct {
	node                 *Node // nil until complete
	nodes, bytes, height int
}

func (c *converter) pos(n *yaml.Node) source.Pos {
	return source.Pos{File: c.parsed.File, Line: n.Line, Column: n.Column}
}

func (c *converter) refuse(n *yaml.Node, message, fix string) *Node {
	return c.fail(&Error{Pos: c.pos(n), Message: message, Fix: fix})
}

func (c *converter) fail(err *Error) *Node {
	c.err = cmp.Or(c.err, err)
	return &Node{}
}

func (c *converter) spend(n *yaml.Node, nodes, bytes, depth int) {
	c.nodes, c.bytes, c.deepest = c.nodes+nodes, c.bytes+bytes, max(c.deepest, depth)
	switch {
	case depth > MaxDepth:
		c.fail(tooDeep(c.pos(n)))
	case c.nodes > MaxNodes:
		c.fail(tooMany(c.pos(n)))
	case c.bytes > MaxBytes:
		c.fail(TooLarge(c.pos(n)))
	}
}

var anchorName = lazyregexp.New(`^[A-Za-z0-9_-]+$`)

func (c *converter) convert(n *yaml.Node, depth int, inFlow bool) *Node {
	switch {
	case c.err != nil:
		return &Node{}
	case n.Kind == yaml.AliasNode:
		target := c.anchors[n.Value]
		if target == nil || target.node == nil {
			return c.refuse(n, "an alias refers to the value that holds it", "remove the alias")
		}
		c.spend(n, target.nodes, target.bytes, depth+target.height)
		target.node.Aliased = true
		return target.node
	case n.Anchor == "":
		return c.value(n, depth, inFlow)
	case !anchorName.MatchString(n.Anchor):
		return c.refuse(n, "an anchor's name holds a character that Gym's parser refuses", `use letters, digits, "-" and "_", or quote a value that starts with "&"`)
	case c.anchors[n.Anchor] != nil:
		return c.refuse(n, "an anchor name is defined twice", "give each anchor its own name")
	}
	if c.anchors == nil {
		c.anchors = map[string]*anchor{}
	}
	target, before := &anchor{}, *c
	c.anchors[n.Anchor], c.deepest = target, depth
	node := c.value(n, depth, inFlow)
	node.Anchored = true
	*target = anchor{node, c.nodes - before.nodes, c.bytes - before.bytes, c.deepest - depth}
	c.deepest = max(c.deepest, before.deepest)
	return node
}

func (c *converter) value(n *yaml.Node, depth int, inFlow bool) *Node {
	c.spend(n, 1, len(n.Value), depth)
	node := &Node{Pos: c.pos(n), Style: styleOf(n)}
	switch n.Kind {
	case yaml.SequenceNode:
		node.Kind, node.Items = List, make([]*Node, len(n.Content))
		for i, item := range n.Content {
			node.Items[i] = c.convert(item, depth+1, node.Style == Flow)
		}
	case yaml.MappingNode:
		node.Kind, node.Pairs = Map, c.pairs(n, depth+1)
	default:
		c.scalar(n, node, inFlow)
	}
	if n.Style&yaml.TaggedStyle != 0 {
		c.applyTag(n, node)
	}
	return node
}

func styleOf(n *yaml.Node) Style {
	switch {
	case n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		return Quoted
	case n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		return BlockText
	case n.Style&yaml.FlowStyle != 0:
		return Flow
	}
	return Plain
}

func (c *converter) scalar(n *yaml.Node, node *Node, inFlow bool) {
	node.Kind, node.Raw, node.Text = String, n.Value, masked.Plain(n.Value)
	if node.Style != Plain {
		return
	}
	if inFlow && (strings.Contains(n.Value, "?") || strings.HasPrefix(n.Value, ":") || strings.HasSuffix(n.Value, ":")) {
		c.refuse(n, `between brackets or braces, Gym's parser takes an unquoted "?", or a ":" at either end of a value, for syntax`, "quote the value")
	}
	// A tag decides the type instead; PyYAML keeps a scalar under a custom tag as text.
	if n.Style&yaml.TaggedStyle == 0 {
		c.resolve(n, node)
	}
}

func (c *converter) resolve(n *yaml.Node, node *Node) {
	kind, text, err := c.typeOf(n.Value)
	if err != nil {
		c.refuse(n, err.Error(), "quote the value")
	}
	node.Kind, node.Text = kind, masked.Plain(text)
}

func (c *converter) applyTag(n *yaml.Node, node *Node) {
	want, standard := map[string]Kind{
		"!!str": String, "!!int": Int, "!!float": Float, "!!bool": Bool, "!!null": Null, "!!timestamp": Date, "!!seq": List, "!!map": Map,
	}[n.Tag]
	switch {
	case standard:
		if want != String && n.Kind == yaml.ScalarNode {
			c.resolve(n, node)
		}
		if number, ok := node.Number(); ok && want == Float {
			node.Kind, node.Text = Float, masked.Plain(FormatFloat(number))
		}
		if node.Kind != want {
			c.refuse(n, "the value does not fit its tag "+n.Tag, "remove the tag")
		}
	case n.Tag != "!reset" && n.Tag != "!override":
		c.refuse(n, "Gym's parser refuses this custom tag", `remove the tag, or quote a value that starts with "!"`)
	case !c.mergeTags:
		c.refuse(n, "the tag "+n.Tag+" works only in an overlay file", "remove the tag")
	case n.Tag == "!reset":
		node.Tag = Reset
	default:
		node.Tag = Override
	}
}

// pairs resolves merge keys, and lets the last of two equal keys win.
func (c *converter) pairs(n *yaml.Node, depth int) []Pair {
	inFlow := n.Style&yaml.FlowStyle != 0
	var merged []Pair
	own := make([]Pair, 0, len(n.Content)/2)
	for i := 0; i+1 < len(n.Content); i += 2 {
		keyNode, valueNode := n.Content[i], n.Content[i+1]
		if keyNode.Kind == yaml.ScalarNode && keyNode.Value == "<<" && keyNode.Style == 0 {
			merged = append(merged, c.mergeSources(valueNode, c.convert(valueNode, depth-1, inFlow))...)
			continue
		}
		key, isText := c.key(keyNode, depth, inFlow)
		own = append(own, Pair{Key: key, KeyNotText: !isText, Pos: c.pos(keyNode), Value: c.convert(valueNode, depth, inFlow)})
	}
	own = lastWins(own, func(pair Pair) { c.parsed.Repeated = append(c.parsed.Repeated, pair) })
	if merged == nil {
		return own
	}
	return lastWins(append(merged, own...), func(Pair) {})
}

func (c *converter) key(n *yaml.Node, depth int, inFlow bool) (text string, isText bool) {
	if n.Kind == yaml.ScalarNode && n.Anchor == "" && n.Style == 0 && !strings.ContainsAny(n.Value, "?:") {
		// Nearly every key is plain text, and needs no node of its own.
		if kind, _, _ := c.typeOf(n.Value); kind == String || n.Value == "=" {
			c.spend(n, 1, len(n.Value), depth)
			return n.Value, true
		}
	}
	key := c.convert(n, depth, inFlow)
	if key.Is(List, Map) {
		c.refuse(n, "a key is a list or a mapping, as in an unrendered {{ template }}", "render the template, or quote the value")
	}
	text = key.Text.Value
	if key.Is(Bool, Null) {
		text = map[string]string{"true": "True", "false": "False", "": "None"}[text]
	}
	if text != key.Raw {
		c.parsed.Retyped = append(c.parsed.Retyped, Pair{Key: text, Pos: key.Pos, Value: key})
	}
	return text, key.Is(String)
}

func (c *converter) mergeSources(n *yaml.Node, value *Node) []Pair {
	sources := []*Node{value}
	if value.Is(List) {
		sources = value.Items
	}
	var pairs []Pair
	for _, from := range slices.Backward(sources) { // the first source wins
		if !from.Is(Map) {
			c.refuse(n, `"<<" merges something that is not a mapping`, "merge a mapping or a list of mappings")
		}
		pairs = append(pairs, from.Pairs...)
	}
	return pairs
}

// lastWins drops repeated keys as a Python dict does: the first place, the last value.
func lastWins(pairs []Pair, repeated func(Pair)) []Pair {
	kept := Keyed{Pairs: pairs[:0]}
	for _, pair := range pairs {
		if kept.Set(pair) {
			repeated(pair)
		}
	}
	return kept.Pairs
}
