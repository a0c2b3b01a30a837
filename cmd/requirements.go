package cmd

import (
	"github.com/spf13/cobra"

	"github.com/gym-prepare/gym/internal/deployment/requirements"
	"github.com/gym-prepare/gym/prepare"
)

func newRequirementsCommand(a *app) *cobra.Command {
	var f runFlags
	command := &cobra.Command{
		Use:   "requirements [TARGET] [+key.path=value]...",
		Short: "Print the smallest deployment config that the dataset needs",
		Long: `Print the smallest --config file with which the dataset's tasks can start on
OpenSandbox. Each setting says how many tasks need it, and names one. Values
that only you know are placeholders. Comments list the process variables that
tasks read, the registries that they use, what the largest sandbox and the
largest group need, and which tasks need GPUs.

It asks no registry. Pass --config if yours has an overlay or a GPU block, which
change what is needed.`,
		Example: a.named(`  gym dataset requirements my-dataset > deployment.yaml`),
		PreRunE: f.resolver(a),
		RunE: func(command *cobra.Command, _ []string) error {
			f.Offline = true
			needs := requirements.New()
			job, err := f.survey(command.Context(), a, func(_ *prepare.Job, result *prepare.Result) { needs.Add(result.Planned) })
			if err != nil {
				return err
			}
			a.console.endProgress()
			return a.print(needs.YAML(job.Shared().Dataset.Name))
		},
	}
	f.bindSurvey(command)
	return command
}
