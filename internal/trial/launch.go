package trial

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/sandbox"
)

// launchLag is about how long Gym takes on a cluster to see that a process has
// started and to send its next command. An engine nearby answers much sooner,
// which would fail a task that is never caught out on a cluster.
const launchLag = time.Second

//go:embed python/relay.py
var relayProgram string

// service is a sandbox's own process.
type service struct {
	command  command
	launched time.Time
	// ended is closed once ending and err have their values. The error means that we lost sight of the process.
	ended  chan struct{}
	ending reply
	err    error
	cancel context.CancelFunc
}

func (s *service) hasEnded() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

// onlySleeps reports whether a process has no effect, as is so of the usual command of main.
func onlySleeps(process episode.Command) bool {
	argv := make([]string, len(process.Argv))
	for i, word := range process.Argv {
		argv[i] = word.Value
	}
	return len(argv) == 0 || slices.Equal(argv, []string{"sh", "-c", "sleep infinity"})
}

// isIdle reports whether nothing of the task runs in a sandbox while the group starts.
func isIdle(def *episode.Sandbox) bool {
	return onlySleeps(def.Process) && len(def.Hooks) == 0 && def.HealthCheck == nil && def.RelayTo.Value == ""
}

// launchAll starts the services in order, and waits until they are healthy.
func (p *play) launchAll(ctx context.Context) error {
	for _, def := range p.order {
		b := p.boxes[def.Name]
		if err := p.awaitDependencies(ctx, b); err != nil {
			return err
		}
		if err := p.startRelay(ctx, b); err != nil {
			return err
		}
		if err := p.launch(ctx, b); err != nil {
			return err
		}
		if err := p.runHooks(ctx, b); err != nil {
			return err
		}
	}
	for _, def := range p.order {
		if err := p.awaitHealthy(ctx, p.boxes[def.Name]); err != nil {
			return err
		}
	}
	return nil
}

