package docker

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/moby/moby/client"

	"github.com/gym-prepare/gym/internal/sandbox"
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

// mode is what the engine is told.
func (a access) mode() string {
	switch {
	case a.holder != nil:
		return "container:" + a.holder.name
	case a.network != "":
		return a.network
	}
	return noNetwork
}

// nameServers is empty for the engine's own choice.
func (a access) nameServers() []netip.Addr {
	if a.internal && a.holder == nil {
		// The engine's own resolver would pass questions on to the outside.
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	}
	return nil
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
	switch {
	case err != nil:
	case fenced:
		a.holder, err = g.startHolder(ctx, survey.policy, helperSpec{access: a, hostname: hostname})
	case !options.Trust:
		err = g.engine.checkNoGateway(ctx, a.network)
	}
	return a, err
}

// checkNoGateway refuses an internal network on which the host has an address all the same.
func (e *engine) checkNoGateway(ctx context.Context, name string) error {
	if !e.podman {
		return nil
	}
	// Podman takes one for the sake of its resolver.
	var network struct {
		DNSEnabled bool `json:"dns_enabled"`
	}
	if err := e.get(ctx, libpod+"/networks/"+name+"/json", &network); err != nil {
		return e.fault("describe a network", err)
	}
	if network.DNSEnabled {
		return fmt.Errorf("%w, and this engine can neither fence a group's network nor keep it from the host", sandbox.ErrUntrusted)
	}
	return nil
}

const (
	// networkWait is how long a group waits for another to give up its network.
	networkWait = 10 * time.Minute
	networkPoll = 250 * time.Millisecond
)

// awaitNetwork returns the group's network, and makes it at the first call. Docker has
// addresses for only about thirty, so after a failure it waits for one of this run's others to go.
func (g *group) awaitNetwork(ctx context.Context, internal bool) (string, error) {
	g.making.Lock()
	defer g.making.Unlock()
	deadline := time.Now().Add(networkWait)
	for g.network == "" {
		held := g.engine.networks.Load()
		err := g.makeNetwork(ctx, internal)
		if err == nil {
			break
		}
		if held == 0 && g.engine.networks.Load() == 0 || time.Now().After(deadline) {
			return "", err
		}
		select {
		case <-ctx.Done():
			return "", err
		case <-time.After(networkPoll):
		}
	}
	return g.network, nil
}

func (g *group) makeNetwork(ctx context.Context, internal bool) error {
	ctx, cancel := g.engine.withGrace(ctx)
	defer cancel()
	name := g.provider.newName()
	// Podman keeps a network apart from the others only if its driver is named.
	options := client.NetworkCreateOptions{Driver: "bridge", Internal: internal, EnableIPv6: new(false), Labels: g.labels()}
	switch {
	case g.engine.podman:
		// Podman numbers its bridges without regard to a second Podman on the machine.
		options.Options = map[string]string{"com.docker.network.bridge.name": "podman" + randomWord(8)}
	case internal:
		// Docker would give the host an address on the network.
		options.Options = map[string]string{"com.docker.network.bridge.inhibit_ipv4": "true"}
	}
	if _, err := g.engine.client.NetworkCreate(ctx, name, options); err != nil {
		return g.engine.fault("make a network", err)
	}
	g.engine.networks.Add(1)
	g.network = name
	return nil
}
