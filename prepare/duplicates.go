package prepare

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// duplicates finds the tasks that equal an earlier one. It is safe for concurrent use.
type duplicates struct {
	mutex sync.Mutex
	tasks []taskSum
}

// taskSum is a task's id and the first 128 bits of its dataset.Task.Substance hash, which are enough to rule out a collision.
type taskSum struct {
	sum [16]byte
	id  string
	// leftOut is set if the task has an error.
	leftOut bool
}

func (d *duplicates) note(result *Result) {
	task := taskSum{sum: [16]byte(result.Substance[:]), id: result.ID, leftOut: result.Findings.Has(finding.Error)}
	if task.sum == [16]byte{} {
		return
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.tasks = append(d.tasks, task)
}

// findings yields each duplicate's id and its finding, once all tasks are noted.
// The original is the first task that has no error, so that denying the rule keeps a sound copy.
func (d *duplicates) findings(yield func(id string, found *finding.Finding) bool) {
	slices.SortFunc(d.tasks, func(a, b taskSum) int {
		switch {
		case a.sum != b.sum:
			return bytes.Compare(a.sum[:], b.sum[:])
		case a.leftOut == b.leftOut:
			return strings.Compare(a.id, b.id)
		case a.leftOut:
			return 1
		}
		return -1
	})
	var first taskSum
	for _, task := range d.tasks {
		if task.sum != first.sum {
			first = task
			continue
		}
		found := finding.New(finding.DatasetDuplicate, source.Pos{},
			"the task equals %q in all but its name, [task] and [metadata]", display.Clip(first.id)).
			Fix("remove it, or leave all such copies out with --deny %s", finding.DatasetDuplicate.ID)
		if !yield(task.id, found) {
			return
		}
	}
}
