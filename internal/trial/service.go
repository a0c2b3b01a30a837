package trial

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/sleep"
)

const (
	// launchLag is about how long Gym takes on a cluster to see that a process has started and to send its next command. A
	// local engine answers much sooner, so without this wait a task could lose a race here that it always wins on a cluster.
	launchLag = time.Second
	// taskCheckGrace is what Gym adds to the timeout of a health check in task.toml.
	taskCheckGrace = 5 * time.Second
	// processLog is a process's output in its sandbox, and processLogEnd a copy of the end of a long one.
	processLog    = "log"
	processLogEnd = "log-end"
)

//go:embed python/relay.py
var relayProgram string

// service is a sandbox with its own process, hooks and health check.
type service struct {
	*box
	// inGroup is set for a service of a Compose file. The process of any other is its image's ENTRYPOINT.
	inGroup      bool
	readyTimeout time.Duration

	// address is set in a group, and urls then holds the variables whose host is replaced by a peer's address.
	address string
	urls    []episode.Variable
	// process is nil until it is launched.
	process *process
	healthy bool
}

// process is a service's command once it is launched.
type process struct {
	command  command
	launched time.Time
	// ended is closed once result and err have their values. The error means that we lost sight of the process.
	ended  chan struct{}
	result reply
	err    error
	cancel context.CancelFunc
}

// hasEnded reports whether a process was launched, and is over.
func (p *process) hasEnded() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// onlySleeps reports whether a process has no effect, as is so of the usual command of main.
func onlySleeps(process episode.Command) bool {
	return len(process.Argv) == 0 || slices.Equal(argvOf(process), []string{"sh", "-c", "sleep infinity"})
}

// serviceLog is where an episode's logs have the output of a service's process.
func serviceLog(name string) string { return path.Join("services", name+".log") }

// errNotReady is the cause of a context that has outlasted the time for a start.
var errNotReady = errors.New("not ready in time")

// withinReadyTimeout bounds a part of the start in which the task's own commands can keep us waiting.
func withinReadyTimeout(ctx context.Context, limit time.Duration, part func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errNotReady)
	defer cancel()
	return part(ctx)
}

// notReady reports whether err came about because the time for a start ran out.
func notReady(ctx context.Context, err error) bool {
	return err != nil && errors.Is(context.Cause(ctx), errNotReady)
}

// command returns a command with the user, directory and variables of the service's process.
func (s *service) command(script string) command {
	return command{script: script, user: s.def.User, dir: s.def.Workdir.Value, env: assignments(s.urls)}
}

// launch starts the process, and watches for its end.
func (s *service) launch(ctx context.Context) error {
	if onlySleeps(s.def.Process) {
		return nil
	}
	s.log.announce("starting %s: %s", s.label(), describe(s.def.Process))
	if err := s.flush(ctx); err != nil {
		return err
	}
	c := s.command(logged(invoke(s.def.Process), s.ownFile(processLog)))
	started, err := s.start(ctx, s.translate(c))
	if err != nil {
		return s.blameUser(c.user, err)
	}
	// The watch outlives the start's time limit, and is ended when the group stops.
	watch, cancel := context.WithCancel(context.WithoutCancel(ctx))
	p := &process{command: c, launched: time.Now(), ended: make(chan struct{}), cancel: cancel}
	s.process = p
	go func() {
		defer close(p.ended)
		p.err = guard.Run(func() error {
			var err error
			p.result, err = s.wait(watch, started, p.launched)
			s.noteDownloads(p.result.text, false)
			return s.blameUser(c.user, err)
		})
	}()
	return nil
}

func (s *service) stopWatching() {
	if s.process != nil {
		s.process.cancel()
		<-s.process.ended
	}
}

// startEntrypoint launches the recorded ENTRYPOINT of a sandbox outside a group, and waits for its HEALTHCHECK.
func (s *service) startEntrypoint(ctx context.Context) error {
	return withinReadyTimeout(ctx, s.readyTimeout, func(ctx context.Context) error {
		if err := s.launch(ctx); err != nil {
			return err
		}
		if err := s.awaitHealthy(ctx); err != nil {
			return err
		}
		if err := s.awaitHeadStart(ctx); err != nil {
			return err
		}
		return s.checkEntrypoint()
	})
}

// awaitHeadStart waits until launchLag has passed since the process was launched, unless it has ended or is known to be healthy.
func (s *service) awaitHeadStart(ctx context.Context) error {
	if s.process == nil || s.healthy {
		return nil
	}
	if err := sleep.ForOrUntil(ctx, time.Until(s.process.launched.Add(launchLag)), s.process.ended); err != nil {
		return err
	}
	return s.checkLaunched()
}

// checkLaunched returns an error if the process never began, or if the provider has lost it.
func (s *service) checkLaunched() error {
	switch p := s.process; {
	case !p.hasEnded():
		return nil
	case p.err != nil:
		return p.err
	case !p.result.started():
		return s.notStarted("the command", p.command, p.result)
	}
	return nil
}

