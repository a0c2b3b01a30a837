package cmd

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gym-prepare/gym/internal/report"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/prepare"
)

func (a *app) newPlanCommand() *cobra.Command {
	f := runFlags{Options: prepare.Options{Purpose: prepare.Plan}}
	var extras bool
	command := &cobra.Command{
		Use:   "plan [TASK] [+key.path=value]...",
		Short: "Print a task's services as Gym's server will run them",
		Long: `Print a task's Compose services as Gym's server will run them: with variables
put in, the deployment's overlay merged, images pinned, each image's own command
and ports added, and bind mounts turned into uploads. Values from the process
environment and env files appear as ${NAME}.

The task is checked as by validate. If it is not ready, its findings are printed
instead. Images that are not on record are read from their registries. Nothing
is built or written.

` + exitCodes,
		Example: a.named(`  gym task plan my-dataset/shop --sandbox opensandbox --config deployment.yaml
  gym task plan my-dataset/shop --config deployment.yaml --extras`),
		RunE: func(command *cobra.Command, words []string) error {
			if err := f.resolve(a, command.Flags(), words); err != nil {
				return err
			}
			if !slices.Contains([]string{"yaml", "text", "json"}, f.format) {
				return fmt.Errorf("--format takes yaml or json here, not %q", f.format)
			}
			target, _ := a.env.ExpandHome(f.Target)
			if _, err := os.Stat(filepath.Join(target, "task.toml")); err != nil {
				return fmt.Errorf("%s is not a task: it has no task.toml", f.Target)
			}
			view, err := a.run(command.Context(), &f, a.Stdout)
			if err != nil {
				return err
			}
			if err := a.printPlan(&f, view, extras); err != nil {
				return err
			}
			return statusOf(view)
		},
	}
	f.bindDeployment(command)
	f.bindChecks(command)
	bindOwnFormat(command, &f.format, "yaml", "json")
	command.Flags().BoolVar(&f.Reveal, "reveal", false, "show the values of process variables and env files, secrets included")
	command.Flags().BoolVar(&extras, "extras", false, "print the tool servers and the first prompt instead")
	accept(command, "no-build")
	return command
}

func (a *app) printPlan(f *runFlags, view report.View, extras bool) error {
	task := view.Tasks[0]
	if task.Status != prepare.Ready {
		format, notForReports := findFormat(f.format)
		if notForReports != nil {
			format = report.Formats()[0]
		}
		return format.Render(a.Stdout, view)
	}
	a.sayWarnings(view)
	document := task.Plan
	if extras {
		document = task.Extras
	} else if !task.Compose {
		a.console.say("The task has no Compose file and no overlay, so it runs as one sandbox, not as a group.")
	}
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
