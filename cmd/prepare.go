package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/pipeline"
	"github.com/gym-prepare/gym/internal/report"
	"github.com/gym-prepare/gym/internal/trial"
	"github.com/gym-prepare/gym/prepare"
	"github.com/gym-prepare/gym/registry"
)

// This file holds what the commands share that give a verdict: one run, its files and its exit status.

// targetDir returns the target's absolute path without links, or as typed if there is no such folder.
func (a *app) targetDir(f *runFlags) string {
	target, _ := a.env.ExpandHome(f.Target)
	if resolved, err := taskfs.Real(target); err == nil {
		return resolved
	}
	return target
}

// defaultOut returns Gym's output folder for the target, below root. Each shard has its own.
func (a *app) defaultOut(f *runFlags, root string) string {
	out := filepath.Join(root, filepath.Base(a.targetDir(f)))
	if f.Shards > 1 {
		out = filepath.Join(out, fmt.Sprintf("shard-%d-of-%d", f.Shard, f.Shards))
	}
	return out
}

// prepareAndReport runs the pipeline, fills the output folder if it has one, and prints the report.
func (a *app) prepareAndReport(ctx context.Context, f *runFlags, output report.Output) (report.View, error) {
	format, err := findFormat(f.format)
	if err != nil {
		return report.View{}, err
	}
	if output.Baseline != "" {
		if f.Baseline, err = report.ReadBaseline(output.Baseline); err != nil {
			return report.View{}, err
		}
	}
	output.Dir, _ = a.env.ExpandHome(output.Dir)
	var view report.View
	if output.Dir == "" {
		view, err = a.run(ctx, f, a.Stdout)
	} else {
		view, err = a.runInto(ctx, f, output)
	}
	if err != nil {
		return view, err
	}
	// After a shell, a summary would suggest that the task was tried.
	if f.trialHooks.Shell != nil && f.format == "text" && statusOf(view) == nil {
		a.sayWarnings(view)
		return view, nil
	}
	return view, format.Render(a.Stdout, view)
}

// sayWarnings puts the findings on standard error, for a command whose output is not a report.
func (a *app) sayWarnings(view report.View) {
	for _, warning := range view.All {
		if view.Verbose || warning.Severity != finding.Note {
			a.console.say(view.Line(warning))
		}
	}
}

// runInto runs the pipeline, and replaces the files of the output folder. An earlier run's files must not
// pass for those of one that fails, yet a mistyped flag must not cost them. So they are
// removed when work on the tasks begins, or on a failure that is not the command line's.
func (a *app) runInto(ctx context.Context, f *runFlags, output report.Output) (report.View, error) {
	if err := a.refuseLinkedOut(f, output); err != nil {
		return report.View{}, err
	}
	f.BuildLogs = filepath.Join(output.Dir, "builds")
	f.TrialDir = output.Dir

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	clearOutput := sync.OnceValue(output.Clear)
	showProgress := f.Progress
	f.Progress = func(stage string, done, total int) {
		if clearOutput() != nil {
			cancel()
		}
		showProgress(stage, done, total)
	}
	view, err := a.run(ctx, f, a.Stdout)
	if isUsageError(err) {
		return view, err
	}
	if err := cmp.Or(clearOutput(), err); err != nil {
		return view, err
	}

	if err := output.Write(view); err != nil {
		return view, err
	}
	if f.Purpose != prepare.Audit && !f.AtSeed {
		view.Written = recordsAt(view)
	}
	files := output.Files()
	if len(view.Trials) > 0 {
		files = append(files, trial.RecordFile, trial.LogsDir+"/")
	}
	view.Written = append(view.Written, "Output:  "+output.Dir+"/ ("+strings.Join(files, ", ")+")")
	return view, nil
}

// isUsageError reports whether a run ended for a fault of the command line.
func isUsageError(err error) bool {
	_, ofOptions := errors.AsType[*pipeline.UsageError](err)
	_, ofConfigFlags := errors.AsType[deployment.ArgumentError](err)
	return ofOptions || ofConfigFlags
}

// refuseLinkedOut keeps a dataset from choosing, with a link, where the default output goes.
func (a *app) refuseLinkedOut(f *runFlags, output report.Output) error {
	if f.out != "" {
		return nil
	}
	root := a.targetDir(f)
	if _, err := os.Stat(filepath.Join(root, "task.toml")); err == nil {
		root = filepath.Dir(root) // a single task's dataset is the folder that holds it
	}
	workDir, err := taskfs.Real(".")
	if err != nil {
		return fmt.Errorf("cannot find the working directory: %w; choose the output folder with --out", err)
	}
	link := output.LinkFrom(root, workDir)
	if link != "" {
		return fmt.Errorf("the output would pass through %s, a link inside the dataset; choose a folder with --out", link)
	}
	return nil
}

// run runs the pipeline, and returns its report as it should look on the stream.
func (a *app) run(ctx context.Context, f *runFlags, stream io.Writer) (report.View, error) {
	ctx, trials := a.withTrialHooks(ctx, f)
	result, err := prepare.Run(ctx, f.Options)
	a.console.endProgress()
	if err != nil {
		return report.View{}, err
	}
	a.nameInFixes(result.Findings)
	for _, task := range result.Tasks {
		a.nameInFixes(task.Findings)
	}
	view := a.view(f, stream)
	view.Report = result
	view.Trials = *trials
	return view, nil
}

// nameInFixes spells the commands that fixes suggest with the program's name.
func (a *app) nameInFixes(findings []prepare.Finding) {
	for i := range findings {
		findings[i].Fix = a.named(findings[i].Fix)
	}
}

func (a *app) view(f *runFlags, stream io.Writer) report.View {
	workDir, _ := taskfs.Real(".") // without it, paths are shown whole
	return report.View{
		WorkDir:   workDir,
		Program:   a.name,
		Version:   a.Version,
		Arguments: shellWord(f.Target),
		Verbose:   f.verbose,
		Strict:    f.strict,
		Colour:    a.env["NO_COLOR"] == "" && isTerminal(stream, a.env),
		Width:     widthOf(stream, a.env),
	}
}

// recordsAt returns the line that points to the dataset's records, if it has any.
func recordsAt(view report.View) []string {
	var paths []string
	for _, name := range []string{registry.RecordFile, build.RecordFile} {
		if _, err := os.Stat(filepath.Join(view.Root, name)); err == nil {
			paths = append(paths, view.Place(prepare.Finding{File: name}))
		}
	}
	if len(paths) == 0 {
		return nil
	}
	return []string{"Records: " + strings.Join(paths, ", ")}
}

// statusOf returns a report's exit status, or nil for 0. Unchecked findings of the excused rules do not count.
func statusOf(view report.View, excused ...*finding.Rule) error {
	var status error
	for _, f := range view.All {
		if view.Fails(f) {
			return exitSkipped
		}
		if f.Severity != finding.Unchecked || f.Known {
			continue
		}
		if !slices.ContainsFunc(excused, func(rule *finding.Rule) bool { return rule.ID == f.Rule }) {
			status = exitUnchecked
		}
	}
	return status
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellWord quotes a word for a command that the user may paste. The result is always safe to print.
func shellWord(word string) string {
	switch {
	case plainWord.MatchString(word):
		return word
	case display.Printable(word) == word:
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	// Between $' and ', bash and zsh turn each escape back into its byte.
	var quoted strings.Builder
	for _, b := range []byte(word) {
		if plainWord.Match([]byte{b}) {
			quoted.WriteByte(b)
		} else {
			fmt.Fprintf(&quoted, `\x%02x`, b)
		}
	}
	return "$'" + quoted.String() + "'"
}
