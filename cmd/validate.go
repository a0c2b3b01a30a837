package cmd

import (
	"github.com/spf13/cobra"

	"github.com/gym-prepare/gym/internal/mode"
	"github.com/gym-prepare/gym/internal/report"
	"github.com/gym-prepare/gym/prepare"
)

const targetHelp = `TARGET is a dataset's folder (by default the current one), a task or a file in
it, a template, a Parquet file, a harbor: reference, or an entry's name.`

const buildNotice = `This builds the images that tasks need. A dataset's code is kept from this
machine, its private networks and your variables; see --trust and --env-allow.`

func newValidateCommand(a *app) *cobra.Command {
	f := flagsFor(mode.Validate)
	f.OutRoot = prepare.ValidationRoot
	command := &cobra.Command{
		Use:   "validate [TARGET] [+key.path=value]...",
		Short: "Check every task, and record the images that Gym needs",
		Long: `Check every task as Gym does when it loads a dataset and when it starts an
episode, and look for scripts that cannot score. +key.path=value overrides a
key of Gym's config.

` + targetHelp + `

The images are recorded in the dataset's root, where Gym finds them. A run that
is interrupted keeps those that it has finished. The tasks that are left out are
listed in skipped.json, in the output folder.

` + buildNotice + "\n\n" + exitCodes,
		Example: a.named(`  gym dataset validate my-dataset --sandbox opensandbox --config deployment.yaml
  gym dataset validate my-dataset --only-tasks 'shop-*' --no-build -v
  gym dataset validate my-dataset --config deployment.yaml --at seed
  gym dataset validate my-dataset --inspect --trial local`),
		PreRunE: f.resolver(a),
		RunE: func(command *cobra.Command, _ []string) error {
			if err := f.applyGymTrialFlags(a, command.Flags()); err != nil {
				return err
			}
			view, err := checkAndReport(command.Context(), a, &f, &report.Output{Baseline: f.baseline})
			if err != nil {
				return err
			}
			return statusOf(view)
		},
	}
	f.bindPreparation(command, "results/harbor/validation/NAME")
	f.bindGymTrialFlags(command)
	f.bindBaseline(command)
	return command
}
