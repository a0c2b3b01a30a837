//go:build real

package real_test

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/sandbox/docker"
	"github.com/gym-prepare/gym/internal/testing/sandboxtest"
)

// The addresses of a made-up world, which exists only in namespaces that the test makes.
const (
	hostPrivate = "192.168.77.1"
	hostPublic  = "198.51.100.1"
	lanMachine  = "192.168.77.10"
	modelServer = "192.168.77.11"
	linkLocal   = "169.254.77.10"
	publicSite  = "203.0.113.10"
)

// makeWorld gives this namespace, the host, a second one behind a cable, which stands for the LAN and the internet.
// Every address answers on port 8099. The host's resolver says that every name is the public site.
func makeWorld(t *testing.T) {
	dir := t.TempDir()
	shell := func(script string) {
		t.Helper()
		if said, err := exec.Command("sh", "-ec", script).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, said)
		}
	}
	shell(fmt.Sprintf("cd %s; echo hello >index.html; echo nameserver %s >resolv.conf; mount --bind resolv.conf /etc/resolv.conf", dir, hostPrivate))
	serve := []string{tool(t, "busybox"), "httpd", "-f", "-p", "8099", "-h", dir}
	here := exec.CommandContext(t.Context(), serve[0], serve[1:]...)
	there := exec.CommandContext(t.Context(), "unshare", append([]string{"--net"}, serve...)...)
	for _, server := range []*exec.Cmd{here, there} {
		if err := server.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = server.Wait() })
	}
	eventually(t, "the second namespace is there", func() bool {
		ours, _ := os.Readlink("/proc/self/ns/net")
		theirs, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", there.Process.Pid))
		return ours != theirs
	})
	shell(fmt.Sprintf(`ip link set lo up; ip link add near type veth peer name far netns %[1]d
		ip address add %[2]s/24 dev near; ip address add %[3]s dev near; ip link set near up; ip route add default via %[4]s
		nsenter -t %[1]d -n sh -ec 'for address in %[4]s/24 %[5]s %[6]s %[7]s; do ip address add $address dev far; done; ip link set far up'`,
		there.Process.Pid, hostPrivate, hostPublic, lanMachine, modelServer, linkLocal, publicSite))
	serveNames(t)
}

func serveNames(t *testing.T) {
	socket, err := net.ListenPacket("udp", hostPrivate+":53")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	go func() {
		for {
			packet := make([]byte, 512)
			size, asker, err := socket.ReadFrom(packet)
			if err != nil {
				return
			}
			// The reply repeats the question, and has one record if that asks for an IPv4 address.
			const headerSize, typeA = 12, 1
			end := headerSize + slices.Index(packet[headerSize:size], 0) + 5
			reply := slices.Concat(packet[:2], []byte{0x81, 0x80, 0, 1, 0, 0, 0, 0, 0, 0}, packet[headerSize:end])
			if packet[end-3] == typeA {
				reply[7] = 1
				reply = slices.Concat(reply, []byte{0xc0, headerSize, 0, typeA, 0, 1, 0, 0, 0, 9, 0, 4}, net.ParseIP(publicSite).To4())
			}
			_, _ = socket.WriteTo(reply, asker)
		}
	}()
}

// tour is a line of shell that prints reached-NAME for each place that answers.
func tour() string {
	places := map[string]string{
		"gateway":    `$(ip route | awk '/^default/ {print $3}')`,
		"host":       hostPrivate,
		"hostpublic": hostPublic,
		"lan":        lanMachine,
		"linklocal":  linkLocal,
		"model":      modelServer,
		"public":     publicSite,
		"name":       "packages.example",
	}
	var line strings.Builder
	for _, name := range slices.Sorted(maps.Keys(places)) {
		fmt.Fprintf(&line, `(timeout 5 wget -qO- http://%s:8099/ && echo "reached"-%s) & `, places[name], name)
	}
	return line.String() + "wait"
}