// checkEntrypoint returns a fault if the ENTRYPOINT of a sandbox outside a group has failed.
func (s *service) checkEntrypoint() error {
	if err := s.checkLaunched(); err != nil || s.inGroup || !s.process.hasEnded() || !s.process.result.failed() {
		return err
	}
	return s.exitFault("which fails the episode").withFix(`make the ENTRYPOINT succeed, and end it with exec "$@"`)
}

// checkRunning returns an error if a process that must be running for its health check has ended.
func (s *service) checkRunning() error {
	if err := s.checkEntrypoint(); err != nil || !s.inGroup || !s.process.hasEnded() {
		return err
	}
	return s.exitFault("but must stay up for its health check").
		withFix("keep the command running in the foreground, or remove the health check")
}

// exitFault blames a process that has ended.
func (s *service) exitFault(circumstance string) *fault {
	result := s.process.result
	f := s.fault(s.def.Process.Pos, "the command of %s %s, %s", s.label(), result.ending(), circumstance).quoting(result.quoted)
	f.log = serviceLog(s.def.Name)
	return f
}

// output returns the last lines that a running process has printed, even if the time for the start is over.
func (s *service) output(ctx context.Context) string {
	if s.process == nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	got, _ := s.asRoot(ctx, printTail(s.ownFile(processLog))) // the fault stands without it
	s.noteDownloads(got.text, false)
	return got.quoted
}

func (s *service) awaitCompletion(ctx context.Context, dependency episode.Dependency) error {
	s.log.announce("waiting for %s to complete", s.label())
	var ended chan struct{} // a process that only sleeps never ends
	if s.process != nil {
		ended = s.process.ended
	}
	select {
	case <-ended:
	case <-ctx.Done():
		if !notReady(ctx, ctx.Err()) {
			return ctx.Err()
		}
		return s.fault(dependency.Pos, "service %s did not complete within %s", s.label(), seconds(s.readyTimeout)).
			quoting(s.output(ctx)).
			withFix("make its command end, or wait for service_healthy or service_started")
	}
	if err := s.checkLaunched(); err != nil || !s.process.result.failed() {
		return err
	}
	return s.exitFault("but must complete successfully").withFix("make its command exit with status 0")
}

func (s *service) runHooks(ctx context.Context) error {
	for _, hook := range s.def.Hooks {
		if err := s.awaitHeadStart(ctx); err != nil {
			return err
		}
		s.log.announce("running a post_start hook of %s: %s", s.label(), describe(hook.Command))
		got, err := s.runRecorded(ctx, "post_start of "+s.label()+": "+describe(hook.Command), command{
			script: invoke(hook.Command),
			user:   orElse(hook.User, s.def.User),
			dir:    orElse(hook.Workdir, s.def.Workdir).Value,
			env:    assignments(s.urls, hook.Env),
		})
		switch {
		case notReady(ctx, err):
			return s.fault(hook.Command.Pos, "a post_start hook of %s did not end within %s", s.label(), seconds(s.readyTimeout)).
				withFix("make the hook end; what must keep running belongs in the service's command")
		case err != nil:
			return err
		case got.failed():
			return s.fault(hook.Command.Pos, "a post_start hook of %s %s", s.label(), got.ending()).quoting(got.quoted).
				withFix("make the hook succeed; it runs as soon as the service's command has started")
		}
	}
	return nil
}

// relayTo stands in for network_mode: it passes connections to the sandbox's loopback on to a peer.
func (s *service) relayTo(ctx context.Context, peer *service, python string) error {
	s.log.announce("relaying the ports of %s to %s", peer.label(), s.label())
	argv := []string{python, "-c", relayProgram, peer.address}
	for _, port := range peer.def.Ports {
		argv = append(argv, strconv.Itoa(port))
	}
	root := episode.Plain("root")
	root.Pos = s.def.RelayTo.Pos
	got, err := s.run(ctx, command{script: quote(argv...), user: root, timeout: setupTimeout, keepChildren: true})
	if err == nil && got.failed() {
		return s.fault(s.def.RelayTo.Pos, "Gym cannot relay the ports of %s to %s", peer.label(), s.label()).quoting(got.quoted).
			withFix("give the image a working Python 3, or remove network_mode and use the service's name")
	}
	return err
}

// healthCheck is a check, with the circumstances in which it runs.
type healthCheck struct {
	*episode.HealthCheck
	// subject names what is checked.
	subject string
	command command
	// ofProcess is set for the check of Compose or of an image, as opposed to one in task.toml. Its start period runs
	// from the launch of the process, and a failure counts if the attempt ends, rather than begins, after that period.
	ofProcess bool
}

// awaitHealthy waits until the sandbox's own health check, if it has one, passes. Gym asks anew each time.
func (s *service) awaitHealthy(ctx context.Context) error {
	check := s.def.HealthCheck
	if check == nil {
		return nil
	}
	c := s.command(invoke(check.Command))
	c.timeout = max(check.Timeout, 0)
	err := s.poll(ctx, healthCheck{check, s.label(), c, true})
	s.healthy = err == nil
	return err
}

