package cmd

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/mode"
	"github.com/gym-prepare/gym/internal/report"
	"github.com/gym-prepare/gym/internal/shell"
	"github.com/gym-prepare/gym/internal/suggest"
	"github.com/gym-prepare/gym/internal/wrap"
	"github.com/gym-prepare/gym/prepare"
)

type evalFlags struct {
	runFlags
	runner         string
	skipUnloadable bool
	anyAgent       bool
}

func newEvalRunCommand(a *app) *cobra.Command {
	f := evalFlags{runFlags: flagsFor(mode.Evaluate)}
	command := &cobra.Command{
		Use:   "run [TARGET] [+key.path=value]...",
		Short: "Prepare a dataset as a gate, then hand over to NeMo Gym",
		Long: `Prepare TARGET as validate does, and stop if a task is left out. With
--skip-unloadable, go on without those tasks. A task that --inspect or --trial
can never judge here, such as one that needs a GPU, stays in.

This program runs no agent. It prints the command with which NeMo Gym's own gym
does, or runs that command if --runner gives that program's path. The command is
yours without our flags, and with the tasks that are left out added to
--exclude-tasks. Flags that we do not know pass through, and must follow TARGET.

` + buildNotice + `

Exit status:
  0    the tasks are prepared; with --runner, the runner's own status
  1    with --strict, a warning
  2    a task is left out without --skip-unloadable, none is ready,
       or a fatal error
  3    with --skip-unloadable, a registry, builder, engine or cluster did not
       answer, or a task lacks only --env-allow or --trust: neither may change
       a benchmark's tasks
  130  interrupted; finished fetches and builds are recorded`,
		Example: a.named(`  gym eval run my-dataset --sandbox opensandbox --config deployment.yaml \
    --agent oracle --skip-unloadable
  gym eval run my-dataset --config deployment.yaml --agent oracle --limit 10 \
    --runner .venv/bin/gym`),
		// Cobra would drop the flags that it does not know.
		DisableFlagParsing: true,
		ValidArgsFunction:  completeUnparsed,
		RunE: func(command *cobra.Command, args []string) error {
			line := splitCommandLine(command.Flags(), args)
			if err := command.Flags().Parse(line.known); err != nil {
				return command.FlagErrorFunc()(command, err)
			}
			if command.Flags().Changed("help") {
				return command.Help()
			}
			warnOfMistypedFlags(a, command.Flags(), line.unknown)
			if err := f.resolve(a, command.Flags(), line.words); err != nil {
				return err
			}
			return f.run(command.Context(), a, line)
		},
	}
	f.bindPreparation(command, "results/harbor/NAME")
	flags := command.Flags()
	flags.StringVar(&f.runner, "runner", "", "NeMo Gym's own gym `program`, to hand over to")
	flags.BoolVar(&f.skipUnloadable, "skip-unloadable", false, "go on without the tasks that are left out")
	flags.StringVarP(&f.Agent, "agent", "a", "", "the agent's `name`, which dataset.toml may restrict")
	flags.BoolVar(&f.anyAgent, "allow-unsupported-pairing", false, "admit an agent that dataset.toml does not allow")
	return command
}

// warnOfMistypedFlags points out the flags that go on to Gym but look like mistyped ones of ours.
func warnOfMistypedFlags(a *app, flags *pflag.FlagSet, unknown []string) {
	for _, name := range unknown {
		if meant := suggest.Within(1, name, longFlags(flags)); meant != "" {
			a.sayError(fmt.Errorf("warning: %s is not a flag of ours, and is passed on to Gym; did you mean %s?", name, meant))
		}
	}
}

