package registry_test

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gym-prepare/gym/registry"
)

// bothWays checks the error of a GET and of a HEAD, which has no body to go by.
func bothWays(t *testing.T, client *registry.Client, kind error, message, remedy string) {
	t.Helper()
	_, _, headErr := client.Digest(t.Context(), parse("acme/api:1"))
	for _, err := range []error{fetch(t.Context(), client, "acme/api:1"), headErr} {
		wantError(t, err, kind, message)
		if !strings.Contains(registry.Remedy(err), remedy) {
			t.Errorf("remedy = %q, want the words %q", registry.Remedy(err), remedy)
		}
	}
}

func TestOnlyARegistrysOwnAnswerIsAVerdict(t *testing.T) {
	page := func(status int, headers ...string) http.HandlerFunc {
		return answering(status, "<html>no</html>", append(headers, "Content-Type", "text/html")...)
	}
	to := func(handler http.HandlerFunc) http.HandlerFunc { return redirectTo(serve(t, handler)) }
	const stranger = "in place of a registry"
	for _, test := range []struct {
		name            string
		handler         http.HandlerFunc
		kind            error
		message, remedy string
	}{
		{"its own 404", missing, registry.ErrNotFound, "404", "correct the name"},
		{"a bare 404 from a registry that is up", on("/manifests/", answering(404, ""), answering(200, "{}")), registry.ErrNotFound, "404", ""},
		{"a bare 404 behind a login", bearer(goodToken, answering(404, "")), registry.ErrNotFound, "404", ""},
		{"a page on every path", page(404), registry.ErrUnreachable, stranger, "HTTPS_PROXY"},
		{"a page behind the registry's header", page(404, "Docker-Distribution-Api-Version", "registry/2.0"), registry.ErrUnreachable, stranger, ""},
		{"a page after a good login", bearer(goodToken, page(404)), registry.ErrUnreachable, stranger, ""},
		{"an ingress with no route", http.NotFound, registry.ErrUnreachable, stranger, ""},
		{"a gateway with no route", answering(404, `{"message": "no route"}`, "Content-Type", "application/json"), registry.ErrUnreachable, stranger, ""},
		{"a web site", on("/manifests/", answering(404, ""), page(200)), registry.ErrUnreachable, stranger, ""},
		{"a firewall", page(403), registry.ErrUnreachable, stranger, ""},
		{"a firewall before the token service", bearer(page(403), healthy), registry.ErrUnreachable, stranger, ""},
		{"a web server that checks the login", page(401, "WWW-Authenticate", `Basic realm="r"`), registry.ErrDenied, "401", "add a login"},
		{"a policy", refusing(412, "PROJECTPOLICYVIOLATION"), registry.ErrRefused, "412 Precondition Failed", "which policy"},
		{"a proxy's login", page(407), registry.ErrUnreachable, "proxy answered 407", "HTTPS_PROXY"},
		{"a registry's 404 after a redirect", to(missing), registry.ErrNotFound, "404", ""},
		{"a registry's challenge after a redirect", to(bearer(goodToken, healthy)), nil, "", ""},
		{"a bare 404 after that challenge", to(bearer(goodToken, answering(404, ""))), registry.ErrNotFound, "404", ""},
		{"a denial after that challenge", to(bearer(goodToken, challenge)), registry.ErrDenied, "401", ""},
		{"a storage service's 404", to(answering(404, "<Error/>", "Content-Type", "application/xml")), registry.ErrUnreachable, "after a redirect", ""},
		{"a storage service's bare 403", to(answering(403, "")), registry.ErrUnreachable, "after a redirect", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			bothWays(t, clientOf(t, serve(t, test.handler), registry.Options{Wait: noRetries}), test.kind, test.message, test.remedy)
		})
	}
}

func TestAFailureNamesTheMirror(t *testing.T) {
	for _, handler := range []http.HandlerFunc{answering(503, ""), refusing(412, "DENIED")} {
		client := clientInMemory(t, handler, registry.Options{Wait: noRetries, Mirrors: map[string]string{"*": "https://m.test/hub"}})
		if err := fetch(t.Context(), client, "redis:7"); err == nil || !strings.Contains(err.Error(), "the mirror https://m.test/hub") {
			t.Errorf("error = %v", err)
		}
	}
}

func TestAProxysFaultsAreNamed(t *testing.T) {
	closed := httptest.NewServer(http.NotFoundHandler())
	closed.Close()
	for proxy, message := range map[string]string{
		serve(t, answering(407, "")): "the proxy answered 407 Proxy Authentication Required",
		serve(t, answering(403, "")): "the proxy answered 403 Forbidden",
		closed.URL:                   "the proxy cannot be reached: the connection was refused",
	} {
		transport := registry.NewTransport(1)
		transport.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(proxy) }
		options := registry.Options{Transport: transport, Wait: noRetries, Mirrors: map[string]string{"*": "https://m.test"}}
		bothWays(t, newClient(t, options), registry.ErrUnreachable, message, "HTTPS_PROXY")
	}
}

func TestACertificatesFaultsHaveTheirOwnRemedies(t *testing.T) {
	for remedy, cause := range map[string]error{
		"SSL_CERT_FILE": x509.UnknownAuthorityError{},
		"use the name":  x509.HostnameError{},
		"clock":         x509.CertificateInvalidError{Reason: x509.Expired},
	} {
		client := newClient(t, registry.Options{Transport: failing{&tls.CertificateVerificationError{Err: cause}}})
		bothWays(t, client, registry.ErrUnreachable, "its certificate", remedy)
	}
}

func TestAStalledConnectionCostsNoOtherImage(t *testing.T) {
	t.Parallel()
	var first atomic.Pointer[string]
	stalled := make(chan struct{}, 2)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		first.CompareAndSwap(nil, &r.RemoteAddr)
		if *first.Load() != r.RemoteAddr {
			healthy(w, r)
			return
		}
		stalled <- struct{}{}
		stall(w, r)
	}))
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	transport := registry.NewTransport(2)
	transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
	transport.TLSClientConfig.RootCAs.AddCert(server.Certificate())
	client := newClient(t, registry.Options{Transport: transport, Wait: noRetries, Mirrors: map[string]string{"*": server.URL}})

	// The test's end cancels this one.
	go func() { _ = fetch(t.Context(), client, "acme/stalled:1") }()
	<-stalled
	wantError(t, fetch(t.Context(), client, "acme/api:1"), nil, "")
}
