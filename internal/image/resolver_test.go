package image_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/image"
	"github.com/gym-prepare/gym/internal/mode"
	"github.com/gym-prepare/gym/internal/testing/testregistry"
	"github.com/gym-prepare/gym/registry"
)

// crashing is a transport that panics over the repositories under crash/.
type crashing struct{ next http.RoundTripper }

func (c crashing) RoundTrip(r *http.Request) (*http.Response, error) {
	if strings.Contains(r.URL.Path, "/crash/") {
		panic("boom")
	}
	return c.next.RoundTrip(r)
}

func newResolver(t *testing.T, runMode mode.Mode) (*image.Resolver, *testregistry.Registry) {
	t.Helper()
	server := testregistry.Start()
	t.Cleanup(server.Close)
	server.Push("acme/api:1", testregistry.Image{})
	client, err := registry.NewClient(registry.Options{
		Mirrors:   map[string]string{"*": server.URL()},
		Transport: crashing{new(http.Transport)},
		Jobs:      1,
		Wait:      -1,
	})
	if err != nil {
		t.Fatal(err)
	}
	return &image.Resolver{Client: client, Platform: registry.Platform{OS: "linux", Arch: "amd64"}, Mode: runMode}, server
}

// rulesFor returns the rules of the findings about one use of an image.
func rulesFor(t *testing.T, resolver *image.Resolver, name string, use image.Use) (rules []string) {
	t.Helper()
	ref, err := registry.ParseReference(name)
	if err != nil {
		t.Fatal(err)
	}
	want := image.Want{Key: name, Ref: ref, Use: use}
	for _, f := range resolver.Start(t.Context(), want).Wait(want).Findings {
		rules = append(rules, f.Rule.ID)
	}
	return rules
}

func TestACrashCostsOnlyTheTasksOfItsImage(t *testing.T) {
	resolver, _ := newResolver(t, mode.Mode{})
	// The second spelling shares the first one's request.
	for _, name := range []string{"crash/api:1", "docker.io/crash/api:1"} {
		if got := rulesFor(t, resolver, name, image.Recorded); !slices.Equal(got, []string{"image-unreachable"}) {
			t.Errorf("%s: %q", name, got)
		}
	}
	if got := rulesFor(t, resolver, "acme/api:1", image.Recorded); got != nil {
		t.Errorf("another image: %q", got)
	}
}

func TestABuildsBaseGetsOneHead(t *testing.T) {
	resolver, server := newResolver(t, mode.Mode{})
	for name, want := range map[string][]string{
		"acme/api:1":    nil,
		"acme/api:typo": {"build-base-missing"},
		"private/api:1": {"build-base-missing"},
		"down/api:1":    nil,
	} {
		for range 2 {
			if got := rulesFor(t, resolver, name, image.BuildBase); !slices.Equal(got, want) {
				t.Errorf("%s: %q, want %q", name, got, want)
			}
		}
	}
	if heads, gets := server.Count("HEAD", "/acme/"), server.Count("GET", "/manifests/"); heads != 2 || gets != 0 {
		t.Errorf("%d HEADs and %d GETs, want one HEAD for each tag", heads, gets)
	}
}

func TestAnOfflineModeAsksNoRegistry(t *testing.T) {
	for _, runMode := range []mode.Mode{{Offline: true}, {Purpose: mode.Audit, Offline: true}, {AtSeed: true}} {
		resolver, server := newResolver(t, runMode)
		for _, use := range []image.Use{image.Plain, image.Recorded, image.RecordedTwice, image.Built, image.BuildBase} {
			rulesFor(t, resolver, "acme/api:1", use)
		}
		if asked := server.Count("", ""); asked != 0 {
			t.Errorf("mode %+v sent %d requests", runMode, asked)
		}
	}
}
