package trial

import (
	"errors"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// This file sorts the errors of an episode into three kinds: the task's faults, what can never be judged, and outages.

// fault is an error that the task is to blame for. Any other error leaves the task unchecked.
type fault struct {
	pos     source.Pos
	service string
	message string
	fix     string
	// output is the end of what the failed command printed.
	output string
	// kind is set if the fault came to light after the episode had started.
	kind Kind
}

func (f *fault) Error() string { return f.message }

func newFault(pos source.Pos, format string, args ...any) *fault {
	return &fault{pos: pos, message: display.Sprintf(format, args...)}
}

func (f *fault) withFix(format string, args ...any) *fault {
	f.fix = display.Sprintf(format, args...)
	return f
}

// quoting adds the last lines that a command printed, which must be clean already.
func (f *fault) quoting(output string) *fault {
	f.output = output
	return f
}

// quotation returns the last lines of some output as the end of an error's text.
func quotation(output string) string {
	if output == "" {
		return ""
	}
	return ": " + strings.ReplaceAll(output, "\n", " | ")
}

// unjudgeable is an error that says why no trial here can judge the task, however often it is tried.
type unjudgeable struct {
	pos     source.Pos
	message string
	fix     string
	output  string
}

func (u *unjudgeable) Error() string { return u.message }

// providerError is an error from outside, whose text is made clean since it may quote a sandbox.
type providerError struct {
	error
	text string
}

func (e *providerError) Error() string { return e.text }
func (e *providerError) Unwrap() error { return e.error }

func (p *play) cleanError(err error) error {
	if f, ok := errors.AsType[*fault](err); ok {
		return f
	}
	if err == nil {
		return nil
	}
	const maxLength = 600
	text := clip(p.clean.line(err.Error()), maxLength)
	if p.options.Offline && errors.Is(err, sandbox.ErrPull) {
		return &unjudgeable{message: text, fix: "try the task once without --offline, which leaves its images in the engine"}
	}
	return &providerError{err, text}
}

// isOutage reports whether an error is neither the task's fault nor certain to come again.
func isOutage(err error) bool { return err != nil && !isFault(err) && !isUnjudgeable(err) }

func isFault(err error) bool {
	_, ok := errors.AsType[*fault](err)
	return ok
}

func isUnjudgeable(err error) bool {
	_, ok := errors.AsType[*unjudgeable](err)
	_, crashed := errors.AsType[*guard.Crash](err)
	return ok || crashed || errors.Is(err, sandbox.ErrUnsupported)
}
