package syntax

import (
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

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
