package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	api "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/shell"
)

// container is a sandbox.
type container struct {
	*runner
	group  *group
	engine *engine
	spec   sandbox.Spec
	image  image
	// name is the container's name and its host name. It is not the service's, which the engine would let peers resolve.
	name    string
	network access
	// volumes holds one for each of spec.Mounts.
	volumes []*volume
	// end ends the runner's life, with the reason that its commands then give.
	end context.CancelCauseFunc

	// address is empty without a network.
	address string
	// lackedRoom is set if the engine's disk was nearly full while it ran.
	lackedRoom atomic.Bool

	deleting sync.Mutex
	deleted  bool
}

var (
	_ sandbox.Diagnoser   = (*container)(nil)
	_ sandbox.Snapshotter = (*container)(nil)
	_ sandbox.Interactive = (*container)(nil)
)

func newContainer(g *group, spec sandbox.Spec, held image) *container {
	c := &container{group: g, engine: g.engine, spec: spec, image: held, name: g.provider.newName()}
	c.runner = &runner{
		preamble:  c.unsetUndeclared(),
		workdir:   held.workdir,
		openShell: c.openShell,
		abandon:   func(ctx context.Context) { _ = c.Delete(ctx) }, // the group's Close tries again
		idle:      map[string][]*session{},
	}
	c.life, c.end = context.WithCancelCause(g.life)
	return c
}

// start makes the container, and returns once it takes commands.
func (c *container) start(ctx context.Context) error {
	if err := c.engine.startContainer(ctx, c.createOptions()); err != nil {
		return startFailure(c.engine.failedTo("start a container", err))
	}
	if err := c.prepare(ctx); err != nil {
		return c.explainEarlyEnd(ctx, err)
	}
	return nil
}

func (c *container) openShell(ctx context.Context, user string) (stream, error) {
	ctx, cancel := mergeCancel(ctx, c.life)
	defer cancel()
	_, attach, err := c.exec(ctx, client.ExecCreateOptions{User: user, Cmd: []string{"/bin/sh"}})
	if err != nil {
		return nil, err
	}
	return openStream(ctx, c.life, attach)
}

// exec makes a command with its three streams attached. attach starts it, and it runs on when ctx ends.
func (c *container) exec(
	ctx context.Context, options client.ExecCreateOptions,
) (id string, attach func() (client.HijackedResponse, error), _ error) {
	// The engine would refuse every command once a task has removed the image's working directory.
	options.WorkingDir = "/"
	options.AttachStdin = true
	options.AttachStdout = true
	options.AttachStderr = true
	made, err := c.engine.client.ExecCreate(ctx, c.name, options)
	if err != nil {
		return "", nil, c.engine.failedTo("start a command", err)
	}
	return made.ID, func() (client.HijackedResponse, error) {
		attached, err := c.engine.client.ExecAttach(ctx, made.ID, client.ExecAttachOptions{TTY: options.TTY})
		if err != nil {
			return client.HijackedResponse{}, c.engine.failedTo("start a command", err)
		}
		return attached.HijackedResponse, nil
	}, nil
}

// startFailure turns an error into one of the task's if its words are ones that Docker, Podman, runc and crun use only for a faulty image.
func startFailure(err error) error {
	says := func(words string) bool { return strings.Contains(strings.ToLower(err.Error()), words) }
	switch {
	case says("/bin/sh") && (says("no such file") || says("not found") || says("permission denied")):
		return fmt.Errorf("%w: its image has no /bin/sh that can be run", sandbox.ErrCannotStart)
	case says("unable to find user") || says("unable to find group"):
		return fmt.Errorf("%w: its image's USER is not in its /etc/passwd or /etc/group", sandbox.ErrBadSpec)
	}
	return err
}

// explainEarlyEnd says why a container that the engine has started takes no command.
func (c *container) explainEarlyEnd(ctx context.Context, failure error) error {
	details, err := c.engine.inspectContainer(ctx, c.name, false)
	if err != nil || details.State.Running {
		return failure
	}
	const cannotRun, notFound = 126, 127
	switch status := details.State.ExitCode; {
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
	switch {
	case c.network.holder != nil:
		c.address = c.network.holder.endpoint.address.Addr().String()
	case c.network.network != "":
		endpoint, err := c.engine.networkEndpoint(ctx, c.name)
		if err != nil {
			return err
		}
		c.address = endpoint.address.Addr().String()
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
	return c.claimVolumes(ctx)
}

// claimVolumes makes each new volume root's, with mode 755, as Gym's plain mkdir does.
// An engine gives it the container's user, or the owner and mode of the folder that it covers.
func (c *container) claimVolumes(ctx context.Context) error {
	var targets string
	for i, m := range c.spec.Mounts {
		if !m.ReadOnly && !c.volumes[i].claimed.Swap(true) {
			targets += " " + shell.Quote(m.Target)
		}
	}
	if targets == "" {
		return nil
	}
	// If chmod is missing, the trial finds that out and names it.
	_, err := c.run(ctx, request{script: "chown 0:0 --" + targets + "; chmod 755 --" + targets, user: c.root(), plainShell: true})
	return err
}

// statusNoEntrypoint is the probe's status if the entrypoint's program is missing.
const statusNoEntrypoint = 40

// probe returns a script that checks for the entrypoint's program and prints the uid. As root it also
// writes /etc/hosts afresh, since Podman copies the host's names into it.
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
	ctx, cancel := c.engine.withGrace(ctx)
	defer cancel()
	options := client.ContainerCommitOptions{
		Reference: "localhost/" + c.group.provider.newName(),
		// Podman without root cannot always pause, and no command is running.
		NoPause: true,
		Config:  &api.Config{},
	}
	made, err := c.engine.client.ContainerCommit(ctx, c.name, options)
	if err != nil {
		return "", c.engine.failedTo("make a snapshot", err)
	}
	return "sha256:" + strings.TrimPrefix(made.ID, "sha256:"), nil
}

// Delete kills and removes the container. It does so even if ctx has ended.
func (c *container) Delete(ctx context.Context) error {
	c.end(errClosed)
	c.deleting.Lock()
	defer c.deleting.Unlock()
	if c.deleted {
		return nil
	}
	ctx, cancel := c.engine.withGrace(ctx)
	defer cancel()
	err := c.engine.remove(ctx, object{kind: kindContainer, name: c.name})
	c.deleted = err == nil
	return err
}
