// Package testregistry is an in-process OCI registry for tests, benchmarks and the demo.
//
// Repositories under private/ need the login User and Password, through a
// Bearer token. Those under down/ answer 503. All others are open.
package testregistry

import (
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/gym-prepare/gym/internal/sleep"
)

// The login for repositories under private/.
const (
	User     = "tester"
	Password = "correct-horse"
)

// FakePush is the digest that a fake builder says it has pushed. A HEAD finds it in every repository under built/.
const FakePush = "sha256:0000000000000000000000000000000000000000000000000000000000000002"

// Registry is a running registry. It is safe for concurrent use.
type Registry struct {
	server  *httptest.Server
	store   http.Handler
	token   string
	latency atomic.Int64

	mutex  sync.Mutex
	counts map[request]int
	// tags maps repository:tag to a digest, since the store keeps a deleted manifest's tags.
	tags map[string]string
}

type request struct{ method, path string }

// Start serves an empty registry on loopback, over plain HTTP.
func Start() *Registry {
	r := &Registry{
		store:  registry.New(registry.Logger(log.New(io.Discard, "", 0))),
		token:  rand.Text(),
		counts: map[request]int{},
		tags:   map[string]string{},
	}
	r.server = httptest.NewServer(http.HandlerFunc(r.serve))
	return r
}

// URL returns http://HOST:PORT, which is what a mirror setting takes.
func (r *Registry) URL() string { return r.server.URL }

// Host returns HOST:PORT.
func (r *Registry) Host() string { return r.server.Listener.Addr().String() }

// Close stops the server.
func (r *Registry) Close() { r.server.Close() }

// SetLatency delays every later answer.
func (r *Registry) SetLatency(latency time.Duration) { r.latency.Store(int64(latency)) }

// Count returns how many requests had method and a path that holds pathPart;
// an empty string matches any. Challenges and token requests do not count.
func (r *Registry) Count(method, pathPart string) (total int) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for seen, count := range r.counts {
		if (method == "" || seen.method == method) && strings.Contains(seen.path, pathPart) {
			total += count
		}
	}
	return total
}

// ResetCounts forgets the requests so far.
func (r *Registry) ResetCounts() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	clear(r.counts)
}

func (r *Registry) serve(w http.ResponseWriter, req *http.Request) {
	if sleep.For(req.Context(), time.Duration(r.latency.Load())) != nil {
		return
	}
	path := req.URL.Path
	if path == "/token" {
		r.issueToken(w, req)
		return
	}
	if strings.HasPrefix(path, "/v2/private/") && req.Header.Get("Authorization") != "Bearer "+r.token {
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/token",service="testregistry"`, req.Host))
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	r.mutex.Lock()
	r.counts[request{req.Method, path}]++
	r.mutex.Unlock()
	if strings.HasPrefix(path, "/v2/down/") {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	if strings.HasPrefix(path, "/v2/built/") && strings.HasSuffix(path, FakePush) && req.Method == http.MethodHead {
		w.Header().Set("Docker-Content-Digest", FakePush)
		return
	}
	// An engine that takes this server for its proxy sends requests without a path, on which the library panics.
	if path == "" {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	r.store.ServeHTTP(w, req)
}

// issueToken acts as Docker Hub does: it refuses a wrong login, and gives a
// caller with none a token that opens nothing private.
func (r *Registry) issueToken(w http.ResponseWriter, req *http.Request) {
	switch user, password, given := req.BasicAuth(); {
	case !given:
		_, _ = io.WriteString(w, `{"token": "anonymous"}`)
	case user == User && password == Password:
		_, _ = fmt.Fprintf(w, `{"token": %q}`, r.token)
	default:
		w.WriteHeader(http.StatusUnauthorized)
	}
}
