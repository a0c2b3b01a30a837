package registry_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gym-prepare/gym/registry"
)

func stall(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func reset(w http.ResponseWriter, _ *http.Request) {
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		_ = conn.(*net.TCPConn).SetLinger(0)
		_ = conn.Close()
	}
}

// midBody begins a good answer before fault takes over.
func midBody(fault http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		answering(200, "{", "Content-Length", "100")(w, r)
		_ = http.NewResponseController(w).Flush()
		fault(w, r)
	}
}

func endless(w http.ResponseWriter, _ *http.Request) {
	for chunk := make([]byte, 64<<10); ; {
		if _, err := w.Write(chunk); err != nil {
			return
		}
	}
}

func padded(body string, size int) string { return body + strings.Repeat(" ", size-len(body)) }

func TestFaultsGetAKindAndAMessageInOurOwnWords(t *testing.T) {
	t.Parallel()
	const page = "<html>hunter2</html>"
	manifest := manifestOf(amd64Config)
	for _, test := range []struct {
		name    string
		handler http.HandlerFunc
		kind    error
		message string
	}{
		{"reset", reset, registry.ErrUnreachable, "connection was closed"},
		{"reset in a body", midBody(reset), registry.ErrUnreachable, "connection was closed"},
		{"redirect loop", redirectTo(""), registry.ErrUnreachable, "redirects in a loop"},
		{"manifest at the limit", holding(padded(manifest, 4<<20), amd64Config).ServeHTTP, nil, ""},
		{"manifest over the limit", holding(padded(manifest, 4<<20+1), amd64Config).ServeHTTP, registry.ErrUnreachable, "limit of 4 MiB"},
		{"config at the limit", imageWith(padded(amd64Config, 8<<20)).ServeHTTP, nil, ""},
		{"endless config", on("/blobs/", endless, healthy), registry.ErrUnreachable, "limit of 8 MiB"},
		{"endless error", func(w http.ResponseWriter, r *http.Request) { w.WriteHeader(http.StatusNotFound); endless(w, r) }, registry.ErrUnreachable, "404"},
		{"manifest is not the header's", answering(200, manifest, "Docker-Content-Digest", otherDigest), registry.ErrUnreachable, "does not match"},
		{"manifest is not the index's", on("/manifests/sha256:", answering(200, manifest), indexFor("linux/amd64").ServeHTTP), registry.ErrUnreachable, "does not match"},
		{"config is not the manifest's", on("/blobs/", answering(200, amd64Config+" "), healthy), registry.ErrUnreachable, "does not match"},
		{"config digest is a path", answering(200, `{"config": {"digest": "../hunter2"}}`), registry.ErrUnreachable, "no valid config"},
		{"index digest is a path", answering(200, `{"manifests": [{"digest": "../hunter2", "platform": {"os": "linux", "architecture": "amd64"}}]}`), registry.ErrUnreachable, "no valid manifest"},
		{"HTML with 200", answering(200, page), registry.ErrUnreachable, "not a manifest"},
		{"HTML with 503", answering(503, page), registry.ErrUnreachable, "503 Service Unavailable"},
		{"JSON error with 200", answering(200, `{"errors": ["hunter2"]}`), registry.ErrUnreachable, "not a manifest"},
		{"schema 1", answering(200, `{"schemaVersion": 1, "fsLayers": []}`, "Docker-Content-Digest", otherDigest), registry.ErrNotFound, "schema 1"},
		{"config is missing", holding(manifest).ServeHTTP, registry.ErrNotFound, "not its config"},
		{"artifact", imageWith(`{"name": "a chart"}`).ServeHTTP, registry.ErrNotFound, "not a container image"},
		{"storage refuses", on("/blobs/", redirectTo(serve(t, answering(403, page))), healthy), registry.ErrUnreachable, "after a redirect"},
		{"401 with no challenge", refusing(401, "UNAUTHORIZED"), registry.ErrDenied, "401"},
		{"challenge with no realm", answering(401, "", "WWW-Authenticate", "Bearer"), registry.ErrUnreachable, "token service"},
		{"token service is missing", bearer(answering(404, page), healthy), registry.ErrUnreachable, "token service answered 404"},
		{"token service gives no token", bearer(answering(200, `{"secret": "hunter2"}`), healthy), registry.ErrUnreachable, "gave no token"},
		{"429", answering(429, page), registry.ErrUnreachable, "429 Too Many Requests"},
	} {
		t.Run(test.name, func(t *testing.T) {
			url := serve(t, test.handler)
			err := fetch(t.Context(), clientOf(t, url, registry.Options{Wait: noRetries}), "acme/api:1")
			wantError(t, err, test.kind, test.message)
			// A body may hold anything, and any port but the mirror's differs between equal runs.
			said := strings.ReplaceAll(fmt.Sprint(err), url, "")
			if strings.Contains(said, "hunter2") || strings.Contains(said, "127.0.0.1") {
				t.Errorf("the message quotes the server: %v", err)
			}
		})
	}
}

