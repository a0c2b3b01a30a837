package registry

import (
	"context"
	"errors"
	"io"
	"time"
)

// watchdog cancels a request whose server makes no progress. Its timer runs only while it is the server's turn.
type watchdog struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	timeout time.Duration
}

// newWatchdog returns a watchdog whose timer is running.
func newWatchdog(ctx context.Context, timeout time.Duration) *watchdog {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(timeout, func() { cancel(context.DeadlineExceeded) })
	return &watchdog{ctx: ctx, cancel: cancel, timer: timer, timeout: timeout}
}

func (w *watchdog) pause() { w.timer.Stop() }

// allow runs the timer afresh.
func (w *watchdog) allow(timeout time.Duration) { w.timer.Reset(timeout) }

func (w *watchdog) end() {
	w.timer.Stop()
	w.cancel(nil)
}

// explain returns a timeout in place of err if it was the watchdog that ended the request.
func (w *watchdog) explain(err error) error {
	if err != nil && errors.Is(context.Cause(w.ctx), context.DeadlineExceeded) {
		return networkFailure(context.DeadlineExceeded)
	}
	return err
}

// incomingBody is a response's body. The timer runs only during a Read, so a slow consumer is not taken for a stall.
type incomingBody struct {
	body  io.ReadCloser
	watch *watchdog
}

func (b incomingBody) Read(buffer []byte) (int, error) {
	b.watch.allow(b.watch.timeout)
	defer b.watch.pause()
	count, err := b.body.Read(buffer)
	return count, b.watch.explain(err)
}

func (b incomingBody) Close() error {
	b.watch.end()
	return b.body.Close()
}

// outgoingBody is a request's body. The timer stops during a Read, so a slow source is not blamed on the server.
type outgoingBody struct {
	io.ReadCloser
	watch *watchdog
}

func (b outgoingBody) Read(buffer []byte) (int, error) {
	b.watch.pause()
	defer b.watch.allow(commitTimeout)
	return b.ReadCloser.Read(buffer)
}
