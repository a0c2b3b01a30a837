package registry_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gym-prepare/gym/registry"
)

// fetchMany fetches count images at once, named by a format with one %d, and returns their errors.
func fetchMany(t *testing.T, client *registry.Client, format string, count int) []error {
	t.Helper()
	errs := make([]error, count)
	var group sync.WaitGroup
	for i := range count {
		group.Go(func() { errs[i] = fetch(t.Context(), client, fmt.Sprintf(format, i)) })
	}
	group.Wait()
	return errs
}

func counting(count *atomic.Int32, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		count.Add(1)
		next(w, r)
	}
}

func TestOneTokenServesARepository(t *testing.T) {
	for name, test := range map[string]struct {
		registry http.HandlerFunc
		kind     error
		tokens   int32
	}{
		"that is open to it":  {healthy, nil, 1},
		"that denies it, too": {challenge, registry.ErrDenied, 2},
	} {
		t.Run(name, func(t *testing.T) {
			var tokens atomic.Int32
			client := clientOf(t, serve(t, bearer(counting(&tokens, goodToken), test.registry)), registry.Options{})
			for _, err := range fetchMany(t, client, "acme/api:%d", 100) {
				// The content has only the tag 1.
				if !errors.Is(err, registry.ErrNotFound) {
					wantError(t, err, test.kind, "")
				}
			}
			if tokens.Load() != test.tokens {
				t.Errorf("%d tokens for 100 tags, want %d", tokens.Load(), test.tokens)
			}
		})
	}
}

func TestARefusedLoginIsSentOnlyAFewTimes(t *testing.T) {
	for scheme, handler := range map[string]http.HandlerFunc{"Basic": basic(healthy), "Bearer": bearer(basic(goodToken), healthy)} {
		t.Run(scheme, func(t *testing.T) {
			var logins atomic.Int32
			url := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if _, _, given := r.BasicAuth(); given {
					logins.Add(1)
				}
				handler(w, r)
			})
			options := loginFor(hostOf(url), wrongLogin)
			options.Jobs = 64
			for _, err := range fetchMany(t, clientOf(t, url, options), "acme/api%d:1", 100) {
				wantError(t, err, registry.ErrRefused, fmt.Sprintf("refused the login under %q", hostOf(url)))
			}
			if logins.Load() != 4 {
				t.Errorf("the login was sent %d times, want three refusals and one check", logins.Load())
			}
		})
	}
}

func TestALoginThatIsRefusedForSomeRepositoriesStillServesTheOthers(t *testing.T) {
	closed := func(next http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.URL.String(), "closed") {
				answering(401, "", "WWW-Authenticate", `Basic realm="test"`)(w, r)
			} else {
				next(w, r)
			}
		}
	}
	for scheme, handler := range map[string]http.HandlerFunc{
		"Basic":  basic(closed(healthy)),
		"Bearer": bearer(basic(closed(goodToken)), healthy),
	} {
		t.Run(scheme, func(t *testing.T) {
			url := serve(t, handler)
			client := clientOf(t, url, loginFor(hostOf(url), rightLogin))
			for _, err := range fetchMany(t, client, "closed/api%d:1", 20) {
				wantError(t, err, registry.ErrDenied, "")
			}
			wantError(t, fetch(t.Context(), client, "acme/api:1"), nil, "")
		})
	}
}

func TestWhereATokenServiceMayBe(t *testing.T) {
	for _, test := range []struct {
		registry, realm string
		kind            error
	}{
		{"10.0.0.5:5000", "10.0.0.5:5001", nil},
		{"10.0.0.5", "10.0.0.6", nil},
		{"localhost:5000", "127.0.0.1:5001", nil},
		{"r.test", "auth.test", nil},
		{"r.test", "10.0.0.6", registry.ErrUnreachable},
		{"10.0.0.5", "127.0.0.1", registry.ErrUnreachable},
	} {
		t.Run(test.registry+" "+test.realm, func(t *testing.T) {
			asking := answering(401, "", "WWW-Authenticate", `Bearer realm="https://`+test.realm+`/token"`)
			client := clientInMemory(t, on("/token", goodToken, inTurn(asking, healthy)), registry.Options{})
			wantError(t, fetch(t.Context(), client, test.registry+"/api:1"), test.kind, "unsafe")
		})
	}
}

func TestSourceAppliesTheMirrorAndItsLogin(t *testing.T) {
	client := newClient(t, registry.Options{
		Mirrors: map[string]string{"docker.io": "https://m.test/hub"},
		Auth:    map[string]registry.Credential{"m.test/hub/": rightLogin, "library/": wrongLogin},
	})
	if source, login := client.Source(parse("redis:7")); source.String() != "m.test/hub/library/redis:7" || login != rightLogin {
		t.Errorf("source = %s, with the login %v", source, login)
	}
	if source, login := client.Direct().Source(parse("redis:7")); source.String() != "library/redis:7" || login != wrongLogin {
		t.Errorf("direct source = %s, with the login %v", source, login)
	}
}

func TestOnlyADirectClientReadsThisMachineOverPlainHTTP(t *testing.T) {
	reference := hostOf(serve(t, healthy)) + "/acme/api:1"
	client := newClient(t, registry.Options{Wait: noRetries})
	wantError(t, fetch(t.Context(), client, reference), registry.ErrUnreachable, "plain HTTP")
	wantError(t, fetch(t.Context(), client.Direct(), reference), nil, "")
}
