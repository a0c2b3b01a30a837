package inventory

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/gym-prepare/gym/registry"
)

var (
	cache     = Destination{Host: "r.test:5000", Path: "cache"}
	somePin   = "@sha256:" + strings.Repeat("a", 64)
	otherPin  = "@sha256:" + strings.Repeat("b", 64)
	someHosts = []string{"", "docker.io/", "index.docker.io/", "ghcr.io/", "ghcr.io:443/", "a.test/", "localhost/", "[::1]:5000/"}
)

// rewrite applies rules as Gym does.
func rewrite(rules []Rewrite, name string) string {
	for _, rule := range rules {
		if rest, ok := strings.CutPrefix(name, rule.From); ok {
			return rule.To + rest
		}
	}
	return name
}

func parse(name string) registry.Reference {
	ref, err := registry.ParseReference(name)
	if err != nil {
		panic(name + ": " + err.Error())
	}
	return ref
}

func TestRewritesFollowEachSpelling(t *testing.T) {
	got := rewritesFor(cache, []string{"ubuntu", "redis:7", "docker.io/redis:6", "library/redis" + somePin, "a.test:81/api:1" + somePin},
		[]string{"ubuntu-dev:1"})
	want := []Rewrite{
		{"a.test:81/api:", "r.test:5000/cache/a.test_81/api:"},
		{"docker.io/redis:", "r.test:5000/cache/docker.io/library/redis:"},
		{"library/redis@", "r.test:5000/cache/docker.io/library/redis@"},
		{"redis:", "r.test:5000/cache/docker.io/library/redis:"},
		{"ubuntu-dev:1", "ubuntu-dev:1"},
		{"ubuntu", "r.test:5000/cache/docker.io/library/ubuntu"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestALargeNamespaceGetsOneRule(t *testing.T) {
	var names []string
	for i := range 500 {
		names = append(names, fmt.Sprintf("bench/task%d:latest", i))
	}
	want := []Rewrite{{"bench/gone:1", "bench/gone:1"}, {"bench/", "r.test:5000/cache/docker.io/bench/"}}
	if diff := cmp.Diff(want, rewritesFor(cache, names, []string{"bench/gone:1"})); diff != "" {
		t.Error(diff)
	}
	flat := cache
	flat.Flat = true
	want = []Rewrite{{"bench/", "r.test:5000/cache/docker.io__bench__"}}
	if diff := cmp.Diff(want, rewritesFor(flat, names, nil)); diff != "" {
		t.Error(diff)
	}
}

func TestRewritesSendEveryPullToItsCopyAndNoOtherAnywhere(t *testing.T) {
	anyName := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom(someHosts).Draw(t, "host") +
			rapid.StringMatching(`(library/|a/|a/a/|a__|a__a/)?a[ab]{0,3}`).Draw(t, "repository") +
			rapid.SampledFrom([]string{"", ":1", ":10", ":latest", somePin, otherPin, ":1" + somePin}).Draw(t, "version")
	})
	rapid.Check(t, func(t *rapid.T) {
		cache := cache
		cache.Flat = rapid.Bool().Draw(t, "flat")
		names := rapid.SliceOfNDistinct(anyName, 1, 150, rapid.ID).Draw(t, "names")
		copies := rapid.IntRange(0, len(names)).Draw(t, "copies")
		rules := rewritesFor(cache, names[:copies], names[copies:])
		sources := map[string]string{}
		for _, name := range names[:copies] {
			source := parse(name)
			want := cache.repositoryFor(source)
			want.Tag = source.Tag
			want.Digest = source.Digest
			if got := rewrite(rules, name); parse(got) != want {
				t.Fatalf("%s goes to %s, want %s", name, got, want)
			}
			origin := source.Registry() + "/" + source.Repository
			if other, taken := sources[want.Repository]; taken && other != origin {
				t.Fatalf("%s and %s share %s", other, origin, want.Repository)
			}
			sources[want.Repository] = origin
		}
		for _, name := range names[copies:] {
			if got := rewrite(rules, name); got != name {
				t.Fatalf("%s has no copy, but goes to %s", name, got)
			}
		}
		slices.Reverse(names[:copies])
		if again := rewritesFor(cache, names[:copies], names[copies:]); !slices.Equal(rules, again) {
			t.Fatal("the rules depend on the order of the names")
		}
	})
}

func TestParseDestination(t *testing.T) {
	for text, want := range map[string]Destination{
		"r.test":                  {Host: "r.test"},
		"r.test:5000/team/cache/": {Host: "r.test:5000", Path: "team/cache"},
		"https://localhost/cache": {Host: "localhost", Path: "cache"},
		"http://10.0.0.5/cache":   {Host: "10.0.0.5", Path: "cache", PlainHTTP: true},
	} {
		if got, err := ParseDestination(text); err != nil || got != want {
			t.Errorf("%s = %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "cache", "docker.io/team", "r.test/Cache", "r.test/cache:1", "r.test//cache", "me:hunter2@r.test"} {
		if _, err := ParseDestination(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: error = %v", text, err)
		}
	}
}
