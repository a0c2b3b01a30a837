package compose

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/doc"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/masked"
	"github.com/gym-prepare/gym/internal/source"
)

// The merge works on our own nodes, not through compose-go's override package,
// so that a finding can point at the file and line that wrote a value.

func withoutExtensions(root *doc.Node) *doc.Node {
	kept := root.Without()
	kept.Pairs = slices.DeleteFunc(kept.Pairs, func(pair doc.Pair) bool { return strings.HasPrefix(pair.Key, "x-") })
	return kept
}

func (r *resolver) noteCollisions(over *doc.Node) {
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
			r.Findings.Add(finding.OverlayNameCollision, pair.Pos, "the overlay's service %q merges into the task's own sidecar of that name", pair.Key).For(pair.Key).
				Fix("rename the overlay's service, or tag it !override to replace the task's")
		}
	}
}

// merge lays over on under, both at the key path at. It returns nil to delete the key.
func (r *resolver) merge(under, over *doc.Node, at []string) *doc.Node {
	field := ""
	if len(at) > 2 && at[0] == "services" {
		field = strings.Join(at[2:], " ")
	}
	switch {
	case over.Tag != 0, under.IsNull(), field == "command", field == "entrypoint", field == "healthcheck test":
		return settled(over)
	case over.IsNull() && !strings.HasPrefix(field, "environment "):
		return under
	}
	if asMap := keyedSpelling(field); asMap != nil && !under.Is(doc.Unknown) && !over.Is(doc.Unknown) {
		for _, side := range []*doc.Node{under, over} {
			if odd, verb := unkeyed(side); odd != nil {
				r.Findings.Add(finding.OverlayFile, odd.Pos, "%s %s %s, so the overlay cannot be merged by key", keyPath(at...), verb, odd.Type()).For(at[1]).
					Fix("write it as a mapping, or as a list of text")
				return &doc.Node{Pos: odd.Pos}
			}
		}
		under, over = asMap(under), asMap(over)
	}
	switch {
	case under.Is(doc.Map) && over.Is(doc.Map):
		return r.mergeMaps(under, over, at)
	case under.Is(doc.List) && over.Is(doc.List):
		return r.mergeLists(under, settled(over), field)
	}
	return settled(over)
}

// unkeyed returns what keeps a field from being read by key, or nil, and whether the field is or holds it.
func unkeyed(field *doc.Node) (odd *doc.Node, verb string) {
	if !field.Is(doc.List, doc.Map) {
		return field, "is"
	}
	for _, item := range field.Items {
		if item.Is(doc.List, doc.Map) {
			return item, "holds"
		}
	}
	return nil, ""
}

func (r *resolver) mergeMaps(under, over *doc.Node, at []string) *doc.Node {
	entries, places := doc.Keyed{Pairs: slices.Clone(under.Pairs)}, make(map[string]source.Pos, len(under.Pairs))
	for _, pair := range under.Pairs {
		places[pair.Key] = pair.Pos
	}
	for _, pair := range over.Pairs {
		earlier := entries.Get(pair.Key)
		pair.Value = r.merge(earlier, pair.Value, append(slices.Clip(at), pair.Key))
		// The key's place is that of whoever wrote the value that stands.
		if earlier != nil && pair.Value != nil && pair.Value.Pos == earlier.Pos && earlier.Pos.Line > 0 {
			pair.Pos = places[pair.Key]
		}
		entries.Set(pair)
	}
	return &doc.Node{Kind: doc.Map, Pos: under.Pos, Pairs: entries.Present()}
}

func (r *resolver) mergeLists(under, over *doc.Node, field string) *doc.Node {
	merged := &doc.Node{Kind: doc.List, Pos: under.Pos}
	places := map[string]int{}
	for _, item := range slices.Concat(under.Items, over.Items) {
		key := r.itemKey(field, item)
		if i, repeated := places[key]; repeated && key != "" {
			merged.Items[i] = item
		} else {
			places[key], merged.Items = len(merged.Items), append(merged.Items, item)
		}
	}
	return merged
}

// itemKey returns what makes two entries of a list the same one, or "" if they only append.
func (r *resolver) itemKey(field string, item *doc.Node) string {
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
			return strings.Join([]string{port.HostIP.Value(), port.Published.Value(), port.Target.Value(), strings.ToLower(cmp.Or(port.Protocol.Value(), "tcp"))}, " ")
		}
	}
	return ""
}

// settled returns an overlay's value without its merge tags, and without what they delete.
func settled(n *doc.Node) *doc.Node {
	if n.Tag == doc.Reset {
		return nil
	}
	if !n.Any(func(each *doc.Node) bool { return each.Tag != 0 }) {
		return n
	}
	plain := *n
	plain.Tag, plain.Items, plain.Pairs = 0, nil, nil
	for _, item := range n.Items {
		if item = settled(item); item != nil {
			plain.Items = append(plain.Items, item)
		}
	}
	for _, pair := range n.Pairs {
		if pair.Value = settled(pair.Value); pair.Value != nil {
			plain.Pairs = append(plain.Pairs, pair)
		}
	}
	return &plain
}

// keyedSpelling returns how a field's list form becomes a mapping, or nil if it has no such form.
func keyedSpelling(field string) func(*doc.Node) *doc.Node {
	switch field {
	case "environment":
		return Assignments
	case "labels":
		return func(n *doc.Node) *doc.Node {
			return listAsMap(n, func(item *doc.Node) (masked.Text, *doc.Node) {
				name, value, _ := item.Text.Cut("=")
				return name, textAt(item, value)
			})
		}
	case "extra_hosts":
		return Hosts
	case "depends_on":
		return Dependencies
	case "networks":
		return func(n *doc.Node) *doc.Node {
			return listAsMap(n, func(item *doc.Node) (masked.Text, *doc.Node) {
				return item.Text, &doc.Node{Kind: doc.Null, Pos: item.Pos}
			})
		}
	}
	return nil
}

func textAt(origin *doc.Node, text masked.Text) *doc.Node {
	return &doc.Node{Kind: doc.String, Pos: origin.Pos, Text: text}
}
