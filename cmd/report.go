package cmd

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/report"
	"github.com/gym-prepare/gym/internal/suggest"
	"github.com/gym-prepare/gym/prepare"
)

type reportFlags struct {
	runFlags
	statuses, rules, families []string
	root                      string
}

func newReportCommand(a *app) *cobra.Command {
	var f reportFlags
	command := &cobra.Command{
		Use:   "report REPORT...",
		Short: "Merge saved reports, filter their tasks, and print them in any format",
		Long: `Print saved reports as one. A REPORT is a report.json, or the output folder that
holds it. For a task that is in several, the last report wins. The reports of all
shards together give the report of an unsharded run.

A task is printed, with all its findings, if it matches each kind of filter that
you give. --format ids prints the list that --only-tasks @FILE reads.

Exit status:
  0    the report is printed, whatever it says
  2    a report cannot be read, a shard is missing, or a usage error
  130  interrupted`,
		Example: a.named(`  gym report out --format html > report.html
  gym report shard-*/report.json --format json > report.json
  gym report out --status skipped --format ids > again.txt
  gym report out out-again --rule trial-reward`),
		RunE: func(command *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				return fmt.Errorf("name a %s, or the output folder of a run", prepare.ReportFile)
			}
			return f.run(command.Context(), a, paths)
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&f.statuses, "status", nil, "keep the tasks with this `status`: ready, skipped or unchecked; repeatable")
	flags.StringSliceVar(&f.rules, "rule", nil, "keep the tasks that have a finding of this `rule`; repeatable")
	flags.StringSliceVar(&f.families, "family", nil, "keep the tasks of this `family`, in a report made with --sample; repeatable")
	flags.StringVar(&f.root, "root", "", "the dataset's `folder`, so that the findings' paths lead to its files from here")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "also show notes, and fold no findings together")
	flags.BoolVar(&f.strict, "strict", false, "in junit, let a warning fail its task")
	bindOwnFormat(command, &f.format, report.FormatNames()...)
	complete(command, "status", statusNames()...)
	complete(command, "rule", finding.IDs()...)
	return command
}

func statusNames() (names []string) {
	for _, status := range prepare.Statuses() {
		names = append(names, string(status))
	}
	return names
}

func (f *reportFlags) run(ctx context.Context, a *app, paths []string) error {
	format, err := findFormat(f.format)
	if err != nil {
		return err
	}
	for _, status := range f.statuses {
		if names := statusNames(); !slices.Contains(names, status) {
			return fmt.Errorf("--status takes %s, not %q%s", strings.Join(names, ", "), status, suggest.Hint(status, names))
		}
	}
	for i := range paths {
		paths[i], _ = a.env.ExpandHome(paths[i])
	}
	// A report of another release may have rules that the catalogue lacks.
	rules := map[string]bool{}
	families := map[string]bool{}
	merged, err := prepare.MergeReports(ctx, paths, func(task prepare.Task) bool {
		for _, each := range task.Findings {
			rules[each.Rule] = true
		}
		families[task.Family] = true
		return f.keeps(task)
	})
	if err != nil {
		return err
	}
	for _, rule := range f.rules {
		if !rules[rule] && finding.Lookup(rule) == nil {
			return fmt.Errorf("--rule names no rule %q%s", rule, suggest.Hint(rule, finding.IDs()))
		}
	}
	for _, family := range f.families {
		if !families[family] {
			return fmt.Errorf("no task is of the family %q; the summary of a run with --sample names the families", family)
		}
	}

	f.Target = cmp.Or(f.root, "DATASET")
	view := newView(a, &f.runFlags, a.Stdout)
	view.Report = merged
	view.Wanted = f.rules
	view.Root, _ = a.env.ExpandHome(f.root)
	if !filepath.IsAbs(view.Root) {
		view.Root = filepath.Join(view.WorkDir, view.Root)
	}
	if view.Trials, err = merged.SavedTrials(); err != nil {
		return err
	}
	return format.Render(a.Stdout, view)
}

func (f *reportFlags) keeps(task prepare.Task) bool {
	allows := func(values []string, value string) bool { return len(values) == 0 || slices.Contains(values, value) }
	hasRule := len(f.rules) == 0 ||
		slices.ContainsFunc(task.Findings, func(each prepare.Finding) bool { return slices.Contains(f.rules, each.Rule) })
	return hasRule && allows(f.statuses, string(task.Status)) && allows(f.families, task.Family)
}
