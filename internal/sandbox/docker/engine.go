package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/moby/client"

	"github.com/gym-prepare/gym/registry"
)

// engine is a Docker or Podman that has answered.
type engine struct {
	client *client.Client
	podman bool
	// hide takes the engine's address out of a message.
	hide *strings.Replacer
	// life ends when the engine is closed, or hangs.
	life context.Context
	end  context.CancelCauseFunc

	// version is Docker's or Podman's own, and not the API's.
	version string
	cpus    int
	// limitsCPU is false without the CPU controller, which an engine without root often lacks.
	limitsCPU bool
	// memory is in bytes.
	memory int64
	// arch is spelled as an image's is.
	arch string
	// holdsIndexes is set for Docker's containerd store, where one ID names the images of several platforms.
	holdsIndexes bool

	networks networkPool
}

// describe fills in what the engine says of itself. isPodman is known once it has answered.
func (e *engine) describe(ctx context.Context, isPodman func() bool) error {
	// The client's own errors quote the address and drop the cause, so we dial once ourselves.
	connection, err := e.client.Dialer()(ctx)
	if err != nil {
		return dialFailure(err)
	}
	_ = connection.Close() // nothing was written
	if _, err := e.client.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true}); err != nil {
		return e.reword(err)
	}
	answer, err := e.client.Info(ctx, client.InfoOptions{})
	if err != nil {
		return e.reword(err)
	}
	info := answer.Info
	platform, err := registry.ParsePlatform(info.OSType + "/" + info.Architecture)
	if err != nil || platform.OS != "linux" {
		return errors.New("it does not run Linux containers")
	}
	e.podman = isPodman()
	e.version = info.ServerVersion
	e.cpus = info.NCPU
	e.limitsCPU = info.CPUCfsQuota
	e.memory = info.MemTotal
	e.arch = platform.Arch
	e.holdsIndexes = slices.Contains(info.DriverStatus, [2]string{"driver-type", "io.containerd.snapshotter.v1"})
	if e.podman && slices.Contains(info.SecurityOptions, "name=rootless") {
		// Podman's answer above is about the whole machine, and not about this user's share.
		var own struct {
			Host struct{ CgroupControllers []string }
		}
		if err := e.get(ctx, libpod+"/info", &own); err != nil {
			return e.reword(err)
		}
		e.limitsCPU = slices.Contains(own.Host.CgroupControllers, "cpu")
	}
	return nil
}

// ping returns once the engine has answered, or the request has failed.
func (e *engine) ping(ctx context.Context) {
	_, _ = e.client.Ping(ctx, client.PingOptions{})
}

func (e *engine) close() {
	e.end(errClosed)
	_ = e.client.Close() // it only drops idle connections
}