func TestAStallTimesOut(t *testing.T) {
	t.Parallel()
	// Each takes the shortest timeout, so they run at once whatever -parallel says.
	var group sync.WaitGroup
	for name, handler := range map[string]http.HandlerFunc{
		"before the headers": stall,
		"in a body":          on("/blobs/", midBody(stall), healthy),
		"in a token":         bearer(midBody(stall), healthy),
	} {
		group.Go(func() {
			t.Run(name, func(t *testing.T) {
				client := clientOf(t, serve(t, handler), registry.Options{Wait: noRetries})
				wantError(t, fetch(t.Context(), client, "acme/api:1"), registry.ErrUnreachable, "timed out")
			})
		})
	}
	group.Wait()
}

func TestAPassingFaultIsRetried(t *testing.T) {
	t.Parallel()
	for name, handler := range map[string]http.HandlerFunc{
		"reset":              inTurn(reset, healthy),
		"reset in a token":   bearer(inTurn(midBody(reset), goodToken), healthy),
		"503":                inTurn(answering(503, "<html>"), healthy),
		"429":                inTurn(answering(429, ""), healthy),
		"429 with seconds":   inTurn(answering(429, "", "Retry-After", "0"), healthy),
		"429 with past date": inTurn(answering(429, "", "Retry-After", "Sat, 01 Jan 2000 00:00:00 GMT"), healthy),
		// A second GET of the manifest would spend pull quota again.
		"503 for the config alone": inTurn(healthy, answering(503, ""), on("/blobs/", healthy, answering(404, ""))),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantError(t, fetch(t.Context(), clientOf(t, serve(t, handler), registry.Options{}), "acme/api:1"), nil, "")
		})
	}
}

func TestARetryAfterBeyondTheWaitFailsAtOnce(t *testing.T) {
	for _, value := range []string{"3600", "99999999999", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)} {
		var messages journal[string]
		url := serve(t, inTurn(answering(429, "", "Retry-After", value), healthy))
		client := clientOf(t, url, registry.Options{Waiting: func(message string) { messages.add(message) }})
		// The second image is spared the request.
		for _, reference := range []string{"acme/a:1", "acme/b:1"} {
			wantError(t, fetch(t.Context(), client, reference), registry.ErrUnreachable, "429")
		}
		if got := messages.all(); len(got) != 1 || !strings.Contains(got[0], "longer than allowed") {
			t.Errorf("Retry-After %s: said %q", value, got)
		}
	}
}

func TestCancellationIsNoVerdictOnTheImage(t *testing.T) {
	t.Run("in a request", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		url := serve(t, func(w http.ResponseWriter, r *http.Request) { cancel(); stall(w, r) })
		wantError(t, fetch(ctx, clientOf(t, url, registry.Options{}), "acme/api:1"), context.Canceled, "")
	})
	t.Run("in a wait", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		url := serve(t, answering(429, "", "Retry-After", "3600"))
		client := clientOf(t, url, registry.Options{Wait: 2 * time.Hour, Waiting: func(string) { cancel() }})
		wantError(t, fetch(ctx, client, "acme/api:1"), context.Canceled, "")
	})
}

func TestTLSMistakesAreNamed(t *testing.T) {
	untrusted := httptest.NewUnstartedServer(http.HandlerFunc(healthy))
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	for url, message := range map[string]string{
		untrusted.URL:                          "certificate is not trusted",
		"https://" + hostOf(serve(t, healthy)): "speaks plain HTTP",
	} {
		wantError(t, fetch(t.Context(), clientOf(t, url, registry.Options{Wait: noRetries}), "acme/api:1"), registry.ErrUnreachable, message)
	}
}
