// Package finding defines what a check reports, and the catalogue of rules.
package finding

import (
	"errors"
	"fmt"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Severity says what a finding does to its task.
type Severity string

// The severities, gravest first.
const (
	Error     Severity = "error"
	Unchecked Severity = "unchecked"
	Warning   Severity = "warning"
	Note      Severity = "note"
)

// Owner says whose files must change.
type Owner string

// The owners.
const (
	Task       Owner = "task"
	Deployment Owner = "deployment"
)

// Finding is one fault, with its place and its remedy.
type Finding struct {
	Rule     *Rule
	Severity Severity
	// BaseSeverity is what Severity was before --ignore or --deny changed it, if one did.
	BaseSeverity Severity
	Service      string
	Pos          source.Pos
	Message      string
	Remedy       string
	// Detail is the end of a program's output: printable lines, with line breaks between them.
	Detail string
	// Log is the path, from the output folder, of the log that shows more. It may be empty.
	Log string
	// Depth is set if --inspect or --trial made the finding.
	Depth Depth
	// Cause says why an Unchecked finding's subject could not be checked.
	Cause Cause
	// NeedsTrust is set if all that is lacking is --env-allow or --trust.
	NeedsTrust bool
	// Variables names the process variables that a task needs to be offered.
	Variables []string
}

// Depth is how far a run looks.
type Depth string

// The depths: a task's files, the files in its images, and a real run.
const (
	DepthFiles  Depth = "files"
	DepthImages Depth = "images"
	DepthTrial  Depth = "trial"
)

// Cause is why something could not be checked. It decides what becomes of the task in an evaluation.
type Cause string

// The causes. An Unchecked finding with none leaves its task out of an evaluation.
const (
	// Outage is a registry, builder, engine or cluster that did not answer. It
	// stops an evaluation, since it may pass and must not change the set of tasks.
	Outage Cause = "outage"
	// NotAsked is what the command or its flags ruled out, such as a build under --no-build.
	NotAsked Cause = "not-asked"
	// NotSampled is a build that --sample left out. The task stays in an evaluation, and the exit status is unchanged.
	NotSampled Cause = "not-sampled"
	// Unjudgeable is what --inspect or --trial can never judge here. The task stays in an evaluation.
	Unjudgeable Cause = "unjudgeable"
)

// ForWantOfTrust marks an Unchecked finding whose task lacks only --env-allow or --trust. Its cause is
// NotAsked, but it stops an evaluation as an outage does, since a missing flag must not change the set of tasks.
func (f *Finding) ForWantOfTrust() *Finding {
	f.NeedsTrust = true
	return f.Because(NotAsked)
}

// Because sets the cause of an Unchecked finding.
func (f *Finding) Because(cause Cause) *Finding {
	f.Cause = cause
	return f
}

// Quoting sets the Detail to lines of untrusted output, in which secrets are already masked.
func (f *Finding) Quoting(lines []string) *Finding {
	printable := make([]string, len(lines))
	for i, line := range lines {
		printable[i] = display.Printable(display.Clip(line))
	}
	f.Detail = strings.Join(printable, "\n")
	return f
}

// Fix sets what the reader should write or do.
func (f *Finding) Fix(format string, args ...any) *Finding {
	f.Remedy = display.Sprintf(format, args...)
	return f
}

// WithSeverity changes the severity, for rules whose weight depends on the run.
func (f *Finding) WithSeverity(severity Severity) *Finding {
	f.Severity = severity
	return f
}

// For names the service that the finding is about.
func (f *Finding) For(service string) *Finding {
	f.Service = display.Clip(service)
	return f
}

// Owner is the rule's owner, unless the operator wrote the offending line.
func (f *Finding) Owner() Owner {
	if f.Pos.File != nil && f.Pos.File.Deployment {
		return Deployment
	}
	return f.Rule.Owner
}

// Line returns the finding as file:line: message; fix [rule].
func (f *Finding) Line() string {
	return strings.TrimPrefix(fmt.Sprintf("%s: %s; %s%s [%s]", display.Printable(f.Pos.String()), f.Message, f.Remedy, f.Pos.InvisibleCause(), f.Rule.ID), ": ")
}

// Fatal turns a finding about the whole run into the error that ends the run.
func (f *Finding) Fatal() error { return errors.New(f.Line()) }

// New returns a finding of rule at pos.
func New(rule *Rule, pos source.Pos, format string, args ...any) *Finding {
	return &Finding{Rule: rule, Severity: rule.Severity, Pos: pos, Message: display.Sprintf(format, args...)}
}
