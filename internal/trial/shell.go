package trial

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// shellLifetime is how long a cluster keeps the sandboxes of a shell, if we are killed before we delete them.
const shellLifetime = 12 * time.Hour

// Shell says where and when a person gets a shell in an episode.
type Shell struct {
	// Service is the sandbox to enter. The default is main or, after a separate verifier, that verifier's.
	Service string
	// AfterVerifier first runs the solution, if there is one, and the verifier. Otherwise the shell opens where the agent would begin.
	AfterVerifier bool
	// Attach hands a terminal to run, for as long as that takes.
	Attach func(run func(sandbox.Terminal) error) error
}

// check returns a reason if the service asked for does not exist, or is deleted before the shell would open.
func (s *Shell) check(ep *episode.Episode) *noVerdict {
	switch {
	case s.Service == "":
	case ep.Sandbox(s.Service) == nil:
		var names []string
		for _, def := range ep.Sandboxes {
			names = append(names, def.Name)
		}
		return unjudgeable(source.Pos{}, display.Sprintf("the task has no service %q", s.Service),
			display.Sprintf("give --service one of %s", strings.Join(names, ", ")))
	case s.AfterVerifier && ep.Steps[len(ep.Steps)-1].Verifier.Sandbox != nil:
		return unjudgeable(source.Pos{}, display.Sprintf("Gym deletes %q before a separate verifier starts", s.Service),
			"leave out --service or --after-verifier")
	}
	return nil
}

// Open starts the episode of a task that has no Obstacles, and opens a shell in it. It returns why it did not get that far.
func (s *Shell) Open(ctx context.Context, r *Runner, task *Task) finding.List {
	if reason := s.check(task.Episode); reason != nil {
		return finding.List{reason.finding(task.Episode)}
	}
	t := newTrial(ctx, r, task)
	defer t.close()
	who := agent{role: Person, name: string(Person)}
	if r.options.Script != nil {
		who.work = scriptAgent(t.ep, r.options.Script).work
	} else if hasSolution(t.ep) {
		who.work = solutionAgents(t.ep, 1)[0].work
	}
	// The logs of the last trial stay, as they may be why the shell is opened.
	t.openLogs(func(episode string) bool { return episode == who.name })
	p := t.newPlay(ctx, who)
	p.lifetime += shellLifetime
	_ = p.perform(ctx, func() error { return s.playUntilShell(ctx, p) }) // the outcome has the error
	if ctx.Err() != nil {
		return nil
	}
	result := &Result{Outcomes: []*Outcome{p.outcome}}
	t.addFindings(result)
	return result.Findings
}

// playUntilShell plays the episode up to the shell, and enters the right sandbox.
func (s *Shell) playUntilShell(ctx context.Context, p *play) error {
	if err := p.start(ctx); err != nil {
		return err
	}
	if s.AfterVerifier {
		if err := p.runSteps(ctx); err != nil {
			return err
		}
		verifier := p.ep.Steps[len(p.outcome.Steps)-1].Verifier
		if p.verifier != nil && s.Service == "" {
			return s.enter(ctx, p.verifier.services[0], verifier.User, verifier.Sandbox.Workdir.Value, verifier.Env)
		}
		if cmp.Or(s.Service, episode.Main) == episode.Main {
			return s.enter(ctx, p.main(), verifier.User, p.workdir, verifier.Env)
		}
	} else if err := (&turn{play: p, Step: &p.ep.Steps[0]}).enter(ctx); err != nil {
		return err
	}
	if sidecar := p.group.service(s.Service); sidecar != nil && sidecar != p.main() {
		return s.enter(ctx, sidecar, sidecar.def.User, sidecar.def.Workdir.Value, sidecar.urls)
	}
	return s.enter(ctx, p.main(), p.ep.Steps[0].AgentUser, p.workdir, nil)
}

func (s *Shell) enter(ctx context.Context, in *service, user episode.Text, dir string, env []episode.Variable) error {
	interactive, ok := in.Sandbox.(sandbox.Interactive)
	if !ok {
		return fmt.Errorf("a shell is %w", sandbox.ErrUnsupported)
	}
	user, err := in.resolveUser(ctx, user)
	if err == nil {
		err = in.flush(ctx)
	}
	if err != nil {
		return err
	}
	in.log.announce("opening a shell in %s; the sandboxes are deleted when it ends", in.label())
	const program = `"$(command -v bash || echo /bin/sh)"`
	c := sandbox.Command{Script: "exec " + program, Dir: dir, Env: assignments(env), KeepChildren: true}
	if uid, ok := episode.UID(user.Value); ok {
		c.UID = &uid
	}
	if episode.IsNamed(user.Value) && !in.rootRefused {
		// With -c, su would take the terminal away from the shell.
		c.Script = "exec su -s " + program + " " + quote(user.Value)
	}
	return s.Attach(func(terminal sandbox.Terminal) error {
		// The status is that of whatever was typed last, and says nothing about the task.
		_, err := interactive.Attach(ctx, c, terminal)
		return in.blameUser(user, err)
	})
}
