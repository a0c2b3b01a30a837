// Package prepare checks the tasks of a Harbor dataset as NeMo Gym would, at
// prepare and at the start of an episode, and records the images that Gym needs.
package prepare

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/gym-prepare/gym/internal/finding"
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
	// Ignore holds the ids of rules whose warnings and notes are dropped. An
	// error that Gym finds only at the start of an episode becomes a warning.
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

	// Jobs, RegistryJobs and BuildJobs bound the tasks checked, the reads from one
	// registry, and the builds, at a time. Defaults: the CPUs, 16, and 2.
	Jobs, RegistryJobs, BuildJobs int

	// Progress, Log and Debug may be nil, and are called from several goroutines.
	// A stage is "tasks" or "builds". Log gets what a waiting user should see.
	Progress   func(stage string, done, total int)
	Log, Debug func(message string)
}

// defaultBuildJobs is low because one build already uses several cores and much disk.
const defaultBuildJobs = 2

func (o *Options) check() error {
	switch {
	case o.Jobs < 0 || o.RegistryJobs < 0 || o.BuildJobs < 0:
		return errors.New("a number of jobs cannot be negative")
	case (o.Shard != 0 || o.Shards != 0) && (o.Shard < 1 || o.Shard > o.Shards):
		return fmt.Errorf("there is no shard %d of %d; shards count from 1", o.Shard, o.Shards)
	case o.Refresh && !o.records():
		return errors.New("--refresh writes the record, which this run does not")
	case o.Refresh && o.Offline:
		return errors.New("--refresh asks the registries, which --offline forbids")
	}
	return nil
}

// records reports whether the run may write the dataset's records.
func (o *Options) records() bool {
	return (o.Purpose == Validate || o.Purpose == Evaluate) && !o.AtSeed
}

func (o *Options) ignoredRules() ([]*finding.Rule, error) {
	var rules []*finding.Rule
	for _, id := range o.Ignore {
		rule := finding.Lookup(id)
		if rule == nil {
			return nil, fmt.Errorf("--ignore: there is no rule %q; `gym rules` lists them", id)
		}
		rules = append(rules, rule)
	}
	return rules, nil
}
