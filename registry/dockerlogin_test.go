package registry_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/gym-prepare/gym/internal/testing/testregistry"
	"github.com/gym-prepare/gym/registry"
)

// dockerConfigPath hides the user's own logins and helpers, and returns where Docker's config now belongs.
func dockerConfigPath(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range []string{"HOME", "DOCKER_CONFIG", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "REGISTRY_AUTH_FILE", "PATH"} {
		t.Setenv(name, dir)
	}
	t.Setenv("DOCKER_AUTH_CONFIG", "")
	return filepath.Join(dir, "config.json")
}

func setDockerConfig(t *testing.T, config string) {
	t.Helper()
	if err := os.WriteFile(dockerConfigPath(t), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
}

func dockerConfig(host string, login registry.Credential) string {
	return fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte(login.Username+":"+login.Password)))
}

func TestDockersLoginIsTheLastResort(t *testing.T) {
	r := startRegistry(t)
	r.Push("private/api:1", testregistry.Image{})
	r.Push("acme/api:1", testregistry.Image{})
	right := dockerConfig(r.Host(), rightLogin)
	const missingHelper = `{"credsStore": "missing"}`
	for _, test := range []struct {
		name, config, reference string
		options                 registry.Options
		kind                    error
		onlyDockerLogin         bool
	}{
		{"open image", right, "acme/api:1", registry.Options{}, nil, false},
		{"own login works", right, "private/api:1", loginFor(r.Host(), rightLogin), nil, false},
		{"no own login", right, "private/api:1", registry.Options{}, nil, true},
		{"own login is wrong", right, "private/api:1", loginFor(r.Host(), wrongLogin), nil, true},
		{"accepted, but no such image", right, "private/api:2", registry.Options{}, registry.ErrNotFound, true},
		{"also wrong", dockerConfig(r.Host(), wrongLogin), "private/api:1", registry.Options{}, registry.ErrDenied, false},
		{"for the mirrored host", dockerConfig("r.test", rightLogin), "r.test/private/api:1", registry.Options{}, registry.ErrDenied, false},
		{"missing helper, open image", missingHelper, "acme/api:1", registry.Options{}, nil, false},
		{"missing helper, private image", missingHelper, "private/api:1", registry.Options{}, registry.ErrDenied, false},
		{"broken config", "{", "private/api:1", registry.Options{}, registry.ErrDenied, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			setDockerConfig(t, test.config)
			test.options.DockerLogin = true
			_, access, err := clientOf(t, r.URL(), test.options).Fetch(t.Context(), parse(test.reference), amd64)
			wantError(t, err, test.kind, "")
			if access.OnlyDockerLogin != test.onlyDockerLogin {
				t.Errorf("OnlyDockerLogin = %t", access.OnlyDockerLogin)
			}
		})
	}
}

func TestDockersLoginStaysUnsent(t *testing.T) {
	for _, test := range []struct {
		name    string
		allowed bool
		answer  http.HandlerFunc
	}{
		{"unless allowed", false, basic(healthy)},
		{"for an open image", true, bearer(goodToken, healthy)},
		{"for a missing image", true, bearer(goodToken, missing)},
		{"in an outage", true, bearer(goodToken, answering(503, ""))},
	} {
		t.Run(test.name, func(t *testing.T) {
			var logins journal[bool]
			url := serve(t, noting(&logins, func(r *http.Request) bool { _, _, given := r.BasicAuth(); return given }, test.answer))
			setDockerConfig(t, dockerConfig(hostOf(url), rightLogin))
			_ = fetch(t.Context(), clientOf(t, url, registry.Options{DockerLogin: test.allowed, Wait: noRetries}), "acme/api:1")
			if got := logins.all(); len(got) == 0 || slices.Contains(got, true) {
				t.Errorf("requests with a login: %v", got)
			}
		})
	}
}

func TestDockersLoginForHubIsFoundUnderItsOldAddress(t *testing.T) {
	setDockerConfig(t, dockerConfig("https://index.docker.io/v1/", rightLogin))
	wantError(t, fetch(t.Context(), clientInMemory(t, basic(healthy), registry.Options{DockerLogin: true}), "acme/api:1"), nil, "")
}

func TestDockersLoginAfterARateLimit(t *testing.T) {
	limited, denied := answering(429, ""), answering(401, "")
	for _, test := range []struct {
		name string
		// These answer the requests for a token.
		anonymous, loggedIn http.HandlerFunc
	}{
		{"lifts it", limited, goodToken},
		{"is dropped if stale", inTurn(limited, goodToken), denied},
		{"is dropped if found stale on a retry", inTurn(limited, goodToken), inTurn(limited, denied)},
	} {
		t.Run(test.name, func(t *testing.T) {
			setDockerConfig(t, dockerConfig("m.test", rightLogin))
			synctest.Test(t, func(t *testing.T) {
				client := clientInMemory(t, bearer(func(w http.ResponseWriter, r *http.Request) {
					if authorization(r) == "" {
						test.anonymous(w, r)
					} else {
						test.loggedIn(w, r)
					}
				}, healthy), registry.Options{DockerLogin: true, Mirrors: map[string]string{"*": "http://m.test"}})
				if _, access, err := client.Fetch(t.Context(), parse("acme/api:1"), amd64); err != nil || access.OnlyDockerLogin {
					t.Errorf("access = %+v, %v; want an image that needs no login", access, err)
				}
			})
		})
	}
}

func TestCancellingOneImageDoesNotCostTheOthersDockersLogin(t *testing.T) {
	// A pipe keeps the look-up waiting, as a helper that wants a passphrase does.
	path := dockerConfigPath(t)
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	client := clientInMemory(t, basic(healthy), registry.Options{DockerLogin: true})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error)
	go func() { result <- fetch(ctx, client, "r.test/api:1") }()
	pipe, err := os.OpenFile(path, os.O_WRONLY, 0) // returns once the look-up has begun
	if err != nil {
		t.Fatal(err)
	}
	cancel()
	wantError(t, <-result, context.Canceled, "")
	_, _ = pipe.WriteString(dockerConfig("r.test", rightLogin))
	_ = pipe.Close()
	wantError(t, fetch(t.Context(), client, "r.test/api:1"), nil, "")
}

func TestAPolicysRefusalIsNotTakenForAFaultOfDockersLogin(t *testing.T) {
	setDockerConfig(t, dockerConfig("r.test", rightLogin))
	client := clientInMemory(t, basic(refusing(412, "DENIED")), registry.Options{DockerLogin: true})
	wantError(t, fetch(t.Context(), client, "r.test/api:1"), registry.ErrRefused, "412")
}
