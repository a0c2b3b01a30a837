package registry

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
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
	// quietFor keeps the many short pauses of a steady rate limit from filling the log.
	quietFor = 15 * time.Second
)

// throttle decides when an image may be read from one host.
type throttle struct {
	name    string
	wait    time.Duration
	waiting func(message string)
	jobs    int
	slots   *semaphore.Weighted
	// progress counts the useful answers. While it grows, a rate limit is worth waiting for.
	progress atomic.Int64

	mutex sync.Mutex
	// A 429 lowers the limit. withheld counts the slots that are out of use for that reason, and
	// owed those that are still in use, and will be withheld as they are released.
	withheld, owed int
	// answered counts the images read since the limit last changed.
	answered int
	// backoff is the length of a pause, and doubles while there is no progress between pauses. It is
	// kept for the host and not for an image, since each pause usually begins with another image's 429.
	backoff         time.Duration
	progressAtPause int64
	// No attempt starts before resume, and pausedBy is the failure that caused the pause.
	resume   time.Time
	pausedBy *failure
	// announced is when the user was last told of a pause.
	announced time.Time
	// unanswered counts the images in a row that got no answer at all.
	unanswered int
}

func newThrottle(name string, options Options) *throttle {
	return &throttle{
		name:    name,
		wait:    options.Wait,
		waiting: options.Waiting,
		jobs:    options.Jobs,
		slots:   semaphore.NewWeighted(int64(options.Jobs)),
	}
}

// budget is how much longer one image may go on trying.
type budget struct {
	left    time.Duration
	backoff time.Duration
	// retries counts the failures other than a 429.
	retries int
	// progress is the throttle's count when left was last full.
	progress int64
}

// run calls attempt until it succeeds, fails for good, or the wait is used up.
// Time spent in the queue for a slot does not count.
func (t *throttle) run(ctx context.Context, mayRetry bool, attempt func() error) error {
	holding := false
	defer func() {
		if holding {
			t.release()
		}
	}()
	b := &budget{left: t.wait, backoff: firstBackoff, progress: t.progress.Load()}
	for {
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
				return err // a cancelled attempt says nothing about the host
			}
			f, _ = errors.AsType[*failure](err)
			delay = t.finish(f, b.backoff)
			if f == nil || !f.transient {
				return err
			}
			if !mayRetry {
				t.giveUp(f)
				return f
			}
			b.countAttempt(f, time.Since(start))
		}
		if !t.mayWait(b, f, delay) {
			t.giveUp(f)
			return f
		}
		// An image that got no answer keeps its slot while it sleeps. At the back of
		// the queue, it would find the host dead only after every other had timed out.
		if !f.silent {
			holding = false
			t.release()
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (b *budget) countAttempt(f *failure, took time.Duration) {
	// An attempt that took longer than any timeout was transferring data, so only a part of it counts as waiting.
	b.left -= min(took, maxTimeout)
	if !f.throttled {
		b.retries++
		b.backoff = min(2*b.backoff, maxBackoff)
	}
}

// mayWait takes delay from an image's budget, and reports whether the budget covered it. The budget is meant for a host
// that serves nothing, so it is reset while a rate limit lets other requests through.
func (t *throttle) mayWait(b *budget, f *failure, delay time.Duration) bool {
	progress := t.progress.Load()
	if f.throttled && progress != b.progress {
		b.progress = progress
		b.left = t.wait
	}
	b.left -= delay
	return b.left >= 0 && b.retries <= maxRetries
}

func (t *throttle) noteProgress() { t.progress.Add(1) }

func (t *throttle) release() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.owed == 0 {
		t.slots.Release(1)
		return
	}
	t.owed--
	t.withheld++
}

// limit is how many images may be read at once now. The caller holds the mutex.
func (t *throttle) limit() int { return t.jobs - t.withheld - t.owed }

// pause returns how long the host is still paused and why, or a nil failure.
func (t *throttle) pause() (time.Duration, *failure) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	delay := time.Until(t.resume)
	if delay <= 0 {
		return 0, nil
	}
	return delay, t.pausedBy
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
		return t.slowDown(f)
	case f != nil && f.transient:
		return max(f.retryAfter, backoff)
	}
	t.noteProgress()
	// An answer during a pause is to a request from before it, and does not show that the host can take more.
	if !t.resume.After(time.Now()) {
		t.speedUp()
	}
	return 0
}

// speedUp adds one job for each full round of answers.
func (t *throttle) speedUp() {
	t.answered++
	if t.answered < t.limit() {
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

// slowDown pauses the host after a 429, and returns what is left of the pause.
func (t *throttle) slowDown(f *failure) time.Duration {
	now := time.Now()
	delay := max(f.retryAfter, firstBackoff)
	// The other requests of the same burst get a 429 too, and must not halve the limit again.
	if !t.resume.After(now) {
		t.growBackoff()
		if f.retryAfter == 0 {
			delay = t.backoff
		}
		t.halveLimit()
		t.announce(delay)
	}
	if now.Add(delay).After(t.resume) {
		t.resume = now.Add(delay)
		t.pausedBy = f
	}
	return t.resume.Sub(now)
}

func (t *throttle) growBackoff() {
	progress := t.progress.Load()
	if progress != t.progressAtPause {
		t.progressAtPause = progress
		t.backoff = 0
	}
	t.backoff = min(max(2*t.backoff, firstBackoff), maxBackoff)
}

func (t *throttle) halveLimit() {
	t.answered = 0
	t.owed += t.limit() / 2
	for t.owed > 0 && t.slots.TryAcquire(1) {
		t.owed--
		t.withheld++
	}
}

func (t *throttle) announce(delay time.Duration) {
	switch {
	case delay > t.wait:
		t.waiting(fmt.Sprintf("%s asks us to wait %s, which is longer than allowed", t.name, delay.Round(firstBackoff)))
	case time.Since(t.announced)+delay > quietFor || t.announced.IsZero():
		t.announced = time.Now()
		t.waiting(fmt.Sprintf("%s is rate-limiting us; waiting %s", t.name, delay.Round(firstBackoff)))
	}
}

// giveUp notes that an image failed for good, and pauses a host that has stopped answering.
func (t *throttle) giveUp(f *failure) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if !f.silent || t.resume.After(time.Now()) {
		return
	}
	t.unanswered++
	if t.unanswered == deadAfter {
		t.unanswered = 0
		t.resume = time.Now().Add(2 * max(t.wait, maxTimeout))
		t.pausedBy = f
		t.waiting(fmt.Sprintf("%s does not answer; its other images stay unchecked", t.name))
	}
}
