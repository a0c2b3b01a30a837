package opensandbox

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// server is the OpenSandbox server of one block, and all that we have made there.
type server struct {
	settings *settings
	// owner is the provider's id.
	owner string
	log   func(message string)

	connections *http.Transport
	lifecycle   *sdk.LifecycleClient
	redactor    *masked.Redactor

	// answered is set once anything has answered at the server's address.
	answered           atomic.Bool
	lacksPeerAddresses atomic.Bool
	announce           sync.Once
	// lifetimeCap is the longest lifetime that the server takes, in nanoseconds, once it has refused a longer one.
	lifetimeCap atomic.Int64

	// background counts the goroutines that outlive the call that began them.
	background sync.WaitGroup

	mu sync.Mutex
	// boxes holds the sandboxes that are known to exist, by their id.
	boxes map[string]*box
	// pending cancels each create request that is not answered yet, by the value of its attempt label.
	pending map[string]context.CancelFunc
	// mayHaveStrays is set if a create may have made a sandbox whose id we never learned.
	mayHaveStrays bool
	closed        bool
	lastWarning   time.Time
}

const (
	connectTimeout = 10 * time.Second
	// idleConnections lets some hundred trials each keep a connection to the one server.
	idleConnections = 1024
)

func newServer(settings *settings, owner string, log func(string)) *server {
	connection := settings.Connection
	s := &server{
		settings: settings,
		owner:    owner,
		log:      log,
		redactor: masked.NewRedactor(settings.Secrets...),
		boxes:    map[string]*box{},
		pending:  map[string]context.CancelFunc{},
		connections: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSClientConfig:     &tls.Config{InsecureSkipVerify: !connection.VerifyTLS},
			TLSHandshakeTimeout: connectTimeout,
			DisableKeepAlives:   connection.KeepAlive == 0,
			IdleConnTimeout:     connection.KeepAlive,
			MaxIdleConnsPerHost: idleConnections,
		},
	}
	// The SDK is given no key, and no cache that would outlast a sandbox.
	client := newClient(&transport{server: s, sendsKey: true, bounded: true})
	s.lifecycle = sdk.NewLifecycleClientWithCache(connection.URL.String()+"/v1", "", nil, sdk.WithHTTPClient(client))
	return s
}

var errRedirected = errors.New("the answer is a redirect, which is never followed; connection.domain must be the server's own address")

// newClient returns a client that follows no redirect. One could send a command
// a second time, or let a sandbox point us at an address of its choosing.
func newClient(t *transport) *http.Client {
	return &http.Client{
		Transport:     t,
		CheckRedirect: func(*http.Request, []*http.Request) error { return errRedirected },
	}
}

const (
	apiKeyHeader = "OPEN-SANDBOX-API-KEY"
	// maxAnswer bounds an answer that the SDK reads whole. A task can replace the daemon that gives it.
	maxAnswer = 8 << 20
)

// transport is the one place that adds the API key to a request.
type transport struct {
	server *server
	// sendsKey is not set for a sandbox's direct endpoint, even one at the server's address.
	sendsKey bool
	// headers are those that the server asks for on the way to a sandbox.
	headers map[string]string
	// bounded cuts every answer off at maxAnswer. Otherwise only failures are cut off.
	bounded bool
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	connection := t.server.settings.Connection
	request = request.Clone(request.Context())
	for name, value := range t.headers {
		request.Header.Set(name, value)
	}
	if t.sendsKey && connection.APIKey != "" && origin(request.URL) == origin(connection.URL) {
		request.Header.Set(apiKeyHeader, connection.APIKey)
	}
	response, err := t.server.connections.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	t.server.answered.Store(true)
	if t.bounded || response.StatusCode >= http.StatusBadRequest {
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.LimitReader(response.Body, maxAnswer), response.Body}
	}
	return response, nil
}

// origin returns a URL's scheme, host and port, in one spelling.
func origin(u *url.URL) string {
	port := u.Port()
	switch {
	case port != "":
	case u.Scheme == "https":
		port = "443"
	default:
		port = "80"
	}
	return u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), port)
}

// warningInterval keeps hundreds of trials that wait for the same server from each logging a warning.
const warningInterval = time.Minute

// warn logs a message, unless another was logged a short while ago.
func (s *server) warn(message string) {
	s.mu.Lock()
	due := time.Since(s.lastWarning) >= warningInterval
	if due {
		s.lastWarning = time.Now()
	}
	s.mu.Unlock()
	if due {
		s.log(message)
	}
}
