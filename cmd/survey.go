package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/pipeline"
)

// This file holds what the commands share that describe a dataset and give no verdict on it.

// bindSurvey adds the flags of such a command that asks no registry.
func (f *runFlags) bindSurvey(command *cobra.Command) {
	f.bindDeployment(command)
	f.bindSelection(command)
	f.bindChecks(command)
	accept(command, "strict", "ignore", "node", "at", "offline", "no-build", "registry-mirror", "registry-jobs", "registry-wait")
}

// openSurvey opens the dataset for a command that asks no registry.
func (f *runFlags) openSurvey(a *app, command *cobra.Command, words []string) (*pipeline.Pipeline, error) {
	if err := f.resolve(a, command.Flags(), words); err != nil {
		return nil, err
	}
	options := f.surveyOptions(a)
	options.Offline = true
	return pipeline.Open(command.Context(), options)
}

// surveyOptions returns what selects and shapes the tasks, from flags that are resolved.
func (f *runFlags) surveyOptions(a *app) pipeline.Options {
	return pipeline.Options{
		Purpose:      pipeline.Survey,
		Target:       f.Target,
		Only:         f.OnlyTasks,
		Exclude:      f.ExcludeTasks,
		ChangedSince: f.ChangedSince,
		EnvAllow:     f.EnvAllow,
		Jobs:         max(f.Jobs, 0),
		Log:          f.Log,
		Config: deployment.Sources{
			Sandbox:    f.Sandbox,
			Files:      f.Configs,
			SearchDirs: f.SearchDirs,
			Overrides:  f.Overrides,
			Env:        a.env,
		},
	}
}

// survey visits every task, and reports on standard error those that crash this program.
func (a *app) survey(ctx context.Context, tasks *pipeline.Pipeline, visit pipeline.Visitor) error {
	return tasks.Run(ctx, func(index int, result *pipeline.Result) {
		if result.Crashed {
			a.sayError(result.Findings[0].Fatal())
			return
		}
		visit(index, result)
	})
}
