package cmd

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/mode"
	"github.com/gym-prepare/gym/internal/report"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/trial"
	"github.com/gym-prepare/gym/prepare"
)

// taskRunFlags are the flags that only `task run` has.
type taskRunFlags struct {
	on            string
	solution      string
	shell         bool
	service       string
	afterVerifier bool
}

func newTaskRunCommand(a *app) *cobra.Command {
	f := flagsFor(mode.Try)
	f.OutRoot = prepare.ValidationRoot
	var own taskRunFlags
	command := &cobra.Command{
		Use:   "run [TASK] [+key.path=value]...",
		Short: "Run a task as Gym will: start it, solve it and grade it",
		Long: `Check a task, start its sandboxes as Gym does, run its solution and its
verifier, and show each phase as it goes. Then do the same with no solution, and
with each script in solution/wrong/, to see that those do not pass.

On Docker or Podman this needs no config and no registry: what must be built is
built into the engine. With --shell, the task is started and you get a shell in
main, where an agent would begin. Nothing is left behind but the logs.

` + oneTaskHelp + "\n\n" + exitCodes,
		Example: a.named(`  gym task run my-task
  gym task run my-task --probe
  gym task run my-task --solution attempt.sh
  gym task run my-task --shell --service api
  gym task run my-task --shell --after-verifier
  gym task run my-task --on cluster --sandbox opensandbox --config deploy.yaml`),
		PreRunE: f.resolver(a),
		RunE: func(command *cobra.Command, _ []string) error {
			if err := own.apply(a, &f.Trial); err != nil {
				return err
			}
			if f.Trial.On == "" || command.Flags().Changed("on") {
				f.Trial.On = own.on
			}
			output := &report.Output{}
			view, err := checkAndReport(command.Context(), a, &f, output)
			if err != nil {
				return err
			}
			if f.format == "text" && len(view.Trials) > 0 {
				probed := f.Trial.Probe && f.Trial.Script == nil && statusOf(view) == nil
				if err := a.print(trialEnding(view.Trials[0], output.Dir, probed)); err != nil {
					return err
				}
			}
			return statusOf(view)
		},
	}
	f.bindDeployment(command)
	f.bindOneTask(command)
	f.bindChecks(command)
	f.bindDepths(command)
	f.bindBuilds(command)
	f.bindReport(command, "output `folder` (default results/harbor/validation/NAME)")
	flags := command.Flags()
	flags.StringVar(&own.on, "on", prepare.TrialPlaces()[0], "`where` to run: local (Docker or Podman) or cluster")
	flags.StringVar(&own.solution, "solution", "", "run this script `file` once in the place of the solution, and print its reward")
	flags.BoolVar(&own.shell, "shell", false, "open a shell in main of the started task, and run no solution")
	flags.StringVar(&own.service, "service", "", "open the shell in the sidecar of this `name`")
	flags.BoolVar(&own.afterVerifier, "after-verifier", false, "open the shell once the solution and the verifier have run, with /tests in place")
	complete(command, "on", prepare.TrialPlaces()...)
	// A saved setting such as "trial: cluster" is meant for whole datasets, and must not redirect an author's run.
	datasetFlags := []string{"at", "refresh", "shard", "trial", "trial-jobs"}
	hideFlags(command, datasetFlags...)
	ignoreSettings(command, datasetFlags...)
	return command
}

// apply turns the flags into a trial's options.
func (own taskRunFlags) apply(a *app, options *prepare.TrialOptions) (err error) {
	opensShell := own.shell || own.service != "" || own.afterVerifier
	switch {
	case !slices.Contains(prepare.TrialPlaces(), own.on):
		return fmt.Errorf("--on takes %s, not %q", strings.Join(prepare.TrialPlaces(), " or "), own.on)
	case own.solution != "" && opensShell && !own.afterVerifier:
		return errors.New("--shell opens before any solution runs; add --after-verifier, or leave out --solution")
	}
	// One episode after the other, so that their output can be read.
	options.Jobs = 1
	options.Watcher = &phasePrinter{console: a.console}
	if opensShell {
		options.Shell = &trial.Shell{
			Service:       own.service,
			AfterVerifier: own.afterVerifier,
			Attach:        func(run func(sandbox.Terminal) error) error { return attachTerminal(a, run) },
		}
	}
	if own.solution != "" {
		options.Script, err = readScript(a, own.solution)
	}
	return err
}

func readScript(a *app, name string) (*trial.Script, error) {
	path, _ := a.env.ExpandHome(name)
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("--solution: %w", err)
	}
	script, err := trial.NewScript(name, raw)
	if err != nil {
		return nil, fmt.Errorf("--solution: %s %w", name, err)
	}
	return script, nil
}

// trialEnding returns the last lines of a task's run: where its logs are, and its rewards.
// probed is set if the run got as far as the probes.
func trialEnding(record trial.Record, out string, probed bool) string {
	var ending strings.Builder
	if slices.ContainsFunc(record.Episodes, func(e trial.EpisodeRecord) bool { return e.Logs != "" }) {
		fmt.Fprintf(&ending, "Logs:    %s/\n", display.Printable(filepath.Join(out, trial.LogsDir, record.Task)))
	}
	if !slices.ContainsFunc(record.Episodes, func(e trial.EpisodeRecord) bool { return e.Reward != nil }) {
		return ending.String()
	}
	var rewards []string
	if !slices.ContainsFunc(record.Episodes, trial.EpisodeRecord.RunsSolution) {
		rewards = append(rewards, "there is no solution")
	}
	for _, episode := range record.Episodes {
		reward := "none"
		if episode.Reward != nil {
			reward = fmt.Sprint(*episode.Reward)
		}
		rewards = append(rewards, reward+" for "+episode.Agent())
	}
	if probed && !slices.ContainsFunc(record.Episodes, func(e trial.EpisodeRecord) bool { return e.Role == trial.Probe }) {
		rewards = append(rewards, "no probe applies, as no answer file or Python test was found")
	}
	separator := "; "
	if len(rewards) > 2 {
		separator = "\n         "
	}
	fmt.Fprintf(&ending, "Reward:  %s\n", strings.Join(rewards, separator))
	return ending.String()
}

// phasePrinter shows episodes on standard error, each under its title.
type phasePrinter struct {
	console *console
	mutex   sync.Mutex
	title   string
}

func (p *phasePrinter) Phase(title, text string) { p.print(title, "  ", text) }

func (p *phasePrinter) Output(title, text string) { p.print(title, "    | ", text) }

func (p *phasePrinter) print(title, prefix, text string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if title != p.title {
		p.title = title
		p.console.endProgress()
		p.console.sayVerbatim(title + ":")
	}
	for line := range strings.Lines(text) {
		p.console.sayVerbatim(prefix + strings.TrimSuffix(line, "\n"))
	}
}
