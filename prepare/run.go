package prepare

import (
	"cmp"
	"context"
	"slices"

	"github.com/gym-prepare/gym/internal/image"
	"github.com/gym-prepare/gym/internal/pipeline"
)

// Run checks the dataset. A task's faults are findings in the report; an error
// means that the run could not finish. Finished fetches and builds are recorded even then.
func Run(ctx context.Context, options Options) (*Report, error) {
	tasks, err := pipeline.Open(ctx, options.forPipeline())
	if err != nil {
		return nil, err
	}
	p := publisher{pipeline: tasks, withPlans: options.Purpose == Plan, reveal: options.Reveal}
	report := &Report{
		Format:  Format,
		Dataset: tasks.Dataset.Name,
		Depths:  tasks.Depths(),
		Root:    tasks.Dataset.Root,
		Tasks:   make([]Task, len(tasks.Selected)),
	}
	err = tasks.Run(ctx, func(index int, result *pipeline.Result) { report.Tasks[index] = p.task(result) })
	if err != nil {
		return nil, err
	}
	report.Findings = p.findings(tasks.Findings(), nil)
	report.Summary = summarize(report.Tasks)
	report.Pins = pinsOf(tasks.Moves())
	if options.Baseline != nil {
		c := comparison{ran: tasks.Ran}
		for _, entry := range tasks.Dataset.Entries {
			c.ids = append(c.ids, entry.ID)
		}
		report.Changes = c.compare(options.Baseline, report)
	}
	return report, nil
}

func summarize(tasks []Task) Summary {
	summary := Summary{Found: len(tasks)}
	for _, task := range tasks {
		switch task.Status {
		case Ready:
			summary.Ready++
		case Skipped:
			summary.Skipped++
		case Unchecked:
			summary.Unchecked++
		}
	}
	return summary
}

func pinsOf(moves []image.Move) []Pin {
	var pins []Pin
	for _, move := range moves {
		pins = append(pins, Pin{move.Key, move.Old, move.New})
	}
	slices.SortFunc(pins, func(a, b Pin) int { return cmp.Compare(a.Reference, b.Reference) })
	return slices.Compact(pins)
}
