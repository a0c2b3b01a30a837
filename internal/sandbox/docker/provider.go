// Package docker runs sandboxes on Docker or Podman, through the Docker API.
//
// An engine allows more than the cluster does, so this package adds the
// cluster's refusals. It gives a task nothing of the host, fences its network, and
// labels all that it makes, so that a later run can remove what a killed one has left.
package docker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/parallel"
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
	// Trust lifts the fence.
	Trust bool
	// Addresses holds the HOST:PORT of each server that the user's own config names. The fence lets them through.
	Addresses []string
	// Interrupted, if set, is closed when the user ends the run. An engine that hangs is then given up on at once.
	Interrupted <-chan struct{}
	// Log, if set, is told of pulls and of what the engine cannot do. Several goroutines may call it at once.
	Log func(message string)
}

// Provider is one run's use of an engine.
type Provider struct {
	options Options
	run     run
	// names counts the things that the run has named.
	names atomic.Int64
	// life ends when the provider is closed, or its engine hangs.
	life context.Context
	end  context.CancelCauseFunc

	connection  memo[*engine]
	pulls       memo[image]
	helperImage memo[string]
	surveyed    memo[fenceSurvey]
	diskWatched memo[struct{}]
	// saidNoBuildRoute is for the one notice that builds have no route out.
	saidNoBuildRoute sync.Once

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
	p.life, p.end = context.WithCancelCause(context.Background())
	return p
}

// engine connects at its first call, and clears up after dead runs.
func (p *Provider) engine(ctx context.Context) (*engine, error) {
	return p.connection.get(ctx, "", func() (*engine, error) {
		if p.life.Err() != nil {
			return nil, context.Cause(p.life)
		}
		endpoints, err := findEndpoints(p.options.Env)
		if err != nil {
			return nil, err
		}
		e, err := connect(p.life, endpoints)
		if errors.Is(err, errHung) {
			p.giveUp(err)
		}
		if err != nil {
			return nil, err
		}
		go func() {
			if err := watchForHang(e.life, e.ping, p.options.Interrupted); err != nil {
				p.giveUp(err)
				e.end(err)
			}
		}()
		p.sweep(e)
		p.mutex.Lock()
		defer p.mutex.Unlock()
		if p.life.Err() != nil {
			e.close()
			return nil, context.Cause(p.life)
		}
		p.connected = e
		return e, nil
	})
}

// giveUp ends all work on an engine that hangs, so that no further task waits for it.
func (p *Provider) giveUp(err error) {
	p.options.Log(err.Error())
	p.end(err)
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
	g, err := p.newGroup(ctx, spec)
	if err != nil {
		return nil, err
	}
	return g, nil
}

func (p *Provider) newGroup(ctx context.Context, spec sandbox.GroupSpec) (*group, error) {
	e, err := p.engine(ctx)
	if err != nil {
		return nil, err
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.life.Err() != nil {
		return nil, context.Cause(p.life)
	}
	g := &group{provider: p, engine: e, spec: spec, volumes: map[string]*volume{}}
	g.life, g.end = context.WithCancelCause(p.life)
	p.groups[g] = true
	return g, nil
}

// liveSandboxes returns the sandboxes that have not been deleted.
func (p *Provider) liveSandboxes() []*container {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	var all []*container
	for g := range p.groups {
		g.mutex.Lock()
		all = append(all, g.containers...)
		g.mutex.Unlock()
	}
	return slices.DeleteFunc(all, func(c *container) bool { return c.life.Err() != nil })
}

// Close removes the run's containers, networks, volumes and snapshots. It does so even if ctx has ended.
func (p *Provider) Close(ctx context.Context) error {
	p.mutex.Lock()
	p.end(errClosed)
	e := p.connected
	p.connected = nil
	groups := slices.Collect(maps.Keys(p.groups))
	p.mutex.Unlock()
	if e == nil {
		return nil
	}
	defer e.close()

	// What a group fails to remove is still listed below, and is tried again.
	_ = parallel.Each(groups, parallelCalls, func(_ int, g *group) error { return g.Close(ctx) })
	ctx, cancel := e.withGrace(ctx)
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
