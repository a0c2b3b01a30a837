package docker

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestWatchForHang(t *testing.T) {
	const run = time.Hour
	for name, test := range map[string]struct {
		ping        time.Duration
		interruptAt time.Duration
		want        error
		within      time.Duration
	}{
		"a slow engine":                {ping: 50 * time.Second, interruptAt: 2 * run, within: run},
		"a hung engine":                {ping: run, interruptAt: 2 * run, want: errHung, within: 2 * time.Minute},
		"an interrupt":                 {ping: time.Second, within: run},
		"an interrupt of a hung one":   {ping: run, interruptAt: 10 * time.Second, want: errHung, within: 15 * time.Second},
		"a hang that follows a Ctrl-C": {ping: run, want: errHung, within: 10 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), run)
			defer cancel()
			interrupt, stop := context.WithTimeout(t.Context(), test.interruptAt)
			defer stop()
			ping := func(ctx context.Context) {
				select {
				case <-ctx.Done():
				case <-time.After(test.ping):
				}
			}
			start := time.Now()
			if err := watchForHang(ctx, ping, interrupt.Done()); !errors.Is(err, test.want) || time.Since(start) > test.within {
				t.Errorf("%s: got %v after %s", name, err, time.Since(start))
			}
		})
	}
}
