// Package guard turns a panic into an error, so that data which crashes us
// costs only the work that it belongs to.
package guard

import (
	"fmt"
	"runtime"
)

// Crash is a panic that was recovered.
type Crash struct {
	// Cause is safe to print. A library's panic may quote a task's text, and a
	// secret with it, so only the runtime's own messages are kept whole.
	Cause string
}

func (c *Crash) Error() string { return "this program crashed (" + c.Cause + ")" }

// Run calls work, and returns its error, or a *Crash if it panics.
func Run(work func() error) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case runtime.Error:
			err = &Crash{Cause: cause.Error()}
		default:
			err = &Crash{Cause: fmt.Sprintf("%T", cause)}
		}
	}()
	return work()
}
