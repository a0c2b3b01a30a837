package registry_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/testregistry"
	"github.com/gym-prepare/gym/registry"
)

var (
	rightLogin = registry.Credential{Username: testregistry.User, Password: testregistry.Password}
	wrongLogin = registry.Credential{Username: testregistry.User, Password: "wrong"}
)

func loginFor(key string, login registry.Credential) registry.Options {
	return registry.Options{Auth: map[string]registry.Credential{key: login}}
}

// basic passes on the requests that carry rightLogin.
func basic(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user == rightLogin.Username && password == rightLogin.Password {
			next(w, r)
		} else {
			answering(401, "", "WWW-Authenticate", `Basic realm="test"`)(w, r)
		}
	}
}

// bearer passes on the requests that carry the token "good", and has tokens serve /token.
func bearer(tokens, next http.HandlerFunc) http.HandlerFunc {
	return on("/token", tokens, func(w http.ResponseWriter, r *http.Request) {
		if authorization(r) == "Bearer good" {
			next(w, r)
		} else {
			challenge(w, r)
		}
	})
}

func challenge(w http.ResponseWriter, r *http.Request) {
	answering(401, "", "WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token",service="test"`)(w, r)
}

var goodToken = answering(200, `{"token": "good"}`)

func TestAuthKeyIsTheLongestPrefix(t *testing.T) {
	const none = "(none)"
	for _, test := range []struct{ keys, reference, want string }{
		{"acme/", "acme/api", "acme/"},
		{"acme/", "docker.io/acme/api:1", "acme/"},
		{"acme/", "acme2/api", none},
		{"acme/", "ghcr.io/acme/api", none},
		{"docker.io/acme/", "acme/api", "docker.io/acme/"},
		{"docker.io", "redis", "docker.io"},
		{"library/", "redis", "library/"},
		{"redis", "redis", none},
		{"acme/api:1", "acme/api:1", none},
		{"localhost", "localhost/api", "localhost"},
		{"reg.example:5005", "reg.example:5005/api", "reg.example:5005"},
		{"reg.example:5005/", "reg.example:5005/api", "reg.example:5005/"},
		{"reg.example", "reg.example:5005/api", none},
		{"reg.example", "reg.example.org/api", none},
		{"reg.example/team", "reg.example/team2/x", "reg.example/team"},
		{"reg.example reg.example/team/ reg.example/team/y", "reg.example/team/x", "reg.example/team/"},
		// Length counts once the host is spelled out, and a tie must not depend on map order.
		{"docker.io/a acme/", "acme/api", "acme/"},
		{"docker.io/acme/ acme/", "acme/api", "acme/"},
	} {
		auth := map[string]registry.Credential{}
		for key := range strings.FieldsSeq(test.keys) {
			auth[key] = registry.Credential{}
		}
		if got, found := registry.AuthKey(auth, parse(test.reference)); found != (test.want != none) || found && got != test.want {
			t.Errorf("of %q, %q (found: %t) covers %s; want %q", test.keys, got, found, test.reference, test.want)
		}
	}
}

func TestLoginsAnswerBasicAndBearerChallenges(t *testing.T) {
	r := startRegistry(t)
	r.Push("private/api:1", testregistry.Image{})
	for scheme, url := range map[string]string{
		"Basic":                    serve(t, basic(healthy)),
		"Bearer":                   r.URL(),
		"Bearer with access_token": serve(t, bearer(basic(answering(200, `{"access_token": "good"}`)), healthy)),
	} {
		for _, test := range []struct {
			name    string
			options registry.Options
			kind    error
		}{
			{"right login", loginFor(hostOf(url), rightLogin), nil},
			{"wrong login", loginFor(hostOf(url), wrongLogin), registry.ErrDenied},
			{"login for another prefix", loginFor(hostOf(url)+"/other/", rightLogin), registry.ErrDenied},
			{"no login", registry.Options{}, registry.ErrDenied},
		} {
			t.Run(scheme+"/"+test.name, func(t *testing.T) {
				client := clientOf(t, url, test.options)
				// The second time, the client already knows the challenge.
				for range 2 {
					wantError(t, fetch(t.Context(), client, "private/api:1"), test.kind, "401")
				}
			})
		}
	}
}

func TestOnlyTheFirstImageOfAHostDrawsAChallenge(t *testing.T) {
	var requests journal[string]
	describe := func(r *http.Request) string { return strings.TrimSpace(r.URL.Path + " " + r.URL.Query().Get("scope")) }
	client := clientOf(t, serve(t, noting(&requests, describe, bearer(goodToken, healthy))), registry.Options{})
	for _, reference := range []string{"acme/a:1", "acme/b:1"} {
		wantError(t, fetch(t.Context(), client, reference), nil, "")
	}
	config := digestOf(amd64Config)
	want := []string{
		"/v2/acme/a/manifests/1", "/token repository:acme/a:pull", "/v2/acme/a/manifests/1", "/v2/acme/a/blobs/" + config,
		"/token repository:acme/b:pull", "/v2/acme/b/manifests/1", "/v2/acme/b/blobs/" + config,
	}
	if got := requests.all(); !slices.Equal(got, want) {
		t.Errorf("asked %q, want %q", got, want)
	}
}

// A proxying registry may know a repository under another name than its path.
func TestTokensAreAskedForTheScopeThatTheChallengeNames(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/token" {
			_, _ = fmt.Fprintf(w, `{"token": %q}`, r.URL.Query().Get("scope"))
			return
		}
		scope := "repository:proxy/" + strings.Split(r.URL.Path, "/")[3] + ":pull"
		if authorization(r) == "Bearer "+scope {
			healthy(w, r)
			return
		}
		answering(401, "", "WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/token",scope=%q`, r.Host, scope))(w, r)
	})
	client := clientOf(t, url, registry.Options{})
	for _, reference := range []string{"acme/a:1", "acme/b:1"} {
		wantError(t, fetch(t.Context(), client, reference), nil, "")
	}
}

