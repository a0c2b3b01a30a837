// Package pipeline is the one driver behind every command. It takes each task
// of a dataset through the same stages, once and in order: Load, Check, Images
// and Plan, then lint, inspect and trial. Each of the first four makes a new
// value from the one before. The last three read the episode, and add findings.
package pipeline

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/gym-prepare/gym/internal/cache"
	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/published"
	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/glob"
	"github.com/gym-prepare/gym/internal/image"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/prompt"
	"github.com/gym-prepare/gym/registry"
)

// Pipeline holds what the tasks of a run share. Its stages are safe for concurrent use.
type Pipeline struct {
	Dataset *dataset.Dataset
	// Selected holds the tasks of the run, by id.
	Selected   []dataset.Entry
	Deployment *deployment.Deployment
	// Images and Builds are the two records, as they stood when the run began.
	Images registry.Record
	Builds *build.Record
	Client *registry.Client
	// Prompt is nil if there is no prompt template.
	Prompt *prompt.Template

	options Options
	policy  policy
	ignores finding.Ignores
	cpus    cpuSlots

	process  compose.Process
	overlays []*compose.Overlay
	// server holds compose_variables.
	server    map[string]compose.Value
	published *published.Published
	schema    compose.Schema
	// references maps the valid image names seen so far to their registry.Reference.
	// Docker's grammar is slow, and tasks share names.
	references sync.Map

	resolver *image.Resolver
	queue    *build.Queue
	cache    *cache.Cache
	linter   *linter
	// inspector and trials are nil unless the run goes to that depth.
	inspector *inspector
	trials    *trials

	mutex sync.Mutex
	// findings concern the whole run.
	findings finding.List
}

// Open finds the tasks, and reads the config, the job's overlay and the records. Its errors end the run.
func Open(ctx context.Context, options Options) (*Pipeline, error) {
	p := &Pipeline{options: options, policy: policyOf(&options)}
	if err := p.options.check(p.policy); err != nil {
		return nil, usage(err)
	}
	p.options.fillDefaults()
	compose.PrepareSchema()
	p.cache = cache.Open(p.options.CacheDir)
	p.cpus = make(cpuSlots, p.options.Jobs)
	steps := []func(context.Context) error{
		p.readIgnores, p.findTasks, p.selectTasks, p.readDeployment, p.readDataset, p.checkPairing, p.openImages,
		p.keepChanged, p.keepShard, p.openLinter, p.openInspector, p.openTrials,
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *Pipeline) readIgnores(context.Context) (err error) {
	p.ignores, err = finding.ParseIgnores(p.options.Ignore)
	return usage(err)
}

func (p *Pipeline) findTasks(context.Context) (err error) {
	target, _ := p.options.Config.Env.ExpandHome(p.options.Target)
	p.Dataset, err = dataset.Discover(target)
	return usage(err)
}

func (p *Pipeline) selectTasks(context.Context) (err error) {
	p.Selected, err = p.Dataset.Select(glob.Split(p.options.Only), glob.Split(p.options.Exclude))
	return usage(err)
}

// readDeployment reads Gym's config, and what it adds to every task.
func (p *Pipeline) readDeployment(context.Context) (err error) {
	sources := p.options.Config
	sources.DatasetRoot = p.Dataset.Root
	sources.SkipCredentials = p.policy.offline
	if p.Deployment, err = deployment.Load(sources); err != nil {
		return err
	}
	for _, layer := range p.Deployment.Layers {
		p.options.Debug("config layer: " + display.Printable(layer))
	}
	p.findings = append(p.findings, p.Deployment.Findings...)
	if err := p.readVariables(); err != nil {
		return err
	}
	for _, name := range p.Deployment.Overlay.Files {
		p.overlays = append(p.overlays, compose.LoadOverlay(name))
	}
	return p.readPrompt()
}

// readVariables settles what tasks see of the process environment, and of compose_variables.
func (p *Pipeline) readVariables() error {
	p.process = compose.Process{Env: p.options.Config.Env, Allow: glob.Split(p.options.EnvAllow), Unset: p.policy.unset}
	if len(p.options.EnvAllow) > 0 && len(p.process.Allow) == 0 {
		p.process.Allow = glob.Set{""} // a blank flag allows nothing, not everything
	}
	p.server = map[string]compose.Value{}
	for _, name := range slices.Sorted(maps.Keys(p.Deployment.Variables)) {
		variable := p.Deployment.Variables[name]
		p.server[name] = compose.Value{Text: variable.Value, Set: true, Doubtful: variable.Unresolved != nil}
		if variable.Unresolved == nil {
			continue
		}
		if p.policy.unset != compose.ServerMayHaveIt {
			return variable.Unresolved.Fatal()
		}
		p.findings = append(p.findings, variable.Unresolved.WithSeverity(finding.Warning))
	}
	return nil
}

func (p *Pipeline) readPrompt() error {
	name := p.Deployment.Overlay.PromptTemplate
	if name == "" {
		return nil
	}
	template, failure := prompt.Load(name)
	if failure != nil {
		return failure.Fatal()
	}
	p.Prompt = template
	if template.Warning != nil {
		p.report(template.Warning)
	}
	return nil
}

// readDataset reads the files at the dataset's root.
func (p *Pipeline) readDataset(ctx context.Context) (err error) {
	if err := p.Dataset.ReadConfig(ctx); err != nil {
		return err
	}
	if p.Images, err = registry.ReadRecord(p.Dataset.Root); err != nil {
		return err
	}
	if p.Builds, err = build.ReadRecord(p.Dataset.Root); err != nil {
		return err
	}
	p.published = published.Read(p.Dataset)
	p.findings = append(p.findings, p.published.Findings...)
	return nil
}

// checkPairing refuses an agent or a builder that the dataset or the config rules out.
func (p *Pipeline) checkPairing(context.Context) error {
	agent, allowed := p.options.Agent, p.Dataset.AllowedAgents
	if agent != "" && agent != "oracle" && len(allowed) > 0 && !slices.Contains(allowed, agent) {
		return usage(fmt.Errorf("dataset.toml allows only the agents %s, not %s; --allow-unsupported-pairing waives this",
			strings.Join(allowed, ", "), agent))
	}
	tool := p.Deployment.Builds.Tool
	if p.options.Builds.Builder != "" && tool != "" && tool != "docker" {
		return usage(fmt.Errorf("--builder names a docker buildx builder, but builds.tool is %s", tool))
	}
	return nil
}

// report adds a finding that concerns the whole run, unless its rule already has one.
func (p *Pipeline) report(f *finding.Finding) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if !slices.ContainsFunc(p.findings, func(known *finding.Finding) bool { return known.Rule == f.Rule }) {
		p.findings = append(p.findings, f)
	}
}

// Findings returns those that concern the whole run. They are complete once Run has returned.
func (p *Pipeline) Findings() finding.List {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.ignores.Apply("", p.findings).Sorted()
}
