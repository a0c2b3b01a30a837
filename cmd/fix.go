package cmd

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/gym-prepare/gym/internal/fix"
	"github.com/gym-prepare/gym/internal/pipeline"
)

func (a *app) newFixCommand() *cobra.Command {
	var f runFlags
	var write bool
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
			tasks, err := f.openSurvey(a, command, words)
			if err != nil {
				return err
			}
			results := make([]fix.Result, len(tasks.Selected))
			err = a.survey(command.Context(), tasks, func(i int, result *pipeline.Result) { results[i] = fix.Task(tasks, result.Planned) })
			if err != nil {
				return err
			}
			return a.deliverRepairs(&f, tasks.Dataset.Root, results, write)
		},
	}
	f.bindSurvey(command)
	command.Flags().BoolVar(&write, "write", false, "change the files, and print no diff")
	return command
}

func (a *app) deliverRepairs(f *runFlags, root string, results []fix.Result, write bool) (status error) {
	view := a.view(f, a.Stderr)
	for i, result := range results {
		switch path := filepath.Join(root, result.File); {
		case result.After == nil:
		case !write:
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
	a.console.say(fix.Summary(results, write, f.verbose))
	return status
}
