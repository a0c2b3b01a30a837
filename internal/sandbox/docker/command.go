package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/sandbox"
)

const (
	// statusKilled is a shell's status for a command that SIGKILL has ended.
	statusKilled = 137
	// idlePatience is how long a result is held back so that the next command finds the session free.
	idlePatience = 50 * time.Millisecond
	// killPatience is how long a killed command may take to end before its whole sandbox is deleted.
	killPatience = 30 * time.Second
)

var errLost = errors.New("the sandbox has stopped")

// command is a request that a session is running.
type command struct {
	container *container
	session   *session
	request   request
	// processGroup is its id inside the container.
	processGroup int
	timedOut     atomic.Bool

	finishing sync.Once
	// done is closed once result and err are set.
	done   chan struct{}
	result sandbox.Result
	err    error
}

// Start begins a command.
func (c *container) Start(ctx context.Context, given sandbox.Command) (sandbox.Process, error) {
	r, err := c.newRequest(given)
	if err != nil {
		return nil, err
	}
	started, err := c.begin(ctx, r)
	if err != nil {
		return nil, err
	}
	return started, nil
}

// run begins a request and waits for it.
func (c *container) run(ctx context.Context, r request) (sandbox.Result, error) {
	started, err := c.begin(ctx, r)
	if err != nil {
		return sandbox.Result{}, err
	}
	return started.Wait(ctx)
}

// begin returns once the request's script is about to run.
func (c *container) begin(ctx context.Context, r request) (*command, error) {
	if c.life.Err() != nil {
		return nil, errClosed
	}
	s, err := c.takeSession(ctx, r.user)
	if err != nil {
		return nil, err
	}
	m := &command{container: c, session: s, request: r, done: make(chan struct{})}
	stop := context.AfterFunc(ctx, s.close)
	err = m.launch()
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		s.close()
		return nil, err
	}

	go func() {
		if err := guard.Run(m.follow); err != nil {
			s.close()
			m.finish(sandbox.Result{}, err)
		}
	}()
	if r.timeout > 0 {
		go m.enforceTimeout()
	}
	return m, nil
}

func (m *command) launch() error {
	if err := m.session.send(m.request.line(m.session.events.mark)); err != nil {
		return err
	}
	var said sandbox.Tail
	first, err := m.session.events.next(&said)
	switch {
	case err == nil && first.name == eventNoDir:
		return sandbox.ErrNoDir
	case err == nil && first.name == eventStarted && first.number > 1:
		m.processGroup = first.number
		return nil
	case len(said.Bytes()) > 0:
		return fmt.Errorf("the sandbox did not start a command: %.200q", said.Bytes())
	}
	return errors.New("the sandbox did not start a command")
}

// follow reads the session until the command has ended and the session is free again.
func (m *command) follow() error {
	var output sandbox.Tail
	var sink io.Writer = &output
	if m.request.output != nil {
		sink = m.request.output
	}
	last, err := m.session.events.next(sink)
	if err != nil || last.name != eventEnded {
		m.session.close()
		if err := m.explainSilence(); err != nil {
			return err
		}
		m.finish(sandbox.Result{Status: statusKilled, Output: output.Bytes()}, nil)
		return nil
	}

	// Children that live on keep the session busy. Their output is read, or they would block.
	finish := func() { m.finish(sandbox.Result{Status: last.number, Output: output.Bytes()}, nil) }
	timer := time.AfterFunc(idlePatience, finish)
	defer timer.Stop()
	after, err := m.session.events.next(io.Discard)
	if err == nil && after.name == eventIdle && !m.request.readsInput {
		m.container.releaseSession(m.request.user, m.session)
	} else {
		m.session.close()
	}
	finish()
	return nil
}

// explainSilence tells a lost sandbox from a command that has killed its own session, which is no error.
func (m *command) explainSilence() error {
	if m.request.plainShell {
		// Our own commands kill no session.
		return errLost
	}
	ctx, cancel := context.WithTimeout(m.container.life, killPatience)
	defer cancel()
	// The other sessions may have been killed with it, and their ends not have reached us yet.
	m.container.dropIdleSessions()
	if m.container.killGroup(ctx, m.processGroup) != nil {
		return errLost
	}
	return nil
}

func (m *command) finish(result sandbox.Result, err error) {
	m.finishing.Do(func() {
		result.TimedOut = m.timedOut.Load() && result.Status == statusKilled
		m.result = result
		m.err = err
		if m.container.life.Err() != nil && result.Status == statusKilled {
			m.err = errClosed
		}
		close(m.done)
	})
}

// Wait returns the command's result.
func (m *command) Wait(ctx context.Context) (sandbox.Result, error) {
	select {
	case <-m.done:
		return m.result, m.err
	case <-ctx.Done():
		return sandbox.Result{}, ctx.Err()
	}
}

func (m *command) enforceTimeout() {
	select {
	case <-m.done:
	case <-time.After(m.request.timeout):
		m.timedOut.Store(true)
		m.kill()
	}
}

// kill ends the command, which the API cannot do. If the sandbox is too broken to do it, the sandbox goes.
func (m *command) kill() {
	ctx, cancel := context.WithTimeout(m.container.life, killPatience)
	defer cancel()
	_ = m.container.killGroup(ctx, m.processGroup) // whether it has worked is seen below
	select {
	case <-m.done:
	case <-ctx.Done():
		_ = m.container.Delete(ctx) // the group's Close tries again
	}
}

func (c *container) killGroup(ctx context.Context, processGroup int) error {
	_, err := c.run(ctx, request{script: fmt.Sprintf("kill -KILL -%d", processGroup), user: c.root(), plainShell: true})
	return err
}