func (f *evalFlags) run(ctx context.Context, a *app, line commandLine) (err error) {
	if f.runner != "" {
		f.Handover = true
		if f.runner, err = findRunner(a.env, f.runner); err != nil {
			return err
		}
	}
	waiver := strings.ToLower(a.env["NEMO_GYM_ALLOW_UNSUPPORTED_PAIRING"])
	if f.anyAgent || !slices.Contains([]string{"", "0", "false", "no", "off"}, waiver) {
		f.Agent = ""
	}
	f.OutRoot = cmp.Or(deployment.OutputRoot(f.Config.Overrides), prepare.EvaluationRoot)
	taken := &takenVariables{env: a.env, names: map[string]bool{}}
	f.visit = taken.add
	next := &handover{line: line, listEveryTask: f.Shards > 1 || f.ChangedSince != ""}
	var hostCode []string
	f.opened = func(job *prepare.Job) error {
		if hostCode = job.UntrustedHostCode(); len(hostCode) > 0 && f.runner != "" {
			return fmt.Errorf("%s; read it, and then pass --trust", hostCodeNotice(hostCode))
		}
		return next.readJob(job)
	}
	var output report.Output
	view, err := checkAndReport(ctx, a, &f.runFlags, &output)
	if err != nil {
		return err
	}
	if view.Summary.Found == 0 && f.ChangedSince != "" {
		return nil // Gym would take an empty selection for every task
	}
	evaluated, err := gate(a, view, f.skipUnloadable, isEvaluated)
	if err != nil {
		return err
	}
	args, err := next.args(view.EachTask, a.Env)
	// Had the tasks not all been read, Gym would not be told of every one to leave out.
	if err := cmp.Or(view.Err(), err); err != nil {
		return err
	}
	if f.runner == "" {
		notice := taken.notice()
		if len(hostCode) > 0 {
			notice += hostCodeNotice(hostCode) + ".\n"
		}
		return f.showNextCommand(a, output, notice, "gym "+shownCommand(args))
	}
	a.console.say(display.Sprintf("Handing %s over to %s.", display.Count(evaluated, "task"), f.runner))
	if err := a.Exec(f.runner, append([]string{f.runner}, args...), a.Env); err != nil {
		return fmt.Errorf("cannot run %s: %w", f.runner, err)
	}
	return nil
}

func hostCodeNotice(files []string) string {
	return "Gym would run the dataset's " + display.And(files) + " on this machine, outside any sandbox"
}

// takenVariables collects the variables of this environment that tasks without an error take.
type takenVariables struct {
	env   environ.Env
	mutex sync.Mutex
	names map[string]bool
}

func (t *takenVariables) add(task *prepare.Result) {
	if task.Findings.Has(finding.Error) {
		return
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, name := range task.Asked {
		if t.env[name] != "" {
			t.names[name] = true
		}
	}
}

// notice returns a line that lists the variables, or "". A user who starts Gym by hand needs it, as Gym withholds none.
func (t *takenVariables) notice() string {
	if len(t.names) == 0 {
		return ""
	}
	names := strings.Join(slices.Sorted(maps.Keys(t.names)), ", ")
	return display.Printable("Gym would hand these variables of yours to the tasks: "+names+".") + "\n"
}

// maxShownCommand is about a dozen lines of a terminal. A longer command would push the report off the screen.
const maxShownCommand = 1000

// showNextCommand tells the user how to start the rollouts.
func (f *evalFlags) showNextCommand(a *app, output report.Output, notice, command string) error {
	advice := "No rollout has run. To start them, run this with NeMo Gym's own gym, or pass that as --runner:"
	if len(command) > maxShownCommand || display.Printable(command) != command {
		path, err := output.WriteCommand(command)
		if err != nil {
			return err
		}
		advice = "No rollout has run. The command that starts them does not fit on a screen, so it is in a file. " +
			"Run it with NeMo Gym's own gym on PATH, or pass that as --runner:"
		if strings.Contains(command, hiddenValue) {
			advice += "\n(In the file, first replace each " + hiddenValue + " with its value.)"
		}
		command = "sh " + display.Printable(shell.Word(path))
	}
	advice = notice + advice
	if f.format != "text" { // standard output holds one document
		a.console.say("\n" + advice)
		a.console.sayVerbatim("  " + command)
		return nil
	}
	return a.print("\n" + wrap.Text(advice, widthOf(a.Stdout, a.env)) + "\n  " + command + "\n")
}

func findRunner(env environ.Env, name string) (string, error) {
	name, _ = env.ExpandHome(name)
	program := env.LookPath(name)
	runner, err := os.Stat(program)
	if err != nil {
		return "", fmt.Errorf("--runner %s is not a program that this user can run", name)
	}
	own, _ := os.Executable() // if our own path is unknown, the check is skipped
	if self, err := os.Stat(own); err == nil && os.SameFile(self, runner) {
		return "", fmt.Errorf("--runner %s is this same program; name NeMo Gym's own gym, such as .venv/bin/gym", name)
	}
	return program, nil
}
