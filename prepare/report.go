package prepare

import (
	"cmp"
	"maps"
	"slices"
)

// Format is the version of a Report's JSON. Within it, fields are only ever added.
const Format = 1

// Report is the outcome of a run. It holds no times, so equal input gives an equal report.
// Its tasks, of which there may be millions, are never all in memory: see EachTask.
type Report struct {
	Format  int    `json:"format"`
	Dataset string `json:"dataset"`
	// Shard is set if the run took one of several shards.
	Shard *Shard `json:"shard,omitempty"`
	// EarlierShards is set in EarlierFile, and lists the shards whose tasks it holds.
	EarlierShards []Shard `json:"earlier_shards,omitempty"`
	// Depths says what the run looked at: "files", and also "images" or "trial". A report without it went to none of them.
	Depths  []string `json:"depths,omitempty"`
	Summary Summary  `json:"summary"`
	// Findings concern the whole run.
	Findings []Finding `json:"findings"`
	// Pins lists what Options.Refresh changed.
	Pins []Pin `json:"pins,omitempty"`
	// Changes is set if there is an Options.Baseline.
	Changes *Changes `json:"changes,omitempty"`

	tasks *store[StoredTask]
	// fixed holds each task's part of Changes.
	fixed *store[fixedList]
	// readyImages counts, for each image, the ready tasks that start it.
	readyImages map[string]int
	// quotes are those of Findings.
	quotes Quotes
}

// Shard is part Index, from 1, of Count parts.
type Shard struct {
	Index int `json:"index"`
	Count int `json:"count"`
}

// NewReport returns a report of the tasks.
func NewReport(dataset string, tasks ...StoredTask) *Report {
	r := &Report{Format: Format, Dataset: dataset, Findings: []Finding{}, tasks: &store[StoredTask]{}, fixed: &store[fixedList]{}}
	r.readyImages = map[string]int{}
	for _, task := range tasks {
		r.add(task)
	}
	return r
}

// count adds a task to the report's totals, or with -1 takes it out again.
func (r *Report) count(task Task, change int) {
	r.Summary.count(task.Status, change)
	if task.Status != Ready {
		return
	}
	for _, image := range task.Images {
		r.readyImages[image] += change
		if r.readyImages[image] == 0 {
			delete(r.readyImages, image)
		}
	}
}

func (r *Report) add(task StoredTask) {
	r.count(task.Task, 1)
	r.tasks.add(task.ID, task)
}

// EachTask yields the tasks, by id. They are not to be changed. If it ends early, Err says why.
func (r *Report) EachTask(yield func(Task) bool) {
	for i := range r.tasks.len() {
		task := r.TaskAt(i).Task
		if r.tasks.err() != nil || !yield(task) {
			return
		}
	}
}

// TaskAt returns the task that EachTask yields at an index, from 0.
func (r *Report) TaskAt(index int) StoredTask {
	task := r.tasks.get(index)
	// The store makes nil of an empty list, which JSON would write as null.
	if task.Images == nil {
		task.Images = []string{}
	}
	if task.Findings == nil {
		task.Findings = []Finding{}
	}
	return task
}

// IDAt returns the id of TaskAt, and costs less.
func (r *Report) IDAt(index int) string { return r.tasks.id(index) }

// Lookup returns the task with an id, also from a report that was saved as JSON.
func (r *Report) Lookup(id string) (task Task, found bool) {
	index, found := r.tasks.find(id)
	if !found {
		index, found = r.tasks.find(asInJSON(id))
	}
	if !found {
		return Task{}, false
	}
	return r.TaskAt(index).Task, true
}

// WholeRun returns the findings of the whole run as those of a task without an id.
func (r *Report) WholeRun() StoredTask {
	return StoredTask{Task: Task{Findings: r.Findings}, Quotes: r.quotes}
}

// Err returns the failure of the temporary file that holds a large report. Whatever was read since is incomplete.
func (r *Report) Err() error { return cmp.Or(r.tasks.err(), r.fixed.err()) }

// Images returns the content of images.json: the distinct images of the ready tasks, sorted.
func (r *Report) Images() []string {
	images := slices.AppendSeq([]string{}, maps.Keys(r.readyImages))
	slices.Sort(images)
	return images
}

// Summary counts tasks. Found is the sum of the other three.
type Summary struct {
	Found     int `json:"found"`
	Ready     int `json:"ready"`
	Skipped   int `json:"skipped"`
	Unchecked int `json:"unchecked"`
}

func (s *Summary) count(status Status, tasks int) {
	s.Found += tasks
	switch status {
	case Ready:
		s.Ready += tasks
	case Skipped:
		s.Skipped += tasks
	case Unchecked:
		s.Unchecked += tasks
	}
}

// Pin is a recorded reference that now stands for another image.
type Pin struct {
	Reference string `json:"reference"`
	Old       string `json:"old"`
	New       string `json:"new"`
}
