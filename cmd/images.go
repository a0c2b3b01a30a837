package cmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gym-prepare/gym/internal/image/inventory"
	"github.com/gym-prepare/gym/internal/progress"
	"github.com/gym-prepare/gym/internal/report"
	"github.com/gym-prepare/gym/prepare"
)

type imagesFlags struct {
	runFlags
	copyTo   string
	copyFlat bool
}

func newImagesCommand(a *app) *cobra.Command {
	var f imagesFlags
	command := &cobra.Command{
		Use:   "images [TARGET] [+key.path=value]...",
		Short: "List the images that the tasks pull or build on, or copy them",
		Long: `List every image that the selected tasks pull or build on, ready or not, with
its size, pin and role, and what a cold node must pull in all. -v lists each
image's tasks. It builds nothing, writes no record and reads no layer.

--copy-to copies what the cluster will pull to your own registry, with digests
unchanged, and prints a config file with the images.rewrites that send the
cluster there. Validate first, so that the images are pinned and built. What is
there already is skipped, so run it again after an interrupt.

Exit status:
  0    every image was found, and copied if asked; always with --offline
  1    an image is missing
  2    usage, config or another fatal error
  3    a registry could not be asked, or did not take a copy
  130  interrupted`,
		Example: a.named(`  gym dataset images my-dataset
  gym dataset images my-dataset --copy-to registry.example/cache > rewrites.yaml`),
		PreRunE: f.resolver(a),
		RunE: func(command *cobra.Command, _ []string) error {
			destination, err := f.destination(command)
			if err != nil {
				return err
			}
			return f.run(command.Context(), a, destination)
		},
	}
	f.bindDeployment(command)
	f.bindSelection(command)
	f.bindChecks(command)
	hideFlags(command, "strict", "ignore", "deny", "node", "at", "no-build")
	bindOwnFormat(command, &f.format, "text", "json")
	flags := command.Flags()
	flags.StringVar(&f.copyTo, "copy-to", "", "copy the cluster's images below this `prefix`, such as registry.example/cache")
	flags.BoolVar(&f.copyFlat, "copy-flat", false, "give each copy a name of one level, for a registry that limits nesting, such as GitLab's")
	flags.Lookup("verbose").Usage = "list each image's tasks"
	flags.Lookup("offline").Usage = "ask no registry; list the names, and the pins on record"
	return command
}

// destination checks the flags, and returns where to copy to, or nil.
func (f *imagesFlags) destination(command *cobra.Command) (*inventory.Destination, error) {
	switch {
	case f.format != "text" && f.format != "json":
		return nil, fmt.Errorf("--format takes text or json, not %q", f.format)
	case f.copyFlat && f.copyTo == "":
		return nil, errors.New("--copy-flat needs --copy-to")
	case !command.Flags().Changed("copy-to"):
		return nil, nil
	case f.Offline:
		return nil, errors.New("--copy-to needs the registries, which --offline forbids")
	}
	destination, err := inventory.ParseDestination(f.copyTo)
	destination.Flat = f.copyFlat
	return &destination, err
}

func (f *imagesFlags) run(ctx context.Context, a *app, destination *inventory.Destination) error {
	list := inventory.New()
	job, err := f.survey(ctx, a, func(job *prepare.Job, result *prepare.Result) { prepare.ListImages(job.Shared(), result, list) })
	if err != nil {
		return err
	}
	platform := job.Shared().Deployment.ImagePlatform()
	if f.Offline {
		list.TrustRecord()
	} else {
		err = list.Measure(ctx, job.Client(), platform, func(done, total int) { f.Progress(progress.At(progress.Images, done, total)) })
	}
	var copies *inventory.Copies
	if err == nil && destination != nil {
		copies, err = list.Copy(ctx, inventory.CopyOptions{
			Source:      job.Client(),
			Destination: *destination,
			Platform:    platform,
			Progress:    func(done, total int64) { f.Progress(progress.At(progress.Copy, done, total)) },
		})
	}
	if err != nil {
		return err
	}
	a.console.endProgress()
	if err := f.print(a, list, copies); err != nil {
		return err
	}
	return sayImageProblems(a, list, copies != nil)
}

func (f *imagesFlags) print(a *app, list *inventory.Inventory, copies *inventory.Copies) error {
	switch {
	case f.format == "json":
		return report.WriteJSON(a.Stdout, list.Document(copies))
	case copies != nil:
		// Standard output is usually sent to a file, so the outcome goes where it is seen.
		a.console.say(copies.Summary())
		return a.print(copies.YAML())
	}
	return a.print(list.Table(f.verbose))
}

// sayImageProblems says what the output lacks and why, and returns the exit status for that.
func sayImageProblems(a *app, list *inventory.Inventory, copied bool) error {
	for _, gap := range list.Gaps(copied) {
		a.console.say(a.named(gap))
	}
	var status error
	for _, problem := range list.Problems() {
		a.console.say(a.name + ": " + problem.Message)
		if problem.Remedy != "" {
			a.console.say("  fix: " + problem.Remedy)
		}
		if problem.Missing {
			status = exitSkipped
		} else if status == nil {
			status = exitUnchecked
		}
	}
	return status
}