func (p *play) awaitDependencies(ctx context.Context, b *box) error {
	for _, dependency := range b.def.DependsOn {
		other, ok := p.boxes[dependency.Service]
		if !ok {
			continue
		}
		var err error
		switch dependency.Condition {
		case episode.Healthy:
			err = p.awaitHealthy(ctx, other)
		case episode.Completed:
			err = p.awaitCompletion(ctx, other, dependency)
		case episode.Started:
			err = p.settle(ctx, other)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *play) awaitCompletion(ctx context.Context, b *box, dependency episode.Dependency) error {
	p.announce("waiting for %s to complete", b.label())
	var ended chan struct{} // a process that only sleeps never ends
	if b.service != nil {
		ended = b.service.ended
	}
	select {
	case <-ended:
	case <-ctx.Done():
		if !notReady(ctx, ctx.Err()) {
			return ctx.Err()
		}
		return b.fault(dependency.Pos, "service %s did not complete within %s", b.label(), seconds(p.options.ReadyTimeout)).
			quoting(b.serviceOutput(ctx)).
			withFix("make its command end, or wait for service_healthy or service_started")
	}
	if err := b.checkLaunched(); err != nil {
		return err
	}
	if b.service.ending.failed() {
		return b.exitFault("but must complete successfully").withFix("make its command exit with status 0")
	}
	return nil
}

// launch starts a sandbox's process, and watches for its end.
func (p *play) launch(ctx context.Context, b *box) error {
	if onlySleeps(b.def.Process) {
		return nil
	}
	p.announce("starting %s: %s", b.label(), describe(b.def.Process))
	if err := b.flush(ctx); err != nil {
		return err
	}
	c := b.asService(logged(invoke(b.def.Process), b.ownFile(serviceLog)))
	process, err := b.start(ctx, b.translate(c))
	if err != nil {
		return b.blameUser(c.user, err)
	}
	// The watch outlives the start's time limit, and is ended when the group stops.
	watch, cancel := context.WithCancel(context.WithoutCancel(ctx))
	s := &service{command: c, launched: time.Now(), ended: make(chan struct{}), cancel: cancel}
	b.service = s
	go func() {
		defer close(s.ended)
		s.err = guard.Run(func() error {
			var err error
			s.ending, err = b.wait(watch, process, s.launched)
			return b.blameUser(c.user, err)
		})
	}()
	return nil
}

// asService returns a command with the user, directory and variables of the sandbox's process.
func (b *box) asService(script string) command {
	return command{script: script, user: b.def.User, dir: b.def.Workdir.Value, env: assignments(b.urls)}
}

func (b *box) stopWatching() {
	if b.service != nil {
		b.service.cancel()
		<-b.service.ended
	}
}

// checkLaunched returns an error if the sandbox's process never began, or if the provider has lost it.
func (b *box) checkLaunched() error {
	s := b.service
	switch {
	case s == nil || !s.hasEnded():
		return nil
	case s.err != nil:
		return s.err
	case s.ending.facts[factStarted] == "":
		return b.notStarted("the command", s.command, s.ending)
	}
	return nil
}

// settle gives a process the head start that it would have on a cluster.
func (p *play) settle(ctx context.Context, b *box) error {
	if b.service == nil || b.healthy {
		return nil
	}
	if err := sleep(ctx, time.Until(b.service.launched.Add(p.lag)), b.service.ended); err != nil {
		return err
	}
	return b.checkLaunched()
}

// exitFault blames a process that has ended.
func (b *box) exitFault(circumstance string) *fault {
	return b.fault(b.def.Process.Pos, "the command of %s %s, %s", b.label(), b.service.ending.ending(), circumstance).
		quoting(b.service.ending.quoted)
}

// serviceOutput returns the last lines that a running process has printed, even if the time for the start is over.
func (b *box) serviceOutput(ctx context.Context) string {
	if b.service == nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	got, _ := b.asRoot(ctx, printTail(b.ownFile(serviceLog))) // the fault stands without it
	return got.quoted
}

func (p *play) runHooks(ctx context.Context, b *box) error {
	if len(b.def.Hooks) == 0 {
		return nil
	}
	if err := p.settle(ctx, b); err != nil {
		return err
	}
	for _, hook := range b.def.Hooks {
		p.announce("running a post_start hook of %s: %s", b.label(), describe(hook.Command))
		got, err := p.runRecorded(ctx, b, "post_start of "+b.label()+": "+describe(hook.Command), command{
			script: invoke(hook.Command),
			user:   orElse(hook.User, b.def.User),
			dir:    orElse(hook.Workdir, b.def.Workdir).Value,
			env:    assignments(b.urls, hook.Env),
		})
		if notReady(ctx, err) {
			limit := seconds(p.options.ReadyTimeout)
			return b.fault(hook.Command.Pos, "a post_start hook of %s did not end within %s", b.label(), limit).
				withFix("make the hook end; what must keep running belongs in the service's command")
		}
		if err != nil {
			return err
		}
		if got.failed() {
			return b.fault(hook.Command.Pos, "a post_start hook of %s %s", b.label(), got.ending()).quoting(got.quoted).
				withFix("make the hook succeed; it runs as soon as the service's command has started")
		}
	}
	return nil
}

// startRelay stands in for network_mode: it passes connections to the sandbox's loopback on to a peer.
func (p *play) startRelay(ctx context.Context, b *box) error {
	peer, ok := p.boxes[b.def.RelayTo.Value]
	if !ok {
		return nil
	}
	p.announce("relaying the ports of %s to %s", peer.label(), b.label())
	argv := []string{p.options.Python, "-c", relayProgram, peer.address}
	for _, port := range peer.def.Ports {
		argv = append(argv, strconv.Itoa(port))
	}
	b.require(p.options.Python)
	root := episode.Plain("root")
	root.Pos = b.def.RelayTo.Pos
	got, err := b.run(ctx, command{script: quote(argv...), user: root, timeout: choreTimeout, keepChildren: true})
	if err == nil && got.failed() {
		return b.fault(b.def.RelayTo.Pos, "Gym cannot relay the ports of %s to %s", peer.label(), b.label()).quoting(got.quoted).
			withFix("give the image a working Python 3, or remove network_mode and use the service's name")
	}
	return err
}

// noteExits records the sidecars that have failed while nothing waited for them.
func (p *play) noteExits() {
	for _, def := range p.order {
		b, ok := p.boxes[def.Name]
		if !ok || def.Name == episode.Main || b.service == nil || !b.service.hasEnded() || b.service.err != nil {
			continue
		}
		if ending := b.service.ending; ending.failed() {
			p.outcome.Exits = append(p.outcome.Exits, Exit{Service: def.Name, Status: ending.status, Output: ending.quoted})
		}
	}
}

// findLostSidecar returns an error if a launched sidecar's sandbox takes no more commands. It asks each, since
// on a cluster the watch on a process polls too seldom to have noticed.
func (p *play) findLostSidecar(ctx context.Context) error {
	return forEach(p.order, func(_ int, def *episode.Sandbox) error {
		b, ok := p.boxes[def.Name]
		if !ok || def.Name == episode.Main || b.service == nil {
			return nil
		}
		_, err := b.exec(ctx, sandbox.Command{Script: ":", Timeout: time.Minute})
		if isOutage(err) {
			return fmt.Errorf("the sandbox of %s was lost: %w", b.label(), err)
		}
		return nil
	})
}
