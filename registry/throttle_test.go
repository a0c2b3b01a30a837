package registry_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gym-prepare/gym/registry"
)

// These tests run on synctest's clock, so their times are exact and cost nothing.

// arrivals notes how long after now each request comes.
func arrivals(j *journal[time.Duration], next http.HandlerFunc) http.HandlerFunc {
	start := time.Now()
	return noting(j, func(*http.Request) time.Duration { return time.Since(start) }, next)
}

func slowly(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(time.Second)
		next(w, r)
	}
}

// digestAll asks about count images at once, with one request each, and returns how many failed.
func digestAll(ctx context.Context, client *registry.Client, host string, count int) int {
	var group sync.WaitGroup
	var failed atomic.Int32
	for i := range count {
		group.Go(func() {
			if _, _, err := client.Digest(ctx, parse(fmt.Sprintf("%s/api%d:1", host, i))); err != nil {
				failed.Add(1)
			}
		})
	}
	group.Wait()
	return int(failed.Load())
}

// waves returns how many requests came at each moment, in order.
func waves(times []time.Duration) (sizes []int) {
	for i, at := range times {
		if i == 0 || at != times[i-1] {
			sizes = append(sizes, 0)
		}
		sizes[len(sizes)-1]++
	}
	return sizes
}

func TestRetriesKeepTheirSchedule(t *testing.T) {
	limited := func(retryAfter string) http.HandlerFunc { return answering(429, "", "Retry-After", retryAfter) }
	for _, test := range []struct {
		name    string
		handler http.HandlerFunc
		want    string
		kind    error
	}{
		{"Retry-After in seconds", inTurn(limited("7"), healthy), "[0s 7s]", nil},
		{"Retry-After as a date", inTurn(limited("Sat, 01 Jan 2000 00:00:42 GMT"), healthy), "[0s 42s]", nil},
		{"Retry-After that is neither", inTurn(limited("-5"), healthy), "[0s 250ms]", nil},
		{"Retry-After on a 503", inTurn(answering(503, "", "Retry-After", "7"), healthy), "[0s 7s]", nil},
		{"Retry-After adds up to the wait", limited("25"), "[0s 25s 50s]", registry.ErrUnreachable},
		{"a bare 429 gets the whole wait", answering(429, ""), "[0s 250ms 750ms 1.75s 3.75s 7.75s 15.75s 30.75s 45.75s]", registry.ErrUnreachable},
		{"an outage gets five retries", answering(502, ""), "[0s 250ms 750ms 1.75s 3.75s 7.75s]", registry.ErrUnreachable},
		{"a stall counts towards the wait", stall, "[0s 30.25s]", registry.ErrUnreachable},
		{"a verdict is final", missing, "[0s]", registry.ErrNotFound},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var times journal[time.Duration]
				_, _, err := clientInMemory(t, arrivals(&times, test.handler), registry.Options{}).Digest(t.Context(), parse("acme/api:1"))
				wantError(t, err, test.kind, "")
				if got := fmt.Sprint(times.all()); got != test.want {
					t.Errorf("asked at %s, want %s", got, test.want)
				}
			})
		})
	}
}

func TestEachHostHasItsOwnJobsAndQueueingCostsNoWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var times journal[time.Duration]
		client := clientInMemory(t, arrivals(&times, slowly(healthy)), registry.Options{Jobs: 3, Wait: noRetries})
		failed := make(chan int)
		go func() { failed <- digestAll(t.Context(), client, "a.test", 9) }()
		if total := digestAll(t.Context(), client, "b.test", 6) + <-failed; total != 0 {
			t.Errorf("%d images failed", total)
		}
		if got, want := waves(times.all()), []int{6, 6, 3}; !slices.Equal(got, want) {
			t.Errorf("requests came in waves of %v, want %v", got, want)
		}
	})
}

func TestA429HalvesTheJobsWhichThenGrowBack(t *testing.T) {
	limited := answering(429, "", "Retry-After", "10")
	for _, test := range []struct {
		name string
		// Of the images that start before the 429, some get one.
		early, limited int
	}{
		{"every job is limited", 8, 8},
		{"one job is limited while the others succeed", 8, 1},
		{"the other slots are idle", 1, 1},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var times journal[time.Duration]
				handlers := slices.Repeat([]http.HandlerFunc{slowly(limited)}, test.limited)
				handlers = append(handlers, slices.Repeat([]http.HandlerFunc{slowly(slowly(healthy))}, test.early-test.limited)...)
				client := clientInMemory(t, arrivals(&times, inTurn(append(handlers, slowly(healthy))...)), registry.Options{Jobs: 8})
				failed := make(chan int)
				go func() { failed <- digestAll(t.Context(), client, "r.test", test.early) }()
				time.Sleep(5 * time.Second)
				if total := digestAll(t.Context(), client, "r.test", 50) + <-failed; total != 0 {
					t.Errorf("%d images failed", total)
				}
				if resumed := times.all()[test.early]; resumed != 11*time.Second {
					t.Errorf("the host was asked again at %s, want the end of its pause", resumed)
				}
				if got, want := waves(times.all())[1:], []int{4, 5, 6, 7, 8, 8}; len(got) < len(want) || !slices.Equal(got[:len(want)], want) {
					t.Errorf("requests then came in waves of %v, want %v first", got, want)
				}
			})
		})
	}
}

