package cmd

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/export"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/mode"
	"github.com/gym-prepare/gym/internal/progress"
	"github.com/gym-prepare/gym/internal/report"
	"github.com/gym-prepare/gym/prepare"
)

type exportFlags struct {
	runFlags
	to  string
	all bool
}

func newExportCommand(a *app) *cobra.Command {
	f := exportFlags{runFlags: flagsFor(mode.Export)}
	f.OutRoot = prepare.EvaluationRoot
	command := &cobra.Command{
		Use:   "export [TARGET] --to DIR|FILE.parquet [+key.path=value]...",
		Short: "Write the tasks that pass as a new dataset",
		Long: `Check TARGET as eval run --skip-unloadable does, and write the tasks that it
would evaluate to a new folder or Parquet file. The rest are listed, with their
reasons, in skipped.json in the output folder. Nothing is built, and a task that
lacks only its build stays in.

` + targetHelp + `

Tasks keep their bytes and modes, and so their digests. A folder also gets
dataset.toml and the image records, less what concerns the other tasks. Parquet
keeps its source's other columns. The destination must be new or empty, and
appears whole or not at all.

Exit status:
  0    the dataset is written
  1    with --strict, a warning; nothing is written
  2    no task is ready, or a fatal error
  3    a registry, engine or cluster did not answer, or a task lacks only
       --env-allow or --trust; nothing is written
  130  interrupted`,
		Example: a.named(`  gym dataset export my-dataset --to clean
  gym dataset export tasks.parquet --to clean.parquet --deny dataset-duplicate
  gym dataset export my-dataset --to clean --verdicts last-night/report.json`),
		PreRunE: f.resolver(a),
		RunE: func(command *cobra.Command, _ []string) error {
			return f.run(command.Context(), a)
		},
	}
	f.bindPreparation(command, "results/harbor/NAME")
	flags := command.Flags()
	flags.StringVar(&f.to, "to", "", "the new dataset's `path`: a folder, or a file that ends in .parquet")
	flags.BoolVar(&f.all, "all", false, "write every task that can be read, whatever its findings, so as to repair it")
	// These have no effect. They let a user reuse the command line of eval run.
	flags.Bool("skip-unloadable", true, "")
	flags.Bool("allow-unsupported-pairing", false, "")
	flags.StringP("agent", "a", "", "")
	hideFlags(command, "skip-unloadable", "allow-unsupported-pairing", "agent", "no-build", "refresh", "build-jobs", "builder")
	ignoreSettings(command, "refresh")
	return command
}

func (f *exportFlags) run(ctx context.Context, a *app) error {
	if f.to == "" {
		return errors.New("say where the new dataset goes, with --to DIR or --to FILE.parquet")
	}
	path, _ := a.env.ExpandHome(f.to)
	destination, err := export.NewDestination(path)
	if err != nil {
		return err
	}
	var pending *export.Export
	f.opened = func(job *prepare.Job) (err error) {
		pending, err = export.New(job.Target(), destination, export.Options{
			Out:      job.Out(),
			Jobs:     job.Jobs(),
			Progress: func(done, total int) { f.Progress(progress.At(progress.Stage{Name: "export"}, done, total)) },
		})
		return err
	}
	f.visit = func(task *prepare.Result) { pending.Note(task.Planned) }
	stays := isExported
	if f.all {
		stays = func(task prepare.Task) bool { return task.Digest != "" }
	}
	view, err := checkAndReport(ctx, a, &f.runFlags, &report.Output{Stays: stays})
	if err != nil {
		return err
	}
	if view.Summary.Found == 0 && f.ChangedSince != "" {
		a.console.say("No task has changed, so nothing was exported.")
		return nil
	}
	if !f.all {
		if _, err := gate(a, view, true, stays); err != nil {
			return err
		}
	}
	digests := map[string]string{}
	for task := range view.EachTask {
		if stays(task) {
			digests[task.ID] = task.Digest
		}
	}
	if err := view.Err(); err != nil {
		return err
	}
	if len(digests) == 0 {
		return errors.New("no task can be read")
	}
	rootFiles, err := pending.Write(ctx, digests)
	if err != nil {
		return err
	}
	a.console.endProgress()
	done := display.Sprintf("Exported %d of %s to %s", len(digests), display.Count(view.Summary.Found, "task"), display.Whole(f.to))
	if len(rootFiles) > 0 {
		done += ", with " + strings.Join(rootFiles, ", ")
	}
	a.console.say(display.Printable(done + "."))
	if names := pending.LeftBehind; len(names) > 0 {
		a.console.say(display.Sprintf("Not exported, as they may be your own: %s.", strings.Join(names, ", ")))
	}
	return nil
}

// isExported reports whether a task would be evaluated once its images are built.
func isExported(task prepare.Task) bool {
	task.Findings = slices.DeleteFunc(slices.Clone(task.Findings), func(f prepare.Finding) bool {
		return f.Rule == finding.BuildNeeded.ID && f.Severity == finding.Unchecked
	})
	return isEvaluated(task)
}
