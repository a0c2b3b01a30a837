package cmd

import (
	"github.com/spf13/cobra"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/mode"
	"github.com/gym-prepare/gym/internal/report"
)

func newAuditCommand(a *app) *cobra.Command {
	f := flagsFor(mode.Audit)
	command := &cobra.Command{
		Use:   "audit [TARGET] [+key.path=value]...",
		Short: "Check every task, and whether recorded images have moved or gone",
		Long: `Make every check of validate, and ask the registries whether each recorded tag
and pin still resolves. Those questions are HEAD requests, which cost no pull
quota. An audit builds nothing and changes nothing in the dataset.

With --offline it is a static lint. An audit does not fail for what it does not
look at: a task is unchecked, but the exit status stays 0, if its image needs a
build or, with --offline, has no record.

With --baseline, only new findings count. --trial runs the dataset's code in
sandboxes, even for a task that has passed before.

` + exitCodes,
		Example: a.named(`  gym dataset audit my-dataset --config deployment.yaml --out audit
  gym dataset audit my-dataset --config deployment.yaml --inspect \
    --baseline audit/report.json --format github
  gym dataset audit my-dataset --offline --changed-since origin/main`),
		PreRunE: f.resolver(a),
		RunE: func(command *cobra.Command, _ []string) error {
			output := &report.Output{AllFormats: true, Baseline: f.baseline}
			view, err := checkAndReport(command.Context(), a, &f, output)
			if err != nil {
				return err
			}
			if f.Offline {
				return statusOf(view, finding.BuildNeeded, finding.ImageUnreachable)
			}
			return statusOf(view, finding.BuildNeeded)
		},
	}
	f.bindDeployment(command)
	f.bindSelection(command)
	f.bindChecks(command)
	f.bindDepths(command)
	f.bindLargeSets(command)
	f.bindReport(command, "write the report in every format to this `folder`")
	f.bindBaseline(command)
	hideFlags(command, "no-build")
	return command
}