func TestManyImagesBackOffTogetherFromABare429(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var times journal[time.Duration]
		var messages journal[string]
		client := clientInMemory(t, arrivals(&times, answering(429, "")), registry.Options{Jobs: 1, Waiting: func(message string) { messages.add(message) }})
		if failed := digestAll(t.Context(), client, "r.test", 100); failed != 100 {
			t.Errorf("%d images failed, want all", failed)
		}
		if requests, said := len(times.all()), len(messages.all()); requests != 9 || said != 5 {
			t.Errorf("sent %d requests and %d messages, want the 9 requests of a single image, and 5 messages", requests, said)
		}
	})
}

func TestAFailingRepositoryDoesNotHoldUpItsHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := clientInMemory(t, on("/down/", answering(503, ""), healthy), registry.Options{Jobs: 1})
		failed := make(chan int)
		go func() { failed <- digestAll(t.Context(), client, "r.test/down", 20) }()
		synctest.Wait()
		start := time.Now()
		if digestAll(t.Context(), client, "r.test", 1) != 0 || time.Since(start) != 0 {
			t.Error("a healthy image failed or waited during the others' retries")
		}
		if <-failed != 20 || digestAll(t.Context(), client, "r.test", 1) != 0 {
			t.Error("a host that answers was given up")
		}
	})
}

func TestASilentHostIsGivenUpAndLaterTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var messages journal[string]
		var back atomic.Bool
		client := clientInMemory(t, func(w http.ResponseWriter, r *http.Request) {
			if back.Load() {
				healthy(w, r)
			} else {
				stall(w, r)
			}
		}, registry.Options{Waiting: func(message string) { messages.add(message) }})
		for outage := 1; outage <= 2; outage++ {
			start := time.Now()
			failed := digestAll(t.Context(), client, "r.test", 200)
			if took := time.Since(start); failed != 200 || took > 3*time.Minute || len(messages.all()) != outage {
				t.Errorf("outage %d: %d images failed after %s, with the messages %q", outage, failed, took, messages.all())
			}
			time.Sleep(time.Hour)
		}
		back.Store(true)
		if failed := digestAll(t.Context(), client, "r.test", 200); failed != 0 {
			t.Errorf("%d images failed once the host was back", failed)
		}
	})
}

type failing struct{ err error }

func (f failing) RoundTrip(*http.Request) (*http.Response, error) { return nil, f.err }

func TestOnlyNetworkErrorsThatMayPassAreRetried(t *testing.T) {
	for _, test := range []struct {
		err     error
		message string
		retried bool
	}{
		{&net.DNSError{Name: "r.test", IsNotFound: true}, "r.test does not resolve", false},
		{&net.DNSError{Name: "r.test", IsTemporary: true}, "r.test does not resolve", true},
		{&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}, "refused", true},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			err := fetch(t.Context(), newClient(t, registry.Options{Transport: failing{test.err}}), "r.test/api:1")
			wantError(t, err, registry.ErrUnreachable, test.message)
			if retried := time.Since(start) > 0; retried != test.retried {
				t.Errorf("%v: retried = %t", test.err, retried)
			}
		})
	}
}

func TestCancellationEndsEveryWaitAndLeavesTheHostUsable(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{
		"for an answer or a slot": stall,
		"for Retry-After":         answering(429, "", "Retry-After", "30"),
		"for a backoff":           answering(503, ""),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := clientInMemory(t, on("/later/", healthy, handler), registry.Options{})
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				start := time.Now()
				if failed := digestAll(ctx, client, "r.test", 40); failed != 40 || time.Since(start) != time.Second {
					t.Errorf("%d images ended after %s, want all at the deadline", failed, time.Since(start))
				}
				if failed := digestAll(t.Context(), client, "r.test/later", 40); failed != 0 {
					t.Errorf("%d later images failed", failed)
				}
			})
		})
	}
}

func TestASteadyRateLimitIsWaitedOutHoweverLongTheQueue(t *testing.T) {
	for _, gap := range []time.Duration{200 * time.Millisecond, time.Second} {
		synctest.Test(t, func(t *testing.T) {
			var mutex sync.Mutex
			var served time.Time
			var messages journal[string]
			client := clientInMemory(t, func(w http.ResponseWriter, r *http.Request) {
				mutex.Lock()
				defer mutex.Unlock()
				if time.Since(served) < gap {
					answering(429, "")(w, r)
					return
				}
				served = time.Now()
				healthy(w, r)
			}, registry.Options{Wait: 3 * time.Second, Waiting: func(message string) { messages.add(message) }})
			start := time.Now()
			failed := digestAll(t.Context(), client, "r.test", 100)
			if took := time.Since(start); failed != 0 || took > 2*100*gap || len(messages.all()) > 15 {
				t.Errorf("one answer each %s: %d images failed in %s, with %d messages", gap, failed, took, len(messages.all()))
			}
		})
	}
}

func TestASpentQuotaFailsAtOnceAndSparesHeads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spent := answering(429, "", "RateLimit-Limit", "100;w=21600", "RateLimit-Remaining", "0;w=21600")
		client := clientInMemory(t, on("GET", spent, healthy), registry.Options{})
		start := time.Now()
		wantError(t, fetch(t.Context(), client, "acme/api:1"), registry.ErrUnreachable, "quota is spent")
		if failed := digestAll(t.Context(), client, "docker.io", 10); failed != 0 || time.Since(start) != 0 {
			t.Errorf("%d HEADs failed, after %s", failed, time.Since(start))
		}
	})
}
