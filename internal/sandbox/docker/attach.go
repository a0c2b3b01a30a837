package docker

import (
	"context"
	"io"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/gym-prepare/gym/internal/sandbox"
)

// statusPoll is how often the engine is asked for the status of a command whose output has ended.
const statusPoll = 20 * time.Millisecond

// Attach runs a command on the user's terminal, which the caller has put into raw mode.
func (c *container) Attach(ctx context.Context, given sandbox.Command, terminal sandbox.Terminal) (int, error) {
	r, err := c.newRequest(given)
	if err != nil {
		return 0, err
	}
	ctx, cancel := mergeCancel(ctx, c.life)
	defer cancel()
	hasTerminal := terminal.Sizes != nil
	setUp := c.preamble + c.enterWorkdir()
	if hasTerminal {
		setUp += `export TERM="${TERM:-xterm}"` + "\n"
	}
	id, attach, err := c.exec(ctx, client.ExecCreateOptions{
		User: r.user,
		TTY:  hasTerminal,
		Cmd:  []string{"/bin/sh", "-c", setUp + r.handOver(), "sh", r.script},
		// By default Ctrl-P, a shell's key for its history, would begin to detach.
		DetachKeys: "ctrl-@,ctrl-@,ctrl-@",
	})
	if err != nil {
		return 0, err
	}
	stream, err := hijack(ctx, attach)
	if err != nil {
		return 0, err
	}
	context.AfterFunc(ctx, stream.Close)

	go func() {
		// A failure here shows as the end of the output.
		_, _ = io.Copy(stream.Conn, terminal.In)
		if !hasTerminal {
			// On a terminal, Docker would take this for the end of the output too.
			_ = stream.CloseWrite()
		}
	}()
	if hasTerminal {
		go terminal.FollowSize(ctx, func(size sandbox.WindowSize) {
			window := client.ExecResizeOptions{Height: uint(size.Rows), Width: uint(size.Columns)}
			_, _ = c.engine.client.ExecResize(ctx, id, window) // the command works with a wrong size too
		})
		_, err = io.Copy(terminal.Out, stream.Reader)
	} else {
		_, err = stdcopy.StdCopy(terminal.Out, terminal.Out, stream.Reader)
	}
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	if err != nil {
		return 0, c.engine.reword(err)
	}
	return c.awaitStatus(ctx, id)
}

func (c *container) awaitStatus(ctx context.Context, execID string) (int, error) {
	for {
		// The client cannot decode Podman's answer for an exec that has detach keys.
		var state struct {
			Running  bool
			ExitCode int
		}
		if err := c.engine.get(ctx, c.engine.versioned("/exec/"+execID+"/json"), &state); err != nil {
			return 0, c.engine.failedTo("say how a command ended", err)
		}
		if !state.Running {
			return state.ExitCode, nil
		}
		time.Sleep(statusPoll)
	}
}
