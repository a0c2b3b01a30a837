package fix_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

func parse(t *testing.T, text string) *syntax.Node {
	t.Helper()
	file, err := source.Decode("", []byte(text))
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	parsed, parseErr := syntax.ParseYAML(file, false)
	if parseErr != nil {
		t.Fatalf("%q: %v", text, parseErr)
	}
	return parsed.Root
}

// meaning lists, as text, what no repair may change.
func meaning(root *syntax.Node) (all []string) {
	add := func(n *syntax.Node) {
		n.Walk(func(each *syntax.Node) {
			all = append(all, each.Raw)
			for _, pair := range each.Pairs {
				all = append(all, pair.Key)
			}
		})
	}
	add(root.Get("volumes"))
	add(root.Get("networks"))
	for _, service := range root.Get("services").Entries() {
		all = append(all, service.Key)
		add(service.Value.Without("container_name", "network_mode", "labels", "ports", "healthcheck", "restart", "user", "depends_on", "volumes"))
		for _, port := range service.Value.Get("ports").Elements() {
			all = append(all, port.Get("target").Value(), port.Get("protocol").Value())
		}
		for _, mount := range service.Value.Get("volumes").Elements() {
			add(mount.Without("type"))
		}
		add(service.Value.Get("healthcheck", "retries"))
	}
	return all
}

func FuzzFix(f *testing.F) {
	for _, c := range allRepairs() {
		f.Add(c[0])
	}
	b := newBench(f)
	f.Fuzz(func(t *testing.T, before string) {
		after, result := b.fix(t, before)
		if after == before {
			return
		}
		if old, now := meaning(parse(t, before)), meaning(parse(t, after)); !slices.Equal(old, now) {
			t.Errorf("%q became %q", before, after)
		}
		if len(result.Edited) == 0 || strings.Contains(after, secret) && !strings.Contains(before, secret) && !strings.Contains(before, `\`) {
			t.Errorf("%q became %q, to repair %v", before, after, result.Edited)
		}
		if again, _ := b.fix(t, after); again != after {
			t.Errorf("%q became %q, and then %q", before, after, again)
		}
	})
}
