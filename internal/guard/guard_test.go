package guard_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/guard"
)

func TestAnErrorPassesThrough(t *testing.T) {
	if err := guard.Run(func() error { return io.EOF }); !errors.Is(err, io.EOF) {
		t.Errorf("got %v, want EOF", err)
	}
}

func TestAPanicNeverQuotesItsValue(t *testing.T) {
	err := guard.Run(func() error { panic("the token is hunter2") })
	crash, ok := errors.AsType[*guard.Crash](err)
	if !ok || crash.Cause != "string" {
		t.Errorf("got %#v, want a crash that names only the type", err)
	}
}

func TestARuntimeErrorIsNamed(t *testing.T) {
	var empty []error
	err := guard.Run(func() error { return empty[len(t.Name())] })
	if err == nil || !strings.Contains(err.Error(), "index out of range") {
		t.Errorf("got %v, want the runtime's message", err)
	}
}
