package docker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/docker/cli/cli/connhelper"
	"github.com/docker/go-connections/tlsconfig"
	"github.com/moby/moby/client"
)

// connectTimeout allows for an engine that its socket has only just woken.
const connectTimeout = time.Minute

const howToStart = "start Docker, or Podman's service (`systemctl --user start podman.socket`, " +
	"or `podman machine start` on macOS), or set DOCKER_HOST"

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
	case errors.Is(first, errHung):
		return nil, errHung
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
	api, err := client.New(append(options, noticePodman)...)
	if err != nil {
		return nil, errors.New("it is not a unix://, tcp:// or ssh:// address")
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	e := &engine{client: api, hide: p.addressHider()}
	e.life, e.end = context.WithCancelCause(context.Background())
	if err := e.describe(ctx, podman.Load); err != nil {
		e.close()
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return nil, errHung
		}
		return nil, err
	}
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

func dialFailure(err error) error {
	if number, ok := errors.AsType[syscall.Errno](err); ok {
		return number
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return errors.New("its certificate is not trusted")
	}
	return errors.New("the connection failed")
}

// addressHider replaces each spelling of the endpoint's address by its name.
func (p endpoint) addressHider() *strings.Replacer {
	scheme, address, _ := strings.Cut(p.host, "://")
	spellings := []string{p.host, "http://" + address, "https://" + address, address, url.QueryEscape(address)}
	if parsed, err := url.Parse(p.host); err == nil {
		spellings = append(spellings, parsed.Host)
		if scheme == "ssh" {
			spellings = append(spellings, parsed.Hostname(), parsed.User.Username())
		}
	}
	var pairs []string
	for _, spelling := range spellings {
		if spelling != "" {
			pairs = append(pairs, spelling, p.name)
		}
	}
	return strings.NewReplacer(pairs...)
}
