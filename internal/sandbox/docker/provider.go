// Package docker runs sandboxes on Docker or Podman, through the Docker API.
//
// An engine allows more than the cluster does, so this package adds the
// cluster's refusals. It gives a task nothing of the host, and labels all that
// it makes, so that a later run can remove what a killed one has left.
package docker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/registry"
)

// Options configure a Provider.
type Options struct {
	// Env says where the engine is, as it does for the docker command.
	Env environ.Env
	// Registries supplies the mirrors and logins for pulls.
	Registries *registry.Client
	// Platform is what images are pulled for. If it is zero, the engine chooses.
	Platform registry.Platform
	// Offline pulls nothing, and gives no sandbox a route out.
	Offline bool
	// Log, if set, is told of pulls and of clearing up after other runs. Several goroutines may call it at once.
	Log func(message string)
}

// Provider is one run's use of an engine.
type Provider struct {
	options Options
	run     run
	// names counts the things that the run has named.
	names atomic.Int64
	// life ends when the provider is closed.
	life context.Context
	end  context.CancelFunc

	connection shared[*engine]
	pulls      shared[image]

	mutex sync.Mutex
	// connected is nil while there is nothing to clean up.
	connected *engine
	groups    map[*group]bool
}

var (
	_ sandbox.Provider = (*Provider)(nil)
	_ sandbox.Sized    = (*Provider)(nil)
)

var errClosed = errors.New("the sandbox has been deleted")

// New returns a provider. It looks for the engine only once that is needed.
func New(options Options) *Provider {
	if options.Log == nil {
		options.Log = func(string) {}
	}
	p := &Provider{options: options, run: newRun(), groups: map[*group]bool{}}
	p.life, p.end = context.WithCancel(context.Background())
	return p
}

// engine connects at its first call, and clears up after dead runs.
func (p *Provider) engine(ctx context.Context) (*engine, error) {
	return p.connection.get(ctx, "", func() (*engine, error) {
		endpoints, err := findEndpoints(p.options.Env)
		if err != nil {
			return nil, err
		}
		e, err := connect(p.life, endpoints)
		if err != nil {
			return nil, err
		}
		p.sweep(e)
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.connected = e
		return e, nil
	})
}

// Capacity returns the CPUs and memory of the engine's machine, which may be a virtual one.
func (p *Provider) Capacity(ctx context.Context) (cpus int, memoryMB int64, err error) {
	e, err := p.engine(ctx)
	if err != nil {
		return 0, 0, err
	}
	return e.cpus, e.memory >> 20, nil
}

// NewGroup returns an empty group. Its network and volumes are made when a sandbox first needs them.
func (p *Provider) NewGroup(ctx context.Context, spec sandbox.GroupSpec) (sandbox.Group, error) {
	e, err := p.engine(ctx)
	if err != nil {
		return nil, err
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.life.Err() != nil {
		return nil, errClosed
	}
	g := newGroup(p, e, spec)
	p.groups[g] = true
	return g, nil
}

// Close removes the run's containers, networks, volumes and snapshots. It does so even if ctx has ended.
func (p *Provider) Close(ctx context.Context) error {
	p.mutex.Lock()
	p.end()
	e := p.connected
	p.connected = nil
	groups := slices.Collect(maps.Keys(p.groups))
	p.mutex.Unlock()
	if e == nil {
		return nil
	}
	defer e.client.Close()

	// What a group fails to remove is still listed below, and is tried again.
	_ = inParallel(groups, func(g *group) error { return g.Close(ctx) })
	ctx, cancel := withGrace(ctx)
	defer cancel()
	left, err := e.list(ctx, labelRun+"="+p.run.id)
	if err != nil {
		return err
	}
	return e.removeAll(ctx, left)
}

// newName returns a name that no other run uses, and that no task would guess as a host name.
func (p *Provider) newName() string {
	return fmt.Sprintf("%s%d", namePrefix(p.run.id), p.names.Add(1))
}

// grace is how long the engine gets to finish a change after an interrupt.
const grace = 30 * time.Second

// withGrace returns a context that ends some time after ctx. An engine carries
// on with a request that its client has dropped, so a call that makes or
// removes something is seen through, or we could not know what exists.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return later, func() {
		stop()
		cancel()
	}
}
