package opensandboxtest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/gym-prepare/gym/internal/testing/sandboxtest"
)

// ShmLabel is the label with which Podman sizes /dev/shm, as a cluster's admission hook would.
const ShmLabel = "example.com/shm"

const (
	// network has no route out, and is shared by all sandboxes.
	network = "opensandbox"
	// bootstrap starts execd beside the entrypoint, and so needs /bin/sh in the image, as the real one does.
	bootstrap    = "#!/bin/sh\n/opt/opensandbox/execd /run/opensandbox/socket &\n\"$@\" &\nwait $!\n"
	guestPackage = "github.com/gym-prepare/gym/internal/testing/opensandboxtest/execd/guest"
)

// Podman is a Runtime of real containers. It applies no login, no network policy, and no limit but that of /dev/shm.
type Podman struct {
	// Storage is an empty folder, for shared_storage.host_path.
	Storage string

	engine *sandboxtest.Engine
	api    *client.Client
	dir    string
}

// StartPodman builds the stand-in for execd, and readies an engine to run it.
func StartPodman(tb testing.TB, engine *sandboxtest.Engine) *Podman {
	tb.Helper()
	must := func(err error) {
		tb.Helper()
		if err != nil {
			tb.Fatal(err)
		}
	}
	// The test's own temporary folder has too long a path for a socket.
	dir, err := os.MkdirTemp("/tmp", "gym-cluster-")
	must(err)
	tb.Cleanup(func() { _ = os.RemoveAll(dir) })
	p := &Podman{Storage: dir + "/storage", engine: engine, dir: dir}
	must(os.Mkdir(p.Storage, 0o755))
	must(os.Mkdir(dir+"/tools", 0o755))
	must(os.WriteFile(dir+"/tools/bootstrap.sh", []byte(bootstrap), 0o755))
	build := exec.Command("go", "build", "-o", dir+"/tools/execd", guestPackage)
	build.Env = append(build.Environ(), "CGO_ENABLED=0")
	if said, err := build.CombinedOutput(); err != nil {
		tb.Fatalf("%v: %s", err, said)
	}

	p.api, err = client.New(client.WithHost(engine.Host))
	must(err)
	tb.Cleanup(func() { _ = p.api.Close() })
	engine.Podman("network", "create", "--internal", "--disable-dns", network)
	return p
}

// Leftovers names the engine's containers, and the folders of groups on shared storage.
func (p *Podman) Leftovers() []string {
	folders, _ := filepath.Glob(p.Storage + "/compose-*") // the pattern is valid
	return append(slices.DeleteFunc(p.engine.Leftovers(), func(name string) bool { return name == network }), folders...)
}

// Start implements Runtime.
func (p *Podman) Start(id string, request Create) (Container, error) {
	ctx := context.Background()
	if err := p.pull(ctx, request.Image); err != nil {
		return nil, fmt.Errorf("%w %s: %w", ErrPull, request.Image.URI, err)
	}
	socketDir := filepath.Join(p.dir, id)
	if err := os.Mkdir(socketDir, 0o777); err != nil {
		return nil, err
	}
	if err := os.Chmod(socketDir, 0o777); err != nil {
		return nil, err
	}
	config := &container.Config{
		Image:      request.Image.URI,
		Entrypoint: []string{"/opt/opensandbox/bootstrap.sh"},
		Cmd:        request.Entrypoint,
	}
	for name, value := range request.Env {
		config.Env = append(config.Env, name+"="+value)
	}
	host := &container.HostConfig{
		NetworkMode: network,
		Binds:       []string{p.dir + "/tools:/opt/opensandbox:ro", socketDir + ":/run/opensandbox"},
	}
	host.ShmSize, _ = strconv.ParseInt(request.Metadata[ShmLabel], 10, 64) // with no label it is 0, the default
	for _, volume := range request.Volumes {
		if volume.Host == nil || volume.Host.Path != p.Storage {
			return nil, fmt.Errorf("the volume %s is not on the shared storage", volume.Name)
		}
		bind := filepath.Join(p.Storage, volume.SubPath) + ":" + volume.MountPath
		if volume.ReadOnly {
			bind += ":ro"
		}
		host.Binds = append(host.Binds, bind)
	}

	created, err := p.api.ContainerCreate(ctx, client.ContainerCreateOptions{Name: "sandbox-" + id, Config: config, HostConfig: host})
	if err != nil {
		return nil, err
	}
	c := newPodmanContainer(p.api, created.ID, socketDir+"/socket")
	if _, err := p.api.ContainerStart(ctx, created.ID, client.ContainerStartOptions{}); err != nil {
		_ = c.Remove() // Leftovers shows a failure
		return nil, err
	}
	return c, nil
}

func (p *Podman) pull(ctx context.Context, image Image) error {
	if _, err := p.api.ImageInspect(ctx, image.URI); err == nil {
		return nil
	}
	progress, err := p.api.ImagePull(ctx, image.URI, client.ImagePullOptions{})
	if err != nil {
		return err
	}
	defer progress.Close()
	// podman tells of a failed pull only within the stream.
	var said bytes.Buffer
	_, _ = said.ReadFrom(progress)
	if _, err := p.api.ImageInspect(ctx, image.URI); err != nil {
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(said.String()))
	}
	return nil
}

type podmanContainer struct {
	*httputil.ReverseProxy
	api *client.Client
	id  string
}

func newPodmanContainer(api *client.Client, id, socket string) *podmanContainer {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "execd"})
	proxy.Transport = overSocket(socket)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { unreachable(w) }
	return &podmanContainer{ReverseProxy: proxy, api: api, id: id}
}

func overSocket(path string) *http.Transport {
	return &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return (&net.Dialer{}).DialContext(ctx, "unix", path)
		},
	}
}

// details is what podman says of a container.
type details struct {
	State struct {
		Status   string
		ExitCode int
	}
	NetworkSettings struct {
		Networks map[string]struct{ IPAddress string }
	}
}

// inspect returns nothing for a container that is gone. It reads the answer
// itself, since the client refuses the gateway "<nil>" of an internal network.
func (c *podmanContainer) inspect() (found details) {
	engine := http.Client{Transport: overSocket(strings.TrimPrefix(c.api.DaemonHost(), "unix://"))}
	answer, err := engine.Get("http://engine/containers/" + c.id + "/json")
	if err != nil {
		return found
	}
	defer answer.Body.Close()
	_ = json.NewDecoder(answer.Body).Decode(&found)
	return found
}

func (c *podmanContainer) Address() string {
	return c.inspect().NetworkSettings.Networks[network].IPAddress
}

func (c *podmanContainer) ExitCode() (code int, exited bool) {
	state := c.inspect().State
	return state.ExitCode, state.Status == "exited"
}

func (c *podmanContainer) Remove() error {
	ctx := context.Background()
	// podman's forced removal would wait ten seconds for the container to stop. One that has exited refuses the signal.
	_, _ = c.api.ContainerKill(ctx, c.id, client.ContainerKillOptions{Signal: "KILL"})
	_, err := c.api.ContainerRemove(ctx, c.id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	return err
}
