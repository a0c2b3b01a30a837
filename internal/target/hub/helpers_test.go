package hub

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/hubtest"
)

// rig is a datasets folder, and a store to fetch from.
type rig struct {
	*testing.T
	dir     string
	store   *hubtest.Store
	options Options

	mu   sync.Mutex
	said []string
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, dir: resolved(t.TempDir()), store: hubtest.Start(t)}
	r.options = Options{Env: r.store.Env(), Transport: onlyLoopback{}, Log: func(message string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.said = append(r.said, message)
	}}
	r.options.Env["HOME"] = r.dir
	r.options.Env[datasetsVariable] = "~/datasets"
	return r
}

// onlyLoopback keeps every test from the real services. It sends the request for the registry to registry, if that is set.
type onlyLoopback struct{ registry string }

func (l onlyLoopback) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.String() == registryURL && l.registry != "" {
		request = request.Clone(request.Context())
		request.URL.Scheme, request.URL.Host = "http", strings.TrimPrefix(l.registry, "http://")
	}
	if request.URL.Hostname() != "127.0.0.1" {
		return nil, errors.New("a test has asked for " + request.URL.Host)
	}
	return http.DefaultTransport.RoundTrip(request)
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) write(name, text string) {
	r.Helper()
	r.must(os.MkdirAll(filepath.Dir(r.path(name)), 0o755))
	r.must(os.WriteFile(r.path(name), []byte(text), 0o644))
}

func (r *rig) read(name string) string {
	r.Helper()
	text, err := os.ReadFile(r.path(name))
	r.must(err)
	return string(text)
}

// pull wants a fetch to succeed with so many downloads.
func (r *rig) pull(target string, downloaded int) Pulled {
	r.Helper()
	pulled, err := Pull(r.Context(), target, r.options)
	r.must(err)
	if pulled.Downloaded != downloaded {
		r.Errorf("%s: %d tasks were downloaded, want %d", target, pulled.Downloaded, downloaded)
	}
	return pulled
}

// refuses wants a fetch to fail with these words, and to leave nothing staged.
func (r *rig) refuses(target, words string) {
	r.Helper()
	_, err := Pull(r.Context(), target, r.options)
	r.wantError(err, words)
	if staged, _ := filepath.Glob(r.path("datasets/*/" + stagingPrefix + "*")); staged != nil {
		r.Errorf("%s is left", staged)
	}
}

func (r *rig) wantError(err error, words string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		r.Errorf("got %v, want %q", err, words)
	}
}

func (r *rig) wantAbsent(name string) {
	r.Helper()
	if exists(r.path(name)) {
		r.Errorf("%s exists", name)
	}
}
