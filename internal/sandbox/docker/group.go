package docker

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/moby/moby/client"

	"github.com/gym-prepare/gym/internal/sandbox"
)

// group is the containers of one episode, with a network and volumes of their own.
type group struct {
	provider *Provider
	engine   *engine
	spec     sandbox.GroupSpec
	// life ends when the group is closed.
	life context.Context
	end  context.CancelFunc
	// busy counts the calls that may yet make something.
	busy    sync.WaitGroup
	closing sync.Once

	// making is held while the network or a volume is made, and guards both.
	making  sync.Mutex
	network string
	// volumes maps the task's names to the engine's.
	volumes map[string]string

	mutex      sync.Mutex
	containers []*container
}

func newGroup(p *Provider, e *engine, spec sandbox.GroupSpec) *group {
	g := &group{provider: p, engine: e, spec: spec, volumes: map[string]string{}}
	g.life, g.end = context.WithCancel(p.life)
	return g
}

// enter makes Close wait until leave is called. The context that it returns also ends when Close begins.
func (g *group) enter(ctx context.Context) (_ context.Context, leave func(), _ error) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.life.Err() != nil {
		return nil, nil, errClosed
	}
	g.busy.Add(1)
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(g.life, cancel)
	return ctx, func() {
		stop()
		cancel()
		g.busy.Done()
	}, nil
}

// Create starts a sandbox.
func (g *group) Create(ctx context.Context, spec sandbox.Spec) (sandbox.Sandbox, error) {
	ctx, leave, err := g.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	if err := checkSpec(spec, g.provider.options.Offline); err != nil {
		return nil, err
	}
	held, err := g.provider.image(ctx, g.engine, spec.Image, spec.PullPolicy)
	if err != nil {
		return nil, err
	}
	c := newContainer(g, spec, held)
	if err := g.makeShared(ctx, c); err != nil {
		return nil, err
	}
	g.mutex.Lock()
	g.containers = append(g.containers, c)
	g.mutex.Unlock()
	if err := c.start(ctx); err != nil {
		_ = c.Delete(ctx) // the first error says more, and Close tries again
		return nil, err
	}
	return c, nil
}

// noNetwork is the engines' name for a container that has only loopback.
const noNetwork = "none"

// makeShared gives a container its network and volumes, and makes those that it is the first to need.
func (g *group) makeShared(ctx context.Context, c *container) error {
	g.making.Lock()
	defer g.making.Unlock()
	for _, mount := range c.spec.Mounts {
		if err := g.makeVolume(ctx, mount.Volume); err != nil {
			return err
		}
		c.volumes = append(c.volumes, g.volumes[mount.Volume])
	}

	// Even a lone sandbox stays off the default network, where it would reach the user's own containers.
	if c.spec.Egress != nil || g.provider.options.Offline && !g.spec.Peers {
		c.network = noNetwork
		return nil
	}
	if g.network == "" {
		if err := g.awaitNetwork(ctx); err != nil {
			return err
		}
	}
	c.network = g.network
	return nil
}

func (g *group) makeVolume(ctx context.Context, volume string) error {
	if !slices.Contains(g.spec.Volumes, volume) {
		return fmt.Errorf("the group has no volume %q", volume)
	}
	if g.volumes[volume] != "" {
		return nil
	}
	ctx, cancel := withGrace(ctx)
	defer cancel()
	name := g.provider.newName()
	if _, err := g.engine.client.VolumeCreate(ctx, client.VolumeCreateOptions{Name: name, Labels: g.labels()}); err != nil {
		return fault("make a volume", err)
	}
	g.volumes[volume] = name
	return nil
}

const (
	// networkPatience is how long a group waits for another to give up its network.
	networkPatience = 10 * time.Minute
	networkPoll     = 250 * time.Millisecond
)

// awaitNetwork makes the group's network. Docker has addresses for only about
// thirty, so after a failure it waits for one of this run's others to go.
func (g *group) awaitNetwork(ctx context.Context) error {
	deadline := time.Now().Add(networkPatience)
	for {
		held := g.engine.networks.Load()
		err := g.makeNetwork(ctx)
		if err == nil || held == 0 && g.engine.networks.Load() == 0 || time.Now().After(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(networkPoll):
		}
	}
}

func (g *group) makeNetwork(ctx context.Context) error {
	ctx, cancel := withGrace(ctx)
	defer cancel()
	name := g.provider.newName()
	// Podman keeps a network apart from the others only if its driver is named.
	options := client.NetworkCreateOptions{Driver: "bridge", Internal: g.provider.options.Offline, Labels: g.labels()}
	switch {
	case g.engine.podman:
		// Podman numbers its bridges without regard to a second Podman on the machine.
		options.Options = map[string]string{"com.docker.network.bridge.name": "podman" + randomWord(8)}
	case options.Internal:
		// Docker would give the host an address on the network.
		options.Options = map[string]string{"com.docker.network.bridge.inhibit_ipv4": "true"}
	}
	if _, err := g.engine.client.NetworkCreate(ctx, name, options); err != nil {
		return fault("make a network", err)
	}
	g.engine.networks.Add(1)
	g.network = name
	return nil
}

func (g *group) labels() map[string]string {
	labels := g.provider.run.labels()
	labels[labelTask] = g.spec.Task
	return labels
}

// Close removes the group's containers, network and volumes. It does so even if ctx has ended.
func (g *group) Close(ctx context.Context) error {
	var err error
	g.closing.Do(func() {
		g.mutex.Lock()
		g.end()
		g.mutex.Unlock()
		g.busy.Wait()
		err = g.removeAll(ctx)

		g.provider.mutex.Lock()
		defer g.provider.mutex.Unlock()
		delete(g.provider.groups, g)
	})
	return err
}

func (g *group) removeAll(ctx context.Context) error {
	ctx, cancel := withGrace(ctx)
	defer cancel()
	var rest []thing
	if g.network != "" {
		defer g.engine.networks.Add(-1)
		rest = append(rest, thing{kind: kindNetwork, name: g.network})
	}
	for _, name := range g.volumes {
		rest = append(rest, thing{kind: kindVolume, name: name})
	}
	if err := inParallel(g.containers, func(c *container) error { return c.Delete(ctx) }); err != nil {
		return err
	}
	return g.engine.removeAll(ctx, rest)
}
