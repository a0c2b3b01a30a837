package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/report"
	"github.com/gym-prepare/gym/internal/shell"
	"github.com/gym-prepare/gym/internal/trial"
	"github.com/gym-prepare/gym/prepare"
	"github.com/gym-prepare/gym/registry"
)

// This file runs a job, writes its output folder and prints its report, for every command that judges tasks.

// checkAndReport checks the tasks, fills the output folder if there is one, and prints the report.
func checkAndReport(ctx context.Context, a *app, f *runFlags, output *report.Output) (report.View, error) {
	format, err := findFormat(f.format)
	if err != nil {
		return report.View{}, err
	}
	if output.Baseline != "" {
		output.Baseline, _ = a.env.ExpandHome(output.Baseline)
		if f.Baseline, err = prepare.ReadReport(ctx, output.Baseline); err != nil {
			return report.View{}, fmt.Errorf("the baseline %w", err)
		}
	}
	for _, typed := range f.Verdicts {
		path, _ := a.env.ExpandHome(typed)
		output.Inputs = append(output.Inputs, path)
	}
	job, err := openJob(ctx, a, f, output)
	if err == nil && f.opened != nil {
		err = f.opened(job)
	}
	if err != nil {
		return report.View{}, err
	}
	view, err := runJob(ctx, a, f, job, f.visit)
	view.Out = output.Dir
	if format.File == prepare.ReportFile && output.Dir != "" {
		output.Echo = a.Stdout
	}
	if err == nil && output.Dir != "" {
		view.Written, err = writeOutput(ctx, f, job, *output, view)
	}
	if err != nil || output.Echo != nil {
		return view, err
	}
	// After a shell or the user's own script, a summary would suggest that the task was tried.
	if (f.Trial.Shell != nil || f.Trial.Script != nil) && f.format == "text" && statusOf(view) == nil {
		sayWarnings(a, view)
		return view, nil
	}
	return view, format.Render(a.Stdout, view)
}

// sayWarnings puts the findings on standard error, for a command whose output is not a report.
func sayWarnings(a *app, view report.View) {
	for _, warning := range view.All {
		if view.Verbose || warning.Severity != finding.Note {
			a.console.say(view.Line(warning))
		}
	}
}

// openJob prepares a run, and empties its output folder, so that an earlier run's files are not mistaken
// for those of a run that fails. After a mistake on the command line, it leaves them alone.
func openJob(ctx context.Context, a *app, f *runFlags, output *report.Output) (*prepare.Job, error) {
	found, err := prepare.Find(ctx, f.Options)
	if err != nil {
		return nil, err
	}
	output.Dir = found.Out()
	if output.Dir == "" {
		return found.Open(ctx)
	}
	if f.Out == "" {
		if err := refuseLinkedOut(found.Root(), *output); err != nil {
			return nil, err
		}
	}
	job, err := found.Open(ctx)
	if isUsageError(err) {
		return nil, err
	}
	return job, cmp.Or(emptyOutput(ctx, a, found, *output), err)
}

// emptyOutput removes an earlier run's files, but keeps its verdicts on the tasks that this run does not take.
func emptyOutput(ctx context.Context, a *app, run *prepare.Found, output report.Output) error {
	kept, err := output.SetAside(ctx, run)
	if err != nil {
		return err
	}
	if kept > 0 {
		earlier := shell.Word(filepath.Join(output.Dir, prepare.EarlierFile))
		a.console.say(display.Sprintf("The earlier verdicts on %s are kept. To see them with those of this run: %s report %s %s",
			display.Count(kept, "other task"), a.name, display.Whole(earlier), display.Whole(shell.Word(output.Dir))))
	}
	return output.Clear(ctx)
}

// runJob runs a job, and returns its report as it should look on standard output.
func runJob(ctx context.Context, a *app, f *runFlags, job *prepare.Job, visit prepare.Visitor) (report.View, error) {
	result, err := job.Run(ctx, func(task *prepare.Result) {
		for i, each := range task.Findings {
			if fix := a.named(each.Remedy); fix != each.Remedy {
				renamed := *each
				renamed.Remedy = fix
				task.Findings[i] = &renamed
			}
		}
		if visit != nil {
			visit(task)
		}
	})
	a.console.endProgress()
	if err == nil {
		err = result.Err()
	}
	if err != nil {
		return report.View{}, err
	}
	for i, each := range result.Findings {
		result.Findings[i].Fix = a.named(each.Fix)
	}
	view := newView(a, f, a.Stdout)
	view.Report = result
	view.Root = job.Shared().Dataset.Root
	view.TemplateDir = job.Target().Location
	view.Trials = job.Trials()
	return view, nil
}

// writeOutput fills the output folder, and returns the lines that point the reader to what the run wrote.
func writeOutput(ctx context.Context, f *runFlags, job *prepare.Job, output report.Output, view report.View) (written []string, err error) {
	if err := output.Write(ctx, view); err != nil {
		return nil, err
	}
	if !f.Audits() && !f.AtSeed {
		written = recordsAt(view, job.Shared().Dataset.Records)
	}
	files := output.Files()
	if len(view.Trials) > 0 {
		files = append(files, trial.RecordFile, trial.LogsDir+"/")
	}
	return append(written, "Output:  "+output.Dir+"/ ("+strings.Join(files, ", ")+")"), nil
}

// isUsageError reports whether a run ended for a fault of the command line.
func isUsageError(err error) bool {
	_, ofOptions := errors.AsType[*prepare.UsageError](err)
	_, ofConfigFlags := errors.AsType[deployment.ArgumentError](err)
	return ofOptions || ofConfigFlags
}

// refuseLinkedOut keeps a dataset from choosing, with a link, where the default output goes.
func refuseLinkedOut(root string, output report.Output) error {
	workDir, err := taskfs.Real(".")
	if err != nil {
		return fmt.Errorf("cannot find the working directory: %w; choose the output folder with --out", err)
	}
	if link := output.LinkFrom(root, workDir); link != "" {
		return fmt.Errorf("the output would pass through %s, a link inside the dataset; choose a folder with --out", link)
	}
	return nil
}

func newView(a *app, f *runFlags, stream io.Writer) report.View {
	workDir, _ := taskfs.Real(".") // without it, paths are shown whole
	return report.View{
		WorkDir:   workDir,
		Program:   a.name,
		Version:   a.Version,
		Arguments: display.Printable(shell.Word(f.Target)),
		Verbose:   f.verbose,
		Strict:    f.strict,
		Colour:    a.env["NO_COLOR"] == "" && isTerminal(stream, a.env),
		Width:     widthOf(stream, a.env),
	}
}

// recordsAt returns the line that points to the dataset's records, if it has any.
func recordsAt(view report.View, dir string) []string {
	view.Root = dir
	var paths []string
	for _, name := range []string{registry.RecordFile, build.RecordFile} {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			paths = append(paths, view.Place(prepare.Finding{File: name}))
		}
	}
	if len(paths) == 0 {
		return nil
	}
	return []string{"Records: " + strings.Join(paths, ", ")}
}
