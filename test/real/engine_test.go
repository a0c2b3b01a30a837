//go:build real

package real_test

import (
	"bytes"
	"context"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/sandbox/docker"
	"github.com/gym-prepare/gym/internal/testing/sandboxtest"
	"github.com/gym-prepare/gym/registry"
)

func TestEngineConformance(t *testing.T) {
	engine := sandboxtest.StartEngine(t)
	sandboxtest.Suite{
		New:       func(t *testing.T) sandbox.Provider { return newEngineRun(t, engine, docker.Options{}).provider },
		Leftovers: engine.Leftovers,
	}.Run(t)
}

// engineRun is one provider on a test's engine.
type engineRun struct {
	*testing.T
	provider *docker.Provider
}

// newEngineRun sends every pull to the engine's registry, unless the options have registries of their own.
func newEngineRun(t *testing.T, engine *sandboxtest.Engine, options docker.Options) *engineRun {
	t.Helper()
	options.Env = environ.Env{"DOCKER_HOST": engine.Host}
	if options.Registries == nil {
		options.Registries = mirrorAt(t, engine.Registry.URL(), nil)
	}
	r := &engineRun{T: t, provider: docker.New(options)}
	t.Cleanup(r.close)
	return r
}

func mirrorAt(t *testing.T, address string, auth map[string]registry.Credential) *registry.Client {
	t.Helper()
	registries, err := registry.NewClient(registry.Options{Auth: auth, Mirrors: map[string]string{"*": address}})
	if err != nil {
		t.Fatal(err)
	}
	return registries
}

func (r *engineRun) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *engineRun) close() { r.must(r.provider.Close(context.Background())) }

func (r *engineRun) group(spec sandbox.GroupSpec) sandbox.Group {
	r.Helper()
	group, err := r.provider.NewGroup(r.Context(), spec)
	r.must(err)
	return group
}

// try starts a sandbox. The spec needs no entrypoint, and no image if that is ImageRoot.
func (r *engineRun) try(group sandbox.Group, spec sandbox.Spec) (sandbox.Sandbox, error) {
	spec.Entrypoint = []string{"tail", "-f", "/dev/null"}
	if spec.Image == "" {
		spec.Image = sandboxtest.ImageRoot
	}
	return group.Create(r.Context(), spec)
}

func (r *engineRun) create(group sandbox.Group, spec sandbox.Spec) sandbox.Sandbox {
	r.Helper()
	box, err := r.try(group, spec)
	r.must(err)
	return box
}

func (r *engineRun) lone(spec sandbox.Spec) sandbox.Sandbox {
	r.Helper()
	return r.create(r.group(sandbox.GroupSpec{}), spec)
}

func (r *engineRun) expectRefusal(spec sandbox.Spec, want error) {
	r.Helper()
	if _, err := r.try(r.group(sandbox.GroupSpec{}), spec); !errors.Is(err, want) {
		r.Errorf("%s: got the error %v, want %v", spec.Image, err, want)
	}
}

func (r *engineRun) run(box sandbox.Sandbox, script string) sandbox.Result {
	r.Helper()
	result, err := sandboxtest.Run(r.Context(), box, sandbox.Command{Script: script, Timeout: time.Minute})
	r.must(err)
	return result
}

// expect runs a script, which must succeed with that output.
func (r *engineRun) expect(box sandbox.Sandbox, script, want string) {
	r.Helper()
	if result := r.run(box, script); result.Status != 0 || strings.TrimSpace(string(result.Output)) != want {
		r.Errorf("%s: status %d, output %q; want %q", script, result.Status, result.Output, want)
	}
}

func (r *engineRun) expectDiagnosis(box sandbox.Sandbox, want error) {
	r.Helper()
	if err := box.(sandbox.Diagnoser).Diagnose(r.Context()); !errors.Is(err, want) {
		r.Errorf("the diagnosis is %v, want %v", err, want)
	}
}

// server starts a sandbox that answers "hello", and returns its URL.
func (r *engineRun) server(group sandbox.Group) string {
	r.Helper()
	box := r.create(group, sandbox.Spec{})
	_, err := box.Start(r.Context(), sandbox.Command{Script: "serve"})
	r.must(err)
	r.expect(box, "until wget -qO- http://127.0.0.1:8080/ 2>/dev/null; do sleep 0.05; done", "hello")
	address, err := box.Address(r.Context())
	r.must(err)
	return "http://" + address + ":8080/"
}

