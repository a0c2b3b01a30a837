package remote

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
	// answered counts the images read since the limit last changed.
	answered int
	// backoff grows over pauses in a row, which are seldom all one image's.
	backoff time.Duration
	// Until resume nothing starts; pausedBy is why.
	resume     time.Time
	pausedBy   *failure
	unanswered int
}

func newThrottle(name string, options Options) *throttle {
	return &throttle{name: name, wait: options.Wait, waiting: options.Waiting, jobs: options.Jobs, slots: semaphore.NewWeighted(int64(options.Jobs))}
}

// run calls attempt until it succeeds, fails for good, or the wait is used up.
// Time spent in the queue for a slot does not count.
func (t *throttle) run(ctx context.Context, attempt func() error) error {
	holding := false
	defer func() {
		if holding {
			t.release()
		}
	}()
	left, backoff := t.wait, firstBackoff
	for retries := 0; ; {
		if !holding {
			if err := t.slots.Acquire(ctx, 1); err != nil {
				return err
			}
			holding = true
		}
		delay, f := t.pause()
		if f == nil {
			start := time.Now()
			err := attempt()
			if ctx.Err() != nil {
				return err // and it says nothing about the host
			}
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
		// An image that got no answer keeps its slot while it sleeps. At the back of
		// the queue, it would find the host dead only after every other had timed out.
		if holding = f.silent; !holding {
			t.release()
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (t *throttle) release() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.owed > 0 {
		t.owed, t.withheld = t.owed-1, t.withheld+1
	} else {
		t.slots.Release(1)
	}
}

// limit is how many images may be read at once now. The caller holds the mutex.
func (t *throttle) limit() int { return t.jobs - t.withheld - t.owed }

// pause returns how long the host is still paused and why, or a nil failure.
func (t *throttle) pause() (time.Duration, *failure) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if delay := time.Until(t.resume); delay > 0 {
		return delay, t.pausedBy
	}
	return 0, nil
}

// finish adjusts the limit after an attempt, and says how long to wait before a retry.
func (t *throttle) finish(f *failure, backoff time.Duration) time.Duration {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if f == nil || !f.silent {
		t.unanswered = 0
	}
	switch {
	case f != nil && f.throttled:
		return t.slowDown(f, max(f.retryAfter, backoff))
	case f != nil && f.transient:
		return max(f.retryAfter, backoff)
	case !t.resume.After(time.Now()):
		// An answer during a pause is to a request from before it, and proves nothing.
		t.speedUp()
	}
	return 0
}

// speedUp adds one job for each full round of answers.
func (t *throttle) speedUp() {
	t.backoff = 0
	if t.answered++; t.answered < t.limit() {
		return
	}
	t.answered = 0
	if t.owed > 0 {
		t.owed--
	} else if t.withheld > 0 {
		t.withheld--
		t.slots.Release(1)
	}
}

// slowDown pauses the host for at least delay, halves its limit once for each pause, and returns what is left of the pause.
func (t *throttle) slowDown(f *failure, delay time.Duration) time.Duration {
	now := time.Now()
	if !t.resume.After(now) {
		t.backoff = min(max(2*t.backoff, firstBackoff), maxBackoff)
		if f.retryAfter == 0 {
			delay = max(delay, t.backoff)
		}
		t.answered, t.owed = 0, t.owed+t.limit()/2
		for t.owed > 0 && t.slots.TryAcquire(1) {
			t.owed, t.withheld = t.owed-1, t.withheld+1
		}
		if delay <= t.wait {
			t.waiting(fmt.Sprintf("%s is rate-limiting us; waiting %s", t.name, delay.Round(firstBackoff)))
		} else {
			t.waiting(fmt.Sprintf("%s asks us to wait %s, which is longer than allowed", t.name, delay.Round(time.Second)))
		}
	}
	if resume := now.Add(delay); resume.After(t.resume) {
		t.resume, t.pausedBy = resume, f
	}
	return t.resume.Sub(now)
}

func (t *throttle) giveUp(f *failure) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if !f.silent || t.resume.After(time.Now()) {
		return
	}
	if t.unanswered++; t.unanswered == deadAfter {
		t.unanswered = 0
		t.resume, t.pausedBy = time.Now().Add(2*max(t.wait, maxTimeout)), f
		t.waiting(fmt.Sprintf("%s does not answer; its other images stay unchecked", t.name))
	}
}
