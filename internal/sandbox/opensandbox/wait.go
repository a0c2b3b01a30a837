package opensandbox

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/gym-prepare/gym/internal/sleep"
)

// retry calls try until it succeeds, the policy's retries are used up, or again says no. Retried counts the retries so far.
func retry(ctx context.Context, policy retryPolicy, again func(err error, retried int) bool, try func() error) error {
	delay := min(policy.Delay, policy.MaxDelay)
	for retried := 0; ; retried++ {
		err := try()
		if err == nil || ctx.Err() != nil || retried >= policy.Retries || !again(err, retried) {
			return err
		}
		// The random half keeps trials that failed together from asking again together.
		pause := delay/2 + rand.N(delay/2+1)
		pause = max(pause, min(answerOf(err).RetryAfter, policy.MaxDelay))
		if err := sleep.For(ctx, pause); err != nil {
			return err
		}
		delay = min(2*delay, policy.MaxDelay)
	}
}

func ifTransient(err error, _ int) bool { return transient(err) }

// withTimeout calls request with a context that ends after the timeout.
func withTimeout(ctx context.Context, timeout time.Duration, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return request(ctx)
}

// pollShare sets the pause between two polls to that share of the time waited
// so far. An end is then noticed at most an eighth late, after a number of
// polls that grows with the logarithm of the wait.
const pollShare = 8

// pollPause returns how long to pause before asking again about something that has taken so long.
func pollPause(operations operationSettings, waited time.Duration) time.Duration {
	return min(max(waited/pollShare, operations.MinPoll), operations.MaxPoll)
}
