// Package finding defines what a check reports, and the catalogue of rules.
package finding

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gym-prepare/gym/internal/syntax"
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
	Service  string
	Pos      source.Pos
	Message  string
	Remedy   string
}

// Fix sets what the reader should write or do.
func (f *Finding) Fix(format string, args ...any) *Finding {
	f.Remedy = Sprintf(format, args...)
	return f
}

// WithSeverity changes the severity, for rules whose weight depends on the run.
func (f *Finding) WithSeverity(severity Severity) *Finding {
	f.Severity = severity
	return f
}

// For names the service that the finding is about.
func (f *Finding) For(service string) *Finding {
	f.Service = clip(service)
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
	return strings.TrimPrefix(fmt.Sprintf("%s: %s; %s%s [%s]", Printable(f.Pos.String()), f.Message, f.Remedy, f.Pos.InvisibleCause(), f.Rule.ID), ": ")
}

// Fatal returns the error with which a finding that concerns the whole run ends it.
func (f *Finding) Fatal() error { return errors.New(f.Line()) }

// New returns a finding of rule at pos.
func New(rule *Rule, pos source.Pos, format string, args ...any) *Finding {
	return &Finding{Rule: rule, Severity: rule.Severity, Pos: pos, Message: Sprintf(format, args...)}
}

// List collects findings.
type List []*Finding

// Add appends a new finding and returns it, to be given its fix.
func (l *List) Add(rule *Rule, pos source.Pos, format string, args ...any) *Finding {
	f := New(rule, pos, format, args...)
	*l = append(*l, f)
	return f
}

// AddParseError reports a document that does not parse under rule, or under InputLimit.
func (l *List) AddParseError(rule *Rule, err *syntax.Error) {
	if err.Limit {
		rule = InputLimit
	}
	l.Add(rule, err.Pos, "%s", err.Message).Fix("%s", err.Fix)
}

// AddReadError reports a file that cannot be read as text under rule, or under InputLimit.
func (l *List) AddReadError(rule *Rule, name string, err error) *Finding {
	fix := "make it a regular file that this user can read"
	switch {
	case errors.Is(err, source.ErrTooLarge):
		rule, fix = InputLimit, "move bulk data to a file of its own"
	case errors.Is(err, source.ErrNotText):
		fix = "save it as UTF-8"
	}
	return l.Add(rule, source.In(name), "%s %v", name[strings.LastIndexByte(name, '/')+1:], err).Fix("%s", fix)
}

// Has reports whether any finding has the severity.
func (l List) Has(severity Severity) bool {
	return slices.ContainsFunc(l, func(f *Finding) bool { return f.Severity == severity })
}

// Ignoring drops the warnings and notes of the given rules, and turns their
// errors into warnings if Gym would meet the fault only at episode start.
func (l List) Ignoring(rules []*Rule) List {
	if len(rules) == 0 {
		return l
	}
	var kept List
	for _, f := range l {
		switch {
		case !slices.Contains(rules, f.Rule):
			kept = append(kept, f)
		case f.Severity == Warning || f.Severity == Note:
		case f.Rule.Stage != AtPrepare:
			lowered := *f
			kept = append(kept, lowered.WithSeverity(Warning))
		default:
			kept = append(kept, f)
		}
	}
	return kept
}

// Sorted returns the findings by place, without repeats.
func (l List) Sorted() List {
	name := func(f *Finding) string {
		if f.Pos.File == nil {
			return ""
		}
		return f.Pos.File.Name
	}
	compare := func(a, b *Finding) int {
		return cmp.Or(
			strings.Compare(name(a), name(b)), a.Pos.Line-b.Pos.Line, a.Pos.Column-b.Pos.Column,
			strings.Compare(a.Rule.ID, b.Rule.ID), strings.Compare(a.Message, b.Message))
	}
	sorted := slices.Clone(l)
	slices.SortStableFunc(sorted, compare)
	return slices.CompactFunc(sorted, func(a, b *Finding) bool { return compare(a, b) == 0 })
}

// maxArgument keeps a huge value from becoming a huge message.
const maxArgument = 300

// Whole is a message argument that is never shortened.
type Whole string

// Sprintf formats one printable line from untrusted arguments.
func Sprintf(format string, args ...any) string {
	clipped := slices.Clone(args)
	for i, arg := range clipped {
		switch arg := arg.(type) {
		case string:
			clipped[i] = clip(arg)
		case fmt.Stringer:
			clipped[i] = clip(arg.String())
		}
	}
	return Printable(fmt.Sprintf(format, clipped...))
}

func clip(text string) string {
	if len(text) <= maxArgument {
		return text
	}
	return strings.ToValidUTF8(text[:maxArgument], "") + "..."
}

// Printable escapes what a terminal or a CI log would act on rather than show.
func Printable(text string) string {
	// GitHub's runner takes "##[" for a command anywhere in a line.
	text = strings.ReplaceAll(text, "##[", `##\[`)
	hidden := func(r rune) bool { return r == utf8.RuneError || !unicode.IsGraphic(r) }
	if !strings.ContainsFunc(text, hidden) {
		return text
	}
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if hidden(r) {
			quoted := strconv.Quote(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		} else {
			out.WriteRune(r)
		}
		text = text[size:]
	}
	return out.String()
}

// Count returns "1 task" or "2 tasks".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
