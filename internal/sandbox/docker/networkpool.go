package docker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gym-prepare/gym/internal/sleep"
)

// pooledNetwork is a bridge that one group at a time has to itself.
type pooledNetwork struct {
	name string
	// placeholder names a helper that the previous group has left on it, or is empty for a new network. Without
	// a container on it, Podman would take the bridge and its firewall rules down, and a prune would remove it.
	placeholder string
}

func (n pooledNetwork) objects() []object {
	objects := []object{{kind: kindNetwork, name: n.name}}
	if n.placeholder != "" {
		objects = append(objects, object{kind: kindContainer, name: n.placeholder})
	}
	return objects
}

// networkPool passes a run's networks from one group to the next, since Podman sets them up slowly and one at a time.
type networkPool struct {
	// count is the number of the run's networks, idle or in use.
	count atomic.Int64

	mutex sync.Mutex
	idle  []pooledNetwork
}

const (
	// networkWait is how long a group waits for another to give up its network.
	networkWait = 10 * time.Minute
	networkPoll = 250 * time.Millisecond
)

// take returns an idle network, or one that create has made. Docker has addresses
// for only about thirty, so after a failure it waits for one of this run's others.
func (p *networkPool) take(ctx context.Context, create func() (name string, _ error)) (pooledNetwork, error) {
	deadline := time.Now().Add(networkWait)
	for {
		if idle, found := p.takeIdle(); found {
			return idle, nil
		}
		countBefore := p.count.Load()
		name, err := create()
		if err == nil {
			p.count.Add(1)
			return pooledNetwork{name: name}, nil
		}
		noneToWaitFor := countBefore == 0 && p.count.Load() == 0
		if noneToWaitFor || time.Now().After(deadline) || sleep.For(ctx, networkPoll) != nil {
			return pooledNetwork{}, err
		}
	}
}

func (p *networkPool) takeIdle() (pooledNetwork, bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if len(p.idle) == 0 {
		return pooledNetwork{}, false
	}
	taken := p.idle[0]
	p.idle = p.idle[1:]
	return taken, true
}

// passOn takes back a network that the next group may use.
func (p *networkPool) passOn(free pooledNetwork) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.idle = append(p.idle, free)
}

// forget drops a taken network that no other group will get.
func (p *networkPool) forget() { p.count.Add(-1) }
