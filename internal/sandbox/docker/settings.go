package docker

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	api "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/sandbox"
)

const (
	// maxProcesses stops a fork bomb, and is far more than a task needs.
	maxProcesses = 8192
	// Docker refuses a smaller share of a CPU, or less memory.
	minCPUs     = 0.01
	minMemoryMB = 6
)

// checkSpec refuses what an engine cannot give, or must not give to a task.
func checkSpec(spec sandbox.Spec, offline bool) error {
	if spec.GPUs > 0 {
		return fmt.Errorf("a GPU is %w", sandbox.ErrUnsupported)
	}
	// With no network instead, the task would fail for want of a host that the cluster lets it reach.
	if spec.Egress != nil && len(spec.Egress.AllowedHosts) > 0 && !offline {
		return fmt.Errorf("a list of allowed hosts is %w", sandbox.ErrUnsupported)
	}
	for _, m := range spec.Mounts {
		if m.External {
			return fmt.Errorf("the external volume %q is %w", m.Volume, sandbox.ErrUnsupported)
		}
		// An engine would read the rest as options.
		if strings.ContainsAny(m.Target, ":,") {
			return fmt.Errorf("a volume at a path with a colon or a comma is %w", sandbox.ErrUnsupported)
		}
	}
	for _, capability := range spec.Capabilities {
		if !grantable(capabilityName(capability), offline) {
			return fmt.Errorf("the capability %q is %w", capability, sandbox.ErrUnsupported)
		}
	}
	return checkEnv(spec.Env)
}

// checkEnv refuses an entry without a value, which Podman would fill from the host's environment.
func checkEnv(env []string) error {
	for _, entry := range env {
		name, _, hasValue := strings.Cut(entry, "=")
		if !hasValue || name == "" || strings.ContainsRune(entry, 0) {
			return fmt.Errorf("a variable with no name, no value or a NUL byte is %w", sandbox.ErrUnsupported)
		}
	}
	return nil
}

func capabilityName(written string) string {
	return strings.TrimPrefix(strings.ToUpper(written), "CAP_")
}

// grantable reports whether a capability's reach ends at the container.
func grantable(capability string, offline bool) bool {
	switch capability {
	case "AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD",
		"NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT":
		// Docker gives these to every container.
		return true
	case "IPC_LOCK", "SYS_PTRACE":
		// The memory limit and the container's own process table bound these.
		return true
	case "NET_ADMIN", "NET_RAW":
		// These act on the container's own interfaces, but could make the route that offline withholds.
		// Behind a fence they are left out, and a failure is then not the task's.
		return !offline
	}
	return false
}

// keeper runs the entrypoint under a shell that reaps orphans, as OpenSandbox's bootstrap does.
// Without the exit, the shell might replace itself with the entrypoint.
const keeper = `"$@"; exit`

// createOptions holds all that the engine is told about a container. The task's
// labels are left out, since they would steer programs on the host that watch the engine.
func (c *container) createOptions() client.ContainerCreateOptions {
	spec := c.spec
	labels := c.group.labels()
	labels[labelRole] = spec.Role
	if spec.Lifetime > 0 {
		labels[labelExpires] = strconv.FormatInt(time.Now().Add(spec.Lifetime).Unix(), 10)
	}
	config := &api.Config{
		Image:       c.image.id,
		Hostname:    c.name,
		Entrypoint:  []string{"/bin/sh", "-c", keeper, "sh"},
		Cmd:         spec.Entrypoint,
		Env:         slices.Clone(spec.Env),
		Labels:      labels,
		Healthcheck: &api.HealthConfig{Test: []string{"NONE"}},
		StopSignal:  "SIGKILL",
		StopTimeout: new(0),
	}
	for _, name := range c.undeclared() {
		config.Env = append(config.Env, name+"=")
	}

	_, memoryMB := c.memoryMB()
	host := c.network.hostConfig(c.engine)
	host.IpcMode = api.IPCModePrivate
	host.ShmSize = spec.ShmBytes
	host.Memory = memoryMB << 20
	host.MemorySwap = memoryMB << 20
	host.PidsLimit = new(int64(maxProcesses))
	if c.engine.limitsCPU {
		host.NanoCPUs = int64(1e9 * min(max(cmp.Or(spec.CPUs, episode.DefaultCPUs), minCPUs), float64(c.engine.cpus)))
	}
	if c.network.holder != nil && !c.engine.podman {
		// Docker gives the sandbox the holder's host name, and refuses any other.
		config.Hostname = ""
	}
	// Docker, and Podman's service on some systems, would grant NET_RAW unasked.
	host.CapDrop = c.forbiddenCapabilities()
	for _, capability := range spec.Capabilities {
		if name := capabilityName(capability); !slices.Contains(host.CapDrop, name) {
			host.CapAdd = append(host.CapAdd, name)
		}
	}
	for i, m := range spec.Mounts {
		// Podman heeds nocopy only in this older form. A source that is a name is a volume, never a path of the host.
		bind := c.volumes[i].name + ":" + m.Target + ":nocopy"
		if m.ReadOnly {
			bind += ",ro"
		}
		host.Binds = append(host.Binds, bind)
	}
	options := client.ContainerCreateOptions{Name: c.name, Config: config, HostConfig: host}
	if c.engine.holdsIndexes {
		// Without a platform, the engine would prefer the variant for its own processor, if it holds that too.
		options.Platform = &ocispec.Platform{OS: "linux", Architecture: c.image.arch}
	}
	return options
}

// memoryMB returns what the sandbox asks for, and what this engine can give it.
func (c *container) memoryMB() (asked, given int64) {
	asked = max(cmp.Or(c.spec.MemoryMB, episode.DefaultMemoryMB), minMemoryMB)
	return asked, min(asked, c.engine.memory>>20)
}

// forbiddenCapabilities names those with which the sandbox could lift its fence, or send packets past it.
func (c *container) forbiddenCapabilities() []string {
	if c.network.network == "" || c.group.provider.options.Trust && !c.network.internal {
		return nil
	}
	return []string{"NET_ADMIN", "NET_RAW"}
}

// withheldCapabilities names the capabilities that the sandbox asks for and may not have.
func (c *container) withheldCapabilities() []string {
	return slices.DeleteFunc(c.forbiddenCapabilities(), func(name string) bool {
		return !slices.ContainsFunc(c.spec.Capabilities, func(asked string) bool { return capabilityName(asked) == name })
	})
}

// unsetUndeclared returns a line of shell, or nothing.
func (c *container) unsetUndeclared() string {
	names := c.undeclared()
	if len(names) == 0 {
		return ""
	}
	return "unset " + strings.Join(names, " ") + "\n"
}

// undeclared names the variables that Podman would add, and that neither the
// task nor its image sets. The API can only blank them, so each session unsets them.
func (c *container) undeclared() []string {
	if !c.engine.podman {
		return nil
	}
	names := []string{
		"http_proxy", "https_proxy", "ftp_proxy", "no_proxy",
		"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "NO_PROXY",
		"container", "TERM",
	}
	return slices.DeleteFunc(names, func(name string) bool {
		inSpec := func(entry string) bool { return strings.HasPrefix(entry, name+"=") }
		// A snapshot has the blank values of the container that it was made from.
		inImage := func(entry string) bool { return inSpec(entry) && entry != name+"=" }
		return slices.ContainsFunc(c.spec.Env, inSpec) || slices.ContainsFunc(c.image.env, inImage)
	})
}
