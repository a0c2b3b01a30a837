// Package prepare checks the tasks of a Harbor dataset as NeMo Gym would, at
// prepare and at the start of an episode, and records the images that Gym needs.
package prepare

import (
	"net/http"
	"time"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/pipeline"
	"github.com/gym-prepare/gym/registry"
)

// Purpose says what a run is for.
type Purpose int

// The purposes.
const (
	// Validate checks, builds and records.
	Validate Purpose = iota
	// Evaluate is Validate before an evaluation: a placeholder in the config is an error.
	Evaluate
	// Audit also asks whether recorded images have moved or gone. It builds and writes nothing.
	Audit
	// Plan fills in each ready task's Plan and Extras. It builds and writes nothing.
	Plan
	// Try is one trial for a task's author. It remembers no pass and, with no repository, builds into the local engine.
	Try
)

// Options configure a run. The zero value validates the working directory with an empty environment.
type Options struct {
	Purpose Purpose
	// Target is a task's folder, or a folder of tasks.
	Target string

	// Sandbox, Configs, SearchDirs and Overrides are Gym's --sandbox, --config, --search-dir and +a.b=v.
	Sandbox                        string
	Configs, SearchDirs, Overrides []string
	// OnlyTasks and ExcludeTasks hold globs on task ids, which may be joined by commas.
	OnlyTasks, ExcludeTasks []string
	// Shard selects one of Shards parts of the selected tasks, counted from 1.
	Shard, Shards int
	// ChangedSince, if set, is a git ref. Only the tasks that differ from the merge base with it are selected.
	ChangedSince string
	// Agent, if set, must be one that the dataset allows.
	Agent string

	// Env is the process environment, as NAME=value. Builders get all of it.
	Env []string
	// EnvAllow, if set, holds globs on the names that tasks may read.
	EnvAllow []string
	// ServerEnv says that Gym's server will have this Env, so that an unset variable is an error.
	ServerEnv bool
	// AtSeed makes the server's own check: it implies ServerEnv and Offline, and writes nothing.
	AtSeed bool
	// Ignore holds RULE, or RULE:GLOB for some tasks. The rule's warnings and notes are
	// dropped. Its errors become warnings, unless Gym's prepare would refuse the task.
	Ignore []string
	// Baseline is an earlier report. The findings that it has are marked Known.
	Baseline *Report
	// Reveal puts process values into a Plan, in the place of ${NAME}.
	Reveal bool

	// Offline asks no registry and builds nothing.
	Offline bool
	// Refresh moves recorded pins to what their tags name now.
	Refresh bool
	// Mirrors maps a registry's host, or "*", to the URL to read instead.
	Mirrors map[string]string
	// RegistryWait bounds the retries of one image. Zero means a minute, and a negative value none.
	RegistryWait time.Duration
	// DockerLogin lets a denied request try the login of this process's Docker config.
	DockerLogin bool
	// Transport carries registry requests. Default: one that honours the proxy variables.
	Transport http.RoundTripper

	// NoBuild builds nothing. Without it, a run executes the RUN lines of the Dockerfiles that need a build.
	NoBuild bool
	// Builder names a docker buildx builder.
	Builder string
	// BuildLogs is the folder for builders' logs. If it is empty, none are kept.
	BuildLogs string

	// Node is the largest sandbox that the cluster can give, as cpus=N,memory=SIZE,gpus=N.
	Node string
	// Inspect also reads the layers of the tasks' images.
	Inspect bool
	// Trial is "local" or "cluster" to also run each task that has no error.
	Trial string
	// TrialJobs bounds the trials at a time, TrialRepeats counts the runs of each
	// solution, and TrialLimit caps the tasks that are tried. Zero means the default.
	TrialJobs, TrialRepeats, TrialLimit int
	// TrialDir is the folder for trials.json and the episodes' logs. If it is empty, none are kept.
	TrialDir string
	// CacheDir keeps layer indexes and passed trials between runs. If it is empty, nothing is kept.
	CacheDir string

	// Jobs, RegistryJobs and BuildJobs bound the tasks checked, the reads from one
	// registry, and the builds, at a time. Defaults: the CPUs, 16, and 2.
	Jobs, RegistryJobs, BuildJobs int

	// Progress, Log and Debug may be nil, and are called from several goroutines.
	// A stage is such as "tasks" or "builds". Log gets what a waiting user should see.
	Progress   func(stage string, done, total int)
	Log, Debug func(message string)
}

// forPipeline returns the options as the driver takes them.
func (o *Options) forPipeline() pipeline.Options {
	viewpoint := pipeline.AtPrepare
	switch {
	case o.AtSeed:
		viewpoint = pipeline.AtSeed
	case o.ServerEnv:
		viewpoint = pipeline.BeforeHandover
	}
	purposes := map[Purpose]pipeline.Purpose{
		Validate: pipeline.Validate,
		Evaluate: pipeline.Evaluate,
		Audit:    pipeline.Audit,
		Plan:     pipeline.Plan,
		Try:      pipeline.Try,
	}
	return pipeline.Options{
		Purpose:      purposes[o.Purpose],
		Viewpoint:    viewpoint,
		Target:       o.Target,
		Only:         o.OnlyTasks,
		Exclude:      o.ExcludeTasks,
		Shard:        o.Shard,
		Shards:       o.Shards,
		ChangedSince: o.ChangedSince,
		Config: deployment.Sources{
			Sandbox:    o.Sandbox,
			Files:      o.Configs,
			SearchDirs: o.SearchDirs,
			Overrides:  o.Overrides,
			Env:        environ.Parse(o.Env),
		},
		Agent:    o.Agent,
		EnvAllow: o.EnvAllow,
		Ignore:   o.Ignore,
		Offline:  o.Offline,
		Refresh:  o.Refresh,
		Registry: registry.Options{
			DockerLogin: o.DockerLogin,
			Mirrors:     o.Mirrors,
			Jobs:        o.RegistryJobs,
			Wait:        o.RegistryWait,
			Transport:   o.Transport,
		},
		Builds:   pipeline.BuildOptions{Off: o.NoBuild, Builder: o.Builder, LogDir: o.BuildLogs, Jobs: o.BuildJobs},
		Jobs:     o.Jobs,
		Node:     o.Node,
		Inspect:  o.Inspect,
		Trial:    pipeline.TrialOptions{On: o.Trial, Jobs: o.TrialJobs, Repeats: o.TrialRepeats, Limit: o.TrialLimit, Dir: o.TrialDir},
		CacheDir: o.CacheDir,
		Progress: o.Progress,
		Log:      o.Log,
		Debug:    o.Debug,
	}
}
