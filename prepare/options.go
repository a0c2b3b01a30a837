// Package prepare is the one driver behind every command. It takes each task of a dataset
// through the stages of package plan, gets its images, and then lints, inspects and tries it.
package prepare

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/mode"
	"github.com/gym-prepare/gym/internal/progress"
	"github.com/gym-prepare/gym/internal/trial"
	"github.com/gym-prepare/gym/registry"
)

// Options configure a run. Flags bind to its fields. The zero value validates the working directory with an empty environment.
type Options struct {
	mode.Mode
	// Version is this program's. A passed trial that another version cached is run again.
	Version string
	// Self is the path of this program, which starts builders behind the fence. If it is empty, builds have no route out.
	Self string

	// Target says where the tasks come from.
	Target string
	// Fetch lets a target that is a hub reference be downloaded, also by a run that asks no registry.
	Fetch bool
	// MoreTargets names further tasks of the same dataset.
	MoreTargets []string
	// OnlyTasks and ExcludeTasks hold globs on task ids, as typed: perhaps joined by commas.
	OnlyTasks    []string
	ExcludeTasks []string
	// Shard selects one of Shards parts of those tasks, counted from 1.
	Shard  int
	Shards int
	// ChangedSince, if set, is a git ref. Only the tasks that differ from it are selected.
	ChangedSince string

	// Config says where Gym's config comes from, and holds the process environment. Open completes it.
	Config deployment.Sources
	// Agent, if set, must be one that the dataset allows.
	Agent string
	// EnvAllow holds globs on the process variables that are offered to tasks.
	EnvAllow []string
	// Trust lets the dataset's code reach this machine and its private networks.
	// TrustedFolders does the same for a dataset that lies in one of them.
	Trust          bool
	TrustedFolders []string
	// Ignore and Deny hold the values of those flags.
	Ignore []string
	Deny   []string
	// Baseline is an earlier report. The findings that it has are marked Known.
	Baseline *Report

	// Registry configures the client. Open sets its Auth and Waiting.
	Registry registry.Options
	// Builder names a docker buildx builder.
	Builder string
	// Jobs bounds the tasks that use a CPU at one time, and BuildJobs the builds. Zero means the default.
	Jobs      int
	BuildJobs int

	// Node is the largest sandbox that the cluster can give, as typed, or empty.
	Node string
	// Sample, unless it is zero, is how many tasks of each family are built, inspected and tried.
	Sample int
	// Verdicts names saved reports, whose findings of --inspect and --trial are taken over.
	Verdicts []string
	// Inspect also reads the images' layers.
	Inspect bool
	Trial   TrialOptions

	// Out is the output folder, which gets the logs of builds and trials. If it is empty, Gym's default
	// below OutRoot applies. If that is empty too, the run has none.
	Out     string
	OutRoot string
	// CacheDir holds what inspecting and trials remember. If it is empty, nothing is.
	CacheDir string

	// Progress, Log and Debug may be nil, and are called from several goroutines. Log gets what a waiting user should see.
	Progress func(progress.Update)
	Log      func(message string)
	Debug    func(message string)
}

// TrialOptions say where and how tasks are tried.
type TrialOptions struct {
	// On is one of TrialPlaces, or empty for no trials.
	On string
	// Jobs bounds the trials at one time, and Repeats counts the runs of each solution. Zero means the default.
	Jobs    int
	Repeats int
	// Limit caps the tasks that are tried, unless it is zero.
	Limit int
	// Probe also tries shortcuts in the place of the solution.
	Probe bool
	// Script, if set, is tried once, in the place of all other episodes.
	Script *trial.Script
	// Watcher, if set, is shown each episode as it goes.
	Watcher trial.Watcher
	// Shell, if set, gets a shell in the started task, in the place of a trial.
	Shell *trial.Shell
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
	o.BuildJobs = cmp.Or(o.BuildJobs, defaultBuildJobs)
	if o.Progress == nil {
		o.Progress = func(progress.Update) {}
	}
	if o.Log == nil {
		o.Log = func(string) {}
	}
	if o.Debug == nil {
		o.Debug = func(string) {}
	}
}

func (o *Options) check() error {
	switch {
	case o.Jobs < 0 || o.Registry.Jobs < 0 || o.BuildJobs < 0 || o.Trial.Jobs < 0:
		return errors.New("a number of jobs cannot be negative")
	case (o.Shard != 0 || o.Shards != 0) && (o.Shard < 1 || o.Shard > o.Shards):
		return fmt.Errorf("there is no shard %d of %d; shards count from 1", o.Shard, o.Shards)
	case o.Trial.Repeats < 0 || o.Trial.Limit < 0 || o.Sample < 0:
		return errors.New("a number of repeats or of tasks cannot be negative")
	case o.Trial.On != "" && !slices.Contains(TrialPlaces(), o.Trial.On):
		return fmt.Errorf("a trial runs on %s, not on %q", strings.Join(TrialPlaces(), " or on "), o.Trial.On)
	case o.Trial.Probe && o.Trial.On == "":
		return errors.New("--probe needs a trial; add --trial local or --trial cluster")
	case o.Trial.place().isCluster && !o.Online():
		return errors.New("a trial on the cluster needs the network, which --offline forbids")
	case o.Refresh && !o.WritesRecords():
		return errors.New("--refresh writes the record, which this run does not")
	case o.Refresh && !o.Online():
		return errors.New("--refresh asks the registries, which --offline forbids")
	}
	return nil
}

// outFor returns the output folder for the dataset of that name, or "". By default, each shard has its own.
func (o *Options) outFor(dataset string) string {
	out := o.Out
	if out == "" && o.OutRoot != "" {
		out = filepath.Join(o.OutRoot, dataset)
		if o.Shards > 1 {
			out = filepath.Join(out, fmt.Sprintf("shard-%d-of-%d", o.Shard, o.Shards))
		}
	}
	out, _ = o.Config.Env.ExpandHome(out)
	return out
}
