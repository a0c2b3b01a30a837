package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/report"
	"github.com/gym-prepare/gym/prepare"
)

type evalFlags struct {
	runFlags
	runner                   string
	skipUnloadable, anyAgent bool
}

func (a *app) newEvalRunCommand() *cobra.Command {
	f := evalFlags{runFlags: runFlags{Options: prepare.Options{Purpose: prepare.Evaluate}}}
	command := &cobra.Command{
		Use:   "run [TARGET] [+key.path=value]...",
		Short: "Prepare a dataset as a gate, then hand over to NeMo Gym",
		Long: `Prepare TARGET as validate does, and stop if a task is left out. With
--skip-unloadable, go on without those tasks.

This program runs no rollouts. With --runner, the path of NeMo Gym's own gym, it
then becomes that program, with the same command line less its own flags, and
with the tasks that are left out added to --exclude-tasks. Flags that it does
not know pass through, and must come after TARGET. Without --runner it prints
that command.

` + buildWarning + `

Exit status:
  0    the tasks are prepared; with --runner, the runner's own status
  1    with --strict, a warning
  2    a task is left out without --skip-unloadable, none is ready, or a fatal error
  3    a registry did not answer: an outage must not change a benchmark's tasks
  130  interrupted; finished fetches and builds are recorded`,
		Example: a.named(`  gym eval run my-dataset --sandbox opensandbox --config deployment.yaml --agent oracle --skip-unloadable
  gym eval run my-dataset --config deployment.yaml --agent oracle --limit 10 --runner .venv/bin/gym`),
		// Cobra would drop the flags that it does not know.
		DisableFlagParsing: true,
		RunE: func(command *cobra.Command, args []string) error {
			line := splitCommandLine(command.Flags(), args)
			if err := command.Flags().Parse(line.ours); err != nil {
				return command.FlagErrorFunc()(command, err)
			}
			if command.Flags().Changed("help") {
				return command.Help()
			}
			if err := f.resolve(a, command.Flags(), line.words); err != nil {
				return err
			}
			return a.evalRun(command.Context(), &f, line)
		},
	}
	f.bindDeployment(command)
	f.bindSelection(command)
	f.bindChecks(command)
	f.bindDepths(command)
	f.bindBuilds(command)
	f.bindReport(command, "output `folder` (default results/harbor/NAME)")
	flags := command.Flags()
	flags.StringVar(&f.runner, "runner", "", "NeMo Gym's own gym `program`, to hand over to")
	flags.BoolVar(&f.skipUnloadable, "skip-unloadable", false, "go on without the tasks that are left out")
	flags.StringVarP(&f.Agent, "agent", "a", "", "the agent's `name`, which dataset.toml may restrict")
	flags.BoolVar(&f.anyAgent, "allow-unsupported-pairing", false, "admit an agent that dataset.toml does not allow")
	return command
}

func (a *app) evalRun(ctx context.Context, f *evalFlags, line commandLine) (err error) {
	if f.ServerEnv = f.runner != ""; f.ServerEnv {
		if f.runner, err = a.findRunner(f.runner); err != nil {
			return err
		}
	}
	if waived := strings.ToLower(a.env["NEMO_GYM_ALLOW_UNSUPPORTED_PAIRING"]); f.anyAgent || !slices.Contains([]string{"", "0", "false", "no", "off"}, waived) {
		f.Agent = ""
	}
	output := report.Output{Dir: cmp.Or(f.out, a.defaultOut(&f.runFlags, cmp.Or(deployment.OutputRoot(f.Overrides), "results/harbor")))}
	view, err := a.prepareAndReport(ctx, &f.runFlags, output)
	if err == nil {
		err = a.gate(f, view)
	}
	if err != nil {
		return err
	}
	args, err := line.forGym(&f.runFlags, view.Tasks, a.Env)
	if err != nil {
		return err
	}
	if f.runner != "" {
		a.console.say(finding.Sprintf("Handing %s over to %s.", finding.Count(view.Summary.Ready, "task"), f.runner))
		if err := a.Exec(f.runner, append([]string{f.runner}, args...), a.Env); err != nil {
			return fmt.Errorf("cannot run %s: %w", f.runner, err)
		}
		return nil
	}
	next := "\nNo rollout has run. To start them, run this with NeMo Gym's own gym, or pass that as --runner:\n  gym " + shownCommand(args)
	if f.format != "text" { // standard output holds one document
		a.console.say(next)
		return nil
	}
	return a.print(next + "\n")
}

func (a *app) findRunner(name string) (string, error) {
	name, _ = a.env.ExpandHome(name)
	program := a.env.LookPath(name)
	runner, err := os.Stat(program)
	if err != nil {
		return "", fmt.Errorf("--runner %s is not a program that this user can run", name)
	}
	own, _ := os.Executable() // if it is unknown, so is the answer
	if self, err := os.Stat(own); err == nil && os.SameFile(self, runner) {
		return "", fmt.Errorf("--runner %s is this same program; name NeMo Gym's own gym, such as .venv/bin/gym", name)
	}
	return program, nil
}

// gate decides whether the evaluation may go on.
func (a *app) gate(f *evalFlags, view report.View) error {
	leftOut := view.Summary.Found - view.Summary.Ready
	if leftOut > 0 && !f.skipUnloadable {
		return fmt.Errorf("%s of %d would be left out; correct that, or pass --skip-unloadable to go on with the rest", finding.Count(leftOut, "task"), view.Summary.Found)
	}
	warned := false
	for _, task := range append([]prepare.Task{{Status: prepare.Ready, Findings: view.Findings}}, view.Tasks...) {
		for _, each := range task.Findings {
			switch {
			case each.Severity == prepare.SeverityError && (each.Rule == finding.DatasetDigest.ID || task.ID == ""):
				return errors.New("leaving tasks out does not help: Gym refuses this dataset as a whole")
			case task.Status == prepare.Unchecked && each.Rule == finding.ImageUnreachable.ID:
				a.sayError(errors.New("an image has no record and was not read, and that must not change which tasks are evaluated; run again with its registry in reach, or name the task in --exclude-tasks"))
				return exitUnchecked
			}
			warned = warned || task.Status == prepare.Ready && view.Fails(each)
		}
	}
	if view.Summary.Ready == 0 {
		return errors.New("no task is ready")
	}
	if warned {
		a.sayError(errors.New("there are warnings, and --strict is set"))
		return exitSkipped
	}
	return nil
}
