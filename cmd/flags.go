package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/mode"
	"github.com/gym-prepare/gym/internal/report"
	"github.com/gym-prepare/gym/internal/suggest"
	"github.com/gym-prepare/gym/prepare"
)

// runFlags holds the flags of the commands that check tasks. Each command binds the groups that it has.
type runFlags struct {
	prepare.Options
	// visit, if set, is called with each task's result.
	visit prepare.Visitor
	// opened, if set, is called with the job before any task is checked.
	opened func(*prepare.Job) error

	format, at, shard string
	baseline          string
	mirrors           []string
	verbose, strict   bool
}

func flagsFor(purpose mode.Purpose) runFlags {
	return runFlags{Options: prepare.Options{Mode: mode.Mode{Purpose: purpose}}}
}

// bindDeployment adds the flags that say what the tasks are checked against.
func (f *runFlags) bindDeployment(command *cobra.Command) {
	addFlags(command, deploymentFlags, func(flags *pflag.FlagSet) {
		flags.StringVar(&f.Config.Sandbox, "sandbox", "", "sandbox `provider`, such as opensandbox")
		flags.StringArrayVar(&f.Config.Files, "config", nil, "Gym config `file`; repeatable, later ones win")
		flags.StringArrayVar(&f.Config.SearchDirs, "search-dir", nil, "further `folder` in which to look for config files; repeatable")
	})
	addFlags(command, trustFlags, func(flags *pflag.FlagSet) {
		flags.StringArrayVar(&f.EnvAllow, "env-allow", nil, "offer tasks the process variables that match `glob`; repeatable")
	})
	addFlags(command, outputFlags, func(flags *pflag.FlagSet) {
		flags.BoolVarP(&f.verbose, "verbose", "v", false, "also show notes and the config files read, and fold no findings together")
	})
	complete(command, "sandbox", deployment.Providers()...)
}

func (f *runFlags) bindSelection(command *cobra.Command) {
	addFlags(command, taskFlags, func(flags *pflag.FlagSet) {
		flags.StringArrayVar(&f.OnlyTasks, "only-tasks", nil, "take only the tasks whose id matches these comma-separated `globs`, or is a line of @FILE")
		flags.StringArrayVar(&f.ExcludeTasks, "exclude-tasks", nil, "leave out the tasks whose id matches these `globs`, or is a line of @FILE")
		flags.StringVar(&f.ChangedSince, "changed-since", "", "take only the tasks that differ from the merge base with this git `ref`")
		flags.IntVar(&f.Jobs, "jobs", 0, "tasks checked at once (default: the CPUs)")
	})
}

func (f *runFlags) bindChecks(command *cobra.Command) {
	addFlags(command, verdictFlags, func(flags *pflag.FlagSet) {
		flags.BoolVar(&f.strict, "strict", false, "fail on warnings too")
		flags.StringArrayVar(&f.Ignore, "ignore", nil, "silence the warnings of `RULE[:GLOB]`, in all tasks or those "+
			"whose id matches; its errors become warnings, unless Gym itself would leave the task out; repeatable")
		flags.StringArrayVar(&f.Deny, "deny", nil, "make errors of the warnings and notes of `RULE[:GLOB]`, so that they leave tasks out; repeatable")
	})
	addFlags(command, deploymentFlags, func(flags *pflag.FlagSet) {
		flags.StringVar(&f.Node, "node", "", "the largest `size` of sandbox that the cluster can give, as cpus=N,memory=SIZE,gpus=N")
		flags.StringVar(&f.at, "at", "prepare", "check as Gym does at this `stage`: prepare, or seed for "+
			"the start of an episode, which is offline and takes a missing record or variable for an error")
	})
	addFlags(command, imageFlags, func(flags *pflag.FlagSet) {
		flags.BoolVar(&f.Offline, "offline", false, "use no network and build nothing; rely on the records and the cache")
		flags.BoolVar(&f.NoBuild, "no-build", false, "build nothing")
		flags.StringArrayVar(&f.mirrors, "registry-mirror", nil, "read a registry elsewhere, as `HOST=URL` or *=URL; repeatable")
		flags.IntVar(&f.Registry.Jobs, "registry-jobs", 16, "images read from one registry at once")
		flags.DurationVar(&f.Registry.Wait, "registry-wait", time.Minute, "how long one image may spend on retries")
	})
	complete(command, "at", "prepare", "seed")
	complete(command, "ignore", finding.IDs()...)
	complete(command, "deny", finding.IDs()...)
}

