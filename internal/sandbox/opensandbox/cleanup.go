package opensandbox

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/parallel"
	"github.com/gym-prepare/gym/internal/sleep"
)

// Delete implements sandbox.Sandbox.
func (b *box) Delete(ctx context.Context) error {
	b.endLife()
	if b.deleted.Load() {
		return nil
	}
	s := b.server
	err := retry(ctx, s.settings.Operations.Retry, ifTransient, func() error { return b.deleteOnce(ctx) })
	if err != nil {
		return s.explain(ctx, "delete a sandbox", err)
	}
	b.deleted.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.boxes, b.id)
	return nil
}

func (b *box) deleteOnce(ctx context.Context) error {
	err := withTimeout(ctx, b.server.settings.Operations.CloseTimeout, func(ctx context.Context) error {
		return b.server.lifecycle.DeleteSandbox(ctx, b.id)
	})
	switch answerOf(err).StatusCode {
	case http.StatusNotFound:
		return nil
	case http.StatusInternalServerError:
		// On podman the server cannot delete a sandbox that has exited. Nothing runs in it, and asking again does not help.
		if hasStopped(b.status(ctx)) {
			return nil
		}
	}
	return err
}

// discard deletes a sandbox that no caller has been given, without waiting. If that fails, closing the server tries again.
func (b *box) discard() {
	b.endLife()
	b.server.inBackground(func() {
		_ = withTimeout(context.Background(), b.server.settings.Operations.CloseTimeout, b.Delete)
	})
}

// inBackground runs work that closing the server waits for. Once that has begun,
// it runs nothing: closing deletes every sandbox anyway.
func (s *server) inBackground(work func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	s.background.Go(func() {
		err := guard.Run(func() error {
			work()
			return nil
		})
		if err != nil {
			s.log(err.Error())
		}
	})
}

const (
	// pendingGrace is how long closing waits for unanswered creates,
	// and pendingInterval how often it looks for their sandboxes.
	pendingGrace    = 15 * time.Second
	pendingInterval = 250 * time.Millisecond
)

// close deletes all that we have made on the server.
func (s *server) close(ctx context.Context) error {
	defer s.connections.CloseIdleConnections()
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()

	unanswered := s.settlePending(ctx)
	s.mu.Lock()
	boxes := slices.Collect(maps.Values(s.boxes))
	mayHaveStrays := s.mayHaveStrays
	s.mu.Unlock()

	err := parallel.Each(boxes, cleanupJobs, func(_ int, b *box) error { return b.Delete(ctx) })
	if mayHaveStrays {
		sweepErr := withTimeout(ctx, s.settings.Operations.CloseTimeout, func(ctx context.Context) error {
			return s.sweep(ctx, ownerLabel, s.owner)
		})
		err = cmp.Or(err, s.explain(ctx, "list the sandboxes of failed requests", sweepErr))
	}
	s.awaitBackground(ctx)
	if err == nil && unanswered > 0 {
		err = fmt.Errorf("OpenSandbox has not answered %d of the requests to create a sandbox", unanswered)
	}
	if err != nil {
		return fmt.Errorf("%w; any sandbox that is left has the label %s=%s, and ends with its lifetime",
			err, s.labelKey(runLabel), s.runID())
	}
	return nil
}

// settlePending waits until each create request is answered, or its sandbox is
// found and deleted. It returns how many it had to give up on.
func (s *server) settlePending(ctx context.Context) (unanswered int) {
	ctx, cancel := context.WithTimeout(ctx, pendingGrace)
	defer cancel()
	for s.countPending() > 0 && sleep.For(ctx, pendingInterval) == nil {
		if s.countPending() > 0 {
			_ = s.sweep(ctx, ownerLabel, s.owner) // the last sweep reports a server that does not answer
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, cancel := range s.pending {
		cancel()
		s.mayHaveStrays = true
	}
	return len(s.pending)
}

func (s *server) countPending() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.pending)
}

func (s *server) awaitBackground(ctx context.Context) {
	done := make(chan struct{})
	go func() {
		s.background.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// sweep deletes the sandboxes that have one of our labels, and cancels the requests that were making them.
func (s *server) sweep(ctx context.Context, label, value string) error {
	found, err := s.list(ctx, s.labelKey(label), value)
	if err != nil {
		return err
	}
	return parallel.Each(found, cleanupJobs, func(_ int, info sdk.SandboxInfo) error {
		if err := newBox(s, info.ID).Delete(ctx); err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if cancel := s.pending[info.Metadata[s.labelKey(attemptLabel)]]; cancel != nil {
			cancel()
		}
		return nil
	})
}

const (
	pageSize = 100
	// listRetries is low, since we mostly list sandboxes after the server has failed to answer a request, and it may well be down.
	listRetries = 1
)

func (s *server) list(ctx context.Context, key, value string) ([]sdk.SandboxInfo, error) {
	policy := s.settings.Operations.Retry
	policy.Retries = min(policy.Retries, listRetries)
	options := sdk.ListOptions{Metadata: map[string]string{key: value}, PageSize: pageSize}
	var found []sdk.SandboxInfo
	for options.Page = 1; ; options.Page++ {
		var page *sdk.ListSandboxesResponse
		err := retry(ctx, policy, ifTransient, func() (err error) {
			page, err = s.lifecycle.ListSandboxes(ctx, options)
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, info := range page.Items {
			// Other people's sandboxes are at stake, so the server's filter is not taken on trust.
			if info.Metadata[key] == value {
				found = append(found, info)
			}
		}
		if !page.Pagination.HasNextPage || len(page.Items) == 0 {
			return found, nil
		}
	}
}
