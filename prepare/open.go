package prepare

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/cache"
	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/glob"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/plan"
	"github.com/gym-prepare/gym/internal/target"
	"github.com/gym-prepare/gym/registry"
)

// Job is a run that is ready to begin: its tasks are found, and its config and records are read.
type Job struct {
	options *Options
	tasks   *selection
	shared  *plan.Shared
	cache   *cache.Cache
	images  *imageSource
	linter  *linter
	// inspector and trials are nil unless the run goes to that depth.
	inspector *inspector
	trials    *trials
	// sample is nil unless Options.Sample is set.
	sample   *sample
	verdicts verdicts
}

// Open prepares a run. An error is a *UsageError if the options themselves are at fault.
func Open(ctx context.Context, options Options) (*Job, error) {
	found, err := Find(ctx, options)
	if err != nil {
		return nil, err
	}
	return found.Open(ctx)
}

// Found is a run whose tasks are found, and whose output folder is therefore known.
type Found struct {
	options *Options
	tasks   *selection
	policy  finding.Policy
}

// Find is the first half of Open. It checks the options, and finds the target's tasks.
func Find(ctx context.Context, options Options) (_ *Found, err error) {
	if err := options.check(); err != nil {
		return nil, usage(err)
	}
	options.fillDefaults()
	found := &Found{options: &options}
	if found.policy, err = finding.ParsePolicy(options.Ignore, options.Deny); err != nil {
		return nil, usage(err)
	}
	if found.tasks, err = selectTasks(ctx, found.options); err != nil {
		return nil, err
	}
	options.Out = options.outFor(found.tasks.dataset.Name)
	return found, usage(options.applyTrustedFolders(found.tasks))
}

// Out returns the output folder, or "" if the run has none.
func (f *Found) Out() string { return f.options.Out }

// Root returns the dataset's root.
func (f *Found) Root() string { return f.tasks.dataset.Root }

// Open is the second half of Open. It reads the config and the records.
func (f *Found) Open(ctx context.Context) (_ *Job, err error) {
	j := &Job{options: f.options, tasks: f.tasks, cache: cache.Open(f.options.CacheDir)}
	if j.shared, err = readShared(ctx, j.options, j.tasks.target, f.policy); err != nil {
		return nil, err
	}
	if err := checkPairing(j.options, j.shared); err != nil {
		return nil, usage(err)
	}
	if j.images, err = newImageSource(j.options, j.shared, j.tasks.cpus); err != nil {
		return nil, err
	}
	if err := keepChanged(ctx, j.options, j.shared, j.tasks); err != nil {
		return nil, err
	}
	if err := keepShard(ctx, j.options, j.shared, j.tasks); err != nil {
		return nil, err
	}
	if j.verdicts, err = readVerdicts(ctx, j.options); err != nil {
		return nil, usage(err)
	}
	return j, j.openDepths(ctx)
}

func (j *Job) openDepths(ctx context.Context) (err error) {
	if j.linter, err = newLinter(j.options, j.shared); err != nil {
		return err
	}
	if j.options.Inspect {
		j.inspector = newInspector(j.options, j.images, j.cache)
	}
	if j.options.Trial.On != "" {
		j.trials, err = newTrials(ctx, j.options, j.images, j.cache)
	}
	return err
}

// readShared reads Gym's config, and the files at the dataset's root.
func readShared(ctx context.Context, o *Options, from *target.Target, policy finding.Policy) (_ *plan.Shared, err error) {
	tasks := from.Dataset
	inputs := plan.Inputs{
		Mode:     o.Mode,
		Dataset:  tasks,
		Env:      o.Config.Env,
		EnvAllow: glob.Split(o.EnvAllow),
		Tries:    o.Trial.On != "",
		Policy:   policy,
	}
	o.Config.Offered = inputs.EnvAllow.Match
	o.Config.Log = o.Log
	o.Config.DatasetRoot = from.Location
	if tasks.Single {
		o.Config.DatasetRoot = tasks.Root
	}
	o.Config.SkipCredentials = !o.Online()
	if inputs.Deployment, err = deployment.Load(o.Config); err != nil {
		return nil, err
	}
	if o.Handover {
		if err := inputs.Deployment.CheckHandover(); err != nil {
			return nil, err
		}
	}
	for _, layer := range inputs.Deployment.Layers {
		o.Debug("config layer: " + display.Printable(layer))
	}
	if err := tasks.ReadConfig(ctx); err != nil {
		return nil, err
	}
	if inputs.Images, err = registry.ReadRecord(tasks.Records); err != nil {
		return nil, err
	}
	if inputs.Builds, err = build.ReadRecord(tasks.Records); err != nil {
		return nil, err
	}
	return plan.NewShared(inputs)
}

// checkPairing refuses an agent or a builder that the dataset or the config rules out.
func checkPairing(o *Options, shared *plan.Shared) error {
	allowed := shared.Dataset.AllowedAgents
	if o.Agent != "" && o.Agent != "oracle" && len(allowed) > 0 && !slices.Contains(allowed, o.Agent) {
		return fmt.Errorf("dataset.toml allows only the agents %s, not %s; --allow-unsupported-pairing waives this",
			strings.Join(allowed, ", "), o.Agent)
	}
	tool := shared.Deployment.Builds.Tool
	if o.Builder != "" && tool != "" && tool != "docker" {
		return fmt.Errorf("--builder names a docker buildx builder, but builds.tool is %s", tool)
	}
	return nil
}

// Shared returns the dataset, the deployment and the records that the tasks are checked against.
func (j *Job) Shared() *plan.Shared { return j.shared }

// Client returns the run's registry client.
func (j *Job) Client() *registry.Client { return j.images.client }

// depths names the depths to which the run goes.
func (j *Job) depths() []string {
	depths := []string{string(finding.DepthFiles)}
	if j.inspector != nil {
		depths = append(depths, string(finding.DepthImages))
	}
	if j.trials != nil {
		depths = append(depths, string(finding.DepthTrial))
	}
	return depths
}

// has returns the rules' preconditions that this run meets.
func (j *Job) has() finding.Need {
	o := j.options
	has := finding.Images
	for need, met := range map[finding.Need]bool{
		finding.Registries:  o.Online(),
		finding.Auditing:    o.Audits(),
		finding.Preparing:   !o.Audits(),
		finding.Building:    j.images.queue.Builds(),
		finding.ServerCheck: o.AtSeed,
		finding.ServerEnv:   o.KnowsServerEnv(),
		finding.Provider:    j.shared.Deployment.Sandbox.Traits().Known,
		finding.NodeSize:    o.Node != "",
		finding.Inspecting:  j.inspector != nil,
		finding.Trying:      j.trials != nil,
		finding.Repeats:     o.Trial.Repeats > 1,
		finding.Cluster:     o.Trial.place().isCluster,
		finding.Sampling:    o.Sample > 0,
		finding.AllTasks:    len(j.tasks.entries) == len(j.tasks.dataset.Entries),
		finding.Probing:     o.Trial.Probe,
	} {
		if met {
			has |= need
		}
	}
	return has
}
