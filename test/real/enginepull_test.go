//go:build real

package real_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"testing"

	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/sandbox/docker"
	"github.com/gym-prepare/gym/internal/testing/sandboxtest"
	"github.com/gym-prepare/gym/registry"
)

func TestEnginePulls(t *testing.T) {
	engine := sandboxtest.StartEngine(t)
	version := func(text string) string {
		return sandboxtest.Push(t, engine.Registry, "acme/moving:1", sandboxtest.Variant{Files: map[string]string{"/version": text}})
	}
	moving := sandbox.Spec{Image: "registry.example/acme/moving:1"}
	pinned := sandbox.Spec{Image: "registry.example/acme/moving@" + version("old")}

	offline := newEngineRun(t, engine, docker.Options{Offline: true})
	engine.Registry.ResetCounts()
	offline.expectRefusal(moving, sandbox.ErrPull)
	if count := engine.Registry.Count("", ""); count > 0 {
		t.Errorf("offline, the registry got %d requests", count)
	}

	var mutex sync.Mutex
	var said []string
	first := newEngineRun(t, engine, docker.Options{Log: func(message string) {
		mutex.Lock()
		defer mutex.Unlock()
		said = append(said, message)
	}})
	first.expectRefusal(sandbox.Spec{Image: moving.Image, PullPolicy: "never"}, sandbox.ErrPull)
	first.expect(first.lone(moving), "cat /version", "old")
	version("new")
	first.expect(first.lone(moving), "cat /version", "old")
	first.expect(first.lone(pinned), "cat /version", "old")
	if want := []string{"pulling " + moving.Image}; !slices.Equal(said, want) {
		t.Errorf("the run said %q, want %q", said, want)
	}
	first.expectRefusal(sandbox.Spec{Image: "acme/absent:1"}, sandbox.ErrPull)

	second := newEngineRun(t, engine, docker.Options{Platform: hostPlatform})
	second.expect(second.lone(moving), "cat /version", "new")
	second.expect(second.lone(pinned), "cat /version", "old")
	offline.expect(offline.lone(moving), "cat /version", "new")

	guarded := guardedMirror(t, engine.Registry.URL())
	stranger := newEngineRun(t, engine, docker.Options{Registries: mirrorAt(t, guarded.String(), nil)})
	stranger.expectRefusal(sandbox.Spec{}, sandbox.ErrPull)
	login := map[string]registry.Credential{guarded.Host + "/acme/": {Username: "reader", Password: "made-up"}}
	member := newEngineRun(t, engine, docker.Options{Registries: mirrorAt(t, guarded.String(), login)})
	member.expect(member.lone(sandbox.Spec{}), "echo pulled", "pulled")
}

func TestEnginePlatforms(t *testing.T) {
	engine := sandboxtest.StartEngine(t)
	pinned := "acme/both@" + sandboxtest.PushIndex(t, engine.Registry, "acme/both:1", "amd64", "arm64")
	// From the second round on, the engine already holds the other one.
	for _, architecture := range []string{"amd64", "arm64", "amd64"} {
		r := newEngineRun(t, engine, docker.Options{Trust: true, Platform: registry.Platform{OS: "linux", Arch: architecture}})
		for _, image := range []string{pinned, "acme/both:1"} {
			r.expect(r.lone(sandbox.Spec{Image: image}), "cat /architecture", architecture)
		}
		r.close()
	}
}

// guardedMirror serves a registry to the user reader alone.
func guardedMirror(t *testing.T, registry string) *url.URL {
	target, _ := url.Parse(registry)
	proxy := httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if user, password, _ := request.BasicAuth(); user != "reader" || password != "made-up" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		proxy.ServeHTTP(w, request)
	}))
	t.Cleanup(server.Close)
	address, _ := url.Parse(server.URL)
	return address
}
