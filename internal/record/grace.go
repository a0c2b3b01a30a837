package record

import (
	"context"
	"time"
)

// grace is how long finished work may still wait for a lock after an interrupt.
const grace = time.Second

// WithGrace returns a context that ends a moment after ctx, for recording what is already done.
func WithGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return later, func() {
		stop()
		cancel()
	}
}
