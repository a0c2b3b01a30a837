package compose

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// The merge works on our own nodes, not through compose-go's override package,
// so that a finding can point at the file and line that wrote a value.

func withoutExtensions(root *syntax.Node) *syntax.Node {
	kept := root.Without()
	kept.Pairs = slices.DeleteFunc(kept.Pairs, func(pair syntax.Pair) bool { return strings.HasPrefix(pair.Key, "x-") })
	return kept
}

func (r *resolver) noteCollisions(over *syntax.Node) {
	if r.sidecars == nil {
		r.sidecars = map[string]bool{}
		for _, pair := range r.Own.Get("services").Entries() {
			r.sidecars[pair.Key] = pair.Key != Main
		}
	}
	services := over.Get("services")
	if over.Tag != 0 || services != nil && services.Tag != 0 {
		clear(r.sidecars)
	}
	for _, pair := range services.Entries() {
		if pair.Value.Tag != 0 {
			delete(r.sidecars, pair.Key)
		} else if r.sidecars[pair.Key] && !pair.Value.IsNull() {
			r.Findings.Add(finding.OverlayNameCollision, pair.Pos,
				"the overlay's service %q merges into the task's own sidecar of that name", pair.Key).
				For(pair.Key).
				Fix("rename the overlay's service, or tag it !override to replace the task's")
		}
	}
}

// merge lays over on under, both at the key path at. It returns nil to delete the key.
func (r *resolver) merge(under, over *syntax.Node, at []string) *syntax.Node {
	field := ""
	if len(at) > 2 && at[0] == "services" {
		field = strings.Join(at[2:], " ")
	}
	switch {
	case over.Tag != 0, under.IsNull(), field == "command", field == "entrypoint", field == "healthcheck test":
		return withoutTags(over)
	case over.IsNull() && !strings.HasPrefix(field, "environment "):
		return under
	}
	if asMap := keyedSpelling(field); asMap != nil && !under.Is(syntax.Unknown) && !over.Is(syntax.Unknown) {
		for _, side := range []*syntax.Node{under, over} {
			if odd, verb := unkeyed(side); odd != nil {
				r.Findings.Add(finding.OverlayFile, odd.Pos,
					"%s %s %s, so the overlay cannot be merged by key", keyPath(at...), verb, odd.Type()).
					For(at[1]).
					Fix("write it as a mapping, or as a list of text")
				return &syntax.Node{Pos: odd.Pos}
			}
		}
		under, over = asMap(under), asMap(over)
	}
	switch {
	case under.Is(syntax.Map) && over.Is(syntax.Map):
		return r.mergeMaps(under, over, at)
	case under.Is(syntax.List) && over.Is(syntax.List):
		return r.mergeLists(under, withoutTags(over), field)
	}
	return withoutTags(over)
}

// unkeyed returns the node that keeps a field from being merged by key, or nil. For the message, verb says whether the field "is" or "holds" it.
func unkeyed(field *syntax.Node) (odd *syntax.Node, verb string) {
	if !field.Is(syntax.List, syntax.Map) {
		return field, "is"
	}
	for _, item := range field.Items {
		if item.Is(syntax.List, syntax.Map) {
			return item, "holds"
		}
	}
	return nil, ""
}

// merged holds the mappings and lists that the merge itself made. Nothing else shares them, so the
// next overlay file adds to them in place, and the cost of many files is the sum of their sizes.
type merged struct {
	// maps has each mapping's entries. One that was deleted has a nil value until finishMerge.
	maps map[*syntax.Node]*syntax.Keyed
	// lists has, for each list, the index of every item that has a key.
	lists map[*syntax.Node]map[string]int
}

