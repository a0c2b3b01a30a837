package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/record"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/sandbox/docker"
	"github.com/gym-prepare/gym/internal/sandbox/opensandbox"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/internal/trial"
)

// closeTimeout bounds the clearing up at the end of a run.
const closeTimeout = 3 * time.Minute

// TrialHooks is what the command line adds to a run's trials. It travels in
// the context, so that the public API need not carry it. Every field is optional.
type TrialHooks struct {
	// Version is this program's. A pass that another version remembered does not count.
	Version string
	// Watcher is shown each episode as it goes.
	Watcher trial.Watcher
	// Shell, if set, gets a shell in each task's main, in the place of a trial.
	Shell trial.Attach
	// Finished gets the records of all trials, by task, once the last has ended.
	Finished func([]trial.Record)
}

type trialHooksKey struct{}

// WithTrialHooks returns a context in which a run uses the hooks.
func WithTrialHooks(ctx context.Context, hooks TrialHooks) context.Context {
	return context.WithValue(ctx, trialHooksKey{}, hooks)
}

// TrialOutcome is what a task's trial gave. A reward is nil where there was none.
type TrialOutcome struct {
	Reward    *float64
	Untouched *float64
}

// trials hands the tasks' episodes to a runner, and keeps count of them.
type trials struct {
	pipeline *Pipeline
	hooks    TrialHooks
	settings deployment.TrialSettings
	runner   *trial.Runner
	// provider is engine or cluster, of which the other is nil.
	provider sandbox.Provider
	engine   *docker.Provider
	cluster  *opensandbox.Provider
	// tags maps an image's name to a function that returns its digest, and asks the registry at most once.
	tags sync.Map

	mutex   sync.Mutex
	counts  trialCounts
	records []trial.Record
}

// trialCounts counts tasks. Those that have ended and not failed have passed.
type trialCounts struct{ queued, started, ended, failed int }

func (p *Pipeline) openTrials(ctx context.Context) error {
	options := p.options.Trial
	if options.On == "" {
		return nil
	}
	t := &trials{pipeline: p}
	t.hooks, _ = ctx.Value(trialHooksKey{}).(TrialHooks)
	var err error
	t.settings, err = p.Deployment.Trial()
	if err != nil {
		return err
	}
	if err := t.openProvider(); err != nil {
		return err
	}
	runs := trial.Options{
		Provider:     t.provider,
		Jobs:         options.Jobs,
		Repeats:      options.Repeats,
		Offline:      p.policy.offline,
		ReadyTimeout: t.settings.ReadyTimeout,
		Python:       t.settings.Python,
		Out:          options.Dir,
		Scope:        fmt.Sprintln(t.hooks.Version, options.On, p.Deployment.Platform, p.Deployment.Rewrites),
		Afresh:       p.policy.audits || p.options.Refresh,
		Watcher:      t.hooks.Watcher,
		Warn:         p.options.Log,
	}
	if t.cluster != nil {
		runs.Scope += t.cluster.Fingerprint()
	}
	if t.remembers() {
		runs.Cache = p.cache
	}
	t.runner = trial.NewRunner(runs)
	p.trials = t
	return nil
}

// openProvider asks nothing of the engine or cluster, which a run of remembered passes does not need.
func (t *trials) openProvider() error {
	p := t.pipeline
	if p.options.Trial.On == "cluster" {
		var err error
		t.cluster, err = opensandbox.New(p.Deployment, p.options.Log)
		t.provider = t.cluster
		return err
	}
	t.engine = docker.New(docker.Options{
		Env:        p.options.Config.Env,
		Registries: p.Client,
		Platform:   p.Deployment.ImagePlatform(),
		Offline:    p.policy.offline,
		Log:        p.options.Log,
	})
	t.provider = t.engine
	return nil
}

func (t *trials) remembers() bool {
	return t.pipeline.cache != nil && t.pipeline.options.Purpose != Try
}

