package cmd

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/image/remote"
	"github.com/gym-prepare/gym/internal/report"
	"github.com/gym-prepare/gym/prepare"
)

// This file holds what validate, audit and eval run share: one run, its files and its exit status.

// defaultOut returns Gym's output folder for the target, below root. Each shard has its own.
func (a *app) defaultOut(f *runFlags, root string) string {
	target, _ := a.env.ExpandHome(f.Target)
	if resolved, err := taskfs.Real(target); err == nil {
		target = resolved
	}
	out := filepath.Join(root, filepath.Base(target))
	if f.Shards > 1 {
		out = filepath.Join(out, fmt.Sprintf("shard-%d-of-%d", f.Shard, f.Shards))
	}
	return out
}

// prepareAndReport runs the pipeline, fills the output folder if it has one, and prints the report.
func (a *app) prepareAndReport(ctx context.Context, f *runFlags, output report.Output) (report.View, error) {
	format, err := findFormat(f.format)
	if output.Dir != "" {
		output.Dir, _ = a.env.ExpandHome(output.Dir)
		f.BuildLogs, err = filepath.Join(output.Dir, "builds"), cmp.Or(output.Clear(), err)
	}
	f.TrialDir = output.Dir
	if err == nil && output.Baseline != "" {
		f.Baseline, err = report.ReadBaseline(output.Baseline)
	}
	if err != nil {
		return report.View{}, err
	}
	view, err := a.run(ctx, f, a.Stdout)
	if err != nil {
		return view, err
	}
	if f.Purpose != prepare.Audit && !f.AtSeed {
		view.Written = recordsAt(view)
	}
	if output.Dir != "" {
		if err := output.Write(view); err != nil {
			return view, err
		}
		view.Written = append(view.Written, "Output:  "+output.Dir+"/ ("+strings.Join(output.Files(), ", ")+")")
	}
	return view, format.Render(a.Stdout, view)
}

// run runs the pipeline, and returns its report as it should look on the stream.
func (a *app) run(ctx context.Context, f *runFlags, stream io.Writer) (report.View, error) {
	result, err := prepare.Run(ctx, f.Options)
	a.console.endProgress()
	if err != nil {
		return report.View{}, err
	}
	view := a.view(f, stream)
	view.Report = result
	if a.name != "gym" {
		for _, task := range append([]prepare.Task{{Findings: result.Findings}}, result.Tasks...) {
			for i := range task.Findings {
				task.Findings[i].Fix = a.named(task.Findings[i].Fix)
			}
		}
	}
	return view, nil
}

func (a *app) view(f *runFlags, stream io.Writer) report.View {
	workDir, _ := taskfs.Real(".") // without it, paths are shown whole
	return report.View{
		WorkDir: workDir, Program: a.name, Version: a.Version, Arguments: finding.Printable(shellWord(f.Target)),
		Verbose: f.verbose, Strict: f.strict, Colour: a.env["NO_COLOR"] == "" && isTerminal(stream, a.env),
	}
}

func recordsAt(view report.View) []string {
	var paths []string
	for _, name := range []string{remote.RecordFile, build.RecordFile} {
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
		isExcused := f.Known
		for _, rule := range excused {
			isExcused = isExcused || f.Rule == rule.ID
		}
		if f.Severity == prepare.SeverityUnchecked && !isExcused {
			status = exitUnchecked
		}
	}
	return status
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellWord quotes a word for a command that the user may paste.
func shellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
