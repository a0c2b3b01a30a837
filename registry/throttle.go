package registry

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 15 * time.Second
	// maxRetries ends an outage's retries after about eight seconds. A 429 gets the whole wait.
	maxRetries = 5
	// deadAfter is how many images in a row may get no answer before the
	// rest fail at once, rather than each wait out its own timeout.
	deadAfter = 16
)

// throttle decides when an image may be read from one host.
type throttle struct {
	name    string
	wait    time.Duration
	waiting func(string)
	jobs    int
	slots   *semaphore.Weighted

	mutex sync.Mutex
	// withheld slots are kept out of use since a 429, and owed ones will be as they come back.
	withheld, owed int
	// Until resume nothing starts; pausedBy is why.
	resume     time.Time
	pausedBy   *failure
	unanswered int
}

func newThrottle(name string, options Options) *throttle {
	return &throttle{name: name, wait: options.Wait, waiting: options.Waiting, jobs: options.Jobs, slots: semaphore.NewWeighted(int64(options.Jobs))}
}

// run calls attempt until it succeeds, fails for good, or the wait is used up.
// Time spent in the queue for a slot does not count, and a sleeping image holds none.
func (t *throttle) run(ctx context.Context, attempt func() error) error {
	left, backoff := t.wait, firstBackoff
	for retries := 0; ; {
		if err := t.slots.Acquire(ctx, 1); err != nil {
			return err
		}
		delay, f := t.pause()
		if f != nil {
			t.slots.Release(1)
		} else {
			start := time.Now()
			err := attempt()
			f, _ = errors.AsType[*failure](err)
			delay = t.finish(f, backoff)
			if f == nil || !f.transient {
				return err
			}
			left, backoff = left-time.Since(start), min(2*backoff, maxBackoff)
			if !f.throttled {
				retries++
			}
		}
		if left -= delay; left < 0 || retries > maxRetries {
			t.giveUp(f)
			return f
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// pause returns how long the host is still paused and why, or a nil failure.
func (t *throttle) pause() (time.Duration, *failure) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if delay := time.Until(t.resume); delay > 0 {
		return delay, t.pausedBy
	}
	return 0, nil
}

// finish returns an attempt's slot, adjusts the limit, and says how long to wait before a retry.
func (t *throttle) finish(f *failure, backoff time.Duration) time.Duration {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if f == nil || !f.silent {
		t.unanswered = 0
	}
	delay := backoff
	switch {
	case f != nil && f.throttled:
		delay = max(f.retryAfter, backoff)
		t.slowDown(f, delay)
	case f != nil && f.transient:
		delay = max(f.retryAfter, backoff)
	case t.owed > 0:
		t.owed--
	case t.withheld > 0:
		t.withheld--
		t.slots.Release(1)
	}
	if t.owed > 0 {
		t.owed, t.withheld = t.owed-1, t.withheld+1
	} else {
		t.slots.Release(1)
	}
	return delay
}

// slowDown pauses the host, and halves its limit once for each pause.
func (t *throttle) slowDown(f *failure, delay time.Duration) {
	now := time.Now()
	if !t.resume.After(now) {
		t.owed += (t.jobs - t.withheld - t.owed) / 2
		if delay <= t.wait {
			t.waiting(fmt.Sprintf("%s is rate-limiting us; waiting %s", t.name, delay.Round(firstBackoff)))
		} else {
			t.waiting(fmt.Sprintf("%s asks us to wait %s, which is longer than allowed", t.name, delay.Round(time.Second)))
		}
	}
	if resume := now.Add(delay); resume.After(t.resume) {
		t.resume, t.pausedBy = resume, f
	}
}

func (t *throttle) giveUp(f *failure) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if !f.silent {
		return
	}
	if t.unanswered++; t.unanswered == deadAfter {
		t.resume, t.pausedBy = time.Now().Add(2*max(t.wait, maxTimeout)), f
		t.waiting(fmt.Sprintf("%s does not answer; its other images stay unchecked", t.name))
	}
}
