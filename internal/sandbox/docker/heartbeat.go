package docker

import (
	"context"
	"errors"
	"time"

	"github.com/moby/moby/client"
)

// heartbeat notices an engine that takes connections and answers nothing, as Docker Desktop may after
// a laptop has slept. No request can have a time limit of its own, since a pull or a command may take hours.
type heartbeat struct {
	ping     func(context.Context)
	interval time.Duration
	// timeout is how long a ping may take, and shortTimeout how long once interrupted is closed.
	timeout      time.Duration
	shortTimeout time.Duration
	interrupted  <-chan struct{}
}

var errHung = errors.New("the engine has stopped answering; restart it")

func newHeartbeat(e *engine, interrupted <-chan struct{}) heartbeat {
	return heartbeat{
		// An engine that refuses the ping fails every other request at once too.
		ping:         func(ctx context.Context) { _, _ = e.client.Ping(ctx, client.PingOptions{}) },
		interval:     2 * time.Second,
		timeout:      time.Minute,
		shortTimeout: 5 * time.Second,
		interrupted:  interrupted,
	}
}

// run returns errHung, or nil when ctx ends.
func (h heartbeat) run(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(h.interval):
		}
		if !h.answers(ctx) {
			return errHung
		}
	}
}

func (h heartbeat) answers(ctx context.Context) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answered := make(chan struct{})
	go func() {
		h.ping(ctx)
		close(answered)
	}()
	deadline, interrupted := time.After(h.timeout), h.interrupted
	for {
		select {
		case <-answered:
			return true
		case <-deadline:
			return false
		case <-interrupted:
			deadline, interrupted = time.After(h.shortTimeout), nil
		}
	}
}
