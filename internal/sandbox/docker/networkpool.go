package docker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gym-prepare/gym/internal/sleep"
)

// network is a bridge that one group at a time has to itself.
type network struct {
	name string
	// keeper names a helper that the previous group has left on it, or is empty for a new network. Without
	// a container on it, Podman would take the bridge and its firewall rules down, and a prune would remove it.
	keeper string
}

// networkPool passes a run's networks from one group to the next, since an engine sets them up slowly and one at a time.
type networkPool struct {
	// count includes the networks that groups have.
	count atomic.Int64

	mutex sync.Mutex
	idle  []network
}

const (
	// networkWait is how long a group waits for another to give up its network.
	networkWait = 10 * time.Minute
	networkPoll = 250 * time.Millisecond
)

// take returns an idle network, or one that create has made. Docker has addresses
// for only about thirty, so after a failure it waits for one of this run's others.
func (p *networkPool) take(ctx context.Context, create func() (name string, _ error)) (network, error) {
	deadline := time.Now().Add(networkWait)
	for {
		if idle, found := p.takeIdle(); found {
			return idle, nil
		}
		before := p.count.Load()
		name, err := create()
		if err == nil {
			p.count.Add(1)
			return network{name: name}, nil
		}
		noneToWaitFor := before == 0 && p.count.Load() == 0
		if noneToWaitFor || time.Now().After(deadline) || sleep.For(ctx, networkPoll) != nil {
			return network{}, err
		}
	}
}

func (p *networkPool) takeIdle() (network, bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if len(p.idle) == 0 {
		return network{}, false
	}
	taken := p.idle[0]
	p.idle = p.idle[1:]
	return taken, true
}

// passOn takes back a network that the next group may use.
func (p *networkPool) passOn(free network) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.idle = append(p.idle, free)
}

// forget drops a taken network that no other group will get.
func (p *networkPool) forget() { p.count.Add(-1) }
