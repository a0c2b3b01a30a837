package registry_test

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/gym-prepare/gym/internal/testregistry"
	"github.com/gym-prepare/gym/registry"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAPrivateImageIsFetchedRecordedAndReadBack(t *testing.T) {
	server := testregistry.Start()
	defer server.Close()
	digest := server.Push("private/api:1", testregistry.Image{Index: true, Config: v1.Config{User: "app"}})
	options := registry.Options{
		Mirrors: map[string]string{"*": server.URL()},
		Auth:    map[string]registry.Credential{server.Host(): {Username: testregistry.User, Password: testregistry.Password}},
	}
	client := must(registry.NewClient(options))
	ref := must(registry.ParseReference("docker.io/private/api:1"))
	platform := must(registry.ParsePlatform("linux/x86_64"))

	image, _, err := client.Fetch(t.Context(), ref, platform)
	if err != nil || image.Pinned != ref.Name()+"@"+digest || image.Config.User != "app" || !image.Current(platform) {
		t.Fatalf("fetched %+v, %v", image, err)
	}
	if now, _, err := client.Digest(t.Context(), ref); err != nil || now != digest {
		t.Errorf("digest = %s, %v; want %s", now, err, digest)
	}

	root := t.TempDir()
	built := must(registry.NewImage("hb__1", digest, []byte(`{"os": "linux", "architecture": "amd64"}`)))
	built.InputsDigest = "inputs"
	update := registry.Update{Add: registry.Record{ref.String(): image}, Replace: registry.Record{"hb__1": built}}
	if err := registry.UpdateRecord(t.Context(), root, update); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(registry.Record{"private/api:1": image, "hb__1": built}, must(registry.ReadRecord(root))); diff != "" {
		t.Error(diff)
	}
}

func TestErrorsWrapTheirKind(t *testing.T) {
	server := testregistry.Start()
	defer server.Close()
	server.Push("acme/arm:1", testregistry.Image{Arch: "arm64"})
	client := must(registry.NewClient(registry.Options{Mirrors: map[string]string{"*": server.URL()}, Wait: -1}))
	for name, kind := range map[string]error{
		"acme/absent:1": registry.ErrNotFound,
		"private/api:1": registry.ErrDenied,
		"acme/arm:1":    registry.ErrPlatform,
		"down/api:1":    registry.ErrUnreachable,
	} {
		_, _, err := client.Fetch(t.Context(), must(registry.ParseReference(name)), registry.Platform{OS: "linux", Arch: "amd64"})
		if !errors.Is(err, kind) {
			t.Errorf("%s: error = %v, want the kind %v", name, err, kind)
		}
	}
}

func TestAuthKeyTakesTheLongestPrefix(t *testing.T) {
	auth := map[string]registry.Credential{"acme/": {}, "acme/api": {}, "ghcr.io": {}}
	if key, found := registry.AuthKey(auth, must(registry.ParseReference("acme/api:1"))); !found || key != "acme/api" {
		t.Errorf("key = %q, %t", key, found)
	}
}
