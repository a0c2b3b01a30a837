package registry_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/testregistry"
	"github.com/gym-prepare/gym/registry"
)

func TestMirrorsChangeOnlyTheHostThatIsAsked(t *testing.T) {
	type mirrors = map[string]string
	for _, test := range []struct {
		name, reference string
		mirrors         mirrors
		want            string
	}{
		{"none", "redis:1", nil, "https://registry-1.docker.io/v2/library/redis"},
		{"localhost is HTTPS too", "localhost:5000/api:1", nil, "https://localhost:5000/v2/api"},
		{"Hub", "redis:1", mirrors{"docker.io": "https://m.test/"}, "https://m.test/v2/library/redis"},
		{"Hub by another name", "index.docker.io/acme/api:1", mirrors{hub: "http://m.test:81"}, "http://m.test:81/v2/acme/api"},
		{"below a path", "redis:1", mirrors{"*": "https://m.test/hub/"}, "https://m.test/v2/hub/library/redis"},
		{"below containerd's spelling of a path", "redis:1", mirrors{"*": "https://m.test/v2/hub"}, "https://m.test/v2/hub/library/redis"},
		{"of another host", "r.test/api:1", mirrors{"docker.io": "https://m.test"}, "https://r.test/v2/api"},
		{"of every host", "r.test/api:1", mirrors{"*": "https://all.test"}, "https://all.test/v2/api"},
		{"a named host beats the star", "r.test/api:1", mirrors{"*": "https://all.test", "r.test": "https://m.test"}, "https://m.test/v2/api"},
	} {
		t.Run(test.name, func(t *testing.T) {
			var urls journal[string]
			handler := noting(&urls, func(r *http.Request) string { return r.URL.String() }, missing)
			wantError(t, fetch(t.Context(), clientInMemory(t, handler, registry.Options{Mirrors: test.mirrors}), test.reference), registry.ErrNotFound, "")
			// One request: a miss does not fall back to the original.
			if want := []string{test.want + "/manifests/1"}; !slices.Equal(urls.all(), want) {
				t.Errorf("asked %q, want %q", urls.all(), want)
			}
		})
	}
}

func TestNewClientRefusesAMirrorItWouldMisread(t *testing.T) {
	for name, mirrors := range map[string]map[string]string{
		"no scheme":             {"*": "m.test"},
		"another scheme":        {"*": "ftp://m.test"},
		"no host":               {"*": "https://"},
		"a capital in the path": {"*": "https://m.test/Hub"},
		"a query":               {"*": "https://m.test?ns=docker.io"},
		"a login":               {"*": "https://user:hunter2@m.test"},
		"of a URL":              {"https://r.test": "https://m.test"},
		"of a repository":       {"r.test/acme": "https://m.test"},
		"two for one host":      {"docker.io": "https://a.test", "index.docker.io": "https://b.test"},
	} {
		if _, err := registry.NewClient(registry.Options{Mirrors: mirrors}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: error = %v", name, err)
		}
	}
}

func TestAMirrorGetsItsOwnLoginAndNotTheOriginals(t *testing.T) {
	r := startRegistry(t)
	r.Push("private/api:1", testregistry.Image{})
	for key, kind := range map[string]error{r.Host(): nil, "r.test": registry.ErrDenied} {
		client := clientOf(t, r.URL(), registry.Options{Auth: map[string]registry.Credential{key: rightLogin}})
		wantError(t, fetch(t.Context(), client, "r.test/private/api:1"), kind, "")
	}
}
