package cmd

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/display"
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
		Short: "Repair the faults that have a repair with the same meaning",
		Long: `Repair tasks where that does not change what they do: faults of the Compose
file, CRLF line ends in a script that an episode runs, and a byte-order mark in
task.toml. Comments, quoting and untouched lines stay as they are. An edited
task has a new digest, and its images are built again. A fetched task is never
edited.

A separate verifier's network restriction and its missing size become overrides
in dataset.toml, so that the task keeps its digest and still runs in Harbor.

Without --write it prints a diff for git apply, and changes nothing. What needs
a person is listed on standard error.

The exit status is 0 even if faults remain, and 2 if a file cannot be written.`,
		Example: a.named(`  gym dataset fix my-dataset
  gym dataset fix my-dataset --write`),
		PreRunE: f.resolver(a),
		RunE: func(command *cobra.Command, _ []string) error {
			return f.run(command.Context(), a)
		},
	}
	f.bindSurvey(command)
	command.Flags().BoolVar(&f.write, "write", false, "change the files, and print no diff")
	return command
}

func (f *fixFlags) run(ctx context.Context, a *app) error {
	f.Offline = true
	job, err := f.openSurvey(ctx)
	if err != nil {
		return err
	}
	tasks := job.Shared().Dataset
	if f.write && tasks.ReadOnly != nil {
		return tasks.ReadOnly
	}
	fixer := fix.New(job.Shared())
	var mutex sync.Mutex
	var results []fix.Result
	err = visitTasks(ctx, a, job, func(task *prepare.Result) {
		result := fixer.Task(ctx, task.Planned)
		mutex.Lock()
		defer mutex.Unlock()
		results = append(results, result)
	})
	if err != nil {
		return err
	}
	a.console.endProgress()
	slices.SortFunc(results, func(a, b fix.Result) int { return strings.Compare(a.ID, b.ID) })
	config, err := fixer.Config(results)
	if err != nil {
		return err
	}

	if f.write {
		err = writeRepairs(a, tasks.Root, results, config)
	} else if err = f.printDiff(a, tasks.Root, results, config); err != nil {
		return err
	}
	configPath := newView(a, &f.runFlags, a.Stderr).Relative(filepath.Join(tasks.Root, dataset.ConfigFile))
	a.console.say(a.named(fix.Summary(results, configPath, f.write, f.verbose)))
	return err
}

// writeRepairs writes the changes. If a file cannot be written, it removes that file's repairs from the results and goes on.
func writeRepairs(a *app, root string, results []fix.Result, config *fix.Change) (status error) {
	write := func(change fix.Change) bool {
		err := change.Write(root)
		if err != nil {
			a.sayError(err)
			status = exitFatal
		}
		return err == nil
	}
	hasOverrides := config != nil && write(*config)
	for i, result := range results {
		if !hasOverrides {
			results[i].Overridden = nil
		}
		for _, change := range result.Changes {
			if !write(change) {
				results[i].Edited = nil
			}
		}
	}
	return status
}

func (f *fixFlags) printDiff(a *app, root string, results []fix.Result, config *fix.Change) error {
	var changes []fix.Change
	if config != nil {
		changes = append(changes, *config)
	}
	for _, result := range results {
		changes = append(changes, result.Changes...)
	}
	view := newView(a, &f.runFlags, a.Stderr)
	fromHere := func(change fix.Change) string { return view.Relative(filepath.Join(root, change.Path)) }
	// git apply refuses a path with "..". If any path would have one, all are made relative to the dataset.
	climbs := slices.ContainsFunc(changes, func(change fix.Change) bool { return !filepath.IsLocal(fromHere(change)) })
	for _, change := range changes {
		name := change.Path
		if !climbs {
			name = fromHere(change)
		}
		if err := a.print(change.Diff(name, isTerminal(a.Stdout, a.env))); err != nil {
			return err
		}
	}
	if climbs {
		a.console.say(display.Sprintf("The diff's paths start at %s.", display.Whole(display.Printable(root))))
	}
	return nil
}