func (f *runFlags) bindReport(command *cobra.Command, outUsage string) {
	formats := report.FormatNames()
	addFlags(command, outputFlags, func(flags *pflag.FlagSet) {
		flags.StringVar(&f.format, "format", formats[0], "format of standard output: "+strings.Join(formats, ", "))
		flags.StringVar(&f.Out, "out", "", outUsage)
	})
	addFlags(command, taskFlags, func(flags *pflag.FlagSet) {
		flags.StringVar(&f.shard, "shard", "", "take only part `I/N` of the tasks; those that share a build stay together")
	})
	complete(command, "format", formats...)
}

// bindDepths adds the flags that look further than a task's files.
func (f *runFlags) bindDepths(command *cobra.Command) {
	addFlags(command, depthFlags, func(flags *pflag.FlagSet) {
		flags.BoolVar(&f.Inspect, "inspect", false, "also look inside the images, for missing programs and leaked answers")
		flags.StringVar(&f.Trial.On, "trial", "",
			"also run each task that has no error, in this `place`: local (Docker or Podman) or cluster")
		flags.BoolVar(&f.Trial.Probe, "probe", false, "with a trial, also try shortcuts in the place of the solution")
		flags.IntVar(&f.Trial.Jobs, "trial-jobs", 0, "trials at once (default: twice the CPUs, as far as memory allows; 8 on a cluster)")
		flags.IntVar(&f.Trial.Repeats, "trial-repeats", 1, "runs of each solution")
		flags.StringVar(&f.CacheDir, "cache-dir", "", "`folder` for layer indexes and passed trials (default: gym in the user's cache folder)")
	})
	addFlags(command, trustFlags, func(flags *pflag.FlagSet) {
		flags.BoolVar(&f.Trust, "trust", false, "let the dataset's code reach this machine and its private networks, "+
			"and be built where it cannot be isolated")
		flags.StringArrayVar(&f.TrustedFolders, "trusted-folders", nil, "as --trust, for a dataset in this `folder`")
	})
	hideFlags(command, "trusted-folders") // it is meant for settings.yaml
	complete(command, "trial", prepare.TrialPlaces()...)
}

// bindLargeSets adds the flags that let a large dataset skip some of the deeper checks.
func (f *runFlags) bindLargeSets(command *cobra.Command) {
	addFlags(command, depthFlags, func(flags *pflag.FlagSet) {
		flags.IntVar(&f.Sample, "sample", 0, "build, inspect and try only `N` tasks of each family: those made from one template")
		flags.StringArrayVar(&f.Verdicts, "verdicts", nil,
			"take over what --inspect and --trial found in this `report`, for the tasks that have not changed; repeatable")
	})
}

func (f *runFlags) bindBaseline(command *cobra.Command) {
	addFlags(command, verdictFlags, func(flags *pflag.FlagSet) {
		flags.StringVar(&f.baseline, "baseline", "", "an earlier report.json `file`; only new findings set the exit status")
	})
}

func (f *runFlags) bindBuilds(command *cobra.Command) {
	addFlags(command, imageFlags, func(flags *pflag.FlagSet) {
		flags.BoolVar(&f.Refresh, "refresh", false, "follow tags that have moved since they were recorded")
		flags.IntVar(&f.BuildJobs, "build-jobs", 2, "images built at once")
		flags.StringVar(&f.Builder, "builder", "", "send builds to the docker buildx builder of this `name`")
	})
}

