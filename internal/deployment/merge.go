package deployment

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/syntax"
)

// missingValue is OmegaConf's mark for a value that another layer must give.
const missingValue = "???"

// merger puts layers on each other as OmegaConf.merge does: mappings deeply, and anything else whole.
type merger struct {
	// root is all that is merged so far, which is what a reference sees while a layer is being added.
	root    *syntax.Node
	env     environ.Env
	envFile *envFile
	// err is the first merge that OmegaConf refuses.
	err error
}

// merge returns the mapping upper merged into the mapping lower, for layers of our own making.
func merge(lower, upper *syntax.Node) *syntax.Node {
	m := merger{root: lower}
	m.add(upper)
	return m.root
}

func (m *merger) add(layer *syntax.Node) {
	m.root = copyOf(m.root)
	m.mergeInto(m.root, layer, nil)
}

// copyOf returns a mapping whose entries may be changed. Parsed nodes are shared, and never are.
func copyOf(mapping *syntax.Node) *syntax.Node {
	return &syntax.Node{Kind: syntax.Map, Pos: mapping.Pos, Pairs: slices.Clone(mapping.Pairs)}
}

// mergeInto changes lower, which is a copy that stands at path.
func (m *merger) mergeInto(lower, upper *syntax.Node, path []string) {
	lower.Pos = upper.Pos
	entries := syntax.Keyed{Pairs: lower.Pairs}
	for _, pair := range upper.Pairs {
		at := append(slices.Clip(path), pair.Key)
		given := pair.Value
		old := m.followed(entries.Get(pair.Key), at)
		deep := old.Is(syntax.Map) && given.Is(syntax.Map)
		switch {
		case deep:
			pair.Value = copyOf(old)
		case old != nil && given.Value() == missingValue:
			pair.Value = old
		case old.Is(syntax.Map, syntax.List) && given.Is(syntax.Map, syntax.List) && old.Kind != given.Kind:
			m.err = cmp.Or(m.err, fmt.Errorf("%s: %s is %s here and %s in a layer below, which Gym cannot merge; write both alike",
				pair.Pos, strings.Join(at, "."), given.Type(), old.Type()))
		}
		entries.Set(pair)
		lower.Pairs = entries.Pairs
		if deep {
			m.mergeInto(pair.Value, given, at)
		}
	}
}

// followed returns the mapping or list that the value at path refers to, or else the value itself.
func (m *merger) followed(value *syntax.Node, path []string) *syntax.Node {
	if !isInterpolated(value) {
		return value
	}
	target, err := newTree(m.root, m.env, m.envFile).top().try(path...)
	if isTrustError(err) {
		m.err = cmp.Or(m.err, err)
	}
	// A mapping or list that oc.decode makes is written at path itself. It is replaced, and not merged into.
	if err != nil || !target.Is(syntax.Map, syntax.List) || slices.Equal(target.writtenAt, path) {
		return value
	}
	return target.Node
}
