package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	api "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/shell"
)

// container is a sandbox.
type container struct {
	group  *group
	engine *engine
	spec   sandbox.Spec
	image  image
	// name is also its host name. It is not the role, which the engine would let peers resolve.
	name    string
	network string
	// volumes holds the engine's name for each of spec.Mounts.
	volumes []string
	// life ends when the container is deleted, and all its sessions with it.
	life context.Context
	end  context.CancelFunc

	// address is empty without a network. uid is that of the image's user.
	address string
	uid     int

	mutex sync.Mutex
	// idle holds the sessions that can take a command, by user.
	idle map[string][]*session

	deleting sync.Mutex
	deleted  bool
}

var (
	_ sandbox.Snapshotter = (*container)(nil)
	_ sandbox.Interactive = (*container)(nil)
)

func newContainer(g *group, spec sandbox.Spec, held image) *container {
	c := &container{group: g, engine: g.engine, spec: spec, image: held, name: g.provider.newName(), idle: map[string][]*session{}}
	c.life, c.end = context.WithCancel(g.life)
	return c
}

// start makes the container, and returns once it takes commands.
func (c *container) start(ctx context.Context) error {
	patient, cancel := withGrace(ctx)
	defer cancel()
	if _, err := c.engine.client.ContainerCreate(patient, c.createOptions()); err != nil {
		return startFailure(err)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if _, err := c.engine.client.ContainerStart(patient, c.name, client.ContainerStartOptions{}); err != nil {
		return startFailure(err)
	}
	if err := c.prepare(ctx); err != nil {
		return c.explainEarlyEnd(ctx, err)
	}
	return nil
}

// startFailure blames the image only for words that Docker, Podman, runc and crun use for nothing else.
func startFailure(err error) error {
	says := func(words string) bool { return strings.Contains(strings.ToLower(err.Error()), words) }
	switch {
	case says("/bin/sh") && (says("no such file") || says("not found") || says("permission denied")):
		return fmt.Errorf("%w: its image has no /bin/sh that can be run", sandbox.ErrCannotStart)
	case says("unable to find user") || says("unable to find group"):
		return fmt.Errorf("%w: its image's USER is not in its /etc/passwd or /etc/group", sandbox.ErrCannotStart)
	}
	return fault("start a container", err)
}

// explainEarlyEnd says why a container that the engine has started takes no command.
func (c *container) explainEarlyEnd(ctx context.Context, failure error) error {
	details, err := c.engine.client.ContainerInspect(ctx, c.name, client.ContainerInspectOptions{})
	if err != nil || details.Container.State == nil || details.Container.State.Running {
		return failure
	}
	const cannotRun, notFound = 126, 127
	switch status := details.Container.State.ExitCode; {
	case c.image.arch != c.engine.arch:
		return fmt.Errorf("an image for %s on an engine for %s with no emulator is %w",
			c.image.arch, c.engine.arch, sandbox.ErrUnsupported)
	case status == cannotRun || status == notFound:
		return c.noEntrypoint()
	default:
		return fmt.Errorf("the container ended at once, with status %d", status)
	}
}

func (c *container) noEntrypoint() error {
	return fmt.Errorf("%w: its image cannot run %s", sandbox.ErrCannotStart, c.spec.Entrypoint[0])
}

// prepare learns the container's address and user, and makes it as the cluster's would be.
func (c *container) prepare(ctx context.Context) error {
	if c.network != noNetwork {
		details, err := c.engine.client.ContainerInspect(ctx, c.name, client.ContainerInspectOptions{})
		if err != nil {
			return fault("describe a container", err)
		}
		if settings := details.Container.NetworkSettings; settings != nil {
			for _, attachment := range settings.Networks {
				if attachment != nil && attachment.IPAddress.IsValid() {
					c.address = attachment.IPAddress.String()
				}
			}
		}
	}

	result, err := c.run(ctx, request{script: c.probe(), plainShell: true})
	if err != nil {
		return err
	}
	if result.Status == statusNoEntrypoint {
		return c.noEntrypoint()
	}
	c.uid, err = strconv.Atoi(strings.TrimSpace(string(result.Output)))
	if err != nil {
		return fmt.Errorf("the sandbox did not say which user it runs as: %q", result.Output)
	}

	// An engine gives a volume the owner and mode of the folder that it first covers.
	var opening string
	for _, m := range c.spec.Mounts {
		if !m.ReadOnly {
			opening += "chmod 777 -- " + shell.Quote(m.Target) + "\n"
		}
	}
	if opening != "" {
		// If chmod is missing, the runner finds that out and names it.
		_, err = c.run(ctx, request{script: opening, user: c.root(), plainShell: true})
	}
	return err
}

// statusNoEntrypoint is the probe's status if the entrypoint's program is missing.
const statusNoEntrypoint = 40

// probe prints the uid. As root it also writes /etc/hosts afresh, since Podman copies the host's names into it.
func (c *container) probe() string {
	const loopback = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"
	hosts := loopback + cmp.Or(c.address, "127.0.0.1") + "\t" + c.name + "\n"
	return fmt.Sprintf(`exec 2>/dev/null
command -v %s >/dev/null || exit %d
while read -r key value rest; do [ "$key" != Uid: ] || echo "$value"; done </proc/self/status
[ ! -w /etc/hosts ] || printf %%s %s >/etc/hosts`,
		shell.Quote(c.spec.Entrypoint[0]), statusNoEntrypoint, shell.Quote(hosts))
}

// Address returns the container's address on the group's network.
func (c *container) Address(context.Context) (string, error) {
	if c.address == "" {
		return "", errors.New("the sandbox has no network")
	}
	return c.address, nil
}

// Snapshot commits the container's files to an image, which the provider removes when it is closed.
func (c *container) Snapshot(ctx context.Context) (string, error) {
	if c.image.hasVolumes || len(c.spec.Mounts) > 0 {
		return "", fmt.Errorf("a snapshot of a volume is %w", sandbox.ErrUnsupported)
	}
	ctx, leave, err := c.group.enter(ctx)
	if err != nil {
		return "", err
	}
	defer leave()
	ctx, cancel := withGrace(ctx)
	defer cancel()
	options := client.ContainerCommitOptions{
		Reference: "localhost/" + c.group.provider.newName(),
		// Podman without root cannot always pause, and no command is running.
		NoPause: true,
		Config:  &api.Config{},
	}
	made, err := c.engine.client.ContainerCommit(ctx, c.name, options)
	if err != nil {
		return "", fault("make a snapshot", err)
	}
	return "sha256:" + strings.TrimPrefix(made.ID, "sha256:"), nil
}

// Delete kills and removes the container. It does so even if ctx has ended.
func (c *container) Delete(ctx context.Context) error {
	c.end()
	c.deleting.Lock()
	defer c.deleting.Unlock()
	if c.deleted {
		return nil
	}
	ctx, cancel := withGrace(ctx)
	defer cancel()
	err := c.engine.remove(ctx, thing{kind: kindContainer, name: c.name})
	c.deleted = err == nil
	return err
}
