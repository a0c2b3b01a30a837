package cmd

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/gym-prepare/gym/internal/fix"
	"github.com/gym-prepare/gym/prepare"
)

type fixFlags struct {
	runFlags
	write bool
}

func newFixCommand(a *app) *cobra.Command {
	var f fixFlags
	command := &cobra.Command{
		Use:   "fix [TARGET] [+key.path=value]...",
		Short: "Repair the Compose faults that have a repair with the same meaning",
		Long: `Repair Compose files where that does not change what a task does. Comments,
quoting, line ends and untouched lines stay as they are. Each repair is checked,
and kept only if its finding is gone and no new one came.

Without --write it prints a diff for git apply, and changes nothing. What needs
a person is listed on standard error. A repaired task has a new digest, and its
images are built again.

The exit status is 0 even if faults remain, and 2 if a file cannot be written.`,
		Example: a.named(`  gym dataset fix my-dataset
  gym dataset fix my-dataset --write`),
		RunE: func(command *cobra.Command, words []string) error {
			if err := f.resolve(a, command.Flags(), words); err != nil {
				return err
			}
			return f.run(command.Context(), a)
		},
	}
	f.bindSurvey(command)
	command.Flags().BoolVar(&f.write, "write", false, "change the files, and print no diff")
	return command
}

func (f *fixFlags) run(ctx context.Context, a *app) error {
	f.Offline = true
	var mutex sync.Mutex
	byTask := map[string]fix.Result{}
	job, err := f.survey(ctx, a, func(_ *prepare.Job, task *prepare.Result) {
		result := fix.Task(task.Planned)
		mutex.Lock()
		defer mutex.Unlock()
		byTask[task.ID] = result
	})
	if err != nil {
		return err
	}
	a.console.endProgress()
	var results []fix.Result
	for _, id := range slices.Sorted(maps.Keys(byTask)) {
		results = append(results, byTask[id])
	}
	return f.deliver(a, job.Shared().Dataset.Root, results)
}

func (f *fixFlags) deliver(a *app, root string, results []fix.Result) (status error) {
	view := newView(a, &f.runFlags, a.Stderr)
	for i, result := range results {
		switch path := filepath.Join(root, result.File); {
		case result.After == nil:
		case !f.write:
			// git apply refuses a path that climbs, so for a dataset elsewhere it starts at the dataset.
			name := view.Relative(path)
			if !filepath.IsLocal(name) {
				name = result.File
			}
			if err := a.print(result.Diff(name, isTerminal(a.Stdout, a.env))); err != nil {
				return err
			}
		default:
			if err := result.Write(path); err != nil {
				a.sayError(err)
				status, results[i] = exitFatal, fix.Result{}
			}
		}
	}
	a.console.say(fix.Summary(results, f.write, f.verbose))
	return status
}