func TestEngineIsolation(t *testing.T) {
	engine := sandboxtest.StartEngine(t)

	t.Run("groups cannot reach each other", func(t *testing.T) {
		r := newEngineRun(t, engine, docker.Options{Trust: true})
		group := r.group(sandbox.GroupSpec{Peers: true})
		fetch := "timeout 2 wget -qO- " + r.server(group) + " 2>/dev/null || true"
		r.expect(r.create(group, sandbox.Spec{}), "exec 2>/dev/null; "+fetch, "hello")
		r.expect(r.lone(sandbox.Spec{}), "exec 2>/dev/null; "+fetch, "")
	})

	t.Run("only declared variables and names enter", func(t *testing.T) {
		r := newEngineRun(t, engine, docker.Options{})
		box := r.lone(sandbox.Spec{Env: []string{"no_proxy=mine"}})
		names := strings.Fields(string(r.run(box, "env | cut -d= -f1").Output))
		shellsOwn := []string{"HOME", "HOSTNAME", "PWD", "SHLVL", "_"}
		names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(shellsOwn, name) })
		slices.Sort(names)
		if want := []string{"FROM_IMAGE", "PATH", "no_proxy"}; !slices.Equal(names, want) {
			t.Errorf("the variables are %q, want %q", names, want)
		}
		r.expect(box, "echo $no_proxy; ! grep -a "+engine.Registry.Host()+" /proc/1/environ", "mine")
		r.expect(box, "grep -v -e localhost -e $(hostname) /etc/hosts | wc -l", "0")
	})

	t.Run("limits apply, as far as the engine has the means", func(t *testing.T) {
		r := newEngineRun(t, engine, docker.Options{Trust: true})
		small := r.lone(sandbox.Spec{MemoryMB: 64, CPUs: 0.5, ShmBytes: 8 << 20, Capabilities: []string{"net_admin"}})
		if result := r.run(small, "dd if=/dev/zero of=/dev/null bs=200M count=1"); result.Status != 137 || result.TimedOut {
			t.Errorf("past its memory, a command ended with status %d: %s", result.Status, result.Output)
		}
		r.expectDiagnosis(small, sandbox.ErrOutOfMemory)
		r.expect(small, "cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us 2>/dev/null | cut -d' ' -f1", "50000")
		r.expect(small, "echo $(( $(stat -f -c '%S * %b' /dev/shm) >> 20 ))", "8")
		r.expect(small, "ip link set lo mtu 1400", "")
		huge := r.lone(sandbox.Spec{MemoryMB: 1 << 40, CPUs: 4096})
		r.expect(huge, "! ip link set lo mtu 1400 2>/dev/null", "")
		r.expectDiagnosis(huge, sandbox.ErrUnsupported)
		r.expectDiagnosis(r.lone(sandbox.Spec{}), nil)
		if cpus, memoryMB, err := r.provider.Capacity(t.Context()); cpus < 1 || memoryMB < 256 || err != nil {
			t.Errorf("the capacity is %d CPUs and %d MB: %v", cpus, memoryMB, err)
		}
	})

	t.Run("no route out", func(t *testing.T) {
		const defaultRoutes = "ip route | grep default | wc -l"
		online := newEngineRun(t, engine, docker.Options{})
		online.expect(online.lone(sandbox.Spec{}), defaultRoutes, "1")
		online.expect(online.lone(sandbox.Spec{Egress: &sandbox.Egress{}}), "ip -o address | grep -v ' lo ' | wc -l", "0")

		offline := newEngineRun(t, engine, docker.Options{Offline: true})
		offline.expect(offline.lone(sandbox.Spec{}), defaultRoutes, "0")
		group := offline.group(sandbox.GroupSpec{Peers: true})
		address := offline.server(group)
		offline.expect(offline.create(group, sandbox.Spec{}), "wget -qO- "+address+"; "+defaultRoutes, "hello\n0")

		// A run that begins and ends beside a live one leaves it alone.
		visitor := newEngineRun(t, engine, docker.Options{Log: func(message string) { t.Errorf("it said: %s", message) }})
		visitor.group(sandbox.GroupSpec{})
		visitor.close()
		offline.expect(offline.create(group, sandbox.Spec{}), "wget -qO- "+address, "hello")
	})
}

func TestEngineSmallDisk(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	if said, err := exec.Command("sh", "-ec", "ip link set lo up; mount -t tmpfs -o size=400m tmpfs /tmp").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	r := newEngineRun(t, sandboxtest.StartEngine(t), docker.Options{Trust: true})
	modest := r.lone(sandbox.Spec{StorageMB: 10})
	greedy := r.lone(sandbox.Spec{StorageMB: 10})
	const fill = "while head -c 2000000 /dev/zero >>/tmp/file; do sleep 0.1; done"
	if result, err := sandboxtest.Run(t.Context(), greedy, sandbox.Command{Script: fill}); !errors.Is(err, sandbox.ErrOutOfStorage) {
		t.Errorf("a command that fills the disk gave %+v, %v", result, err)
	}
	r.expectDiagnosis(greedy, sandbox.ErrOutOfStorage)
	r.expect(modest, "echo alive", "alive")
}

