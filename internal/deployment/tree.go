package deployment

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// tree is the merged configuration. It resolves OmegaConf's interpolations only as they
// are read: real configs hold blocks for other servers, whose variables are rightly unset at prepare.
type tree struct {
	root *syntax.Node
	env  environ.Env
	// envFile is nil unless a layer is an env.yaml that the user did not name.
	envFile *envFile
	// depth counts the interpolations that are being resolved inside each other.
	depth int
	// interpolations counts all that were begun.
	interpolations int
	// resolved remembers each result. Without it, a chain of settings that each refer twice to the next takes exponential time.
	resolved map[*syntax.Node]Setting
	// err is the first failure. Reading goes on after one, and yields absent values.
	err error
}

func newTree(root *syntax.Node, env environ.Env, envFile *envFile) *tree {
	return &tree{root: root, env: env, envFile: envFile, resolved: map[*syntax.Node]Setting{}}
}

func (t *tree) top() Setting { return Setting{Node: t.root, tree: t} }

func (t *tree) fail(err error) { t.err = cmp.Or(t.err, err) }

// Setting is a resolved value with its key path. Its Node is nil if it is absent.
// A reader that meets a fault notes it for Err, and returns a zero value.
type Setting struct {
	*syntax.Node
	tree *tree
	path []string
	// writtenAt is the key path at which the value is written. It differs from path if a reference led there.
	writtenAt []string
	// foreign is set if the tree's envFile wrote the value or a part of it. A mapping that it only adds to is not foreign.
	foreign bool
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

func (e *unresolvedError) Unwrap() error { return e.cause }

// Err returns the first fault that was met in this reading of the configuration.
func (s Setting) Err() error { return s.tree.err }

// Name returns the key path, with dots.
func (s Setting) Name() string { return strings.Join(s.path, ".") }

// At returns the setting under keys, and notes in the tree if it does not resolve.
func (s Setting) At(keys ...string) Setting {
	found, err := s.try(keys...)
	s.tree.fail(err)
	return found
}

// try is At for a setting that need not resolve here.
func (s Setting) try(keys ...string) (Setting, error) {
	for _, key := range keys {
		written := Setting{
			Node:      s.child(key),
			tree:      s.tree,
			path:      append(slices.Clip(s.path), key),
			writtenAt: append(slices.Clip(s.writtenAt), key),
		}
		written.foreign = s.foreign || !written.Is(syntax.Map) && s.tree.envFile.wrote(written.Node)
		resolved, err := written.resolve()
		if err != nil {
			// The error names the setting that was asked for, not one that it refers to.
			switch {
			case s.tree.depth > 0:
			case isTrustError(err):
				err = fmt.Errorf("%s: %s: %w", written.Pos, written.Name(), err)
				s.tree.fail(err)
			default:
				err = &unresolvedError{pos: written.Pos, name: written.Name(), cause: err}
			}
			written.Node = nil
			return written, err
		}
		s = resolved
		s.path = written.path
	}
	return s, nil
}

// child returns an entry of a mapping, or an item of a list, as it is written.
func (s Setting) child(key string) *syntax.Node {
	index, err := strconv.Atoi(key)
	if err == nil && index >= 0 && index < len(s.Elements()) {
		return s.Items[index]
	}
	return s.Get(key)
}

func isInterpolated(n *syntax.Node) bool {
	return n.Is(syntax.String) && strings.Contains(n.Value(), "${")
}

func (s Setting) resolve() (Setting, error) {
	if s.Value() == missingValue {
		s.Node = nil
	}
	if !isInterpolated(s.Node) {
		return s, nil
	}
	// An alias puts one node in several places, where a relative reference means different things.
	if known, ok := s.tree.resolved[s.Node]; ok && slices.Equal(known.path, s.writtenAt) && (known.foreign || !s.foreign) {
		return known, nil
	}
	resolved, err := s.interpolate(s.Value())
	if err != nil {
		return s, err
	}
	resolved.foreign = resolved.foreign || s.foreign
	if resolved.IsScalar() {
		placed := *resolved.Node
		placed.Pos = s.Pos
		resolved.Node = &placed
	}
	resolved.path = s.writtenAt
	s.tree.resolved[s.Node] = resolved
	return resolved, nil
}

// walk visits each value below s that is neither a mapping nor a list, as it is written. It follows no reference.
func (s Setting) walk(visit func(parent Setting, key string)) {
	var keys []string
	for _, pair := range s.Entries() {
		keys = append(keys, pair.Key)
	}
	for i := range s.Elements() {
		keys = append(keys, strconv.Itoa(i))
	}
	for _, key := range keys {
		if s.child(key).Is(syntax.Map, syntax.List) {
			s.At(key).walk(visit)
		} else {
			visit(s, key)
		}
	}
}

// resolvedTo returns the value with the given number of levels below it resolved.
func (s Setting) resolvedTo(levels int) *syntax.Node {
	if levels == 0 || !s.Is(syntax.Map, syntax.List) {
		return s.Node
	}
	resolved := syntax.Node{Kind: s.Kind, Pos: s.Pos}
	if s.Is(syntax.List) {
		for _, item := range s.AsList() {
			resolved.Items = append(resolved.Items, item.resolvedTo(levels-1))
		}
	}
	for _, pair := range s.Pairs {
		pair.Value = s.At(pair.Key).resolvedTo(levels - 1)
		resolved.Pairs = append(resolved.Pairs, pair)
	}
	return &resolved
}