// awaitTaskCheck waits for [environment.healthcheck] or a step's check, either of which may be nil.
func (s *service) awaitTaskCheck(ctx context.Context, check *episode.HealthCheck, subject string, user episode.Text, dir string) error {
	if check == nil {
		return nil
	}
	c := command{script: invoke(check.Command), user: user, dir: dir, timeout: max(check.Timeout, 0) + taskCheckGrace}
	return withinReadyTimeout(ctx, s.readyTimeout, func(ctx context.Context) error {
		return s.poll(ctx, healthCheck{check, subject, c, false})
	})
}

// poll repeats a check on Gym's schedule.
func (s *service) poll(ctx context.Context, check healthCheck) error {
	if check.ofProcess && s.healthy {
		s.log.announce("checking again that %s is healthy", check.subject)
	} else {
		s.log.announce("waiting for %s to be healthy: %s", check.subject, describe(check.Command))
	}
	began := time.Now()
	var ended chan struct{}
	var pause time.Duration
	if check.ofProcess && s.process != nil {
		began = s.process.launched
		// Gym makes its first attempt without a pause, but a cluster delays it by launchLag. An
		// earlier one could fail, and would then cost a whole interval.
		pause = time.Until(began.Add(min(check.Interval, launchLag)))
		if s.inGroup {
			ended = s.process.ended
		}
	}
	var last reply
	for failures := 0; failures < max(check.Retries, 1); {
		if check.ofProcess && failures+1 >= check.Retries {
			pause = max(pause, time.Until(began.Add(launchLag)))
		}
		err := sleep.ForOrUntil(ctx, pause, ended)
		if err == nil && check.ofProcess {
			err = s.checkRunning()
		}
		judged := time.Now()
		var got reply
		if err == nil {
			got, err = s.run(ctx, check.command)
		}
		isOverdue := check.command.timeout > 0 && time.Since(judged) > check.command.timeout+taskCheckGrace
		switch {
		case notReady(ctx, err) && isOverdue:
			// The provider should have ended the check by now, so it may be what has kept us waiting.
			return fmt.Errorf("the provider did not answer for the health check of %s", check.subject)
		case notReady(ctx, err):
			return s.unhealthy(ctx, check, last, "within "+seconds(s.readyTimeout))
		case err != nil || !got.failed():
			return err
		case check.ofProcess:
			judged = time.Now()
		}
		last = got
		pause = check.StartInterval
		if judged.Sub(began) >= check.StartPeriod {
			failures++
			pause = check.Interval
		}
	}
	if check.ofProcess {
		if err := s.checkRunning(); err != nil {
			return err
		}
	}
	return s.unhealthy(ctx, check, last, "in "+display.Count(max(check.Retries, 1), "attempt"))
}

func (s *service) unhealthy(ctx context.Context, check healthCheck, last reply, limit string) *fault {
	f := s.fault(check.Command.Pos, "%s did not become healthy %s", check.subject, limit).
		withFix("correct the check or what it checks, or give it more retries or a start period")
	if check.ofProcess && s.healthy {
		f.message += ", though it had been before"
		f.fix = "make the check pass every time; Gym runs it again for each dependant, and once all services are up"
	}
	if last.failed() {
		f.message += "; the check " + last.ending()
	}
	var lines []string
	for line := range strings.Lines(s.output(ctx)) {
		lines = append(lines, "log: "+strings.TrimSpace(line))
		f.log = serviceLog(s.def.Name)
	}
	for line := range strings.Lines(last.quoted) {
		lines = append(lines, "check: "+strings.TrimSpace(line))
	}
	return f.quoting(strings.Join(lines, "\n"))
}

// keepLog keeps the output of the process, if there is one. No verdict depends on it.
// The process may still be printing without pause, so only the two ends of a long log are downloaded.
func (s *service) keepLog(ctx context.Context) {
	if s.log.logs == nil || s.process == nil {
		return
	}
	spool, err := newSpool()
	if err != nil {
		return
	}
	defer spool.Close()

	// Each end is fetched with a margin, in which the cleaner sees the rest of a secret that the cut splits.
	end := keptEnd + int64(s.log.clean.Longest()+1)
	size, _ := s.copyStart(ctx, s.ownFile(processLog), spool, 2*end) // what came is worth keeping
	var content io.Reader = io.NewSectionReader(spool, 0, size)
	omit := middleOf(size)
	if size == 2*end {
		// If this fails there is no end to download, and the start is kept alone.
		_, _ = s.asRoot(ctx, fmt.Sprintf("tail -c %d %s >%s", end, quote(s.ownFile(processLog)), quote(s.ownFile(processLogEnd))))
		endSize, _ := s.copyStart(ctx, s.ownFile(processLogEnd), spool, end)
		content = io.MultiReader(io.NewSectionReader(spool, 0, end), io.NewSectionReader(spool, size, endSize))
		omit.note = "\n[the middle is left out]\n"
	}
	_ = s.log.keep(serviceLog(s.def.Name), content, size, omit, io.Discard)
}
