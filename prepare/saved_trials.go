package prepare

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/trial"
)

// SavedTrials returns the records of a merged report's trials, by task, as far as they still lie beside the saved reports.
func (r *Report) SavedTrials() ([]trial.Record, error) {
	// tried maps an output folder to the tasks whose trials it may hold.
	tried := map[string]map[string]bool{}
	for i := range r.Summary.Found {
		task := r.TaskAt(i)
		if task.Trial == nil || filepath.Base(task.Saved) != ReportFile { // a copy under another name may be of another run
			continue
		}
		out := filepath.Dir(task.Saved)
		if tried[out] == nil {
			tried[out] = map[string]bool{}
		}
		tried[out][task.ID] = true
	}
	var records []trial.Record
	for out, tasks := range tried {
		path := filepath.Join(out, trial.RecordFile)
		err := readTrials(path, func(record trial.Record) {
			if tasks[record.Task] {
				records = append(records, record)
			}
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s is not the record of a run's trials: %w; move it away to do without it", path, err)
		}
	}
	slices.SortFunc(records, func(a, b trial.Record) int { return strings.Compare(a.Task, b.Task) })
	return records, r.Err()
}

func readTrials(path string, visit func(trial.Record)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	stream := newJSONStream(file)
	return stream.object(map[string]func() error{"tasks": func() error {
		return stream.list(func() error {
			var record trial.Record
			err := stream.Decode(&record)
			visit(record)
			return err
		})
	}})
}
