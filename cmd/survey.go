package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gym-prepare/gym/internal/mode"
	"github.com/gym-prepare/gym/prepare"
)

// This file holds the code shared by the commands that describe a dataset without judging it.

// bindSurvey adds the flags of fix and requirements, which ask no registry.
func (f *runFlags) bindSurvey(command *cobra.Command) {
	f.bindDeployment(command)
	f.bindSelection(command)
	f.bindChecks(command)
	hideFlags(command, "strict", "ignore", "deny", "node", "at", "offline", "no-build", "registry-mirror", "registry-jobs", "registry-wait")
}

// survey opens a job, and visits each of its tasks.
func (f *runFlags) survey(ctx context.Context, a *app, visit func(*prepare.Job, *prepare.Result)) (*prepare.Job, error) {
	job, err := f.openSurvey(ctx)
	if err != nil {
		return nil, err
	}
	return job, visitTasks(ctx, a, job, func(result *prepare.Result) { visit(job, result) })
}

// openSurvey returns a job that reads only the tasks' files and the records.
func (f *runFlags) openSurvey(ctx context.Context) (*prepare.Job, error) {
	f.Mode = mode.Mode{Purpose: mode.Survey, Offline: f.Offline}
	f.Ignore = nil
	f.Deny = nil
	return prepare.Open(ctx, f.Options)
}

// visitTasks visits every task, and reports on standard error those that crash this program.
func visitTasks(ctx context.Context, a *app, job *prepare.Job, visit prepare.Visitor) error {
	_, err := job.Visit(ctx, func(result *prepare.Result) {
		if result.Crashed {
			a.sayError(result.Findings[0].Fatal())
			return
		}
		visit(result)
	})
	return err
}
