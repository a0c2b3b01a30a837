package docker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/moby/moby/client"

	"github.com/gym-prepare/gym/internal/parallel"
	"github.com/gym-prepare/gym/internal/sandbox"
)

// group is the containers of one episode, with a network and volumes of their own.
type group struct {
	provider *Provider
	engine   *engine
	spec     sandbox.GroupSpec
	// life ends when the group is closed.
	life context.Context
	end  context.CancelCauseFunc
	// busy counts the calls that may yet make something.
	busy    sync.WaitGroup
	closing sync.Once

	// making is held while the network or a volume is made, and guards these fields.
	making  sync.Mutex
	network string
	// volumes holds the volumes made so far, by the task's names for them.
	volumes map[string]*volume

	mutex      sync.Mutex
	containers []*container
	// helpers holds the names of our own containers.
	helpers []string
}

type volume struct {
	// name is the engine's.
	name string
	// claimed is set once a sandbox has made it root's.
	claimed atomic.Bool
}

// enter makes Close wait until leave is called. The context that it returns also ends when Close begins.
func (g *group) enter(ctx context.Context) (_ context.Context, leave func(), _ error) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.life.Err() != nil {
		return nil, nil, context.Cause(g.life)
	}
	g.busy.Add(1)
	ctx, cancel := mergeCancel(ctx, g.life)
	return ctx, func() {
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
	for _, mount := range spec.Mounts {
		made, err := g.volume(ctx, mount.Volume)
		if err != nil {
			return nil, err
		}
		c.volumes = append(c.volumes, made)
	}
	if spec.Egress == nil {
		c.network, err = g.join(ctx, c.name)
		if err != nil {
			return nil, err
		}
	}
	g.mutex.Lock()
	g.containers = append(g.containers, c)
	g.mutex.Unlock()
	err = c.start(ctx)
	if err == nil {
		err = g.provider.watchDisk(ctx)
	}
	if err != nil {
		_ = c.Delete(ctx) // the first error says more, and Close tries again
		return nil, err
	}
	return c, nil
}

// volume returns a volume of the group, and makes it at the first call.
func (g *group) volume(ctx context.Context, written string) (*volume, error) {
	g.making.Lock()
	defer g.making.Unlock()
	if !slices.Contains(g.spec.Volumes, written) {
		return nil, fmt.Errorf("the group has no volume %q", written)
	}
	if made := g.volumes[written]; made != nil {
		return made, nil
	}
	ctx, cancel := g.engine.withGrace(ctx)
	defer cancel()
	name := g.provider.newName()
	if _, err := g.engine.client.VolumeCreate(ctx, client.VolumeCreateOptions{Name: name, Labels: g.labels()}); err != nil {
		return nil, g.engine.failedTo("make a volume", err)
	}
	g.volumes[written] = &volume{name: name}
	return g.volumes[written], nil
}

// addHelper has a container of our own removed with the group.
func (g *group) addHelper(name string) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.helpers = append(g.helpers, name)
}

func (g *group) labels() map[string]string {
	labels := g.provider.run.labels()
	labels[labelTask] = g.spec.Task
	return labels
}

// Close removes the group's containers and volumes, and gives up its network. It does so even if ctx has ended.
func (g *group) Close(ctx context.Context) error {
	var err error
	g.closing.Do(func() {
		g.mutex.Lock()
		placeholder := g.spareOneHolder()
		g.end(errClosed)
		g.mutex.Unlock()
		g.busy.Wait()
		err = g.removeAll(ctx, placeholder)

		g.provider.mutex.Lock()
		defer g.provider.mutex.Unlock()
		delete(g.provider.groups, g)
	})
	return err
}

// spareOneHolder lets one sandbox's holder outlive the group, so that the network can be passed on. It returns
// the holder's name, or "". Docker's networks are not passed on: they are scarce, and a task can write to its holder's /etc/hosts.
// Nor is a build's, since we cannot tell when the engine has ended an interrupted RUN line.
func (g *group) spareOneHolder() string {
	for _, c := range g.containers {
		if h := c.network.holder; g.engine.podman && h != nil && h.outliveGroup() {
			return h.name
		}
	}
	return ""
}

// removeAll removes all that the group has made. If there is a placeholder and all else is gone, it passes the network on instead.
func (g *group) removeAll(ctx context.Context, placeholder string) error {
	ctx, cancel := g.engine.withGrace(ctx)
	defer cancel()
	var rest []object
	for _, name := range g.helpers {
		if name != placeholder {
			rest = append(rest, object{kind: kindContainer, name: name})
		}
	}
	for _, made := range g.volumes {
		rest = append(rest, object{kind: kindVolume, name: made.name})
	}
	err := parallel.Each(g.containers, parallelCalls, func(_ int, c *container) error { return c.Delete(ctx) })
	if err == nil {
		err = g.engine.removeAll(ctx, rest)
	}
	if g.network == "" {
		return err
	}
	used := pooledNetwork{name: g.network, placeholder: placeholder}
	if err == nil && placeholder != "" {
		g.engine.networks.passOn(used)
		return nil
	}
	defer g.engine.networks.forget()
	return cmp.Or(err, g.engine.removeAll(ctx, used.objects()))
}