// mergeCancel returns a context that also ends when life does, and with its cause.
func mergeCancel(ctx, life context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(life, func() { cancel(context.Cause(life)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// grace is how long the engine gets to finish a change after an interrupt.
const grace = 30 * time.Second

// withGrace returns a context that ends grace after ctx does, or as soon as the engine is given up on. An engine carries on
// with a request that its client has dropped, so we must wait for a call that makes or removes something to know what exists.
func (e *engine) withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(e.life)
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return later, func() {
		stop()
		cancel()
	}
}

// startContainer makes a container and starts it.
func (e *engine) startContainer(ctx context.Context, options client.ContainerCreateOptions) error {
	graceful, cancel := e.withGrace(ctx)
	defer cancel()
	if _, err := e.client.ContainerCreate(graceful, options); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	_, err := e.client.ContainerStart(graceful, options.Name, client.ContainerStartOptions{})
	return err
}

// createDockerNetwork makes a bridge. If it is internal, the host has no address on it.
func (e *engine) createDockerNetwork(ctx context.Context, name string, internal bool, labels map[string]string) error {
	options := client.NetworkCreateOptions{Driver: "bridge", Internal: internal, EnableIPv6: new(false), Labels: labels}
	if internal {
		options.Options = map[string]string{"com.docker.network.bridge.inhibit_ipv4": "true"}
	}
	_, err := e.client.NetworkCreate(ctx, name, options)
	return err
}

// createPodmanNetwork does the same through Podman's own API. Through Docker's, Podman would add a resolver for the
// containers' names, which slows each start, and for which the host takes an address even on an internal network.
func (e *engine) createPodmanNetwork(ctx context.Context, name string, internal bool, labels map[string]string) error {
	network := jsonText(map[string]any{
		"name":        name,
		"driver":      "bridge",
		"internal":    internal,
		"dns_enabled": false,
		"labels":      labels,
		"options":     map[string]string{"isolate": "true"},
		// Podman numbers its bridges without regard to a second Podman on the machine.
		"network_interface": "podman" + randomWord(8),
	})
	answer, err := e.send(ctx, http.MethodPost, libpod+"/networks/create", "application/json", strings.NewReader(network))
	if err != nil {
		return err
	}
	return answer.Close()
}

// networkEndpoint is a running container's place on its one network.
type networkEndpoint struct {
	// address has the length of the network's prefix.
	address netip.Prefix
	gateway netip.Addr
	// namespace is a path on the engine's machine.
	namespace string
}

func (e *engine) networkEndpoint(ctx context.Context, container string) (networkEndpoint, error) {
	details, err := e.inspectContainer(ctx, container, false)
	if err != nil {
		return networkEndpoint{}, err
	}
	for _, on := range details.NetworkSettings.Networks {
		if address, err := netip.ParseAddr(on.IPAddress); err == nil {
			gateway, _ := netip.ParseAddr(on.Gateway) // an internal network has none
			return networkEndpoint{netip.PrefixFrom(address, on.IPPrefixLen), gateway, details.NetworkSettings.SandboxKey}, nil
		}
	}
	return networkEndpoint{}, errors.New("the engine gave a container no address")
}

// containerDetails is what we need of an engine's description of a container.
// The client cannot decode Podman's, in which a missing gateway is "<nil>".
type containerDetails struct {
	State struct {
		Running   bool
		OOMKilled bool
		ExitCode  int
	}
	// SizeRw is the bytes that it has written, apart from its volumes.
	SizeRw          int64
	NetworkSettings struct {
		SandboxKey string
		Networks   map[string]struct {
			IPAddress   string
			IPPrefixLen int
			Gateway     string
		}
	}
}

// inspectContainer measures SizeRw only if asked to, since that is slow.
func (e *engine) inspectContainer(ctx context.Context, name string, withSize bool) (containerDetails, error) {
	var details containerDetails
	if err := e.get(ctx, e.versioned("/containers/"+name+"/json?size="+strconv.FormatBool(withSize)), &details); err != nil {
		return details, e.failedTo("describe a container", err)
	}
	return details, nil
}

// versioned returns a path of Docker's API, at the version that the client has agreed on.
func (e *engine) versioned(path string) string { return "/v" + e.client.ClientVersion() + path }

// libpod begins the paths of Podman's own API.
const libpod = "/v4.0.0/libpod"

// send makes a request that the client has no call for. The caller closes the answer.
func (e *engine) send(ctx context.Context, method, path, contentType string, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+client.DummyHost+path, body)
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", contentType)
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return e.client.Dialer()(ctx) }
	transport := &http.Transport{DialContext: dial, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		var answer struct{ Message string }
		_ = json.NewDecoder(response.Body).Decode(&answer) // the status will do
		return nil, errors.New(cmp.Or(answer.Message, response.Status))
	}
	return response.Body, nil
}

// get reads a JSON answer that the client has no call for, or cannot decode.
func (e *engine) get(ctx context.Context, path string, answer any) error {
	body, err := e.send(ctx, http.MethodGet, path, "", nil)
	if err != nil {
		return err
	}
	defer body.Close()
	return json.NewDecoder(body).Decode(answer)
}

var errConnection = errors.New("the connection to the engine failed")

// reword puts a failure of the connection into our own words. What the engine itself has said is kept, less its address.
func (e *engine) reword(err error) error {
	if errors.Is(context.Cause(e.life), errHung) {
		return errHung
	}
	for _, ended := range []error{errClosed, context.Canceled, context.DeadlineExceeded} {
		if errors.Is(err, ended) {
			return ended
		}
	}
	_, network := errors.AsType[*net.OpError](err)
	if network || client.IsErrConnectionFailed(err) {
		return errConnection
	}
	return rewordedError{text: e.hide.Replace(err.Error()), original: err}
}

// rewordedError has new text for an error, and still unwraps to the original so that its kind, such as not found, can be tested.
type rewordedError struct {
	text     string
	original error
}

func (r rewordedError) Error() string { return r.text }
func (r rewordedError) Unwrap() error { return r.original }

// failedTo returns the error for a request to the engine that has failed.
func (e *engine) failedTo(what string, err error) error {
	return fmt.Errorf("the engine could not %s: %w", what, e.reword(err))
}