// bindPreparation adds the flags that validate, eval run and export share.
func (f *runFlags) bindPreparation(command *cobra.Command, defaultOut string) {
	f.bindDeployment(command)
	f.bindSelection(command)
	f.bindChecks(command)
	f.bindDepths(command)
	f.bindLargeSets(command)
	f.bindBuilds(command)
	f.bindReport(command, "output `folder` (default "+defaultOut+")")
}

func complete(command *cobra.Command, flag string, values ...string) {
	_ = command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)) // it was just defined
}

// resolver returns resolve as a command's PreRunE.
func (f *runFlags) resolver(a *app) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, words []string) error { return f.resolve(a, command.Flags(), words) }
}

// resolve completes the options from the settings, the flags' text, and the words that are not flags.
func (f *runFlags) resolve(a *app, flags *pflag.FlagSet, words []string) error {
	if err := applySettings(a.env, flags); err != nil {
		return err
	}
	takesOneTarget := f.Purpose == mode.Evaluate || f.Purpose == mode.Plan || f.Purpose == mode.Try
	for _, word := range words {
		switch {
		case deployment.IsOverride(word):
			f.Config.Overrides = append(f.Config.Overrides, word)
		case f.Target == "" && word != "":
			f.Target = word
		case !takesOneTarget && word != "" && !strings.Contains(word, "="):
			f.MoreTargets = append(f.MoreTargets, word)
		default:
			shown, _, _ := strings.Cut(word, "=")
			return fmt.Errorf("%q is neither the one target nor an override; write an override as +key.path=value", shown)
		}
	}
	f.Target = cmp.Or(f.Target, ".")
	f.AtSeed = f.at == "seed"
	if !f.AtSeed && f.at != "prepare" && f.at != "" {
		return fmt.Errorf("--at takes prepare or seed, not %q", f.at)
	}
	if f.Registry.Wait == 0 {
		f.Registry.Wait = -1 // to the client, zero means the default
	}
	f.CacheDir, _ = a.env.ExpandHome(cmp.Or(f.CacheDir, defaultCacheDir(a.env)))
	f.Fetch = f.Online()
	f.Config.Env = a.env
	f.Version = a.Version
	f.Self = a.Self
	f.Registry.DockerLogin = true
	f.Log = a.console.say
	f.Progress = a.console.progress
	if f.verbose {
		f.Debug = a.console.say
	}
	return cmp.Or(f.parseShard(), f.parseMirrors())
}

func (f *runFlags) parseShard() error {
	if f.shard == "" {
		return nil
	}
	index, total, _ := strings.Cut(f.shard, "/")
	f.Shard, _ = strconv.Atoi(index)
	f.Shards, _ = strconv.Atoi(total)
	if f.Shard < 1 || f.Shard > f.Shards {
		return fmt.Errorf("--shard takes I/N with I from 1 to N, such as 2/8, not %q", f.shard)
	}
	return nil
}

func (f *runFlags) parseMirrors() error {
	f.Registry.Mirrors = map[string]string{}
	for _, mirror := range f.mirrors {
		from, to, found := strings.Cut(mirror, "=")
		if !found || from == "" {
			return errors.New("--registry-mirror takes HOST=URL or *=URL, such as docker.io=https://mirror.example")
		}
		f.Registry.Mirrors[from] = to
	}
	return nil
}

func findFormat(name string) (report.Format, error) {
	for _, format := range report.Formats() {
		if format.Name == name {
			return format, nil
		}
	}
	names := report.FormatNames()
	return report.Format{}, fmt.Errorf("--format takes one of %s, not %q%s", strings.Join(names, ", "), name, suggest.Hint(name, names))
}

// hideFlags keeps flags out of a command's help. They are still accepted, so that one command line serves every command.
func hideFlags(command *cobra.Command, names ...string) {
	for _, name := range names {
		command.Flags().Lookup(name).Hidden = true
	}
}

// bindOwnFormat adds a --format with the given choices. The format setting, which is for reports, does not apply to it.
func bindOwnFormat(command *cobra.Command, format *string, choices ...string) {
	command.Flags().StringVar(format, "format", choices[0], "format of standard output: "+strings.Join(choices, ", "))
	ignoreSettings(command, "format")
	complete(command, "format", choices...)
}
