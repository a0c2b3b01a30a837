package docker

import (
	"cmp"
	"context"
	"net/netip"

	api "github.com/moby/moby/api/types/container"
)

// The engines' names for a container that has only loopback, and for one that shares the host's network.
const (
	noNetwork   = "none"
	hostNetwork = "host"
)

// access is the network that a sandbox or a build gets. The zero value is loopback alone.
type access struct {
	// network is the group's. With a holder, the code is on it only through the holder's namespace.
	network string
	holder  *holder
	// internal is set for a network with no route out.
	internal bool
	// unfenced is set if there is no route out only because the engine cannot be fenced.
	unfenced bool
}

// hostConfig returns the settings that give a container this access.
func (a access) hostConfig(e *engine) *api.HostConfig {
	host := &api.HostConfig{
		NetworkMode: api.NetworkMode(cmp.Or(a.network, noNetwork)),
		LogConfig:   api.LogConfig{Type: "none"},
	}
	switch {
	case a.holder != nil && e.podman:
		// With "container:NAME" the sandbox would depend on the holder, and `podman rm --all` fails on such a pair.
		host.NetworkMode = api.NetworkMode("ns:" + a.holder.endpoint.namespace)
		host.DNS = a.holder.nameServers
	case a.holder != nil:
		host.NetworkMode = api.NetworkMode("container:" + a.holder.name)
	case a.internal:
		// The engine's own resolver would pass questions on to the outside.
		host.DNS = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	}
	return host
}

// join gives one sandbox or build its access. Even a lone one stays off the
// default network, where it would reach the user's own containers.
func (g *group) join(ctx context.Context, hostname string) (access, error) {
	options := g.provider.options
	if options.Offline && !g.spec.Peers {
		return access{}, nil
	}
	var survey fenceSurvey
	var err error
	if !options.Trust {
		survey, err = g.provider.survey(ctx)
		if err != nil {
			return access{}, err
		}
	}
	fenced := !options.Trust && survey.obstacle == nil
	a := access{unfenced: survey.obstacle != nil && !options.Offline}
	if a.unfenced && !g.spec.Peers {
		return a, nil
	}
	a.internal = options.Offline || a.unfenced
	a.network, err = g.awaitNetwork(ctx, a.internal)
	if err == nil && fenced {
		a.holder, err = g.startHolder(ctx, survey.policy, helperSpec{access: a, hostname: hostname})
	}
	return a, err
}

// awaitNetwork returns the group's network, and gets one at the first call.
func (g *group) awaitNetwork(ctx context.Context, internal bool) (string, error) {
	g.making.Lock()
	defer g.making.Unlock()
	if g.network != "" {
		return g.network, nil
	}
	// A run's fenced networks are all internal or all not, so any idle one will do.
	taken, err := g.engine.networks.take(ctx, func() (string, error) { return g.makeNetwork(ctx, internal) })
	if taken.placeholder != "" {
		g.addHelper(taken.placeholder)
	}
	g.network = taken.name
	return g.network, err
}

func (g *group) makeNetwork(ctx context.Context, internal bool) (string, error) {
	ctx, cancel := g.engine.withGrace(ctx)
	defer cancel()
	name := g.provider.newName()
	create := g.engine.createDockerNetwork
	if g.engine.podman {
		create = g.engine.createPodmanNetwork
	}
	if err := create(ctx, name, internal, g.provider.run.labels()); err != nil {
		return "", g.engine.failedTo("make a network", err)
	}
	return name, nil
}
