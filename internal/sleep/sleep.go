// Package sleep pauses in a way that a context can cut short.
package sleep

import (
	"context"
	"time"
)

// For waits until the duration has passed or ctx has ended, and returns ctx's error.
func For(ctx context.Context, duration time.Duration) error { return ForOrUntil(ctx, duration, nil) }

// ForOrUntil is like For, but also returns as soon as wake is closed.
func ForOrUntil(ctx context.Context, duration time.Duration, wake <-chan struct{}) error {
	select {
	case <-time.After(duration):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err()
}
