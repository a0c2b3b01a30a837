package trial

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/sandbox"
)

const (
	// teardownTimeout is what Gym allows for deleting a group.
	teardownTimeout = 3 * time.Minute
	// pullRestarts is how often a failed pull restarts a group.
	pullRestarts = 2
	// sandboxesAtOnce bounds the calls that one episode makes at a time.
	sandboxesAtOnce = 8
)

// play is one episode in progress.
type play struct {
	*Runner
	provider sandbox.Provider
	ep       *episode.Episode
	// folder is the task's, and root the dataset's.
	folder  *taskfs.Folder
	root    *taskfs.Folder
	clean   *cleaner
	logs    *logFolder
	outcome *Outcome
	// solves is set unless the episode is the untouched one.
	solves bool
	// extraLifetime is how much longer than an episode the sandboxes are needed.
	extraLifetime time.Duration
	// started is set once the agent could begin.
	started bool
	// lost is set if a sidecar's sandbox was gone before we deleted it.
	lost error

	// group is nil before the start, and once it is stopped.
	group sandbox.Group
	// order holds the sandboxes' definitions, each after those that it depends on.
	order []*episode.Sandbox
	boxes map[string]*box
	// workdir is where the solution runs. It is empty for the image's working directory.
	workdir string
	// downloads is what is left of the episode's allowance.
	downloads allowance
}

func (p *play) main() *box { return p.boxes[episode.Main] }

// run plays the episode from its first sandbox to its reward, and leaves nothing behind.
func (p *play) run(ctx context.Context) error {
	err := p.startAndScore(ctx)
	// A task cannot be blamed for what it did without one of its sidecars.
	solved := p.solves && p.outcome.Passed()
	if p.lost != nil && !isOutage(err) && !solved {
		p.outcome.Reward = nil
		return p.lost
	}
	return err
}

func (p *play) startAndScore(ctx context.Context) error {
	defer p.stop(ctx)
	if err := p.start(ctx); err != nil {
		return err
	}
	p.started = true
	p.outages.reset()
	return p.runSteps(ctx)
}

// start brings the episode to where the agent would begin.
func (p *play) start(ctx context.Context) error {
	p.order = dependencyOrder(p.ep)
	err := p.createAll(ctx)
	for restarts := 0; errors.Is(err, sandbox.ErrPull) && restarts < pullRestarts; restarts++ {
		p.stop(ctx)
		err = p.createAll(ctx)
	}
	if err != nil {
		return err
	}
	if p.ep.Grouped {
		if err := p.startGroup(ctx); err != nil {
			return err
		}
	}
	return p.seed(ctx)
}

func (p *play) startGroup(ctx context.Context) error {
	for _, def := range p.order {
		if err := p.prepare(ctx, p.boxes[def.Name]); err != nil {
			return err
		}
	}
	if err := p.writeNames(ctx); err != nil {
		return err
	}
	return p.withinReadyTimeout(ctx, p.launchAll)
}

// errNotReady is the cause of a context that has outlasted the time for a start.
var errNotReady = errors.New("not ready in time")

// withinReadyTimeout bounds a part of the start in which the task's own commands can keep us waiting.
func (p *play) withinReadyTimeout(ctx context.Context, part func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, p.options.ReadyTimeout, errNotReady)
	defer cancel()
	return part(ctx)
}

// notReady reports whether err came about because the time for a start ran out.
func notReady(ctx context.Context, err error) bool {
	return err != nil && errors.Is(context.Cause(ctx), errNotReady)
}

// stop keeps the services' logs, and deletes the group.
func (p *play) stop(ctx context.Context) {
	if p.group == nil {
		return
	}
	p.noteExits()
	if ctx.Err() == nil {
		p.lost = p.findLostSidecar(ctx)
		for _, def := range p.order {
			p.keepServiceLog(ctx, p.boxes[def.Name])
		}
	}
	p.closeGroup(ctx, p.group)
	for _, b := range p.boxes {
		b.stopWatching()
	}
	p.group = nil
	p.boxes = nil
}

func (p *play) closeGroup(ctx context.Context, group sandbox.Group) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), teardownTimeout)
	defer cancel()
	// The provider tries again when it is closed, and says then what is left.
	_ = group.Close(ctx)
}

// announce tells the watcher what the episode does next.
func (p *play) announce(format string, args ...any) {
	if p.options.Watcher != nil {
		p.options.Watcher.Phase(p.outcome.Name, display.Sprintf(format, args...))
	}
}

// dependencyOrder returns the sandboxes in the file's order, but with each after those that it waits for.
func dependencyOrder(ep *episode.Episode) []*episode.Sandbox {
	var order []*episode.Sandbox
	unvisited := map[string]*episode.Sandbox{}
	for _, def := range ep.Sandboxes {
		unvisited[def.Name] = def
	}
	var visit func(name string)
	visit = func(name string) {
		def, ok := unvisited[name]
		if !ok {
			return
		}
		delete(unvisited, name)
		for _, dependency := range def.DependsOn {
			visit(dependency.Service)
		}
		visit(def.RelayTo.Value)
		order = append(order, def)
	}
	for _, def := range ep.Sandboxes {
		visit(def.Name)
	}
	return order
}

// forEach does work for several sandboxes at once. It returns the error of the first in order, so that runs agree.
func forEach(defs []*episode.Sandbox, work func(i int, def *episode.Sandbox) error) error {
	errs := make([]error, len(defs))
	var workers errgroup.Group
	workers.SetLimit(sandboxesAtOnce)
	for i, def := range defs {
		workers.Go(func() error {
			errs[i] = guard.Run(func() error { return work(i, def) })
			return nil
		})
	}
	_ = workers.Wait() // the errors are in errs
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

// sleep waits for a time, or until wake is closed.
func sleep(ctx context.Context, duration time.Duration, wake <-chan struct{}) error {
	timer := time.NewTimer(duration)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// seconds words a budget as the task's files do.
func seconds(duration time.Duration) string { return fmt.Sprintf("%g s", duration.Seconds()) }
