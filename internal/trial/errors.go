package trial

import (
	"errors"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// This file sorts the errors of an episode into the task's faults, and the reasons for which there is no verdict.

// fault is an error that the task is to blame for. Any other error leaves the task unchecked.
type fault struct {
	rule    *finding.Rule
	pos     source.Pos
	service string
	message string
	fix     string
	// output is the end of what the failed command printed, and log the episode's file that has the rest.
	output string
	log    string
	// kind is set if the fault came to light after the episode had started.
	kind Kind
}

func (f *fault) Error() string { return f.message }

// faultIn blames the task for something in a sandbox. Without a place, it points at the sandbox.
func faultIn(def *episode.Sandbox, pos source.Pos, format string, args ...any) *fault {
	if pos.File == nil {
		pos = def.Pos
	}
	return &fault{rule: finding.TrialStart, pos: pos, service: def.Name, message: display.Sprintf(format, args...), log: setupLog}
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

// withKind sets the Kind of err if that is a fault, and returns err in any case.
func withKind(err error, kind Kind) error {
	if f, ok := errors.AsType[*fault](err); ok {
		f.kind = kind
	}
	return err
}

func isFault(err error) bool {
	_, ok := errors.AsType[*fault](err)
	return ok
}

// quotation joins the lines of some output into one, to be appended to an error's text.
func quotation(output string) string {
	if output == "" {
		return ""
	}
	return ": " + strings.ReplaceAll(output, "\n", " | ")
}

// noVerdict is an error that says why a trial cannot judge the task. Its text is clean.
type noVerdict struct {
	cause   finding.Cause
	pos     source.Pos
	message string
	fix     string
	output  string
}

func (n *noVerdict) Error() string { return n.message }

// finding leaves a task unchecked for this reason.
func (n *noVerdict) finding(ep *episode.Episode) *finding.Finding {
	pos := n.pos
	if pos.File == nil {
		pos = ep.Pos
	}
	found := finding.New(finding.TrialUnavailable, pos, "the trial gave no verdict: %s", display.Whole(n.message)).
		Quoting(lines(n.output)).
		Fix("%s", display.Whole(n.fix))
	if n.cause == finding.NotAsked {
		return found.ForWantOfTrust()
	}
	return found.Because(n.cause)
}

// unjudgeable returns the reason why no trial here can judge a task, however often it is tried.
func unjudgeable(pos source.Pos, message, fix string) *noVerdict {
	return &noVerdict{cause: finding.Unjudgeable, pos: pos, message: message, fix: fix}
}

// asNoVerdict describes an error that is not the task's fault. Its text is cleaned, since it may quote a sandbox.
func asNoVerdict(err error, clean cleaner, offline bool) *noVerdict {
	if known, ok := errors.AsType[*noVerdict](err); ok {
		return known
	}
	const maxLength = 600
	reason := &noVerdict{cause: finding.Outage, message: clip(clean.line(err.Error()), maxLength)}
	_, crashed := errors.AsType[*guard.Crash](err)
	switch {
	case crashed:
		reason.cause, reason.fix = finding.Unjudgeable, "please report this as a bug"
	case errors.Is(err, sandbox.ErrUntrusted):
		reason.cause, reason.fix = finding.NotAsked, "add --trust, if you trust the task with this machine's networks"
	case errors.Is(err, sandbox.ErrUnsupported):
		reason.cause, reason.fix = finding.Unjudgeable, "try the task where that can be had"
	case errors.Is(err, sandbox.ErrKeyRefused):
		reason.fix = "give the cluster's API key in that setting, which by default reads OPENSANDBOX_API_KEY"
	case errors.Is(err, sandbox.ErrPull) && offline:
		reason.cause, reason.fix = finding.Unjudgeable, "try the task once without --offline, which leaves its images in the engine"
	case errors.Is(err, sandbox.ErrPull):
		reason.fix = "check the image's name and your login, or try again once its registry answers"
	default:
		reason.fix = "see to the engine or the cluster, and try again; the task need not change"
	}
	return reason
}
