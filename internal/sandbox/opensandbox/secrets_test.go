package opensandbox

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gym-prepare/gym/internal/sandbox"
	standin "github.com/gym-prepare/gym/internal/testing/opensandboxtest"
	"github.com/gym-prepare/gym/internal/testing/opensandboxtest/execd"
)

func TestTheKeyNeverReachesASandboxDirectly(t *testing.T) {
	for name, c := range map[string]struct {
		useProxy bool
		// sameHost puts the direct endpoint at the server's own address, as a gateway may.
		sameHost bool
	}{"direct": {false, false}, "direct, behind the same gateway": {false, true}, "a proxy on another host": {true, false}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, standin.Memory{}, providerConfig(fmt.Sprintf("connection: {use_server_proxy: %t}", c.useProxy)))
			host := r.server.DirectHost
			if c.sameHost {
				host = r.server.Host
			}
			var direct atomic.Int64
			r.server.Intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
				if id, found := strings.CutSuffix(request.URL.Path, "/endpoints/44772"); found {
					endpoint := host + strings.TrimPrefix(id, "/v1") + "/proxy/44772"
					execd.Answer(w, http.StatusOK, map[string]any{"endpoint": endpoint, "headers": map[string]string{"Route": "here"}})
					return
				}
				if strings.Contains(request.URL.Path, "/proxy/") {
					direct.Add(1)
					if request.Header.Get(standin.KeyHeader) != "" || request.Header.Get("Route") != "here" {
						t.Errorf("%s has the headers %v", request.URL.Path, request.Header)
					}
					request.Header.Set(standin.KeyHeader, standin.Key)
				}
				next.ServeHTTP(w, request)
			})
			box := r.box()
			r.must(box.Upload(t.Context(), "/tmp/file", 0o644, strings.NewReader("x"), 1))
			file, err := box.Download(t.Context(), "/tmp/file")
			r.must(err)
			r.must(file.Close())
			if direct.Load() == 0 {
				t.Error("no request went to the sandbox")
			}
		})
	}
}

func TestNoRedirectIsFollowed(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		t.Errorf("%s was asked for elsewhere", request.URL)
	}))
	defer elsewhere.Close()
	r := newRig(t, standin.Memory{})
	box := r.box()
	r.server.Intercept(func(w http.ResponseWriter, request *http.Request, _ http.Handler) {
		http.Redirect(w, request, elsewhere.URL, http.StatusTemporaryRedirect)
	})
	_, err := r.create(plainSpec())
	r.expectOutage(err, "redirect")
	_, err = box.Download(t.Context(), "/tmp/file")
	r.expectOutage(err, "redirect")
	r.server.Intercept(nil)
}

func TestOnlyTheServersOwnAPIsAreCalled(t *testing.T) {
	r := newRig(t, standin.Memory{})
	r.server.Intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if !strings.Contains(request.URL.Path, "/sandboxes") || strings.Contains(request.URL.Path, "metric") {
			t.Errorf("%s %s", request.Method, request.URL)
		}
		next.ServeHTTP(w, request)
	})
	_, err := r.run(r.box(), sandbox.Command{Script: "true"})
	r.must(err)
	r.expectNothingLeft()
}

func TestWhatTheServerEchoesIsMasked(t *testing.T) {
	r := newRig(t, standin.Memory{}, providerConfig(`images: {auth: {acme/: {username: robot, password: 'pa"55-word'}}}, `+
		`setup: {env: {HUB_TOKEN: tok-12345}}, create: {retries: 1}`))
	r.fault("POST", "/v1/sandboxes", always, func(w http.ResponseWriter, request *http.Request, _ http.Handler) {
		body, _ := io.ReadAll(request.Body)
		_, login, _ := strings.Cut(string(body), "robot")
		w.WriteHeader(http.StatusServiceUnavailable)
		fmt.Fprintf(w, "\x1b[31m%s at %s: tok-12345 %s", request.Header.Get(standin.KeyHeader), request.Host, login)
	})
	_, err := r.create(plainSpec())
	r.expectOutage(err, "OpenSandbox at ${OPENSANDBOX_DOMAIN}", "${OPENSANDBOX_API_KEY}", "${password}", "${HUB_TOKEN}")
	for _, secret := range []string{standin.Key, r.server.Host, "55-word", "tok-12345", "\x1b"} {
		if said := err.Error() + r.logged(); strings.Contains(said, secret) {
			t.Errorf("%q is in %q", secret, said)
		}
	}
}

func TestARefusedRequestIsNotQuoted(t *testing.T) {
	r := newRig(t, standin.Memory{})
	r.fault("POST", "/v1/sandboxes", always, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusUnprocessableEntity)
		fmt.Fprint(w, `{"detail": [{"loc": ["body", "volumes", 0], "msg": "Field required", "input": {"env": {"JUDGE": "sk-12345"}}}]}`)
	})
	_, err := r.create(plainSpec())
	r.expectOutage(err, "HTTP 422, [body volumes 0] Field required")
	if strings.Contains(err.Error(), "sk-12345") {
		t.Error(err)
	}
}

func TestATLSServerBelowAPathPrefix(t *testing.T) {
	r := newRig(t, standin.Memory{})
	gateway := httptest.NewUnstartedServer(nil)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: r.server.Host})
	routes := http.NewServeMux()
	routes.Handle("/prefix/v1/", http.StripPrefix("/prefix", proxy))
	routes.Handle("/sandboxes/", proxy)
	gateway.Config.Handler = routes
	gateway.Config.ErrorLog = log.New(io.Discard, "", 0)
	gateway.StartTLS()
	defer gateway.Close()

	r.provider = r.newProvider(providerConfig("connection: {domain: '" + gateway.URL + "/prefix/'}"))
	r.box()
	r.expectNothingLeft()

	r.provider = r.newProvider(providerConfig("connection: {domain: '" + gateway.URL + "/prefix', tls_verify: true}, create: {retries: 1000000000}"))
	_, err := r.create(plainSpec())
	r.expectOutage(err, "certificate")
	r.expectNothingLeft()
}
