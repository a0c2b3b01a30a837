package trial

import (
	"context"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
)

// probe is a health check, with the circumstances in which it runs.
type probe struct {
	*episode.HealthCheck
	// subject names what is checked.
	subject string
	command command
	// ofService is set for the check of Compose or of an image. Its start period
	// runs from the launch, and is judged after an attempt rather than before.
	ofService bool
}

// awaitHealthy waits until a sandbox's own health check, if it has one, has passed once.
func (p *play) awaitHealthy(ctx context.Context, b *box) error {
	check := b.def.HealthCheck
	if check == nil {
		return nil
	}
	if b.healthy {
		return p.checkRunning(b)
	}
	err := p.poll(ctx, b, probe{check, b.label(), b.asService(invoke(check.Command)), true})
	b.healthy = err == nil
	return err
}

// awaitTaskCheck waits for [environment.healthcheck] or a step's check, either of which may be nil.
func (p *play) awaitTaskCheck(ctx context.Context, check *episode.HealthCheck, subject string) error {
	if check == nil {
		return nil
	}
	c := p.main().asService(invoke(check.Command))
	c.dir = p.workdir
	return p.withinReadyTimeout(ctx, func(ctx context.Context) error {
		return p.poll(ctx, p.main(), probe{check, subject, c, false})
	})
}

// checkRunning returns an error if a process that must be running has ended.
func (p *play) checkRunning(b *box) error {
	if err := b.checkLaunched(); err != nil || b.service == nil || !b.service.hasEnded() {
		return err
	}
	if !p.isService(b) {
		return p.checkEntrypoint(b)
	}
	return b.exitFault("but must stay up for its health check").
		withFix("keep the command running in the foreground, or remove the health check")
}

// isService reports whether a sandbox is part of a Compose group.
func (p *play) isService(b *box) bool { return p.ep.Grouped && p.boxes[b.def.Name] == b }

// poll repeats a check on Gym's schedule.
func (p *play) poll(ctx context.Context, b *box, check probe) error {
	p.announce("waiting for %s to be healthy: %s", check.subject, describe(check.Command))
	check.command.timeout = max(check.Timeout, 0)
	began := time.Now()
	var ended chan struct{}
	var pause time.Duration
	if check.ofService && b.service != nil {
		began = b.service.launched
		// Gym's first attempt is immediate, which on a cluster is not at once. A miss would cost a whole interval.
		pause = time.Until(began.Add(min(check.Interval, p.lag)))
		if p.isService(b) {
			ended = b.service.ended
		}
	}
	var last reply
	for failures := 0; failures < max(check.Retries, 1); {
		if check.ofService && failures+1 >= check.Retries {
			pause = max(pause, time.Until(began.Add(p.lag)))
		}
		err := sleep(ctx, pause, ended)
		if err == nil && check.ofService {
			err = p.checkRunning(b)
		}
		judged := time.Now()
		var got reply
		if err == nil {
			got, err = b.run(ctx, check.command)
		}
		switch {
		case notReady(ctx, err):
			return unhealthy(ctx, b, check, last, "within "+seconds(p.options.ReadyTimeout))
		case err != nil || !got.failed():
			return err
		case check.ofService:
			judged = time.Now()
		}
		last = got
		pause = check.StartInterval
		if judged.Sub(began) >= check.StartPeriod {
			failures++
			pause = check.Interval
		}
	}
	if check.ofService {
		if err := p.checkRunning(b); err != nil {
			return err
		}
	}
	return unhealthy(ctx, b, check, last, "in "+display.Count(max(check.Retries, 1), "attempt"))
}

func unhealthy(ctx context.Context, b *box, check probe, last reply, limit string) *fault {
	f := b.fault(check.Command.Pos, "%s did not become healthy %s", check.subject, limit)
	if last.failed() {
		f.message += "; the check " + last.ending()
	}
	var lines []string
	for line := range strings.Lines(b.serviceOutput(ctx)) {
		lines = append(lines, "log: "+strings.TrimSpace(line))
	}
	for line := range strings.Lines(last.quoted) {
		lines = append(lines, "check: "+strings.TrimSpace(line))
	}
	f.output = strings.Join(lines, "\n")
	return f.withFix("correct the check or what it checks, or give it more retries or a start period")
}
