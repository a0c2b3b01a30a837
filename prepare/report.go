package prepare

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/skipped"
)

// Format is the version of a Report's JSON. Within it, fields are only ever added.
const Format = 1

// Report is the outcome of a run. It holds no times, so equal input gives an equal report.
type Report struct {
	Format  int    `json:"format"`
	Dataset string `json:"dataset"`
	// Depths says what the run looked at: "files", and also "images" or "trial". A report without it went to none of them.
	Depths  []string `json:"depths,omitempty"`
	Summary Summary  `json:"summary"`
	// Findings concern the whole run.
	Findings []Finding `json:"findings"`
	// Tasks holds the selected tasks, by id.
	Tasks []Task `json:"tasks"`
	// Pins lists what Options.Refresh changed.
	Pins []Pin `json:"pins,omitempty"`
	// Changes is set if there is an Options.Baseline.
	Changes *Changes `json:"changes,omitempty"`
}

// reportBuilder collects the tasks of a run. It is safe for concurrent use.
type reportBuilder struct {
	mutex  sync.Mutex
	report *Report
}

func newReportBuilder(dataset string, depths []string) *reportBuilder {
	return &reportBuilder{report: &Report{Format: Format, Dataset: dataset, Depths: depths, Tasks: []Task{}}}
}

func (b *reportBuilder) add(task Task) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.report.Tasks = append(b.report.Tasks, task)
}

// finish returns the report, with its tasks sorted and counted.
func (b *reportBuilder) finish() *Report {
	r := b.report
	slices.SortFunc(r.Tasks, func(a, b Task) int { return strings.Compare(a.ID, b.ID) })
	r.Summary = Summary{Found: len(r.Tasks)}
	for _, task := range r.Tasks {
		switch task.Status {
		case Ready:
			r.Summary.Ready++
		case Skipped:
			r.Summary.Skipped++
		case Unchecked:
			r.Summary.Unchecked++
		}
	}
	return r
}

// EachTask yields the tasks, by id.
func (r *Report) EachTask(yield func(Task) bool) { slices.Values(r.Tasks)(yield) }

// Summary counts tasks. Found is the sum of the other three.
type Summary struct {
	Found     int `json:"found"`
	Ready     int `json:"ready"`
	Skipped   int `json:"skipped"`
	Unchecked int `json:"unchecked"`
}

// Status is the verdict on a task.
type Status string

// The verdicts.
const (
	// Ready means that the task passes every check that Gym makes before its sandboxes start.
	Ready Status = "ready"
	// Skipped means that the task has an error.
	Skipped Status = "skipped"
	// Unchecked means that it has none, but that something could not be checked.
	Unchecked Status = "unchecked"
)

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
	// Trial is nil unless the task was tried.
	Trial    *Trial    `json:"trial,omitempty"`
	Findings []Finding `json:"findings"`
}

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

// Finding is one fault, with its place and its fix. Its message and fix are each one printable line.
type Finding struct {
	Rule     string           `json:"rule"`
	Severity finding.Severity `json:"severity"`
	// Owner is "task" or "deployment": whose files must change.
	Owner   string `json:"owner"`
	Service string `json:"service,omitempty"`
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Column  int    `json:"column,omitempty"`
	Message string `json:"message"`
	Fix     string `json:"fix"`
	// Detail holds the last lines of a failed build or command, with line breaks between them.
	Detail string `json:"detail,omitempty"`
	// Cause says why something is unchecked, where that is known: "outage" for a registry, builder, engine or cluster that
	// did not answer, "not-asked" for what the options ruled out, and "unjudgeable" for what this machine can never judge.
	Cause string `json:"cause,omitempty"`
	// NeedsTrust is set if the task lacks only --env-allow or --trust. For the exit status, that counts as an outage.
	NeedsTrust bool `json:"needs_trust,omitempty"`
	// Depth is "images" or "trial" if --inspect or --trial made the finding.
	Depth finding.Depth `json:"depth,omitempty"`
	// Log is the path, from the output folder, of the log that shows more.
	Log string `json:"log,omitempty"`
	// Repairable is set if `gym dataset fix` has a repair for it.
	Repairable bool `json:"repairable,omitempty"`
	// Known is set if the baseline has it too.
	Known bool `json:"known,omitempty"`
	// Source is the offending line, if it is safe to show.
	Source string `json:"-"`
}

// Pin is a recorded reference that now stands for another image.
type Pin struct {
	Reference string `json:"reference"`
	Old       string `json:"old"`
	New       string `json:"new"`
}

// LeftOut returns the content of skipped.json: the reasons of each task that is not ready.
func (r *Report) LeftOut() skipped.Reasons {
	reasons := skipped.Reasons{}
	for _, task := range r.Tasks {
		var lines []string
		for _, f := range task.Findings {
			if f.Severity != finding.Error && f.Severity != finding.Unchecked {
				continue
			}
			where := display.Printable(f.File)
			if f.Line > 0 {
				where += fmt.Sprint(":", f.Line)
			}
			message := f.Message
			if f.Detail != "" {
				message += ": " + strings.ReplaceAll(f.Detail, "\n", " | ")
			}
			lines = append(lines, strings.TrimPrefix(fmt.Sprintf("%s: %s; %s [%s]", where, message, f.Fix, f.Rule), ": "))
		}
		if len(lines) > 0 {
			reasons[task.ID] = strings.Join(lines, "\n")
		}
	}
	return reasons
}

// Images returns the content of images.json: the distinct images of the ready tasks, sorted.
func (r *Report) Images() []string {
	images := []string{}
	for _, task := range r.Tasks {
		if task.Status == Ready {
			images = append(images, task.Images...)
		}
	}
	slices.Sort(images)
	return slices.Compact(images)
}