func TestEngineOddSandboxes(t *testing.T) {
	engine := sandboxtest.StartEngine(t)
	r := newEngineRun(t, engine, docker.Options{})
	variant := func(name string, variant sandboxtest.Variant) sandbox.Spec {
		sandboxtest.Push(t, engine.Registry, name, variant)
		return sandbox.Spec{Image: name}
	}
	r.expectRefusal(variant("acme/notail:1", sandboxtest.Variant{Without: []string{"tail"}}), sandbox.ErrCannotStart)
	r.expectRefusal(variant("acme/nouser:1", sandboxtest.Variant{User: "ghost"}), sandbox.ErrBadSpec)

	const ended = "until [ ! -e /proc/$(cat /tmp/pid) ]; do sleep 0.05; done"
	bare := r.lone(variant("acme/nosetsid:1", sandboxtest.Variant{Without: []string{"setsid"}}))
	r.expect(bare, "sleep 600 & echo $! >/tmp/pid; echo begun", "begun")
	r.expect(bare, ended, "")
	late, err := sandboxtest.Run(t.Context(), bare, sandbox.Command{Script: "echo $$ >/tmp/pid; sleep 600", Timeout: time.Second})
	if !late.TimedOut || err != nil {
		t.Errorf("without setsid, a late command gave %+v, %v", late, err)
	}
	r.expect(bare, ended, "")

	box := r.lone(sandbox.Spec{})
	if result := r.run(box, "trap 'kill 0' EXIT; sleep 600 &"); result.Status != 143 {
		t.Errorf("a command that signals its own group ended with status %d", result.Status)
	}
	r.expect(box, `for p in /proc/[0-9]*; do grep -qsx cat $p/comm && kill ${p#/proc/}; done; sleep 0.2; echo alive`, "alive")
	// A daemon that keeps the command's output neither holds the command up, nor dies, nor writes into the next.
	r.expect(box, `setsid sh -c 'touch /tmp/up; until [ -e /tmp/go ]; do sleep 0.05; done; echo late; touch /tmp/wrote' &
until [ -e /tmp/up ]; do sleep 0.05; done`, "")
	r.expect(box, "touch /tmp/go; until [ -e /tmp/wrote ]; do sleep 0.05; done", "")
	odd, err := sandboxtest.Run(t.Context(), box, sandbox.Command{Script: "env | grep ^a.b", Env: []string{"a.b=c"}})
	if string(odd.Output) != "a.b=c\n" || err != nil {
		t.Errorf("a variable with a dot in its name gave %q, %v", odd.Output, err)
	}
	everyByte := make([]byte, 1024)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	r.must(box.Upload(t.Context(), "/tmp/bytes", 0o644, bytes.NewReader(everyByte), int64(len(everyByte))))
	if result := r.run(box, "cat /tmp/bytes"); !bytes.Equal(result.Output, everyByte) {
		t.Errorf("a small binary file came back as %q", result.Output)
	}
	if result, err := sandboxtest.Run(t.Context(), box, sandbox.Command{Script: "kill -KILL -1; sleep 600"}); err == nil {
		t.Errorf("a command that ends the sandbox gave %+v", result)
	}
}

func TestEngineSnapshotAndTerminal(t *testing.T) {
	engine := sandboxtest.StartEngine(t)
	r := newEngineRun(t, engine, docker.Options{})
	box := r.lone(sandbox.Spec{Image: sandboxtest.ImageNonRoot})
	r.expect(box, "echo before >/app/file", "")
	image, err := box.(sandbox.Snapshotter).Snapshot(t.Context())
	r.must(err)
	r.expect(box, "echo after >/app/file", "")
	r.expect(r.lone(sandbox.Spec{Image: image}), `echo $(cat file) $(id -u) $FROM_IMAGE ${HTTP_PROXY-unset}`, "before 1000 image unset")
	_, err = r.lone(sandbox.Spec{Image: sandboxtest.ImageVolume}).(sandbox.Snapshotter).Snapshot(t.Context())
	if !errors.Is(err, sandbox.ErrUnsupported) {
		t.Errorf("a snapshot of an image with a VOLUME gave %v", err)
	}

	attach := func(script string, sizes chan sandbox.WindowSize, want string) {
		t.Helper()
		var screen bytes.Buffer
		terminal := sandbox.Terminal{In: strings.NewReader("typed\n"), Out: &screen, Sizes: sizes}
		status, err := box.(sandbox.Interactive).Attach(t.Context(), sandbox.Command{Script: script, Dir: "/tmp"}, terminal)
		if status != 3 || err != nil || !strings.Contains(screen.String(), want) {
			t.Errorf("%s: status %d, %v, and the screen shows %q; want %q", script, status, err, &screen, want)
		}
	}
	attach(`echo "$(cat) in $PWD"; exit 3`, nil, "typed in /tmp\n")
	sizes := make(chan sandbox.WindowSize, 1)
	sizes <- sandbox.WindowSize{Columns: 91, Rows: 17}
	attach(`read word; for i in {1..600}; do [ "$(stty size)" = "17 91" ] && break; sleep 0.1; done; echo "$word on $(stty size)"; exit 3`,
		sizes, "typed on 17 91\r\n")

	r.close()
	if images := engine.Podman("images", "--all", "--no-trunc", "--quiet"); strings.Contains(images, image) {
		t.Error("the snapshot has outlived the run")
	}
}
