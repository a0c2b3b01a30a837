package cmd

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/gym-prepare/gym/internal/mode"
	"github.com/gym-prepare/gym/internal/sandbox"

	"github.com/spf13/cobra"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/report"
	"github.com/gym-prepare/gym/internal/trial"
	"github.com/gym-prepare/gym/prepare"
)

func newTaskRunCommand(a *app) *cobra.Command {
	f := flagsFor(mode.Try)
	var on string
	var shell bool
	command := &cobra.Command{
		Use:   "run [TASK] [+key.path=value]...",
		Short: "Run a task as Gym will: start it, solve it and grade it",
		Long: `Check a task, start its sandboxes as Gym does, run its solution and its
verifier, and show each phase as it goes. Then do the same with no solution, to
see that doing nothing does not pass.

On Docker or Podman this needs no config and no registry: what must be built is
built into the engine. With --shell, the task is started and you get a shell in
main, where an agent would begin. Nothing is left behind but the logs.

` + exitCodes,
		Example: a.named(`  gym task run my-task
  gym task run my-task --shell
  gym task run my-task --on cluster --sandbox opensandbox --config deploy.yaml`),
		RunE: func(command *cobra.Command, words []string) error {
			if err := f.resolve(a, command.Flags(), words); err != nil {
				return err
			}
			target, _ := a.env.ExpandHome(f.Target)
			if _, err := os.Stat(filepath.Join(target, "task.toml")); err != nil {
				return fmt.Errorf("%s is not a task: it has no task.toml; %s", display.Printable(f.Target),
					a.named("to try a whole dataset, run `gym dataset validate --trial local`"))
			}
			if !slices.Contains(prepare.TrialPlaces(), on) {
				return fmt.Errorf("--on takes %s, not %q", strings.Join(prepare.TrialPlaces(), " or "), on)
			}
			if f.Trial.On == "" || command.Flags().Changed("on") {
				f.Trial.On = on
			}
			// One episode after the other, so that their output can be read.
			f.Trial.Jobs = 1
			f.Trial.Watcher = &phasePrinter{console: a.console}
			if shell {
				f.Trial.Shell = func(run func(sandbox.Terminal) error) error { return attachTerminal(a, run) }
			}
			f.OutRoot = validationOutRoot
			output := &report.Output{}
			view, err := checkAndReport(command.Context(), a, &f, output)
			if err != nil {
				return err
			}
			if f.format == "text" && len(view.Trials) > 0 {
				if err := a.print(trialEnding(view.Trials[0], output.Dir)); err != nil {
					return err
				}
			}
			return statusOf(view)
		},
	}
	f.bindDeployment(command)
	f.bindChecks(command)
	f.bindDepths(command)
	f.bindBuilds(command)
	f.bindReport(command, "output `folder` (default results/harbor/validation/NAME)")
	flags := command.Flags()
	flags.StringVar(&on, "on", prepare.TrialPlaces()[0], "`where` to run: local (Docker or Podman) or cluster")
	flags.BoolVar(&shell, "shell", false, "open a shell in main of the started task, and run no solution")
	flags.StringVar(&f.Trial.Solution, "solution", "", "run this script `file` once in the place of the solution, and print its reward")
	complete(command, "on", prepare.TrialPlaces()...)
	// These are for whole datasets. No setting applies to them here, so that none sends an author's run to a cluster.
	for _, name := range []string{"at", "refresh", "shard", "trial", "trial-jobs"} {
		accept(command, name)
		_ = flags.SetAnnotation(name, flagOnly, []string{}) // it was just defined
	}
	return command
}

// trialEnding returns the last lines of a task's run: its rewards, and where its logs are.
func trialEnding(record trial.Record, out string) string {
	var solved []string
	untouched := ""
	for _, episode := range record.Episodes {
		reward := "none"
		if episode.Reward != nil {
			reward = fmt.Sprint(*episode.Reward)
		}
		if episode.Name == trial.Untouched {
			untouched = reward + " for doing nothing"
		} else {
			solved = append(solved, reward)
		}
	}
	parts := []string{"there is no solution", untouched}
	if len(solved) > 0 {
		parts[0] = strings.Join(solved, ", ") + " for the solution"
	}
	var ending strings.Builder
	if slices.ContainsFunc(record.Episodes, func(e trial.EpisodeRecord) bool { return e.Logs != "" }) {
		fmt.Fprintf(&ending, "Logs:    %s/\n", display.Printable(filepath.Join(out, trial.LogsDir, record.Task)))
	}
	if slices.ContainsFunc(record.Episodes, func(e trial.EpisodeRecord) bool { return e.Reward != nil }) {
		fmt.Fprintf(&ending, "Reward:  %s\n", strings.TrimSuffix(strings.Join(parts, "; "), "; "))
	}
	return ending.String()
}

// phasePrinter shows episodes on standard error, each under a heading.
type phasePrinter struct {
	console *console
	mutex   sync.Mutex
	episode string
}

func (p *phasePrinter) Phase(episode, text string) { p.print(episode, "  ", text) }

func (p *phasePrinter) Output(episode, text string) { p.print(episode, "    | ", text) }

func (p *phasePrinter) print(episode, prefix, text string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if episode != p.episode {
		p.episode = episode
		p.console.endProgress()
		p.console.sayVerbatim(episodeHeading(episode))
	}
	for line := range strings.Lines(text) {
		p.console.sayVerbatim(prefix + strings.TrimSuffix(line, "\n"))
	}
}

func episodeHeading(episode string) string {
	_, repeat, repeated := strings.Cut(episode, "-")
	switch {
	case episode == trial.Untouched:
		return "Doing nothing:"
	case episode == trial.ShellEpisode:
		return "Starting the task:"
	case repeated:
		return "With the solution, run " + repeat + ":"
	}
	return "With the solution:"
}
