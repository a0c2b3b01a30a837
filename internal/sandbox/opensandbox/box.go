package opensandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/gym-prepare/gym/internal/sleep"
)

// execdPort is where the daemon in every sandbox listens.
const execdPort = 44772

var errDeleted = errors.New("the sandbox has been deleted")

// box is one sandbox.
type box struct {
	server *server
	id     string
	// shrunk is set if sandbox_resources_override gave it less memory or storage than its task asks for.
	shrunk bool

	// life ends when we begin to delete the sandbox, and deleted is set once the server has agreed.
	life    context.Context
	endLife context.CancelFunc
	deleted atomic.Bool

	// These are set once the sandbox has an endpoint. Transfers and streams take answers of any length.
	url       string
	execd     *sdk.ExecdClient
	transfers *sdk.ExecdClient
	streams   *http.Client
}

func newBox(s *server, id string) *box {
	b := &box{server: s, id: id}
	b.life, b.endLife = context.WithCancel(context.Background())
	return b
}

// connect asks the server how to reach the sandbox's execd.
func (b *box) connect(ctx context.Context) error {
	connection := b.server.settings.Connection
	endpoint, err := b.server.lifecycle.GetEndpoint(ctx, b.id, execdPort, &connection.UseServerProxy)
	if err != nil {
		return err
	}
	if endpoint.Endpoint == "" {
		return errors.New("the server gives the sandbox no endpoint")
	}
	b.url = strings.TrimRight(endpoint.Endpoint, "/")
	if !strings.Contains(b.url, "://") {
		b.url = connection.URL.Scheme + "://" + b.url
	}
	route := transport{server: b.server, sendsKey: connection.UseServerProxy, headers: endpoint.Headers}
	bounded := route
	bounded.bounded = true
	b.streams = newClient(&route)
	b.transfers = sdk.NewExecdClient(b.url, "", sdk.WithHTTPClient(b.streams))
	b.execd = sdk.NewExecdClient(b.url, "", sdk.WithHTTPClient(newClient(&bounded)))
	return nil
}

// send makes a request to execd without the SDK. Any status but the wanted one gives the error that the SDK would.
func (b *box) send(ctx context.Context, method, path string, jsonBody io.Reader, wanted int) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, b.url+path, jsonBody)
	if err != nil {
		return nil, err
	}
	if jsonBody != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := b.streams.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == wanted {
		return response.Body, nil
	}
	defer response.Body.Close()
	answer := &sdk.APIError{StatusCode: response.StatusCode}
	if json.NewDecoder(response.Body).Decode(&answer.Response) != nil || answer.Response.Code == "" {
		answer.Response.Code = http.StatusText(response.StatusCode)
	}
	return nil, answer
}

// call is retryWhileAlive with a timeout for each attempt.
func (b *box) call(ctx context.Context, timeout time.Duration, request func(context.Context) error) error {
	return b.retryWhileAlive(ctx, func() error { return withTimeout(ctx, timeout, request) })
}

// retryWhileAlive makes a request that is safe to repeat, and repeats it after a transient failure unless the sandbox has ended.
func (b *box) retryWhileAlive(ctx context.Context, request func() error) error {
	return retry(ctx, b.server.settings.Operations.Retry, ifTransient, func() error {
		if b.life.Err() != nil {
			return errDeleted
		}
		err := request()
		if !transient(err) {
			return err
		}
		return cmp.Or(b.checkAlive(ctx), err)
	})
}

// status asks the server about the sandbox. The state is empty if the server does not say.
func (b *box) status(ctx context.Context) sdk.SandboxStatus {
	ctx, cancel := context.WithTimeout(ctx, b.server.settings.Operations.PollTimeout)
	defer cancel()
	info, err := b.server.lifecycle.GetSandbox(ctx, b.id)
	switch {
	case err == nil:
		return info.Status
	case answerOf(err).StatusCode == http.StatusNotFound:
		return sdk.SandboxStatus{State: sdk.StateTerminated, Message: "the server no longer has it"}
	}
	return sdk.SandboxStatus{}
}

func hasStopped(status sdk.SandboxStatus) bool {
	return status.State == sdk.StateFailed || status.State == sdk.StateTerminated
}

// checkAlive returns a *stoppedError if the server says that the sandbox has ended.
func (b *box) checkAlive(ctx context.Context) error {
	status := b.status(ctx)
	if hasStopped(status) {
		return &stoppedError{status}
	}
	return nil
}

// renewUntil renews the sandbox's lease until we delete it, but never past the end of its lifetime.
func (b *box) renewUntil(end time.Time) {
	settings := b.server.settings
	timeout := min(settings.Connection.RequestTimeout, settings.Create.RenewInterval)
	for sleep.For(b.life, settings.Create.RenewInterval) == nil {
		expiry := time.Now().Add(settings.Create.Lease)
		if expiry.After(end) {
			expiry = end
		}
		err := b.call(b.life, timeout, func(ctx context.Context) error {
			_, err := b.server.lifecycle.RenewExpiration(ctx, b.id, expiry)
			return err
		})
		if err == nil && expiry.Equal(end) {
			return
		}
		if err != nil && b.life.Err() == nil {
			b.server.warn(b.server.explain(b.life, "renew a sandbox's lease", err).Error())
		}
	}
}
