package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/registry"
)

// Purpose says what a run is for.
type Purpose int

// The purposes.
const (
	// Validate checks, builds and records.
	Validate Purpose = iota
	// Evaluate is Validate before an evaluation, in which a placeholder in the config is an error.
	Evaluate
	// Audit also asks whether recorded images have moved or gone. It builds and writes nothing.
	Audit
	// Plan fetches what the records lack. It builds and writes nothing.
	Plan
	// Try is one trial for a task's author. It records no image that it fetches.
	Try
	// Survey describes the tasks from their files and the records alone. It
	// asks no registry, and an image that is not on record is no finding.
	Survey
)

// Viewpoint says whose check a run makes, and so how much it knows of the server's environment.
type Viewpoint int

// The viewpoints.
const (
	// AtPrepare knows nothing of the server's environment.
	AtPrepare Viewpoint = iota
	// BeforeHandover is AtPrepare in the process that will become the server.
	BeforeHandover
	// AtSeed makes the server's own check. It is offline, and writes nothing.
	AtSeed
)

// Options configure a run.
type Options struct {
	Purpose   Purpose
	Viewpoint Viewpoint

	// Target is a task's folder, or a folder of tasks.
	Target string
	// Only and Exclude hold globs on task ids, as typed: perhaps joined by commas.
	Only    []string
	Exclude []string
	// Shard selects one of Shards parts of those tasks, counted from 1.
	Shard  int
	Shards int
	// ChangedSince, if set, is a git ref. Only the tasks that differ from it are selected.
	ChangedSince string

	// Config says where Gym's config comes from. Open sets its DatasetRoot and SkipCredentials.
	Config deployment.Sources
	// Agent, if set, must be one that the dataset allows.
	Agent string
	// EnvAllow holds globs on the process variables that tasks may read.
	EnvAllow []string
	// Ignore holds the values of --ignore.
	Ignore []string

	// Offline asks no registry and builds nothing.
	Offline bool
	// Refresh moves recorded pins to what their tags name now.
	Refresh bool
	// Registry configures the client. Open sets its Auth and Waiting.
	Registry registry.Options
	Builds   BuildOptions
	// Jobs bounds the tasks that use a CPU at one time. Default: the CPUs.
	Jobs int

	// Node is the largest sandbox that the cluster can give, as typed, or empty.
	Node string
	// Inspect also reads the images' layers.
	Inspect bool
	Trial   TrialOptions
	// CacheDir holds what inspecting and trials remember. If it is empty, nothing is.
	CacheDir string

	// Progress, Log and Debug may be nil, and are called from several goroutines.
	Progress func(stage string, done, total int)
	Log      func(message string)
	Debug    func(message string)
}

// BuildOptions say how images are built.
type BuildOptions struct {
	// Off builds nothing.
	Off bool
	// Builder names a docker buildx builder.
	Builder string
	// LogDir gets the builders' logs, unless it is empty.
	LogDir string
	Jobs   int
}

// TrialOptions say where and how tasks are tried.
type TrialOptions struct {
	// On is "local", "cluster", or empty for no trials.
	On string
	// Jobs bounds the trials at one time, and Repeats counts the runs of each solution. Zero means the default.
	Jobs    int
	Repeats int
	// Limit caps the tasks that are tried, unless it is zero.
	Limit int
	// Dir gets trials.json and each episode's logs, unless it is empty.
	Dir string
}

// UsageError is a fault of the options themselves, and not of a file.
type UsageError struct{ Err error }

func (e *UsageError) Error() string { return e.Err.Error() }
func (e *UsageError) Unwrap() error { return e.Err }

// usage marks an error, which may be nil, as a UsageError.
func usage(err error) error {
	if err == nil {
		return nil
	}
	return &UsageError{err}
}

// defaultBuildJobs is low because one build already uses several cores and much disk.
const defaultBuildJobs = 2

func (o *Options) fillDefaults() {
	o.Target = cmp.Or(o.Target, ".")
	o.Jobs = cmp.Or(o.Jobs, runtime.GOMAXPROCS(0))
	o.Builds.Jobs = cmp.Or(o.Builds.Jobs, defaultBuildJobs)
	if o.Progress == nil {
		o.Progress = func(string, int, int) {}
	}
	if o.Log == nil {
		o.Log = func(string) {}
	}
	if o.Debug == nil {
		o.Debug = func(string) {}
	}
}

func (o *Options) check(policy policy) error {
	switch {
	case o.Jobs < 0 || o.Registry.Jobs < 0 || o.Builds.Jobs < 0 || o.Trial.Jobs < 0:
		return errors.New("a number of jobs cannot be negative")
	case (o.Shard != 0 || o.Shards != 0) && (o.Shard < 1 || o.Shard > o.Shards):
		return fmt.Errorf("there is no shard %d of %d; shards count from 1", o.Shard, o.Shards)
	case o.Trial.Repeats < 0 || o.Trial.Limit < 0:
		return errors.New("a number of repeats or of tasks cannot be negative")
	case !slices.Contains([]string{"", "local", "cluster"}, o.Trial.On):
		return fmt.Errorf("a trial runs on local or on cluster, not on %q", o.Trial.On)
	case o.Trial.On == "cluster" && policy.offline:
		return errors.New("a trial on the cluster needs the network, which --offline forbids")
	case o.Refresh && !policy.writesRecords:
		return errors.New("--refresh writes the record, which this run does not")
	case o.Refresh && policy.offline:
		return errors.New("--refresh asks the registries, which --offline forbids")
	}
	return nil
}
