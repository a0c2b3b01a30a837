package testregistry_test

import (
	"net/http"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/gym-prepare/gym/internal/testing/testregistry"
)

func start(t *testing.T) *testregistry.Registry {
	t.Helper()
	r := testregistry.Start()
	t.Cleanup(r.Close)
	return r
}

func status(t *testing.T, r *testregistry.Registry, path string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodHead, r.URL()+"/v2/"+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := new(http.Transport).RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestAnIndependentClientReadsWhatWasPushed(t *testing.T) {
	r := start(t)
	digest := r.Push("acme/api:1", testregistry.Image{Index: true, Config: v1.Config{User: "app"}})
	ref, err := name.ParseReference(r.Host() + "/acme/api@" + digest)
	if err != nil {
		t.Fatal(err)
	}
	image, err := remote.Image(ref, remote.WithTransport(new(http.Transport)), remote.WithAuth(authn.Anonymous),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: "arm64"}))
	if err != nil {
		t.Fatal(err)
	}
	if config, err := image.ConfigFile(); err != nil || config.Architecture != "arm64" || config.Config.User != "app" {
		t.Errorf("config = %+v, %v", config, err)
	}
}

func TestDeleteRemovesATagOrAManifestWithItsTags(t *testing.T) {
	r := start(t)
	old := r.Push("acme/api:moved", testregistry.Image{})
	for _, reference := range []string{"acme/api:1", "acme/api:2", "acme/other:1"} {
		r.Push(reference, testregistry.Image{})
	}
	r.Push("acme/api:moved", testregistry.Image{Revision: "2"})
	for _, step := range []struct {
		delete string
		want   map[string]int
	}{
		{"acme/api:1", map[string]int{"acme/api/manifests/1": 404, "acme/api/manifests/2": 200, "acme/api/manifests/" + old: 200}},
		{"acme/api@" + old, map[string]int{"acme/api/manifests/2": 404, "acme/api/manifests/" + old: 404, "acme/api/manifests/moved": 200, "acme/other/manifests/1": 200}},
	} {
		r.Delete(step.delete)
		for path, want := range step.want {
			if got := status(t, r, path); got != want {
				t.Errorf("after deleting %s, %s answers %d, want %d", step.delete, path, got, want)
			}
		}
	}
}

func TestCountLeavesOutPushesAndChallenges(t *testing.T) {
	r := start(t)
	for repository, want := range map[string]int{"acme/api": 200, "private/api": 401, "down/api": 503} {
		r.Push(repository, testregistry.Image{})
		if got := status(t, r, repository+"/manifests/latest"); got != want {
			t.Errorf("%s answers %d, want %d", repository, got, want)
		}
	}
	if all, open, gets := r.Count("", ""), r.Count("HEAD", "acme/"), r.Count("GET", ""); all != 2 || open != 1 || gets != 0 {
		t.Errorf("counted %d in all, %d open and %d GETs, want 2, 1 and 0", all, open, gets)
	}
	r.ResetCounts()
	if r.Count("", "") != 0 {
		t.Error("counts survive a reset")
	}
}
