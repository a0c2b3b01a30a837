package prepare

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/fix"
	"github.com/gym-prepare/gym/internal/image"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// reportBuilder collects the tasks of a run. It is safe for concurrent use.
type reportBuilder struct {
	mutex  sync.Mutex
	report *Report
}

// add keeps a task. After an error the report is incomplete, so the run may as well end.
func (b *reportBuilder) add(task StoredTask) error {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.report.add(task)
	return b.report.Err()
}

// update changes the task with an id, if there is one, and works its status out again.
func (b *reportBuilder) update(id string, change func(*Task)) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	r := b.report
	index, found := r.tasks.find(id)
	if !found {
		return
	}
	task := r.TaskAt(index)
	task.Findings = slices.Clone(task.Findings)
	r.count(task.Task, -1)
	change(&task.Task)
	task.Status = statusOf(task.Findings)
	r.count(task.Task, 1)
	r.tasks.set(index, task)
}

// finishReport adds what concerns the whole run to its tasks, and compares them with the baseline.
func (j *Job) finishReport(p publisher, report *Report, findings finding.List) (*Report, error) {
	report.Findings = p.findings(findings, nil)
	j.tasks.leadToTemplate(dataset.Entry{}, report.Findings)
	report.quotes = p.quotes(findings)
	report.Pins = pinsOf(j.images.resolver.Moves())
	if j.options.Shards > 1 {
		report.Shard = &Shard{Index: j.options.Shard, Count: j.options.Shards}
	}
	baseline := j.options.Baseline
	if baseline == nil {
		return report, report.Err()
	}
	has := j.has()
	ran := func(rule *finding.Rule, task string) bool {
		return rule.RunsWith(has) && !j.shared.Policy.Ignores(rule, task)
	}
	report.Changes = comparison{dataset: j.shared.Dataset, ran: ran}.compare(baseline, report)
	return report, cmp.Or(baseline.Err(), report.Err())
}

// publisher turns the driver's results into the report's types. It copies what
// it needs out of the tasks' files, which can then be freed.
type publisher struct {
	// root is the dataset's, where the report's paths start.
	root  string
	tasks *selection
	fixer *fix.Fixer
}

func (p publisher) task(result *Result) StoredTask {
	task := Task{
		ID:      result.ID,
		Path:    result.Path,
		Mode:    string(result.Mode),
		Compose: result.Group,
		Family:  result.Family,
		Sampled: result.Sampled,
		Trial:   result.Trial,
		Images:  append([]string{}, result.Pulls...),
	}
	if result.Hash != "" {
		task.Digest = "sha256:" + result.Hash
	}
	if e := result.Episode; e != nil && !e.GroupUnknown {
		task.Resources = resourcesOf(e)
	}
	findings := result.Findings
	task.Findings = p.findings(findings, p.fixer.Repairable(result.Planned, findings))
	p.tasks.leadToTemplate(result.Entry, task.Findings)
	task.Status = statusOf(task.Findings)
	return StoredTask{Task: task, Quotes: p.quotes(findings)}
}

func resourcesOf(e *episode.Episode) *Resources {
	total := episode.ResourcesOf(e.Sandboxes...)
	return &Resources{
		Sandboxes: total.Sandboxes,
		CPUs:      total.CPUs,
		MemoryMB:  int64(total.MemoryMB),
		StorageMB: int64(total.StorageMB),
		GPUs:      int64(total.GPUs),
	}
}

func (p publisher) findings(findings finding.List, repairable map[*finding.Finding]bool) []Finding {
	published := make([]Finding, len(findings))
	for i, f := range findings {
		published[i] = Finding{
			Rule:         f.Rule.ID,
			Severity:     f.Severity,
			BaseSeverity: f.BaseSeverity,
			Owner:        string(f.Owner()),
			Service:      f.Service,
			Line:         f.Pos.Line,
			Column:       f.Pos.Column,
			Message:      p.portable(f.Message),
			Fix:          f.Remedy + f.Pos.InvisibleCause(),
			Detail:       f.Detail,
			Cause:        string(f.Cause),
			NeedsTrust:   f.NeedsTrust,
			Variables:    f.Variables,
			Depth:        f.Depth,
			Log:          f.Log,
			Repairable:   repairable[f],
		}
		if file := f.Pos.File; file != nil {
			published[i].File = p.fromRoot(file)
		}
	}
	return published
}

func (p publisher) quotes(findings finding.List) Quotes {
	var quotes Quotes
	for _, f := range findings {
		if f.Pos.File == nil {
			continue
		}
		if text := f.Pos.File.Quote(f.Pos.Line); text != "" {
			quotes = append(quotes, Quote{File: p.fromRoot(f.Pos.File), Line: f.Pos.Line, Text: text})
		}
	}
	return slices.Compact(quotes)
}

// portable takes the dataset's own place out of a text, where ${CONTEXT_DIR} put
// it. A checkout elsewhere then gives the same report.
func (p publisher) portable(text string) string {
	return strings.ReplaceAll(text, `"`+p.root+"/", `"`)
}

// fromRoot returns a file's path from the dataset's root. The operator's files are named from the working directory.
func (p publisher) fromRoot(file *source.File) string {
	if !file.Deployment {
		return file.Name
	}
	path, err := taskfs.Real(file.Name)
	if err != nil {
		return file.Name
	}
	rel, _ := filepath.Rel(p.root, path) // both are absolute
	return rel
}

func pinsOf(moves []image.Move) []Pin {
	var pins []Pin
	for _, move := range moves {
		pins = append(pins, Pin{move.Key, move.Old, move.New})
	}
	return sortPins(pins)
}

// sortPins sorts pins by their references, and drops repeats.
func sortPins(pins []Pin) []Pin {
	slices.SortStableFunc(pins, func(a, b Pin) int { return cmp.Compare(a.Reference, b.Reference) })
	return slices.Compact(pins)
}
