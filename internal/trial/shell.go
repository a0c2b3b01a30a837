package trial

import (
	"context"
	"fmt"
	"time"

	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/sandbox"
)

// shellLifetime is how long a cluster keeps the sandboxes of a shell, if we are killed before we delete them.
const shellLifetime = 12 * time.Hour

// ShellEpisode names the episode of a shell.
const ShellEpisode = "shell"

// Attach hands a terminal to run, for as long as that takes.
type Attach func(run func(sandbox.Terminal) error) error

// Shell starts a task's episode, and opens a shell where the agent would begin.
// The result has no findings unless the episode did not get that far. It returns an error only if ctx ends.
func (r *Runner) Shell(ctx context.Context, task *Task, attach Attach) (*Result, error) {
	// The logs of the last trial stay, as they may be why the shell is opened.
	logs := r.begin(task, func(episode string) bool { return episode == ShellEpisode })
	if logs != nil {
		defer logs.Close()
	}
	p := r.newPlay(ctx, task, &Outcome{Name: ShellEpisode}, logs)
	p.extraLifetime = shellLifetime
	p.outcome.err = guard.Run(func() error {
		p.clean = newCleaner(p.ep)
		if err := checkStartable(p.ep, nil); err != nil {
			return err
		}
		return p.cleanError(p.runShell(ctx, attach))
	})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	result := &Result{}
	if failure := startFailure(p.outcome); failure != nil {
		result.Findings = append(result.Findings, failure)
	} else if p.outcome.err != nil {
		result.addUnavailable(p.ep, p.outcome.err)
	}
	if r.options.Offline && task.Downloads {
		result.excuse(p.ep)
	}
	return result, nil
}

func (p *play) runShell(ctx context.Context, attach Attach) error {
	defer p.stop(ctx)
	if err := p.start(ctx); err != nil {
		return err
	}
	if err := p.enterStep(ctx, 0); err != nil {
		return err
	}
	b := p.main()
	interactive, ok := b.Sandbox.(sandbox.Interactive)
	if !ok {
		return fmt.Errorf("a shell is %w", sandbox.ErrUnsupported)
	}
	user, err := b.named(ctx, p.ep.Steps[0].AgentUser)
	if err != nil {
		return err
	}
	p.announce("opening a shell in main; the sandboxes are deleted when it ends")
	c := sandbox.Command{Script: "exec bash", Dir: p.workdir, KeepChildren: true}
	if uid, ok := uidOf(user.Value); ok {
		c.UID = &uid
	}
	if isNamed(user.Value) && !b.rootRefused {
		// With -c, su would take the terminal away from the shell.
		c.Script = `exec su -s "$(command -v bash)" ` + quote(user.Value)
	}
	return attach(func(terminal sandbox.Terminal) error {
		// The status is that of whatever was typed last, and says nothing about the task.
		_, err := interactive.Attach(ctx, c, terminal)
		return b.blameUser(user, err)
	})
}
