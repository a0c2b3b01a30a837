package cmd

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/mode"
	"github.com/gym-prepare/gym/internal/report"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/prepare"
)

type planFlags struct {
	runFlags
	reveal bool
	extras bool
}

func newPlanCommand(a *app) *cobra.Command {
	f := planFlags{runFlags: flagsFor(mode.Plan)}
	command := &cobra.Command{
		Use:   "plan [TASK] [+key.path=value]...",
		Short: "Print a task's services as Gym's server will run them",
		Long: `Print a task's Compose services as Gym's server will run them: with variables
put in, the deployment's overlay merged, images pinned, each image's own command
and ports added, and bind mounts turned into uploads. Values from the process
environment and env files appear as ${NAME}.

The task is checked as by validate. If it is not ready, its findings are printed
instead, unless all that it lacks is a build. Images that are not on record are
read from their registries. Nothing is built or written.

` + oneTaskHelp + `

` + exitCodes,
		Example: a.named(`  gym task plan my-dataset/shop --sandbox opensandbox --config deployment.yaml
  gym task plan my-dataset/shop --config deployment.yaml --extras`),
		PreRunE: f.resolver(a),
		RunE: func(command *cobra.Command, _ []string) error {
			if !slices.Contains([]string{"yaml", "text", "json"}, f.format) {
				return fmt.Errorf("--format takes yaml or json here, not %q", f.format)
			}
			return f.run(command.Context(), a)
		},
	}
	f.bindDeployment(command)
	f.bindOneTask(command)
	f.bindChecks(command)
	bindOwnFormat(command, &f.format, "yaml", "json")
	command.Flags().BoolVar(&f.reveal, "reveal", false, "show the values of process variables and env files, secrets included")
	command.Flags().BoolVar(&f.extras, "extras", false, "print the tool servers and the first prompt instead")
	hideFlags(command, "no-build")
	return command
}

const oneTaskHelp = `TASK is a task's folder, or a file in it. For one row of a template or of
Parquet, or one task of any other target, name that and add --only-tasks ID.`

// bindOneTask adds the flag that chooses the task of a command which takes only one.
func (f *runFlags) bindOneTask(command *cobra.Command) {
	command.Flags().StringArrayVar(&f.OnlyTasks, "only-tasks", nil, "the task's `id`, if the target holds several")
}

func (f *planFlags) run(ctx context.Context, a *app) error {
	job, err := prepare.Open(ctx, f.Options)
	if err != nil {
		return err
	}
	var document *syntax.Node
	view, err := runJob(ctx, a, &f.runFlags, job, func(task *prepare.Result) { document = f.describe(a, task) })
	if err != nil {
		return err
	}
	if document == nil {
		format, err := findFormat(f.format)
		if err != nil { // a report has no YAML form, so it is printed as text
			format = report.Formats()[0]
		}
		return cmp.Or(format.Render(a.Stdout, view), statusOf(view))
	}
	sayWarnings(a, view)
	return cmp.Or(f.print(a, document.JSON(f.reveal)), statusOf(view))
}

// describe returns the document to print, or nil if the task's findings are to be printed instead.
func (f *planFlags) describe(a *app, task *prepare.Result) *syntax.Node {
	// A plan can do without an image that is yet to be built.
	if slices.ContainsFunc(task.Findings, func(each *finding.Finding) bool {
		return each.Severity == finding.Error || each.Severity == finding.Unchecked && each.Rule != finding.BuildNeeded
	}) {
		return nil
	}
	extras, failures := task.Extras()
	task.Findings = append(task.Findings, failures...)
	switch {
	case failures.Has(finding.Error):
		return nil
	case f.extras:
		return extras
	case !task.Group:
		a.console.say("The task has no Compose file and no overlay, so it runs as one sandbox, not as a group.")
	}
	return task.Document()
}

func (f *planFlags) print(a *app, document []byte) error {
	if f.format == "json" {
		var indented bytes.Buffer
		if err := json.Indent(&indented, document, "", "  "); err != nil {
			return err
		}
		return a.print(indented.String() + "\n")
	}
	yaml, err := syntax.JSONToYAML(document)
	if err != nil {
		return err
	}
	return a.print(string(yaml))
}
