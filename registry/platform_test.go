package registry_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/registry"
)

func TestParsePlatformNormalizes(t *testing.T) {
	const refused = ""
	for text, want := range map[string]string{
		"linux/amd64": "linux/amd64", " Linux/X86_64 ": "linux/amd64", "linux/x86-64/v1": "linux/amd64", "linux/amd64/v3": "linux/amd64/v3",
		"linux/aarch64/v8": "linux/arm64", "linux/armhf/v7": "linux/arm", "linux/armel/v6": "linux/arm/v6",
		"": refused, "linux": refused, "linux/": refused, "/amd64": refused, "linux/ /v1": refused, "linux/arm/v7/x": refused,
	} {
		if got, err := registry.ParsePlatform(text); (err != nil) != (want == refused) || err == nil && got.String() != want {
			t.Errorf("%q = %q, %v; want %q", text, got, err, want)
		}
	}
}

// indexFor returns an index of images that are given as os/arch[/variant],
// with a * after an attestation. Each image's user is its place in the index.
func indexFor(platforms ...string) content {
	var entries, bodies []string
	for i, text := range platforms {
		text, attestation := strings.CutSuffix(text, "*")
		parts := strings.Split(text+"/", "/")
		config := fmt.Sprintf(`{"os": %q, "architecture": %q, "config": {"User": "%d"}}`, parts[0], parts[1], i)
		annotation := map[bool]string{true: `"vnd.docker.reference.type": "attestation-manifest"`}[attestation]
		entries = append(entries, fmt.Sprintf(`{"digest": %q, "platform": {"os": %q, "architecture": %q, "variant": %q}, "annotations": {%s}}`,
			digestOf(manifestOf(config)), parts[0], parts[1], parts[2], annotation))
		bodies = append(bodies, config, manifestOf(config))
	}
	return holding(`{"schemaVersion": 2, "manifests": [`+strings.Join(entries, ",")+`]}`, bodies...)
}

func TestFetchTakesTheFirstEntryForThePlatform(t *testing.T) {
	for _, test := range []struct {
		name    string
		wanted  registry.Platform
		offered []string
		want    string
	}{
		{"first of equals", amd64, []string{"linux/arm64", "linux/amd64", "linux/amd64"}, "1"},
		{"not an attestation", amd64, []string{"linux/amd64*", "linux/amd64"}, "1"},
		{"not another system", amd64, []string{"windows/amd64", "linux/amd64"}, "1"},
		{"v1 is plain amd64, and v2 is not", amd64, []string{"linux/amd64/v2", "linux/amd64/v1"}, "1"},
		{"another spelling is offered", amd64, []string{"Linux/x86_64"}, "0"},
		{"another spelling is wanted", registry.Platform{OS: "linux", Arch: "aarch64"}, []string{"linux/amd64", "linux/arm64/v8"}, "1"},
		{"plain arm is v7", registry.Platform{OS: "linux", Arch: "arm"}, []string{"linux/arm/v6", "linux/arm/v7"}, "1"},
		{"a named variant", registry.Platform{OS: "linux", Arch: "arm", Variant: "v6"}, []string{"linux/arm", "linux/arm/v6"}, "1"},
	} {
		t.Run(test.name, func(t *testing.T) {
			client := clientInMemory(t, indexFor(test.offered...).ServeHTTP, registry.Options{})
			if image, _, err := client.Fetch(t.Context(), parse("acme/api:1"), test.wanted); err != nil || image.Config.User != test.want {
				t.Errorf("took entry %q, %v; want %q", image.Config.User, err, test.want)
			}
		})
	}
}

func TestFetchSaysWhichPlatformsAnImageHas(t *testing.T) {
	const arm64Config = `{"os": "linux", "architecture": "arm64"}`
	claimingAmd64 := func(manifest string) string {
		return fmt.Sprintf(`{"manifests": [{"digest": %q, "platform": {"os": "linux", "architecture": "amd64"}}]}`, digestOf(manifest))
	}
	inner := claimingAmd64(manifestOf(amd64Config))
	for _, test := range []struct {
		name    string
		content content
		kind    error
		message string
	}{
		{"index", indexFor("linux/s390x", "linux/arm64", "linux/arm64/v8", "unknown/unknown*"), registry.ErrPlatform, "it is for linux/arm64, linux/s390x, not linux/amd64"},
		{"empty index", indexFor(), registry.ErrPlatform, "no named platform"},
		{"entry with no platform", holding(`{"manifests": [{"digest": "` + someDigest + `"}]}`), registry.ErrPlatform, "no named platform"},
		{"plain manifest", imageWith(arm64Config), registry.ErrPlatform, "it is for linux/arm64, not linux/amd64"},
		{"config contradicts the index", holding(claimingAmd64(manifestOf(arm64Config)), manifestOf(arm64Config), arm64Config), registry.ErrPlatform, "it is for linux/arm64"},
		{"nested index", holding(claimingAmd64(inner), inner, manifestOf(amd64Config), amd64Config), registry.ErrNotFound, "another index"},
	} {
		t.Run(test.name, func(t *testing.T) {
			client := clientInMemory(t, test.content.ServeHTTP, registry.Options{})
			wantError(t, fetch(t.Context(), client, "acme/api:1"), test.kind, test.message)
		})
	}
}
