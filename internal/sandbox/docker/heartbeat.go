package docker

import (
	"context"
	"errors"
	"time"

	"github.com/gym-prepare/gym/internal/sleep"
)

// An engine may take connections and answer nothing, as Docker Desktop does after a laptop has slept.
// A pull or a command may take hours, so requests have no time limit, and the engine is pinged instead.
const (
	pingInterval = 2 * time.Second
	pingTimeout  = time.Minute
	// interruptedTimeout replaces pingTimeout once the user has ended the run.
	interruptedTimeout = 5 * time.Second
)

var errHung = errors.New("the engine has stopped answering; restart it")

// watchForHang pings until ctx ends, or until a ping takes too long, for which it returns errHung. A
// ping that fails is no hang: every other request then fails at once too, and nothing is left waiting.
func watchForHang(ctx context.Context, ping func(context.Context), interrupted <-chan struct{}) error {
	for sleep.For(ctx, pingInterval) == nil {
		if !answers(ctx, ping, interrupted) {
			return errHung
		}
	}
	return nil
}

func answers(ctx context.Context, ping func(context.Context), interrupted <-chan struct{}) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answered := make(chan struct{})
	go func() {
		ping(ctx)
		close(answered)
	}()
	deadline := time.After(pingTimeout)
	for {
		select {
		case <-answered:
			return true
		case <-deadline:
			return false
		case <-interrupted:
			deadline = time.After(interruptedTimeout)
			interrupted = nil
		}
	}
}
