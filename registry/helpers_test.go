package registry_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/gym-prepare/gym/internal/testing/testregistry"
	"github.com/gym-prepare/gym/registry"
)

var amd64 = registry.Platform{OS: "linux", Arch: "amd64"}

const (
	amd64Config = `{"os": "linux", "architecture": "amd64"}`
	// noRetries is a wait too short for the first backoff.
	noRetries = 1
)

func digestOf(body string) string { return digest.FromString(body).String() }

func manifestOf(config string) string {
	return fmt.Sprintf(`{"schemaVersion": 2, "config": {"digest": %q}}`, digestOf(config))
}

// content is a registry that holds the same bodies in every repository, by
// tag or digest. Unlike testregistry it can hold what no client would push.
type content map[string]string

// holding returns top under the tag "1", and every body under its digest.
func holding(top string, others ...string) content {
	c := content{"1": top}
	for _, body := range append(others, top) {
		c[digestOf(body)] = body
	}
	return c
}

func imageWith(config string) content { return holding(manifestOf(config), config) }

func (c content) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, ok := c[path.Base(r.URL.Path)]
	if !ok {
		missing(w, r)
		return
	}
	w.Header().Set("Docker-Content-Digest", digestOf(body))
	_, _ = io.WriteString(w, body)
}

// healthy is where a faulty handler sends the requests that it leaves alone.
func healthy(w http.ResponseWriter, r *http.Request) { imageWith(amd64Config).ServeHTTP(w, r) }

// answering returns a handler with a fixed answer; headers alternate names and values.
func answering(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(headers, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// refusing returns a handler that answers with an error in the registry API's format.
func refusing(status int, code string) http.HandlerFunc {
	return answering(status, `{"errors": [{"code": "`+code+`"}]}`, "Docker-Distribution-Api-Version", "registry/2.0")
}

var missing = refusing(404, "MANIFEST_UNKNOWN")

// on gives fault the requests whose "METHOD /path" holds part, and next the others.
func on(part string, fault, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.Method+" "+r.URL.Path, part) {
			fault(w, r)
		} else {
			next(w, r)
		}
	}
}

// inTurn gives each handler one request, and the last one all that follow.
func inTurn(handlers ...http.HandlerFunc) http.HandlerFunc {
	var turns journal[struct{}]
	return func(w http.ResponseWriter, r *http.Request) {
		handlers[min(turns.add(struct{}{}), len(handlers))-1](w, r)
	}
}

// journal collects values from several goroutines.
type journal[T any] struct {
	mutex  sync.Mutex
	values []T
}

func (j *journal[T]) add(value T) (count int) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.values = append(j.values, value)
	return len(j.values)
}

func (j *journal[T]) all() []T {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return slices.Clone(j.values)
}

// noting adds what describe says of each request to a journal, and passes the request on.
func noting[T any](j *journal[T], describe func(*http.Request) T, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		j.add(describe(r))
		next(w, r)
	}
}

func authorization(r *http.Request) string { return r.Header.Get("Authorization") }

// inMemory is a transport with no sockets, for any host name and for synctest's clock.
type inMemory http.HandlerFunc

func (handler inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	handler(w, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	response := w.Result()
	if r.Body != nil {
		_ = r.Body.Close()
	}
	if r.Method == http.MethodHead {
		response.Body = http.NoBody
	}
	return response, nil
}

func serve(t *testing.T, handler http.HandlerFunc) (url string) {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func startRegistry(t *testing.T) *testregistry.Registry {
	t.Helper()
	r := testregistry.Start()
	t.Cleanup(r.Close)
	return r
}

func hostOf(url string) string { return strings.TrimPrefix(url, "http://") }

// clientOf returns a client that reads every registry from url, and uses no proxy.
func clientOf(t *testing.T, url string, options registry.Options) *registry.Client {
	t.Helper()
	transport := new(http.Transport)
	t.Cleanup(transport.CloseIdleConnections)
	options.Mirrors, options.Transport = map[string]string{"*": url}, transport
	return newClient(t, options)
}

func clientInMemory(t *testing.T, handler http.HandlerFunc, options registry.Options) *registry.Client {
	t.Helper()
	options.Transport = inMemory(handler)
	return newClient(t, options)
}

func newClient(t *testing.T, options registry.Options) *registry.Client {
	t.Helper()
	client, err := registry.NewClient(options)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func parse(text string) registry.Reference {
	ref, err := registry.ParseReference(text)
	if err != nil {
		panic(text + ": " + err.Error())
	}
	return ref
}

func fetch(ctx context.Context, client *registry.Client, reference string) error {
	_, _, err := client.Fetch(ctx, parse(reference), amd64)
	return err
}

// wantError checks err's kind, where nil means success, and a part of its message.
func wantError(t *testing.T, err, kind error, part string) {
	t.Helper()
	if !errors.Is(err, kind) || err != nil && !strings.Contains(err.Error(), part) {
		t.Errorf("error = %v (of kind %v), want kind %v and the words %q", err, errors.Unwrap(err), kind, part)
	}
}
