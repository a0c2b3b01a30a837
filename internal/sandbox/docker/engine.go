package docker

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/docker/cli/cli/connhelper"
	"github.com/docker/go-connections/tlsconfig"
	"github.com/moby/moby/client"

	"github.com/gym-prepare/gym/registry"
)

// connectTimeout allows for an engine that its socket has only just woken.
const connectTimeout = time.Minute

const howToStart = "start Docker, or Podman's service (`systemctl --user start podman.socket`, " +
	"or `podman machine start` on macOS), or set DOCKER_HOST"

// engine is a Docker or Podman that has answered.
type engine struct {
	client *client.Client
	podman bool
	// version is Docker's or Podman's own, and not the API's.
	version string
	cpus    int
	// memory is in bytes.
	memory int64
	// arch is spelled as an image's is.
	arch string

	// networks counts those that this run holds.
	networks atomic.Int64
}

// connect returns the first of the endpoints that answers, or says why the first that exists did not.
func connect(ctx context.Context, endpoints []endpoint) (*engine, error) {
	var first error
	for _, candidate := range endpoints {
		if candidate.guessed && !exists(strings.TrimPrefix(candidate.host, "unix://")) {
			continue
		}
		e, err := candidate.open(ctx)
		if err == nil {
			return e, nil
		}
		if first == nil {
			first = fmt.Errorf("no engine answers at %s: %w", candidate.name, err)
		}
	}
	switch {
	case first == nil:
		return nil, errors.New("no Docker or Podman engine was found; " + howToStart)
	case errors.Is(first, fs.ErrPermission):
		return nil, fmt.Errorf("%w; join the group that owns the socket, or use an engine that runs without root", first)
	}
	return nil, fmt.Errorf("%w; %s", first, howToStart)
}

func (p endpoint) open(ctx context.Context) (*engine, error) {
	options, err := p.clientOptions()
	if err != nil {
		return nil, err
	}
	var podman atomic.Bool
	noticePodman := client.WithHTTPResponseHook(func(response *http.Response) {
		if response.Header.Get("Libpod-Api-Version") != "" {
			podman.Store(true)
		}
	})
	adaptToPodman := client.WithHTTPRequestHook(func(request *http.Request) error {
		if podman.Load() && strings.HasSuffix(request.URL.Path, "/build") {
			request.URL.RawQuery = podmanBuildQuery(request.URL.Query()).Encode()
		}
		return nil
	})
	api, err := client.New(append(options, noticePodman, adaptToPodman)...)
	if err != nil {
		return nil, errors.New("it is not a unix://, tcp:// or ssh:// address")
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	e, err := describe(ctx, api)
	if err != nil {
		_ = api.Close() // it has no connection worth keeping
		return nil, err
	}
	e.podman = podman.Load()
	return e, nil
}

func (p endpoint) clientOptions() ([]client.Opt, error) {
	helper, err := connhelper.GetConnectionHelper(p.host)
	switch {
	case err != nil:
		return nil, errors.New("it is not a valid address")
	case helper != nil:
		direct := &http.Client{Transport: &http.Transport{DialContext: helper.Dialer}}
		return []client.Opt{client.WithHost(helper.Host), client.WithHTTPClient(direct)}, nil
	case p.tls == nil || !strings.HasPrefix(p.host, "tcp://"):
		return []client.Opt{client.WithHost(p.host)}, nil
	}

	files := tlsconfig.Options{InsecureSkipVerify: !p.tls.verify, ExclusiveRootPools: true}
	if authority := filepath.Join(p.tls.dir, "ca.pem"); exists(authority) {
		files.CAFile = authority
	}
	if certificate := filepath.Join(p.tls.dir, "cert.pem"); exists(certificate) {
		files.CertFile = certificate
		files.KeyFile = filepath.Join(p.tls.dir, "key.pem")
	}
	config, err := tlsconfig.Client(files)
	if err != nil {
		return nil, errors.New("its ca.pem, cert.pem or key.pem cannot be read")
	}
	secure := &http.Client{Transport: &http.Transport{TLSClientConfig: config}, CheckRedirect: client.CheckRedirect}
	return []client.Opt{client.WithHTTPClient(secure), client.WithHost(p.host)}, nil
}

func describe(ctx context.Context, api *client.Client) (*engine, error) {
	// The client's own errors quote the address and drop the cause, so we dial once ourselves.
	connection, err := api.Dialer()(ctx)
	if err != nil {
		return nil, dialFailure(err)
	}
	_ = connection.Close() // nothing was written
	if _, err := api.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true}); err != nil {
		return nil, cause(err)
	}
	answer, err := api.Info(ctx, client.InfoOptions{})
	if err != nil {
		return nil, cause(err)
	}
	info := answer.Info
	platform, err := registry.ParsePlatform(info.OSType + "/" + info.Architecture)
	if err != nil || platform.OS != "linux" {
		return nil, errors.New("it does not run Linux containers")
	}
	return &engine{client: api, version: info.ServerVersion, cpus: info.NCPU, memory: info.MemTotal, arch: platform.Arch}, nil
}

// get reads a JSON answer that the client has no call for, or cannot decode.
func (e *engine) get(ctx context.Context, path string, answer any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+client.DummyHost+path, nil)
	if err != nil {
		return err
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return e.client.Dialer()(ctx) }
	transport := &http.Transport{DialContext: dial, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return json.NewDecoder(response.Body).Decode(answer)
}

func dialFailure(err error) error {
	if number, ok := errors.AsType[syscall.Errno](err); ok {
		return number
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return errors.New("its certificate is not trusted")
	}
	return errors.New("the connection failed")
}

// cause puts a failure of the connection into our own words. What the engine itself has said is kept.
func cause(err error) error {
	_, network := errors.AsType[*net.OpError](err)
	if network || client.IsErrConnectionFailed(err) {
		return errors.New("the connection to the engine failed")
	}
	return err
}

// fault is the error for a request that has failed.
func fault(what string, err error) error {
	return fmt.Errorf("the engine could not %s: %w", what, cause(err))
}
