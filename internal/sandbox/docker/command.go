package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gym-prepare/gym/internal/sandbox"
)

const (
	// idleWait is how long a result is held back so that the next command finds the session free.
	idleWait = 50 * time.Millisecond
	// killTimeout is how long a killed command may take to end before its whole sandbox is deleted.
	killTimeout = 30 * time.Second
)

var errLost = errors.New("the sandbox has stopped")

// command is a request that a session is running.
type command struct {
	runner  *runner
	session *session
	request request
	// processGroup is its id inside the container.
	processGroup int
	timedOut     atomic.Bool

	finishing sync.Once
	// done is closed once result and err are set.
	done   chan struct{}
	result sandbox.Result
	err    error
}

func (c *command) launch() error {
	if err := c.session.send(c.runner.enterWorkdir() + c.request.line(c.session.events.mark)); err != nil {
		return err
	}
	var said sandbox.Tail
	first, err := c.session.events.next(&said)
	switch {
	case err == nil && first.name == eventNoDir:
		return sandbox.ErrNoDir
	case err == nil && first.name == eventStarted && first.number > 1:
		c.processGroup = first.number
		return nil
	case len(said.Bytes()) > 0:
		return fmt.Errorf("the sandbox did not start a command: %.200q", said.Bytes())
	}
	return errors.New("the sandbox did not start a command")
}

// follow reads the session until the command has ended and the session is free again.
func (c *command) follow() error {
	var output sandbox.Tail
	var sink io.Writer = &output
	if c.request.output != nil {
		sink = c.request.output
	}
	last, err := c.session.events.next(sink)
	if err != nil || last.name != eventEnded {
		c.session.close()
		if err := c.explainSilence(); err != nil {
			return err
		}
		c.finish(sandbox.Result{Status: sandbox.StatusKilled, Output: output.Bytes()}, nil)
		return nil
	}

	// Children that live on keep the session busy. Their output is read, or they would block.
	finish := func() { c.finish(sandbox.Result{Status: last.number, Output: output.Bytes()}, nil) }
	timer := time.AfterFunc(idleWait, finish)
	defer timer.Stop()
	after, err := c.session.events.next(io.Discard)
	if err == nil && after.name == eventIdle && !c.request.readsInput {
		c.runner.releaseSession(c.request.user, c.session)
	} else {
		c.session.close()
	}
	finish()
	return nil
}

// explainSilence is called when a session has ended in the middle of a command. It returns errLost if
// the sandbox has stopped, and nil if the command has merely killed its own session.
func (c *command) explainSilence() error {
	if c.request.plainShell {
		// Our own commands kill no session.
		return errLost
	}
	ctx, cancel := context.WithTimeout(c.runner.life, killTimeout)
	defer cancel()
	// The other sessions may have been killed with it, and their ends not have reached us yet.
	c.runner.dropIdleSessions()
	if c.runner.killGroup(ctx, c.processGroup) != nil {
		return errLost
	}
	return nil
}

func (c *command) finish(result sandbox.Result, err error) {
	c.finishing.Do(func() {
		result.TimedOut = c.timedOut.Load() && result.Status == sandbox.StatusKilled
		c.result = result
		c.err = err
		if c.runner.life.Err() != nil && (err != nil || result.Status == sandbox.StatusKilled) {
			c.err = context.Cause(c.runner.life)
		}
		close(c.done)
	})
}

// Wait returns the command's result.
func (c *command) Wait(ctx context.Context) (sandbox.Result, error) {
	select {
	case <-c.done:
		return c.result, c.err
	case <-ctx.Done():
		return sandbox.Result{}, ctx.Err()
	}
}

func (c *command) enforceTimeout() {
	select {
	case <-c.done:
	case <-time.After(c.request.timeout):
		c.timedOut.Store(true)
		c.kill()
	}
}

// kill ends the command from inside the sandbox, since the engine's API cannot. If that fails, the whole sandbox is deleted.
func (c *command) kill() {
	ctx, cancel := context.WithTimeout(c.runner.life, killTimeout)
	defer cancel()
	_ = c.runner.killGroup(ctx, c.processGroup) // whether it has worked is seen below
	select {
	case <-c.done:
	case <-ctx.Done():
		c.runner.abandon(ctx)
	}
}