// builder returns the local engine as a builder.
func (t *trials) builder() build.Engine { return t.engine }

// check tries a task that has no error.
func (t *trials) check(ctx context.Context, result *Result) finding.List {
	p := t.pipeline
	// Without all its images and their records, the episode is not the one that Gym would run. A finding says why.
	if result.Planned.Findings.Has(finding.Unchecked) {
		return nil
	}
	if unset := unsetInGroup(result.Planned.Findings); unset != nil {
		const message = "the trial gave no verdict: the group needs a variable that is not set"
		return finding.List{finding.New(finding.TrialUnavailable, unset.Pos, message).
			Because(finding.Unjudgeable).
			Fix("export it, add it to compose_variables, or give it a default")}
	}
	result.Folder.Release()
	p.cpus.Release()
	defer p.cpus.Acquire()

	t.count(func(c *trialCounts) { c.queued++ })
	began := sync.OnceFunc(func() { t.count(func(c *trialCounts) { c.started++ }) })
	task := &trial.Task{
		Episode:   withSecrets(result, t.settings.Secrets),
		Dir:       result.Folder.Path,
		Root:      p.Dataset.Root,
		Downloads: result.code.Downloads(),
		Began:     began,
	}
	if t.remembers() {
		task.Digests = t.digests(ctx, result)
	}
	if t.hooks.Shell != nil {
		opened, err := t.runner.Shell(ctx, task, t.hooks.Shell)
		if err != nil {
			return nil
		}
		return opened.Findings
	}
	tried, err := t.runner.Try(ctx, task)
	if err != nil {
		return nil // the run is ending, and returns that error
	}
	began()
	result.Trial = &TrialOutcome{Reward: tried.Reward(), Untouched: tried.UntouchedReward()}
	t.count(func(c *trialCounts) {
		c.ended++
		if tried.Findings.Has(finding.Error) || tried.Findings.Has(finding.Unchecked) {
			c.failed++
		}
	})
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.records = append(t.records, tried.Record(result.Episode))
	return tried.Findings
}

func (t *trials) count(change func(*trialCounts)) {
	if t.hooks.Watcher != nil {
		return // it shows more than a bar would
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	change(&t.counts)
	progress := t.pipeline.options.Progress
	progress("trials started", t.counts.started, t.counts.queued)
	progress("trials failed", t.counts.failed, t.counts.queued)
	progress("trials", t.counts.ended, t.counts.queued)
}

// closeTrials runs at the end of every run, also if ctx has ended.
func (p *Pipeline) closeTrials(ctx context.Context) error {
	t := p.trials
	if t == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	if err := t.provider.Close(ctx); err != nil {
		p.options.Log(display.Sprintf("not all that the trials made could be removed: %s", display.Whole(err.Error())))
	}
	if t.cluster != nil && t.cluster.LacksPeerAddresses() {
		p.report(finding.New(finding.ProviderPeerAddress, source.Pos{},
			"the cluster gives no sandbox's address as IP:44772, so Gym could start no group on it").
			Fix("run OpenSandbox on Kubernetes with direct ingress"))
	}
	slices.SortFunc(t.records, func(a, b trial.Record) int { return cmp.Compare(a.Task, b.Task) })
	if t.hooks.Finished != nil {
		t.hooks.Finished(t.records)
	}
	return t.writeRecords()
}

func (t *trials) writeRecords() error {
	options := t.pipeline.options.Trial
	if options.Dir == "" || t.hooks.Shell != nil {
		return nil
	}
	if err := os.MkdirAll(options.Dir, 0o777); err != nil {
		return fmt.Errorf("cannot make the output folder: %w; choose another with --out", err)
	}
	return record.WriteJSON(filepath.Join(options.Dir, trial.RecordFile), struct {
		Format int            `json:"format"`
		On     string         `json:"on"`
		Tasks  []trial.Record `json:"tasks"`
	}{1, options.On, append([]trial.Record{}, t.records...)})
}
