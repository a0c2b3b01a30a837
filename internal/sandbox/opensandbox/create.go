package opensandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"time"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/sandbox"
)

// create makes a sandbox that takes commands and has had the deployment's setup.
func (s *server) create(ctx context.Context, request sdk.CreateSandboxRequest, lifetime time.Duration) (*box, error) {
	var b *box
	var lastRetried error
	begun := time.Now()
	again := func(err error, retried int) bool {
		lastRetried = err
		return time.Since(begun) < s.settings.Create.ReadyTimeout && s.shouldRetryCreate(err, retried)
	}
	err := retry(ctx, s.settings.Create.Retry, again, func() error {
		return withTimeout(ctx, s.settings.Create.Timeout, func(ctx context.Context) (err error) {
			b, err = s.attempt(ctx, request, lifetime)
			if longest := longestLifetime(err); longest >= minLifetime {
				s.lifetimeCap.Store(int64(longest))
				b, err = s.attempt(ctx, request, lifetime)
			}
			return err
		})
	})
	switch {
	case err == nil:
	case ctx.Err() != nil && lastRetried != nil:
		return nil, s.fail(ctx.Err(), "OpenSandbox made no sandbox in time: %s", s.describe(lastRetried))
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case podTimedOut(err):
		return nil, s.fail(sandbox.ErrPull, "no node could pull the image, or none had room: %s", s.describe(err))
	case pullFailed(err):
		return nil, s.fail(sandbox.ErrPull, "the cluster could not pull the image: %s", s.describe(err))
	case outOfMemory.MatchString(serverMessage(err)):
		return nil, s.fail(sandbox.ErrOutOfMemory, "%s", s.describe(err))
	case endedByItself.MatchString(serverMessage(err)):
		return nil, s.fail(sandbox.ErrCannotStart, "%s", s.describe(err))
	default:
		return nil, s.explain(ctx, "create a sandbox", err)
	}
	if err := b.setUp(ctx); err != nil {
		b.discard()
		return nil, err
	}
	return b, nil
}

const (
	// unreadyRetries caps the retries of a sandbox that runs and does not answer, each of which takes minutes.
	unreadyRetries = 1
	// pullRetries caps those of a failed pull. Most such images do not exist, and a trial starts its group again anyway.
	pullRetries = 1
)

// shouldRetryCreate reports whether a failed attempt is worth another.
func (s *server) shouldRetryCreate(err error, retried int) bool {
	_, stopped := errors.AsType[*stoppedError](err)
	switch {
	case cannotStart(err):
		return false
	case pullFailed(err):
		return retried < pullRetries
	case errors.Is(err, errNotReady):
		if retried >= unreadyRetries {
			return false
		}
	case !transient(err) && !stopped:
		return false
	case neverSent(err) && !s.answered.Load():
		// An address at which nothing has ever answered is more likely wrong than busy, and is not worth minutes of waiting.
		return retried == 0
	}
	s.warn(s.fail(nil, "OpenSandbox has not made a sandbox yet, and is asked again: %s", s.describe(err)).Error())
	return true
}

// attempt sends one create request, and waits until its sandbox is ready. It leaves no sandbox behind if it fails.
func (s *server) attempt(ctx context.Context, request sdk.CreateSandboxRequest, lifetime time.Duration) (*box, error) {
	end := time.Now().Add(lifetime)
	if lease := s.settings.Create.Lease; lease > 0 {
		lifetime = max(min(lifetime, lease), minLifetime)
	}
	if longest := time.Duration(s.lifetimeCap.Load()); longest > 0 {
		lifetime = min(lifetime, longest)
	}
	request.Timeout = new(int(math.Ceil(lifetime.Seconds())))
	b, err := s.submit(ctx, request)
	if err != nil {
		return nil, err
	}
	s.announce.Do(func() {
		s.log(fmt.Sprintf("this run's sandboxes have the label %s=%s", s.labelKey(runLabel), s.runID()))
	})
	if s.settings.Create.Lease > 0 {
		s.inBackground(func() { b.renewUntil(end) })
	}
	if err := b.awaitReady(ctx); err != nil {
		b.discard()
		return nil, err
	}
	return b, nil
}

// submit sends a create request. The server goes on making a sandbox whose
// request is cancelled, and only the answer tells its id. So the request
// outlives ctx, and deletes a sandbox that nobody is waiting for any more.
func (s *server) submit(ctx context.Context, request sdk.CreateSandboxRequest) (*box, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	attempt := newID()
	request.Metadata = maps.Clone(request.Metadata)
	request.Metadata[s.labelKey(attemptLabel)] = attempt
	timeout := min(s.settings.Create.RequestTimeout, s.settings.Create.Timeout)
	requestCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)

	type answer struct {
		box *box
		err error
	}
	answered := make(chan answer)
	send := func() {
		defer cancel()
		var a answer
		a.err = guard.Run(func() (err error) {
			a.box, err = s.send(requestCtx, request, attempt)
			return err
		})
		select {
		case answered <- a:
		case <-ctx.Done():
			if a.box != nil {
				a.box.discard()
			}
		}
	}

	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		cancel()
		return nil, errClosed
	}
	s.pending[attempt] = cancel
	s.background.Go(send)
	s.mu.Unlock()

	select {
	case a := <-answered:
		return a.box, a.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// send makes the request of a pending attempt, and looks for its sandbox if the answer leaves that in doubt.
func (s *server) send(ctx context.Context, request sdk.CreateSandboxRequest, attempt string) (*box, error) {
	info, err := s.lifecycle.CreateSandbox(ctx, request)
	if err == nil && info.ID == "" {
		err = errors.New("the answer names no sandbox; is this an OpenSandbox server?")
	}
	status := answerOf(err).StatusCode
	refused := status >= http.StatusBadRequest && status < http.StatusInternalServerError && status != http.StatusRequestTimeout
	maybeMade := err != nil && !refused && !neverSent(err) && !errors.Is(err, errRedirected)

	s.mu.Lock()
	delete(s.pending, attempt)
	// The sandbox may appear only after the search below, so there is another when the server is closed.
	s.mayHaveStrays = s.mayHaveStrays || maybeMade
	closed := s.closed
	var b *box
	if err == nil {
		b = newBox(s, info.ID)
		s.boxes[b.id] = b
	}
	s.mu.Unlock()

	// Look for the sandbox now, unless the server has said that it is overloaded.
	if maybeMade && !closed && status != http.StatusServiceUnavailable {
		_ = withTimeout(context.WithoutCancel(ctx), s.settings.Operations.CloseTimeout, func(ctx context.Context) error {
			return s.sweep(ctx, attemptLabel, attempt)
		})
	}
	return b, err
}
