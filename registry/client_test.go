package registry_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/gym-prepare/gym/internal/testing/testregistry"
	"github.com/gym-prepare/gym/registry"
)

func TestFetchPinsTheManifestThatTheReferenceNames(t *testing.T) {
	r := startRegistry(t)
	config := v1.Config{User: "redis"}
	index := r.Push("library/redis:7", testregistry.Image{Index: true, Config: config})
	old := r.Push("acme/api:latest", testregistry.Image{Config: config})
	moved := r.Push("acme/api:latest", testregistry.Image{Config: config, Revision: "2"})
	client := clientOf(t, r.URL(), registry.Options{})
	for reference, want := range map[string]string{
		"redis:7":                "library/redis@" + index,
		"acme/api":               "acme/api@" + moved,
		"acme/api:latest@" + old: "acme/api@" + old,
		"ghcr.io/acme/api":       "ghcr.io/acme/api@" + moved,
	} {
		image, _, err := client.Fetch(t.Context(), parse(reference), amd64)
		if err != nil || image.Pinned != want || image.Config.User != "redis" || !image.Current(amd64) {
			t.Errorf("%s = %+v, %v; want a current entry pinned to %s", reference, image, err, want)
		}
	}
}

func TestFetchKeepsOnlyTheConfigThatGymRecords(t *testing.T) {
	const config = `{"os": "linux", "architecture": "amd64", "variant": "v1", "config": {
		"Cmd": ["serve"], "Entrypoint": null, "Env": ["A=1"], "ExposedPorts": {"80/tcp": {}}, "Healthcheck": {"Interval": 30000000000},
		"Shell": ["/bin/bash", "-c"], "User": "", "WorkingDir": "/app", "OnBuild": ["RUN true"], "Labels": {"a": "b"}}}`
	client := clientInMemory(t, imageWith(config).ServeHTTP, registry.Options{})
	got, _, err := client.Fetch(t.Context(), parse("acme/api:1"), amd64)
	if err != nil {
		t.Fatal(err)
	}
	want := registry.Image{
		Pinned: "acme/api@" + digestOf(manifestOf(config)), OS: "linux", Architecture: "amd64", ConfigDigest: digestOf(config), RecordVersion: 2,
		Config: registry.Config{
			Cmd: []string{"serve"}, Env: []string{"A=1"}, Shell: []string{"/bin/bash", "-c"}, WorkingDir: "/app",
			ExposedPorts: map[string]json.RawMessage{"80/tcp": []byte("{}")},
			Healthcheck:  map[string]json.RawMessage{"Interval": []byte("30000000000")},
		},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestFetchHashesAManifestThatComesWithNoDigest(t *testing.T) {
	client := clientInMemory(t, on("/manifests/", answering(200, manifestOf(amd64Config)), healthy), registry.Options{})
	image, _, err := client.Fetch(t.Context(), parse("acme/api:1"), amd64)
	if want := "acme/api@" + digestOf(manifestOf(amd64Config)); err != nil || image.Pinned != want {
		t.Errorf("pinned %q, %v; want %q", image.Pinned, err, want)
	}
}

func TestDigestSendsAGetOnlyIfAHeadCannotBeAnswered(t *testing.T) {
	digest := digestOf(manifestOf(amd64Config))
	for _, test := range []struct {
		name, reference string
		head            http.HandlerFunc
		methods         string
		kind            error
	}{
		{"answered", "api:1", healthy, "HEAD", nil},
		{"answered by digest", "api@" + digest, healthy, "HEAD", nil},
		{"no digest", "api:1", answering(200, ""), "HEAD GET", nil},
		{"malformed digest", "api:1", answering(200, "", "Docker-Content-Digest", "sha256:abc"), "HEAD GET", nil},
		{"another digest than was asked for", "api@" + digest, answering(200, "", "Docker-Content-Digest", otherDigest), "HEAD GET", nil},
		{"bad request", "api:1", answering(400, ""), "HEAD GET", nil},
		{"method not allowed", "api:1", answering(405, ""), "HEAD GET", nil},
		{"not implemented", "api:1", answering(501, ""), "HEAD GET", nil},
		{"missing", "api:1", missing, "HEAD", registry.ErrNotFound},
		{"denied", "api:1", refusing(403, "DENIED"), "HEAD", registry.ErrDenied},
		{"down", "api:1", answering(503, ""), "HEAD", registry.ErrUnreachable},
	} {
		t.Run(test.name, func(t *testing.T) {
			var methods journal[string]
			url := serve(t, noting(&methods, func(r *http.Request) string { return r.Method }, on("HEAD", test.head, healthy)))
			got, _, err := clientOf(t, url, registry.Options{Wait: noRetries}).Digest(t.Context(), parse(test.reference))
			wantError(t, err, test.kind, "")
			if err == nil && got != digest {
				t.Errorf("digest = %s, want %s", got, digest)
			}
			if sent := strings.Join(methods.all(), " "); sent != test.methods {
				t.Errorf("sent %s, want %s", sent, test.methods)
			}
		})
	}
}

func TestDigestFollowsATagThatMovesOrGoes(t *testing.T) {
	r := startRegistry(t)
	client := clientOf(t, r.URL(), registry.Options{})
	for _, revision := range []string{"1", "2"} {
		want := r.Push("acme/api:1", testregistry.Image{Index: true, Revision: revision})
		if got, _, err := client.Digest(t.Context(), parse("acme/api:1")); err != nil || got != want {
			t.Errorf("revision %s = %s, %v; want %s", revision, got, err, want)
		}
	}
	r.Delete("acme/api:1")
	_, _, err := client.Digest(t.Context(), parse("acme/api:1"))
	wantError(t, err, registry.ErrNotFound, "404")
	if gets := r.Count("GET", "/manifests/"); gets != 0 {
		t.Errorf("spent pull quota on %d GETs", gets)
	}
}