func (r *resolver) mergeMaps(under, over *syntax.Node, at []string) *syntax.Node {
	entries := r.merged.maps[under]
	if entries == nil {
		entries = &syntax.Keyed{Pairs: slices.Clone(under.Pairs)}
		under = &syntax.Node{Kind: syntax.Map, Pos: under.Pos}
		r.merged.maps[under] = entries
	}
	for _, pair := range over.Pairs {
		earlier := entries.Pair(pair.Key)
		pair.Value = r.merge(earlier.Value, pair.Value, append(slices.Clip(at), pair.Key))
		// If the earlier value survives the merge, the key keeps the earlier position too.
		if earlier.Value != nil && pair.Value != nil && pair.Value.Pos == earlier.Value.Pos && earlier.Value.Pos.Line > 0 {
			pair.Pos = earlier.Pos
		}
		entries.Set(pair)
	}
	under.Pairs = entries.Pairs
	return under
}

func (r *resolver) mergeLists(under, over *syntax.Node, field string) *syntax.Node {
	items, places := over.Items, r.merged.lists[under]
	if places == nil {
		items = slices.Concat(under.Items, over.Items)
		places = map[string]int{}
		under = &syntax.Node{Kind: syntax.List, Pos: under.Pos}
		r.merged.lists[under] = places
	}
	for _, item := range items {
		key := r.itemKey(field, item)
		if i, repeated := places[key]; repeated && key != "" {
			under.Items[i] = item
			continue
		}
		places[key] = len(under.Items)
		under.Items = append(under.Items, item)
	}
	return under
}

// finishMerge drops the entries that an overlay file deleted.
func (r *resolver) finishMerge() {
	for node, entries := range r.merged.maps {
		node.Pairs = entries.Present()
	}
}

// itemKey returns what makes two entries of a list the same one, or "" if they only append.
func (r *resolver) itemKey(field string, item *syntax.Node) string {
	switch field {
	case "expose", "cap_add":
		return item.Value()
	case "env_file":
		if written := item.Get("path").Value(); !path.IsAbs(written) {
			return path.Clean(r.task.Folder.Abs(InTask(written)))
		}
		return path.Clean(item.Get("path").Value())
	case "volumes":
		parts := strings.Split(item.Value(), ":")
		return cmp.Or(item.Get("target").Value(), parts[min(1, len(parts)-1)])
	case "ports":
		if port, ok := SplitPort(item); ok {
			return strings.Join([]string{port.HostIP.Value(), port.Published.Value(), port.Target.Value(), cmp.Or(port.Protocol.Value(), "tcp")}, " ")
		}
	}
	return ""
}

// withoutTags returns an overlay's value without its merge tags, and without what they delete.
func withoutTags(n *syntax.Node) *syntax.Node {
	if n.Tag == syntax.Reset {
		return nil
	}
	if !n.Any(func(each *syntax.Node) bool { return each.Tag != 0 }) {
		return n
	}
	plain := *n
	plain.Tag, plain.Items, plain.Pairs = 0, nil, nil
	for _, item := range n.Items {
		item = withoutTags(item)
		if item != nil {
			plain.Items = append(plain.Items, item)
		}
	}
	for _, pair := range n.Pairs {
		pair.Value = withoutTags(pair.Value)
		if pair.Value != nil {
			plain.Pairs = append(plain.Pairs, pair)
		}
	}
	return &plain
}

// keyedSpelling returns how a field's list form becomes a mapping, or nil if it has no such form.
func keyedSpelling(field string) func(*syntax.Node) *syntax.Node {
	switch field {
	case "environment":
		return Assignments
	case "labels":
		return func(n *syntax.Node) *syntax.Node {
			return listAsMap(n, func(item *syntax.Node) (masked.Text, *syntax.Node) {
				name, value, _ := item.Text.Cut("=")
				return name, textAt(item, value)
			})
		}
	case "extra_hosts":
		return Hosts
	case "depends_on":
		return Dependencies
	case "networks":
		return func(n *syntax.Node) *syntax.Node {
			return listAsMap(n, func(item *syntax.Node) (masked.Text, *syntax.Node) {
				return item.Text, &syntax.Node{Kind: syntax.Null, Pos: item.Pos}
			})
		}
	}
	return nil
}

func textAt(origin *syntax.Node, text masked.Text) *syntax.Node {
	return &syntax.Node{Kind: syntax.String, Pos: origin.Pos, Text: text}
}
