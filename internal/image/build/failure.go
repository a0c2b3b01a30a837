package build

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
)

// failure is why a build gave no image, with its remedy.
type failure struct {
	// ofTask is set if the task is at fault, and not the builder, its disk or a registry.
	ofTask bool
	reason string
	fix    string
}

func (f *failure) Error() string { return f.reason }

// Remedies that several failures share.
const (
	fixTask    = "correct what the builder reports"
	fixBuilder = "check the builder, its disk and its way to the registries, and run again"
	fixDisk    = "free some space or set TMPDIR to a larger disk, and run again"
	fixPush    = "check that the builder can reach builds.repository and is logged in to it; it does not use images.auth"
)

func taskFailure(fix, format string, args ...any) *failure {
	return &failure{ofTask: true, reason: fmt.Sprintf(format, args...), fix: fix}
}

func outageFailure(fix, format string, args ...any) *failure {
	return &failure{reason: fmt.Sprintf(format, args...), fix: fix}
}

// Needed returns the finding for an image that is not built, for the given reason.
func Needed(b *Build, reason, fix string) *finding.Finding {
	return finding.New(finding.BuildNeeded, b.Pos, "%s must be built, as %s, but %s", b.Subject(), b.Why, reason).
		For(b.Service).Fix("%s", display.Whole(fix))
}

// unavailable is Needed for what has gone wrong on our side. It may pass, and so must not change an evaluation's tasks.
func unavailable(b *Build, reason, fix string) *finding.Finding {
	return Needed(b, reason, fix).Because(finding.Outage)
}

// explain returns the finding for a build that ended with err. An error that is no *failure is one of our own files.
func (w *work) explain(err error) *finding.Finding {
	f, ok := errors.AsType[*failure](err)
	if !ok {
		f = outageFailure(fixDisk, "its files could not be made ready: %v", withoutPath(err))
	}
	reason := w.log.redact.Replace(f.reason)
	fix := f.fix
	if w.logPath != "" && len(w.log.tail) > 0 {
		fix += "; the whole log is " + w.logPath
	}
	if !f.ofTask {
		return unavailable(w.Build, reason, fix).Quoting(w.log.tail)
	}
	return finding.New(finding.BuildFailed, w.Pos, "%s could not be built: %s", w.Subject(), reason).
		For(w.Service).Fix("%s", display.Whole(fix)).Quoting(w.log.tail)
}

// withoutPath drops the name of a temporary file, which differs between equal runs.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
