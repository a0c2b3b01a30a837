package prepare

import (
	"encoding/json"
	"slices"
	"strings"
	"unicode"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/skipped"
)

// Status is the verdict on a task.
type Status string

// The verdicts.
const (
	// Ready means that the task passes every check that Gym makes before its sandboxes start.
	Ready Status = "ready"
	// Skipped means that the task has an error.
	Skipped Status = "skipped"
	// Unchecked means that the task has no error, but that something could not be checked.
	Unchecked Status = "unchecked"
)

// Statuses lists the verdicts.
func Statuses() []Status { return []Status{Ready, Skipped, Unchecked} }

// Task is the outcome for one task.
type Task struct {
	ID     string `json:"id"`
	Path   string `json:"path"`
	Status Status `json:"status"`
	// Digest is sha256: and the content hash, or empty if the task cannot be hashed.
	Digest string `json:"digest"`
	// Mode is prebuilt, pull, overlay, build or none.
	Mode string `json:"mode"`
	// Compose is set if the task is a group of services.
	Compose bool `json:"compose"`
	// Images are those that the task's episodes start, pinned where Gym pins them.
	Images []string `json:"images"`
	// Resources is nil if the task is too broken to say.
	Resources *Resources `json:"resources,omitempty"`
	// Family names the tasks that were made from one template. It is set in a run with --sample.
	Family string `json:"family,omitempty"`
	// Sampled is set if the task is in its family's sample.
	Sampled bool `json:"sampled,omitempty"`
	// Verdicts is set in a run with --verdicts.
	Verdicts Coverage `json:"verdicts,omitempty"`
	// Trial is nil unless the task was tried.
	Trial    *Trial    `json:"trial,omitempty"`
	Findings []Finding `json:"findings"`
}

// Reasons returns why an evaluation may have to leave the task out. A build that --sample left out is no reason.
func (t Task) Reasons() (reasons []skipped.Reason) {
	for _, f := range t.Findings {
		if f.Severity == finding.Error || f.Severity == finding.Unchecked && f.Cause != string(finding.NotSampled) {
			place := f.Place()
			reasons = append(reasons, skipped.Reason{
				File: place.File, Line: place.Line, Message: f.Message, Detail: f.Detail, Fix: f.Fix, Rule: f.Rule,
			})
		}
	}
	return reasons
}

// ListedID returns an id as a line of a list. Nearly always that is the id itself, but one that a terminal
// or a CI runner would act on is escaped. A list selects a task by either spelling.
func ListedID(id string) string { return Inert(display.Printable(id)) }

// Inert changes a line so that no CI runner takes it for a command. Runners obey a line that starts with "::" after any
// blanks.
func Inert(line string) string {
	text := strings.TrimLeftFunc(line, unicode.IsSpace)
	if !strings.HasPrefix(text, "::") {
		return line
	}
	return strings.TrimSuffix(line, text) + "./" + text
}

// Coverage says whether the reports given with --verdicts have a usable result for a task.
type Coverage string

// A task is not covered if the reports lack it, or if it or its images have changed since.
const (
	Covered    Coverage = "covered"
	NotCovered Coverage = "not-covered"
)

// Resources is what a task's group takes of a cluster, with Gym's defaults for the sandboxes that ask for no size.
type Resources struct {
	Sandboxes int     `json:"sandboxes"`
	CPUs      float64 `json:"cpus"`
	MemoryMB  int64   `json:"memory_mb"`
	StorageMB int64   `json:"storage_mb"`
	GPUs      int64   `json:"gpus"`
}

// Trial holds the rewards of a task's trial. Each is nil where there was none.
type Trial struct {
	// Reward is that of the reference solution, and Untouched that of doing nothing.
	Reward    *float64 `json:"reward"`
	Untouched *float64 `json:"untouched"`
}

// GobEncode uses JSON, since gob would lose the difference between a reward of 0 and none.
func (t *Trial) GobEncode() ([]byte, error) { return json.Marshal(t) }

// GobDecode reverses GobEncode.
func (t *Trial) GobDecode(encoded []byte) error { return json.Unmarshal(encoded, t) }

// Finding is one fault, with its place and its fix. Its message and fix are each one printable line.
type Finding struct {
	Rule     string           `json:"rule"`
	Severity finding.Severity `json:"severity"`
	// BaseSeverity is what Severity would be without --ignore and --deny, if that differs.
	BaseSeverity finding.Severity `json:"base_severity,omitempty"`
	// Owner is "task" or "deployment": whose files must change.
	Owner   string `json:"owner"`
	Service string `json:"service,omitempty"`
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Column  int    `json:"column,omitempty"`
	// Template is the place that File was rendered from, if it was. Its path starts at the template's folder.
	Template *Place `json:"template,omitempty"`
	Message  string `json:"message"`
	Fix      string `json:"fix"`
	// Detail holds the last lines of a failed build or command, with line breaks between them.
	Detail string `json:"detail,omitempty"`
	// Cause says why something is unchecked, where that is known: "outage" for a registry, builder, engine or cluster that
	// did not answer, "not-asked" for what the options ruled out, "not-sampled" for a build that --sample left out,
	// and "unjudgeable" for what this machine can never judge.
	Cause string `json:"cause,omitempty"`
	// NeedsTrust is set if the task lacks only --env-allow or --trust. For the exit status, that counts as an outage.
	NeedsTrust bool `json:"needs_trust,omitempty"`
	// Variables names the process variables that the task needs to be offered.
	Variables []string `json:"variables,omitempty"`
	// Depth is "images" or "trial" if --inspect or --trial made the finding.
	Depth finding.Depth `json:"depth,omitempty"`
	// Log is the path, from the output folder, of the log that shows more.
	Log string `json:"log,omitempty"`
	// Repairable is set if `gym dataset fix` has a repair for it.
	Repairable bool `json:"repairable,omitempty"`
	// Known is set if the baseline has it too.
	Known bool `json:"known,omitempty"`
}

// Place is a position in a file. Zero stands for no line or no column.
type Place struct {
	File   string `json:"file"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
}

// Place returns where the reader should go to mend the fault.
func (f Finding) Place() Place {
	if f.Template != nil {
		return *f.Template
	}
	return Place{File: f.File, Line: f.Line, Column: f.Column}
}

// memorySize is about the bytes of memory that a finding takes.
func (f Finding) memorySize() int {
	return 300 + len(f.File) + len(f.Message) + len(f.Fix) + len(f.Detail)
}

func statusOf(findings []Finding) Status {
	has := func(severity finding.Severity) bool {
		return slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == severity })
	}
	switch {
	case has(finding.Error):
		return Skipped
	case has(finding.Unchecked):
		return Unchecked
	}
	return Ready
}

// StoredTask is a task with what it takes to show it, and what report.json leaves out.
type StoredTask struct {
	Task
	Quotes Quotes
	// Saved is the path of the report that it was read from, if it was. The paths of its logs start beside that.
	Saved string
}

func (t StoredTask) memorySize() int {
	total := 400 + 100*len(t.Images) + 200*len(t.Quotes)
	for _, f := range t.Findings {
		total += f.memorySize()
	}
	return total
}

// Quotes holds the offending lines that are safe to show.
type Quotes []Quote

// Quote is a line of a file.
type Quote struct {
	File string
	Line int
	Text string
}

// Of returns the line that a finding points at, or "".
func (q Quotes) Of(f Finding) string {
	for _, quote := range q {
		if quote.Line == f.Line && quote.File == f.File {
			return quote.Text
		}
	}
	return ""
}
