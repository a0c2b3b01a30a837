package registry

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/gym-prepare/gym/internal/guard"
)

const maxRedirects = 10

// newTransport returns the default transport.
func newTransport(jobs int) *http.Transport {
	// HTTP/2 would put all of a host's requests, and their retries, on one connection, which may stall.
	// With HTTP/1 a request that times out closes its own connection, and layers do not share a TCP window.
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	return &http.Transport{
		Protocols:           protocols,
		Proxy:               http.ProxyFromEnvironment,
		MaxIdleConnsPerHost: jobs,
		IdleConnTimeout:     time.Minute,
		OnProxyConnectResponse: func(_ context.Context, _ *url.URL, _ *http.Request, response *http.Response) error {
			if response.StatusCode != http.StatusOK {
				return proxyFailure(response.StatusCode)
			}
			return nil
		},
	}
}

// host is what the client knows about one registry.
type host struct {
	// base has only a scheme and a host.
	base      *url.URL
	transport http.RoundTripper
	// timeout is how long an answer may take, and wait how long its retries may.
	timeout, wait time.Duration
	throttle      *throttle
	// challenge is how the host last asked us to log in, or nil.
	challenge atomic.Pointer[transport.Challenge]
	anonymous *login

	mutex sync.Mutex
	// logins holds those of Options.Auth, by their label.
	logins map[string]*login

	// plainHTTP is nil until the host has shown whether it speaks TLS.
	plainHTTP atomic.Pointer[bool]

	findDocker sync.Once
	// dockerKnown is closed once docker is set, or the look-up has timed out.
	dockerKnown chan struct{}
	docker      *login
}

func (c *Client) hostAt(scheme, name string) *host {
	base := &url.URL{Scheme: scheme, Host: name}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.hosts[base.String()] == nil {
		c.hosts[base.String()] = &host{
			base:        base,
			transport:   c.options.Transport,
			timeout:     min(max(c.options.Wait, minTimeout), maxTimeout),
			wait:        c.options.Wait,
			throttle:    newThrottle(name, c.options),
			anonymous:   newLogin("", authn.AuthConfig{}),
			logins:      map[string]*login{},
			dockerKnown: make(chan struct{}),
		}
	}
	return c.hosts[base.String()]
}

func (h *host) loginNamed(label string, config authn.AuthConfig) *login {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.logins[label] == nil {
		h.logins[label] = newLogin(label, config)
	}
	return h.logins[label]
}

// dockerLogin returns Docker's login for the host, or nil. The one look-up
// outlives a caller that is cancelled, since other images share it.
func (h *host) dockerLogin(ctx context.Context) *login {
	h.findDocker.Do(func() {
		// A helper may wait for a passphrase, and the library cannot interrupt it.
		found := make(chan *login, 1)
		go func() {
			defer close(found)
			// If a helper's output crashes the library, there is no login, just as with a broken config.
			_ = guard.Run(func() error {
				found <- readDockerLogin(h.base.Host)
				return nil
			})
		}()
		go func() {
			defer close(h.dockerKnown)
			select {
			case h.docker = <-found:
			case <-time.After(maxTimeout):
			}
		}()
	})
	select {
	case <-h.dockerKnown:
		return h.docker
	case <-ctx.Done():
		return nil
	}
}

// speaksPlainHTTP reports whether the user said so, or the host is on this machine and does not speak TLS.
func (h *host) speaksPlainHTTP(ctx context.Context) bool {
	if known := h.plainHTTP.Load(); known != nil {
		return *known
	}
	if !isLoopback(h.base) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, h.timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, h.base.String()+"/v2/", nil)
	if err != nil {
		return false
	}
	response, err := h.RoundTrip(request)
	if err == nil {
		_ = response.Body.Close()
	}
	// Some servers hang up on a TLS greeting, and others answer it in plain HTTP.
	plain := errors.Is(err, errPlainHTTP) || errors.Is(err, errHungUp)
	if plain || err == nil {
		h.plainHTTP.Store(&plain)
	}
	return plain
}

// sameOrigin reports whether two URLs have the same scheme, host and port.
func sameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

func port(address *url.URL) string {
	if address.Scheme == "http" {
		return cmp.Or(address.Port(), "80")
	}
	return cmp.Or(address.Port(), "443")
}

// RoundTrip carries every request made for the host, token requests included.
// It keeps credentials from following a redirect elsewhere, and turns an outage into a failure.
func (h *host) RoundTrip(request *http.Request) (*http.Response, error) {
	first := request
	for hops := 1; first.Response != nil; hops++ {
		if hops == maxRedirects {
			return nil, fail(ErrUnreachable, "it redirects in a loop")
		}
		first = first.Response.Request
	}
	request = request.Clone(request.Context())
	request.Header.Set("User-Agent", "gym-prepare")
	// net/http would pass the header on to another port, or to a subdomain.
	if !sameOrigin(request.URL, first.URL) {
		if request.Method == http.MethodPost && request.ContentLength != 0 {
			return nil, fail(ErrUnreachable, "its token service redirects a login to another host")
		}
		request.Header.Del("Authorization")
	}
	response, err := h.transport.RoundTrip(request)
	if err != nil {
		if errors.Is(context.Cause(request.Context()), context.DeadlineExceeded) {
			// Whatever stalled this connection, such as a router that dropped it, may have broken the idle ones too.
			(&http.Client{Transport: h.transport}).CloseIdleConnections()
		}
		return nil, networkFailure(err)
	}
	response.Request = request
	if f := outage(response, h.wait); f != nil {
		_ = response.Body.Close()
		return nil, f
	}
	return response, nil
}