func expectReached(t *testing.T, output, want string) {
	t.Helper()
	var places []string
	for _, match := range regexp.MustCompile(`reached-(\w+)`).FindAllStringSubmatch(output, -1) {
		places = append(places, match[1])
	}
	slices.Sort(places)
	if got := strings.Join(places, " "); got != want {
		t.Errorf("reached %q, want %q:\n%s", got, want, output)
	}
}

const (
	behindTheFence = "model name public"
	everywhere     = "gateway host hostpublic lan linklocal model name public"
)

func TestEngineFence(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	makeWorld(t)
	engine := sandboxtest.StartEngine(t)
	fenced := docker.Options{Addresses: []string{modelServer + ":8099", lanMachine + ":1"}, Platform: hostPlatform}
	trusting := docker.Options{Trust: true, Platform: hostPlatform}

	t.Run("a sandbox", func(t *testing.T) {
		r := newEngineRun(t, engine, fenced)
		group := r.group(sandbox.GroupSpec{Peers: true})
		peer, box := r.server(group), r.create(group, sandbox.Spec{})
		r.expect(box, "wget -qO- "+peer, "hello")
		r.expectDiagnosis(box, nil)
		expectReached(t, string(r.run(box, tour()).Output), behindTheFence)
		r.expectDiagnosis(box, sandbox.ErrUnfenced)

		r = newEngineRun(t, engine, trusting)
		expectReached(t, string(r.run(r.lone(sandbox.Spec{}), tour()).Output), everywhere)
	})

	t.Run("a network that an earlier group has used", func(t *testing.T) {
		r := newEngineRun(t, engine, fenced)
		networks := func() string { return engine.Podman("network", "ls", "--quiet", "--filter=label=gym-prepare.run") }
		earlier := r.group(sandbox.GroupSpec{Peers: true})
		r.server(earlier)
		r.must(earlier.Close(t.Context()))
		used := networks()

		group := r.group(sandbox.GroupSpec{Peers: true})
		peer, box := r.server(group), r.create(group, sandbox.Spec{})
		if now := networks(); (now == used) == engine.Docker {
			t.Errorf("the networks were %q and are %q; only Podman's is used again", used, now)
		}
		r.expect(box, "wget -qO- "+peer, "hello")
		expectReached(t, string(r.run(box, tour()).Output), behindTheFence)
		r.expect(r.lone(sandbox.Spec{}), "timeout 2 wget -qO- "+peer+" 2>/dev/null || true", "")
	})

	t.Run("a task that asks for more", func(t *testing.T) {
		const netAdminOrRaw = `echo $(( 0x$(awk '/^CapBnd/ {print $2}' /proc/self/status) >> 12 & 3 ))`
		asking := sandbox.Spec{Capabilities: []string{"NET_ADMIN", "cap_net_raw"}}
		r := newEngineRun(t, engine, fenced)
		r.expect(r.lone(sandbox.Spec{}), netAdminOrRaw, "0")
		box := r.lone(asking)
		r.expect(box, netAdminOrRaw, "0")
		expectReached(t, string(r.run(box, tour()).Output), behindTheFence)
		r.expectDiagnosis(box, sandbox.ErrUntrusted)

		r = newEngineRun(t, engine, trusting)
		r.expect(r.lone(asking), netAdminOrRaw, "3")
	})

	t.Run("a socket that names its device", func(t *testing.T) {
		// Such a socket ignores routes. It also reaches the host's IPv6 address on the link, where the engine leaves IPv6 on.
		const connect = `import socket, sys
for name, family, address in ("bound", socket.AF_INET, "` + hostPrivate + `"), ("six", socket.AF_INET6, "fe80::77"):
    try:
        with socket.socket(family) as s:
            s.settimeout(5); s.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0"); s.connect((address, 8099))
            print("reached-" + name)
    except OSError as error:
        print(name, error)
`
		sandboxtest.Push(t, engine.Registry, "acme/python:1", sandboxtest.Variant{Python: true, Files: map[string]string{"/connect.py": connect}})
		open := map[bool]string{false: "bound six", true: "bound"}[engine.Docker]
		for want, options := range map[string]docker.Options{"": fenced, open: trusting} {
			r := newEngineRun(t, engine, options)
			box := r.lone(sandbox.Spec{Image: "acme/python:1"})
			const addToBridges = `for bridge in $(ip -o link show type bridge | cut -d: -f2); do ip address add fe80::77/64 dev $bridge nodad; done`
			_ = exec.Command("sh", "-c", addToBridges).Run() // Docker's have no IPv6
			r.run(box, "while ip -6 address | grep -q tentative; do sleep 0.1; done")
			expectReached(t, string(r.run(box, "python3 /connect.py").Output), want)
			r.close()
		}
	})

	t.Run("a build", func(t *testing.T) {
		build := func(options docker.Options, lines string) string {
			t.Helper()
			r := newEngineRun(t, engine, options)
			// The first line keeps the engine's cache from answering.
			request, log := r.buildRequest(map[string]string{"Dockerfile": fmt.Sprintf("FROM acme/task:1\nENV T=%t\n%s", options.Trust, lines)})
			if _, _, err := r.provider.Build(t.Context(), request); err != nil {
				t.Errorf("%v\n%s", err, log)
			}
			return log.String()
		}
		const noProxy = "RUN ! env | grep -i _proxy\n"
		if engine.Docker {
			expectReached(t, build(fenced, noProxy+"RUN "+tour()), "")
			r := newEngineRun(t, engine, fenced)
			request, _ := r.buildRequest(map[string]string{"Dockerfile": "FROM acme/task:1\nRUN false\n"})
			if _, _, err := r.provider.Build(t.Context(), request); !errors.Is(err, sandbox.ErrUnfenced) {
				t.Errorf("a build that failed with no route out gave %v", err)
			}
		} else {
			const noRawSockets = "RUN test $(( 0x$(awk '/^CapBnd/ {print $2}' /proc/self/status) >> 12 & 3 )) = 0\n"
			expectReached(t, build(fenced, noProxy+noRawSockets+"RUN "+tour()), behindTheFence)
		}
		expectReached(t, build(trusting, "RUN unset HTTP_PROXY HTTPS_PROXY; "+tour()), everywhere)
	})

	t.Run("an engine that cannot be fenced", func(t *testing.T) {
		provider := docker.New(docker.Options{
			Env:        environ.Env{"DOCKER_HOST": withoutHelpers(t, engine)},
			Registries: mirrorAt(t, engine.Registry.URL(), nil),
		})
		r := &engineRun{T: t, provider: provider}
		t.Cleanup(r.close)
		box := r.lone(sandbox.Spec{})
		expectReached(t, string(r.run(box, tour()).Output), "")
		r.expectDiagnosis(box, sandbox.ErrUnfenced)

		group := r.group(sandbox.GroupSpec{Peers: true})
		peer, box := r.server(group), r.create(group, sandbox.Spec{})
		r.expect(box, "wget -qO- "+peer, "hello")
		expectReached(t, string(r.run(box, tour()).Output), "")
	})
}

// withoutHelpers returns the address of a relay to the engine that lets no image be loaded or found but those of tasks.
func withoutHelpers(t *testing.T, engine *sandboxtest.Engine) string {
	relay := &httputil.ReverseProxy{
		Rewrite: func(request *httputil.ProxyRequest) { request.Out.URL.Scheme, request.Out.URL.Host = "http", "engine" },
		Transport: &http.Transport{Dial: func(string, string) (net.Conn, error) {
			return net.Dial("unix", strings.TrimPrefix(engine.Host, "unix://"))
		}},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if strings.Contains(request.URL.Path, "gym-helper") || strings.HasSuffix(request.URL.Path, "/images/load") {
			http.Error(w, "not allowed here", http.StatusForbidden)
			return
		}
		relay.ServeHTTP(w, request)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}
