// Package syntax parses YAML and TOML into one tree that keeps positions. It
// reads both as Gym's Python does, since that reading decides what runs.
package syntax

import (
	"math"
	"slices"
	"strconv"

	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Limits on one document, after its aliases are expanded.
const (
	MaxDepth = 100
	MaxNodes = 100_000
	MaxBytes = 16 << 20
)

// Kind is the type of a node.
type Kind uint8

// The kinds of node. Unknown stands for a value that could not be worked out,
// for a reason that is already reported: checks pass over it in silence.
const (
	Unknown Kind = iota
	Null
	Bool
	Int
	Float
	String
	Date
	List
	Map
)

// Style says how a YAML node was written.
type Style uint8

// The styles of YAML node. Plain also covers block lists and mappings.
const (
	Plain Style = iota
	Quoted
	BlockText
	Flow
)

// Tag is a merge instruction of Compose.
type Tag uint8

// The tags that an overlay file may use.
const (
	Reset Tag = iota + 1
	Override
)

// Node is a value. Aliases and overlays share nodes, so a node is never changed
// once parsed. Its methods accept nil, which stands for an absent value.
type Node struct {
	Kind  Kind
	Style Style
	Tag   Tag
	// Anchored is set if the node has an anchor, Aliased if something refers to it.
	Anchored, Aliased bool

	Pos source.Pos
	// Text is a scalar as Python prints it, but with lower-case booleans.
	Text masked.Text
	// Raw is a YAML scalar before it was typed and interpolated.
	Raw   string
	Items []*Node
	Pairs []Pair
}

// Pair is an entry of a mapping.
type Pair struct {
	Key   string
	Pos   source.Pos
	Value *Node
	// KeyNotText is set for an unquoted YAML key that Python reads as a number, a boolean, a date or null.
	KeyNotText bool
	// hiddenKey is set only for a key with hidden parts.
	hiddenKey *masked.Text
}

// KeyedBy returns a pair whose key was a value, as in a list of NAME=value, and so may have hidden parts.
func KeyedBy(key masked.Text, pos source.Pos, value *Node) Pair {
	pair := Pair{Key: key.Value, Pos: pos, Value: value}
	if key.HasHidden() {
		pair.hiddenKey = new(key)
	}
	return pair
}

// KeyText returns the key as text that knows which of its parts came from a variable.
func (p Pair) KeyText() masked.Text {
	if p.hiddenKey != nil {
		return *p.hiddenKey
	}
	return masked.Plain(p.Key)
}

// Name returns the key as a message may show it.
func (p Pair) Name() string { return p.KeyText().String() }

// Is reports whether n is present and of one of the kinds.
func (n *Node) Is(kinds ...Kind) bool { return n != nil && slices.Contains(kinds, n.Kind) }

// IsNull reports whether n is absent or null.
func (n *Node) IsNull() bool { return n == nil || n.Kind == Null }

// IsScalar reports whether n is a known value other than null, a list or a mapping.
func (n *Node) IsScalar() bool { return n != nil && n.Kind > Null && n.Kind < List }

// Entries returns the pairs of a mapping, and nothing for other nodes.
func (n *Node) Entries() []Pair {
	if n == nil {
		return nil
	}
	return n.Pairs
}

// Elements returns the items of a list, and nothing for other nodes.
func (n *Node) Elements() []*Node {
	if n == nil {
		return nil
	}
	return n.Items
}

// Pair returns the entry for key. Its Value is nil if there is none.
func (n *Node) Pair(key string) Pair {
	for _, pair := range n.Entries() {
		if pair.Key == key {
			return pair
		}
	}
	return Pair{}
}

// Get follows keys through mappings.
func (n *Node) Get(keys ...string) *Node {
	for _, key := range keys {
		n = n.Pair(key).Value
	}
	return n
}

// Others returns the entries whose key is not among known.
func (n *Node) Others(known ...string) []Pair {
	var others []Pair
	for _, pair := range n.Entries() {
		if !slices.Contains(known, pair.Key) {
			others = append(others, pair)
		}
	}
	return others
}

// Value returns a scalar's text, unmasked, and "" for other nodes.
func (n *Node) Value() string {
	if !n.IsScalar() {
		return ""
	}
	return n.Text.Value
}

// String returns a scalar's text, masked, or says what else the node is.
func (n *Node) String() string {
	switch {
	case n.IsNull():
		return "null"
	case n.Kind == List:
		return "[...]"
	case n.Kind == Map:
		return "{...}"
	}
	return n.Text.String()
}

// Type names the node's kind for a message.
func (n *Node) Type() string {
	if n == nil {
		return "absent"
	}
	return [...]string{"unknown", "null", "a boolean", "an integer", "a float", "text", "a date", "a list", "a mapping"}[n.Kind]
}

// Int returns the value of an integer node.
func (n *Node) Int() (int64, bool) {
	if !n.Is(Int) {
		return 0, false
	}
	value, err := strconv.ParseInt(n.Text.Value, 10, 64)
	return value, err == nil
}

// Number returns the value of a finite integer or float node.
func (n *Node) Number() (float64, bool) {
	if !n.Is(Int, Float) {
		return 0, false
	}
	return ParseNumber(n.Text.Value)
}

// Truthy is Python's bool(): any non-empty text is true, "false" included.
func (n *Node) Truthy() bool {
	switch {
	case n.IsNull():
		return false
	case n.Kind == Bool:
		return n.Text.Value == "true"
	case n.Is(Int, Float):
		value, finite := n.Number()
		return !finite || value != 0
	}
	return n.Text.Value != "" || len(n.Items) > 0 || len(n.Pairs) > 0
}

// Walk calls visit for n and everything below it.
func (n *Node) Walk(visit func(*Node)) {
	if n == nil {
		return
	}
	visit(n)
	for _, item := range n.Items {
		item.Walk(visit)
	}
	for _, pair := range n.Pairs {
		pair.Value.Walk(visit)
	}
}

// Any reports whether match holds for n or anything below it.
func (n *Node) Any(match func(*Node) bool) bool {
	found := false
	n.Walk(func(each *Node) { found = found || match(each) })
	return found
}

// HasUnknown reports whether n or anything below it is Unknown.
func (n *Node) HasUnknown() bool { return n.Any(func(each *Node) bool { return each.Kind == Unknown }) }

// MapText returns n with change applied to each text at or below it. A part that stays the same is shared with n.
func (n *Node) MapText(change func(masked.Text) masked.Text) *Node {
	if n == nil {
		return nil
	}
	changed := *n
	changed.Text = change(n.Text)
	same := changed.Text.Value == n.Text.Value
	changed.Items = slices.Clone(n.Items)
	for i, item := range n.Items {
		changed.Items[i] = item.MapText(change)
		same = same && changed.Items[i] == item
	}
	changed.Pairs = slices.Clone(n.Pairs)
	for i, pair := range n.Pairs {
		changed.Pairs[i].Value = pair.Value.MapText(change)
		same = same && changed.Pairs[i].Value == pair.Value
	}
	if same {
		return n
	}
	return &changed
}

// KeepPrivate withholds from reports the lines that hold a value under key, at any depth.
func (n *Node) KeepPrivate(keys ...string) {
	n.Walk(func(parent *Node) {
		for _, pair := range parent.Pairs {
			if slices.Contains(keys, pair.Key) {
				pair.Value.Walk(func(value *Node) { value.Pos.File.KeepPrivate(value.Pos.Line) })
			}
		}
	})
}

// With returns a copy of the mapping n in which pair replaces or joins the entries.
func (n *Node) With(pair Pair) *Node {
	changed := Node{Kind: Map, Pos: pair.Pos}
	if n.Is(Map) {
		changed = *n
	}
	changed.Pairs = slices.Clone(changed.Pairs)
	if i := slices.IndexFunc(changed.Pairs, func(p Pair) bool { return p.Key == pair.Key }); i >= 0 {
		changed.Pairs[i] = pair
	} else {
		changed.Pairs = append(changed.Pairs, pair)
	}
	return &changed
}

// Without returns a copy of the mapping n that lacks keys.
func (n *Node) Without(keys ...string) *Node {
	changed := *n
	changed.Pairs = n.Others(keys...)
	return &changed
}

// NewString returns a text node.
func NewString(text masked.Text) *Node { return &Node{Kind: String, Style: Quoted, Text: text} }

// NewText returns a text node that hides nothing.
func NewText(text string) *Node { return NewString(masked.Plain(text)) }

// NewInt returns an integer node.
func NewInt(value int64) *Node {
	return &Node{Kind: Int, Text: masked.Plain(strconv.FormatInt(value, 10))}
}

// NewFloat returns a float node.
func NewFloat(value float64) *Node { return &Node{Kind: Float, Text: masked.Plain(FormatFloat(value))} }

// NewBool returns a boolean node.
func NewBool(value bool) *Node {
	return &Node{Kind: Bool, Text: masked.Plain(strconv.FormatBool(value))}
}

// NewList returns a list node.
func NewList(items ...*Node) *Node { return &Node{Kind: List, Items: items} }

// NewMap returns a mapping node.
func NewMap(pairs ...Pair) *Node { return &Node{Kind: Map, Pairs: pairs} }

// Entry returns a pair with no position.
func Entry(key string, value *Node) Pair { return Pair{Key: key, Value: value} }

// From gives a new scalar the position and masking of the node it was computed from.
func (n *Node) From(origin *Node) *Node {
	n.Pos, n.Text = origin.Pos, origin.Text.Derive(n.Text.Value)
	return n
}

// FormatFloat is Python's repr of a float.
func FormatFloat(value float64) string {
	switch size := math.Abs(value); {
	case math.IsNaN(value):
		return "nan"
	case math.IsInf(value, 1):
		return "inf"
	case math.IsInf(value, -1):
		return "-inf"
	case size != 0 && (size < 1e-4 || size >= 1e16):
		return strconv.FormatFloat(value, 'e', -1, 64)
	case value == math.Trunc(value):
		return strconv.FormatFloat(value, 'f', 1, 64)
	}
	return strconv.FormatFloat(value, 'f', -1, 64)
}
