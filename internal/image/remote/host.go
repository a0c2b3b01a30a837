package remote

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

	findLogin sync.Once
	// loginKnown is closed once dockerLogin is set, or is no longer worth waiting for.
	loginKnown  chan struct{}
	dockerLogin authn.Authenticator
}

func newHost(base *url.URL, options Options) *host {
	return &host{
		base:       &url.URL{Scheme: base.Scheme, Host: base.Host},
		transport:  options.Transport,
		timeout:    min(max(options.Wait, minTimeout), maxTimeout),
		throttle:   newThrottle(base.Host, options),
		loginKnown: make(chan struct{}),
	}
}

// login returns Docker's login for the host, or nil. The one look-up outlives
// a caller that is cancelled, since other images share it.
func (h *host) login(ctx context.Context) authn.Authenticator {
	h.findLogin.Do(func() {
		// A helper may wait for a passphrase, and the library cannot interrupt it.
		found := make(chan authn.Authenticator, 1)
		go func() { found <- dockerLogin(h.base.Host) }()
		go func() {
			defer close(h.loginKnown)
			select {
			case h.dockerLogin = <-found:
			case <-time.After(maxTimeout):
			}
		}()
	})
	select {
	case <-h.loginKnown:
		return h.dockerLogin
	case <-ctx.Done():
		return nil
	}
}

func sameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && a.Host == b.Host }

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
	if !sameOrigin(request.URL, first.URL) {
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
