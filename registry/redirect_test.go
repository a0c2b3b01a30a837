package registry_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/gym-prepare/gym/registry"
)

func redirectTo(base string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, base+r.URL.Path, http.StatusTemporaryRedirect)
	}
}

func wantNoCredentials(t *testing.T, seen *journal[string]) {
	t.Helper()
	if got := slices.Compact(seen.all()); !slices.Equal(got, []string{""}) {
		t.Errorf("the redirect's target saw the credentials %q, want requests with none", got)
	}
}

func TestCredentialsDoNotFollowARedirectToAnotherPort(t *testing.T) {
	for scheme, guard := range map[string]func(http.HandlerFunc) http.HandlerFunc{
		"Basic":  basic,
		"Bearer": func(next http.HandlerFunc) http.HandlerFunc { return bearer(basic(goodToken), next) },
	} {
		for _, redirected := range []string{"manifests", "blobs"} {
			t.Run(scheme+"/"+redirected, func(t *testing.T) {
				var seen journal[string]
				other := serve(t, noting(&seen, authorization, healthy))
				url := serve(t, guard(on(redirected, redirectTo(other), healthy)))
				wantError(t, fetch(t.Context(), clientOf(t, url, loginFor(hostOf(url), rightLogin)), "acme/api:1"), nil, "")
				wantNoCredentials(t, &seen)
			})
		}
	}
}

// Host names and schemes cannot vary on loopback, so these run in memory.
func TestCredentialsDoNotFollowARedirectToAnotherOrigin(t *testing.T) {
	// Our login is not for this challenge.
	asking := answering(401, "", "WWW-Authenticate", `Bearer realm="https://other.test/token"`)
	for _, test := range []struct {
		name, redirected, target string
		answer                   http.HandlerFunc
		kind                     error
	}{
		{"another host", "/blobs/", "https://other.test", healthy, nil},
		{"a subdomain", "/blobs/", "https://cdn.r.test", healthy, nil},
		{"plain HTTP", "/blobs/", "http://r.test", healthy, nil},
		{"a token from a subdomain", "/token", "https://auth.r.test", goodToken, nil},
		{"a token from another port", "/token", "https://r.test:8443", goodToken, nil},
		{"another host asks for a login", "/blobs/", "https://other.test", asking, registry.ErrDenied},
		{"plain HTTP asks for a login", "/blobs/", "http://r.test", asking, registry.ErrDenied},
	} {
		t.Run(test.name, func(t *testing.T) {
			var seen journal[string]
			home := inTurn(answering(401, "", "WWW-Authenticate", `Bearer realm="https://r.test/token"`),
				on(test.redirected, redirectTo(test.target), bearer(basic(goodToken), healthy)))
			client := clientInMemory(t, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Scheme == "https" && r.URL.Host == "r.test" {
					home(w, r)
				} else {
					noting(&seen, authorization, test.answer)(w, r)
				}
			}, loginFor("r.test", rightLogin))
			wantError(t, fetch(t.Context(), client, "r.test/api:1"), test.kind, "401")
			wantNoCredentials(t, &seen)
		})
	}
}

func TestCredentialsFollowARedirectWithinTheRegistry(t *testing.T) {
	url := serve(t, basic(on("/moved/", healthy, redirectTo("/moved"))))
	wantError(t, fetch(t.Context(), clientOf(t, url, loginFor(hostOf(url), rightLogin)), "acme/api:1"), nil, "")
}

// An identity token travels in the body, where dropping a header does not help.
func TestAnIdentityTokenIsNotPostedToAnotherHost(t *testing.T) {
	setDockerConfig(t, `{"auths": {"m.test": {"identitytoken": "hunter2"}}}`)
	var requests journal[string]
	handler := noting(&requests, func(r *http.Request) string { return r.Method + " " + r.URL.Host },
		bearer(on("POST", redirectTo("http://other.test"), answering(401, "")), healthy))
	client := clientInMemory(t, handler, registry.Options{DockerLogin: true, Mirrors: map[string]string{"*": "http://m.test"}})
	wantError(t, fetch(t.Context(), client, "acme/api:1"), registry.ErrUnreachable, "redirects a login")
	if got := requests.all(); slices.Contains(got, "POST other.test") {
		t.Errorf("sent %q", got)
	}
}

func TestAnHTTPSRegistryCannotAskForALoginOverPlainHTTP(t *testing.T) {
	var schemes journal[string]
	handler := noting(&schemes, func(r *http.Request) string { return r.URL.Scheme }, bearer(goodToken, healthy))
	wantError(t, fetch(t.Context(), clientInMemory(t, handler, loginFor("r.test", rightLogin)), "r.test/api:1"), registry.ErrUnreachable, "unsafe")
	if got := fmt.Sprint(schemes.all()); got != "[https]" {
		t.Errorf("sent requests over %s", got)
	}
}
