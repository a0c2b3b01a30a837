package build

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
)

// failure is why a build gave no image, with its remedy. Each task that shares the build makes its own finding of it.
type failure struct {
	// ofTask is set if the task is at fault, and not the builder, its disk or a registry.
	ofTask bool
	// cause says why the task is unchecked, if it is not at fault. It may be empty.
	cause finding.Cause
	// lacksTrust is set if the build would go ahead with --trust.
	lacksTrust bool
	reason     string
	fix        string
	// line is that of the Dockerfile's instruction at fault, or 0.
	line int
	// tail is the end of the builder's output.
	tail []string
	// log is the path of the builder's whole output, relative to the output folder.
	log string
}

func (f *failure) Error() string { return f.reason }

// Remedies that several failures share.
const (
	fixTask     = "correct what the builder reports"
	fixBuilder  = "check the builder, its disk and its way to the registries, and run again"
	fixDisk     = "free some space or set TMPDIR to a larger disk, and run again"
	fixPush     = "check that the builder can reach builds.repository and is logged in to it; it does not use images.auth"
	fixPlatform = "build on an image for the sandboxes' platform, and give FROM no other --platform"
	fixNowhere  = "write builds: {repository: HOST/PATH} in a --config file"
	fixTrust    = "if you trust this dataset, pass --trust, or list its folder under trusted-folders in settings.yaml"
)

func taskFailure(fix, format string, args ...any) *failure {
	return &failure{ofTask: true, reason: fmt.Sprintf(format, args...), fix: fix}
}

// outageFailure returns a failure that this machine caused, and not the task. Such a failure must not change which tasks
// are evaluated.
func outageFailure(fix, format string, args ...any) *failure {
	return &failure{cause: finding.Outage, reason: fmt.Sprintf(format, args...), fix: fix}
}

// untrustedFailure is for a build that lacks only --trust.
func untrustedFailure(format string, args ...any) *failure {
	return &failure{lacksTrust: true, reason: fmt.Sprintf(format, args...), fix: fixTrust}
}

func (f *failure) at(line int) *failure {
	f.line = line
	return f
}

// findingFor returns the failure as a finding of the task that planned b.
func (f *failure) findingFor(b *Build) *finding.Finding {
	var found *finding.Finding
	if f.ofTask {
		found = finding.New(finding.BuildFailed, b.Pos, "%s could not be built: %s", b.Subject(), f.reason).
			For(b.Service).Fix("%s", display.Whole(f.fix))
	} else {
		found = Needed(b, f.reason, f.fix).Because(f.cause)
	}
	if f.lacksTrust {
		found.ForWantOfTrust()
	}
	found.Log = f.log
	found.Pos = b.place(f.line)
	return found.Quoting(f.tail)
}

// Needed returns the finding for an image that is not built, for the given reason.
func Needed(b *Build, reason, fix string) *finding.Finding {
	return finding.New(finding.BuildNeeded, b.Pos, "%s must be built, as %s, but %s", b.Subject(), b.Why, reason).
		For(b.Service).Fix("%s", display.Whole(fix))
}

// withoutPath drops the name of a temporary file from an error, since the name differs between equal runs.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
