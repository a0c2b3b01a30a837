package sandboxtest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gym-prepare/gym/internal/testing/testregistry"
)

// Engine is a private podman behind the Docker API, or a private dockerd if GYM_TEST_ENGINE is docker or
// docker-containerd. It can pull only from its own registry, which podman also takes for Docker Hub.
type Engine struct {
	// Host is the value for DOCKER_HOST.
	Host string
	// Registry holds the images that PushImages makes.
	Registry *testregistry.Registry

	// Docker is set if it is no podman.
	Docker bool

	tb   testing.TB
	kind string
	dir  string
	env  []string
}

// StartEngine starts an engine and its registry, and removes both when the test
// ends. It needs root, and Debian's podman, runc, iptables and busybox-static.
func StartEngine(tb testing.TB) *Engine {
	tb.Helper()
	// The test's own temporary folder has too long a path for a socket.
	dir, err := os.MkdirTemp("/tmp", "gym-engine-")
	must(tb, err)
	tb.Cleanup(func() { _ = os.RemoveAll(dir) })

	e := &Engine{Host: "unix://" + dir + "/socket", Registry: testregistry.Start(), tb: tb, dir: dir}
	tb.Cleanup(e.Registry.Close)
	PushImages(tb, e.Registry)
	e.kind = os.Getenv("GYM_TEST_ENGINE") //nolint:forbidigo // go test has no other way to hand it on
	e.Docker = strings.HasPrefix(e.kind, "docker")
	e.env = e.configure()
	e.serve()
	return e
}

// configure writes podman's settings, and returns the environment that names them.
func (e *Engine) configure() []string {
	// The default limits are higher than a CI container may set, and crun refuses hybrid
	// cgroups. A pool of its own keeps this engine's networks apart from those of another test.
	containers := fmt.Sprintf(`[containers]
default_ulimits = ["nofile=20000:20000", "nproc=4096:4096"]
[engine]
runtime = "runc"
[network]
network_config_dir = "%s/networks"
default_subnet_pools = [{base = "10.%d.0.0/16", size = 24}]
`, e.dir, 100+rand.IntN(150))
	// The proxy variables below keep a pull from any other registry on this machine, where it fails.
	registries := fmt.Sprintf(`unqualified-search-registries = ["docker.io"]
[[registry]]
prefix = "docker.io"
location = %q
insecure = true
[[registry]]
location = "127.0.0.1"
insecure = true
`, e.Registry.Host())
	must(e.tb, os.WriteFile(e.dir+"/containers.conf", []byte(containers), 0o600))
	must(e.tb, os.WriteFile(e.dir+"/registries.conf", []byte(registries), 0o600))
	return []string{
		"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"HOME=" + e.dir,
		"CONTAINERS_CONF=" + e.dir + "/containers.conf",
		"CONTAINERS_REGISTRIES_CONF=" + e.dir + "/registries.conf",
		"HTTP_PROXY=" + e.Registry.URL(),
		"HTTPS_PROXY=" + e.Registry.URL(),
	}
}

func (e *Engine) service() *exec.Cmd {
	if !e.Docker {
		return e.command("system", "service", "--time=0", e.Host)
	}
	service := exec.Command("dockerd", "--host="+e.Host, "--data-root="+e.dir+"/root", "--exec-root="+e.dir+"/run",
		"--pidfile="+e.dir+"/pid", "--default-ulimit=nofile=20000:20000",
		fmt.Sprint("--feature=containerd-snapshotter=", e.kind == "docker-containerd"))
	service.Env = e.env
	return service
}

func (e *Engine) serve() {
	var said bytes.Buffer
	service := e.service()
	service.Stderr = &said
	service.WaitDelay = time.Second
	must(e.tb, service.Start())
	ended := make(chan struct{})
	go func() {
		_ = service.Wait() // it ends by our signal, or its words are shown below
		close(ended)
	}()
	e.tb.Cleanup(func() {
		e.clear()
		_ = service.Process.Signal(syscall.SIGTERM)
		<-ended
		_ = exec.Command("umount", filepath.Join(e.dir, "root/overlay")).Run() // not every storage driver mounts it
	})
	for {
		connection, err := net.Dial("unix", e.dir+"/socket")
		if err == nil {
			_ = connection.Close()
			return
		}
		select {
		case <-ended:
			e.tb.Fatalf("the engine did not start: %s", &said)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (e *Engine) command(args ...string) *exec.Cmd {
	if e.Docker {
		return exec.Command("docker", append([]string{"--host=" + e.Host}, args...)...)
	}
	folders := []string{"--root=" + e.dir + "/root", "--runroot=" + e.dir + "/run", "--tmpdir=" + e.dir + "/tmp"}
	command := exec.Command("podman", append(folders, args...)...)
	// Podman's monitor leaves a file named oom in its working folder when a container runs out of memory.
	command.Dir = e.dir
	command.Env = e.env
	return command
}

// Podman runs a podman or docker command on this engine, which must succeed, and returns its output.
func (e *Engine) Podman(args ...string) string {
	e.tb.Helper()
	var said bytes.Buffer
	command := e.command(args...)
	command.Stderr = &said
	output, err := command.Output()
	if err != nil {
		e.tb.Errorf("podman %s: %v: %s", strings.Join(args, " "), err, &said)
	}
	return string(output)
}

// Holds reports whether a container is running and has a file.
func (e *Engine) Holds(container, file string) bool {
	return e.command("exec", container, "test", "-e", file).Run() == nil
}

// Leftovers names the engine's containers, volumes and networks, but for its built-in networks.
func (e *Engine) Leftovers() []string {
	e.tb.Helper()
	listContainers := []string{"ps", "--all", "--format={{.Names}}"}
	if !e.Docker {
		listContainers = append(listContainers, "--external")
	}
	names := e.Podman(listContainers...) + e.Podman("volume", "ls", "--quiet") + e.Podman("network", "ls", "--format={{.Name}}")
	builtIn := []string{"podman", "bridge", "host", "none"}
	return slices.DeleteFunc(strings.Fields(names), func(name string) bool { return slices.Contains(builtIn, name) })
}

func (e *Engine) clear() {
	if !e.Docker {
		// Docker ends its containers when it is ended itself.
		e.Podman("rm", "--all", "--force", "--time=0")
	}
	e.Podman("network", "prune", "--force")
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
