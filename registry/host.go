package registry

import (
	"context"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

const maxRedirects = 10

// host is what the client knows about one registry.
type host struct {
	base      *url.URL
	transport http.RoundTripper
	timeout   time.Duration
	throttle  *throttle
	challenge atomic.Pointer[transport.Challenge]

	findLogin   sync.Once
	dockerLogin authn.Authenticator
}

func newHost(base *url.URL, options Options) *host {
	return &host{
		base:      &url.URL{Scheme: base.Scheme, Host: base.Host},
		transport: options.Transport,
		timeout:   min(max(options.Wait, minTimeout), maxTimeout),
		throttle:  newThrottle(base.Host, options),
	}
}

func (h *host) login(ctx context.Context) authn.Authenticator {
	h.findLogin.Do(func() { h.dockerLogin = dockerLogin(ctx, h.base.Host) })
	return h.dockerLogin
}

// RoundTrip carries every request made for the host, token requests included.
// It keeps credentials from following a redirect elsewhere, and turns what is
// worth retrying into a failure.
func (h *host) RoundTrip(request *http.Request) (*http.Response, error) {
	first, hops := request, 0
	for ; first.Response != nil; hops++ {
		first = first.Response.Request
	}
	if hops >= maxRedirects {
		return nil, fail(ErrUnreachable, "it redirects in a loop")
	}
	request = request.Clone(request.Context())
	request.Header.Set("User-Agent", "gym-prepare")
	// net/http would pass the header on to another port, or to a subdomain.
	if request.URL.Host != first.URL.Host || request.URL.Scheme != first.URL.Scheme {
		if request.Method == http.MethodPost {
			return nil, fail(ErrUnreachable, "its token service redirects a login to another host")
		}
		request.Header.Del("Authorization")
	}
	response, err := h.transport.RoundTrip(request)
	if err != nil {
		return nil, networkFailure(err)
	}
	response.Request = request
	// 501 is how some registries decline a HEAD.
	if status := response.StatusCode; status >= http.StatusBadRequest && status != http.StatusNotImplemented {
		if f := statusFailure(status, response.Header); f.transient {
			_ = response.Body.Close()
			return nil, f
		}
	}
	return response, nil
}
