package cmd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/gym-prepare/gym/digest"
	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/target"
	"github.com/gym-prepare/gym/internal/target/hub"
	"github.com/gym-prepare/gym/prepare"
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
A template, or Parquet, gives a line for each row.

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

// digestPrinter prints digests as they come, or collects them for JSON.
type digestPrinter struct {
	*app
	asJSON bool
	all    []taskDigests
	worst  exitStatus
}

func printDigests(ctx context.Context, a *app, format string, paths []string) error {
	p := digestPrinter{app: a, asJSON: format == "json", all: []taskDigests{}}
	for _, path := range paths {
		if err := cmp.Or(p.addTarget(ctx, path), ctx.Err()); err != nil {
			return err
		}
	}
	if p.asJSON {
		encoded, _ := json.MarshalIndent(p.all, "", "  ") // strings always encode
		if err := a.print(string(encoded) + "\n"); err != nil {
			return err
		}
	}
	return p.worst
}

// addTarget hashes a task, or each task of a template, of Parquet or of a fetched dataset.
// It prints the errors that concern only this target, and returns one that ends the command.
func (p *digestPrinter) addTarget(ctx context.Context, path string) error {
	fetched, err := hub.Resolve(ctx, path, hub.Options{Env: p.env, Offline: true, Log: p.console.say})
	if err != nil {
		p.fail(ctx, exitFatal, err)
		return nil
	}
	path = cmp.Or(fetched, path)
	found, err := target.Open(ctx, []string{path}, target.Options{RenderRoot: prepare.EvaluationRoot})
	if errors.Is(err, dataset.ErrNoTask) || err == nil && fetched == "" && !found.Dataset.Single && found.Dataset.ReadOnly == nil {
		err = fmt.Errorf("%s: not a task: it has no task.toml", path)
	}
	if err != nil {
		p.fail(ctx, exitFatal, err)
		return nil
	}
	for _, index := range target.ReadingOrder(found.Entries) {
		entry := found.Entries[index]
		digests := taskDigests{Path: path}
		if !found.Dataset.Single {
			digests.Path = filepath.Join(cmp.Or(found.StandsFor, path), entry.Path)
		}
		files, refusal := found.Dataset.Files(ctx, entry)
		if refusal != nil {
			err = errors.New(refusal.Message)
		} else {
			err = digests.fill(files, p.asJSON)
		}
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			p.fail(ctx, exitSkipped, fmt.Errorf("%s: %w", digests.Path, err))
		case p.asJSON:
			p.all = append(p.all, digests)
		default:
			if err := p.print(digests.Digest + "  " + display.Printable(digests.Path) + "\n"); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *digestPrinter) fail(ctx context.Context, status exitStatus, err error) {
	if ctx.Err() == nil {
		p.sayError(err)
		p.worst = max(p.worst, status)
	}
}

// fill works out the content hash and, if all is set, the digests of environment/.
func (d *taskDigests) fill(folder *taskfs.Folder, all bool) (err error) {
	content := digest.HashTask(folder)
	d.Digest = "sha256:" + content.Hash
	if err := content.Err(); err != nil || !all || folder.Kind(compose.Dir) != taskfs.Dir {
		return err
	}
	if d.Context, err = digest.Context(folder, compose.Dir); err != nil {
		return err
	}
	inputs, err := digest.ReadInputs(folder, compose.Dir)
	if err != nil {
		return err
	}
	d.Inputs = inputs.Digest(map[string]string{"build": "{}", "build_context": ".", "dockerfile": "Dockerfile"})
	return nil
}
