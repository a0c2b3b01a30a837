package cmd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gym-prepare/gym/digest"
	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/target"
)

// taskDigests is an entry of `task digest --format json`.
type taskDigests struct {
	Path   string `json:"path"`
	Digest string `json:"digest"`
	// Context and Inputs are of environment/, if there is one. Inputs is for a build with no settings of its own.
	Context string `json:"context_digest,omitempty"`
	Inputs  string `json:"inputs_digest,omitempty"`
}

func newDigestCommand(a *app) *cobra.Command {
	var format string
	command := &cobra.Command{
		Use:   "digest TASK...",
		Short: "Print the content hash of tasks",
		Long: `Print each task's content hash, which manifest.toml publishes, and its path.
--format json adds the context and inputs digests of environment/, the latter
for a build of its Dockerfile with no arguments. A file in a task stands for it.
The content hashes of a template's rows, or of Parquet's, are in a report.

The exit status is 1 if a task cannot be hashed, and 2 if a path is not a task.`,
		Example: a.named(`  gym task digest my-dataset/*/
  gym task digest my-dataset/shop --format json`),
		Args: cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, paths []string) error {
			if format != "text" && format != "json" {
				return fmt.Errorf("--format takes text or json here, not %q", format)
			}
			return printDigests(command.Context(), a, format, paths)
		},
	}
	bindOwnFormat(command, &format, "text", "json")
	return command
}

func printDigests(ctx context.Context, a *app, format string, paths []string) error {
	all, worst := []taskDigests{}, exitStatus(0)
	for _, path := range paths {
		digests, status, err := digestsOf(ctx, path, format == "json")
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			a.sayError(fmt.Errorf("%s: %w", path, err))
			worst = max(worst, status)
		case format == "json":
			all = append(all, digests)
		default:
			if err := a.print(digests.Digest + "  " + display.Printable(path) + "\n"); err != nil {
				return err
			}
		}
	}
	if format == "json" {
		encoded, _ := json.MarshalIndent(all, "", "  ") // strings always encode
		if err := a.print(string(encoded) + "\n"); err != nil {
			return err
		}
	}
	return worst
}

func digestsOf(ctx context.Context, path string, all bool) (taskDigests, exitStatus, error) {
	digests := taskDigests{Path: path}
	dir, err := target.FolderFor(path)
	if isTask, _ := dataset.IsTask(dir); err != nil || dir == "" || !isTask {
		return digests, exitFatal, errors.New("not a task: it has no task.toml, and lies in no folder that has one")
	}
	folder := taskfs.Open(ctx, dir)
	content := digest.HashTask(folder)
	digests.Digest = "sha256:" + content.Hash
	if err := content.Err(); err != nil || !all || folder.Kind(compose.Dir) != taskfs.Dir {
		return digests, exitSkipped, err
	}
	if digests.Context, err = digest.Context(folder, compose.Dir); err != nil {
		return digests, exitSkipped, err
	}
	inputs, err := digest.ReadInputs(folder, compose.Dir)
	if err != nil {
		return digests, exitSkipped, err
	}
	digests.Inputs = inputs.Digest(map[string]string{"build": "{}", "build_context": ".", "dockerfile": "Dockerfile"})
	return digests, 0, nil
}
