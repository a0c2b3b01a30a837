// Package pipeline takes one task through the stages that need no network: Load,
// Check, and, once the caller has its images, Plan.
package pipeline

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/published"
	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/glob"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/image/remote"
	"github.com/gym-prepare/gym/internal/prompt"
)

// Options say what to check, and against what.
type Options struct {
	Target string
	// Config needs no DatasetRoot.
	Config deployment.Sources
	// Only, Exclude and EnvAllow are as typed: globs, perhaps joined by commas.
	Only, Exclude, EnvAllow []string
	// AtSeed takes the server's view alone.
	AtSeed bool
	// ServerEnv says that this process has the server's environment.
	ServerEnv bool
	// Evaluation makes a placeholder an error.
	Evaluation bool
}

// Checker holds what the tasks of a run share. Its stages are safe for concurrent use.
type Checker struct {
	Dataset    *dataset.Dataset
	Selected   []dataset.Entry
	Deployment *deployment.Deployment
	// Images and Builds are the two records, as they stood when the run began.
	Images remote.Record
	Builds *build.Record
	// Prompt is nil if there is no prompt template.
	Prompt *prompt.Template
	// Findings concern the whole run.
	Findings finding.List

	options   Options
	process   compose.Process
	overlays  []*compose.Overlay
	server    map[string]compose.Value
	published *published.Published
	schema    compose.Schema
	// references maps the valid names seen so far to their remote.Reference. Docker's grammar is slow, and tasks share names.
	references sync.Map
}

// Open finds the tasks, and reads the config, the overlay and the records. Its errors end the run.
func Open(ctx context.Context, options Options) (*Checker, error) {
	c := &Checker{options: options, process: compose.Process{Env: options.Config.Env, Allow: glob.Split(options.EnvAllow)}}
	if len(options.EnvAllow) > 0 && len(c.process.Allow) == 0 {
		c.process.Allow = glob.Set{""} // a blank flag allows nothing, not everything
	}
	target, _ := options.Config.Env.ExpandHome(options.Target)
	var err error
	if c.Dataset, err = dataset.Discover(target); err != nil {
		return nil, err
	}
	options.Config.DatasetRoot = c.Dataset.Root
	if c.Deployment, err = deployment.Load(options.Config); err != nil {
		return nil, err
	}
	if err = c.readJob(); err != nil {
		return nil, err
	}
	if c.Selected, err = c.Dataset.Select(glob.Split(options.Only), glob.Split(options.Exclude)); err != nil {
		return nil, err
	}
	if err = c.Dataset.ReadConfig(ctx); err != nil {
		return nil, err
	}
	if c.Images, err = remote.ReadRecord(c.Dataset.Root); err != nil {
		return nil, err
	}
	if c.Builds, err = build.ReadRecord(c.Dataset.Root); err != nil {
		return nil, err
	}
	c.published = published.ReadPublished(c.Dataset)
	c.Findings = slices.Concat(c.Findings, c.Deployment.Findings, c.published.Findings)
	return c, nil
}

// readJob reads what the deployment adds to every task.
func (c *Checker) readJob() error {
	c.server = map[string]compose.Value{}
	for _, name := range slices.Sorted(maps.Keys(c.Deployment.Variables)) {
		variable := c.Deployment.Variables[name]
		if variable.Unresolved != nil && (c.options.AtSeed || c.options.ServerEnv) {
			return variable.Unresolved.Fatal()
		} else if variable.Unresolved != nil {
			c.Findings = append(c.Findings, variable.Unresolved.WithSeverity(finding.Warning))
		}
		c.server[name] = compose.Value{Text: variable.Value, Set: true, Doubtful: variable.Unresolved != nil}
	}
	for _, name := range c.Deployment.Overlay.Files {
		c.overlays = append(c.overlays, compose.LoadOverlay(name))
	}
	if name := c.Deployment.Overlay.PromptTemplate; name != "" {
		var failure *finding.Finding
		if c.Prompt, failure = prompt.Load(name); failure != nil {
			return failure.Fatal()
		}
	}
	return nil
}