// Otherwise the verdict on an image would depend on which task came first.
func TestAWrongLoginDoesNotHideAnOpenImage(t *testing.T) {
	r := startRegistry(t)
	r.Push("acme/api:1", testregistry.Image{})
	client := clientOf(t, r.URL(), loginFor(r.Host(), wrongLogin))
	wantError(t, fetch(t.Context(), client, "acme/api:1"), nil, "")
	wantError(t, fetch(t.Context(), client, "private/api:1"), registry.ErrDenied, "")
	wantError(t, fetch(t.Context(), client, "acme/api:1"), nil, "")
}

func TestAnExpiredTokenIsRenewed(t *testing.T) {
	// Each token is good for one request.
	var issued, spent atomic.Int32
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/token":
			_, _ = fmt.Fprintf(w, `{"token": "%d"}`, issued.Add(1))
		case authorization(r) == fmt.Sprint("Bearer ", spent.Load()+1):
			spent.Add(1)
			healthy(w, r)
		default:
			challenge(w, r)
		}
	})
	wantError(t, fetch(t.Context(), clientOf(t, url, registry.Options{Wait: noRetries}), "acme/api:1"), nil, "")
	if issued.Load() != 2 {
		t.Errorf("%d tokens were issued, want one for the manifest and one for the config", issued.Load())
	}
}

func TestTokensThatNeverWorkEndInADenial(t *testing.T) {
	var issued atomic.Int32
	url := serve(t, bearer(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"token": "%d"}`, issued.Add(1))
	}, healthy))
	wantError(t, fetch(t.Context(), clientOf(t, url, registry.Options{}), "acme/api:1"), registry.ErrDenied, "")
	if issued.Load() > 2 {
		t.Errorf("asked for %d tokens", issued.Load())
	}
}
