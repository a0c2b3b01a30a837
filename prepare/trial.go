package prepare

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gym-prepare/gym/internal/cache"
	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/mode"
	"github.com/gym-prepare/gym/internal/progress"
	"github.com/gym-prepare/gym/internal/record"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/internal/trial"
)

// closeTimeout bounds the clearing up at the end of a run.
const closeTimeout = 3 * time.Minute

// trials hands the tasks' episodes to a runner, and keeps count of them.
type trials struct {
	options  *Options
	images   *imageSource
	settings deployment.TrialSettings
	provider sandbox.Provider
	runner   *trial.Runner
	// remembers is set if passes are kept for later runs.
	remembers bool
	// tags maps an image's name to a function that returns its digest, and asks the registry at most once.
	tags sync.Map

	mutex   sync.Mutex
	counts  trialCounts
	records []trial.Record
}

// fingerprinted is a provider whose settings affect a trial, and so belong in the key of a cached pass.
type fingerprinted interface{ Fingerprint() string }

// peerChecker is a provider that can tell whether Gym would find a group's addresses on it.
type peerChecker interface{ LacksPeerAddresses() bool }

func newTrials(ctx context.Context, o *Options, images *imageSource, passes *cache.Cache) (_ *trials, err error) {
	config := images.shared.Deployment
	t := &trials{options: o, images: images, remembers: passes != nil && o.Purpose != mode.Try}
	if t.settings, err = config.Trial(); err != nil {
		return nil, err
	}
	if t.provider, err = o.Trial.place().open(ctx, o, images); err != nil {
		return nil, err
	}
	images.useEngine(t.provider)
	runs := trial.Options{
		Provider:     t.provider,
		Jobs:         o.Trial.Jobs,
		Repeats:      o.Trial.Repeats,
		Probe:        o.Trial.Probe,
		Script:       o.Trial.Script,
		Offline:      !o.Online(),
		ReadyTimeout: t.settings.ReadyTimeout,
		Python:       t.settings.Python,
		CPUs:         t.settings.CPUs,
		Out:          o.Out,
		Scope:        fmt.Sprintln(o.Version, o.Trial.On, config.Platform, config.Rewrites),
		Afresh:       o.Audits() || o.Refresh,
		Watcher:      o.Trial.Watcher,
		Running:      func(change int) { t.count(func(c *trialCounts) { c.running += change }) },
		Warn:         o.Log,
	}
	if provider, ok := t.provider.(fingerprinted); ok {
		runs.Scope += provider.Fingerprint()
	}
	if t.remembers {
		runs.Cache = passes
	}
	t.runner = trial.NewRunner(runs)
	return t, nil
}

// trialCounts is what the progress bar shows. It counts tasks, of which those that have ended and not failed have passed.
type trialCounts struct {
	queued int
	ended  int
	failed int
	// running counts episodes, as --trial-jobs does.
	running int
}

// admission reports whether a task is within --limit. It uses up a place only if it is to be tried.
type admission func(takesPlace bool) bool

// check tries a task that has no error, if it is admitted.
func (t *trials) check(ctx context.Context, result *Result, admits admission) finding.List {
	task := &trial.Task{
		Episode: withSecrets(result, t.settings.Secrets),
		Folder:  result.Folder,
		Code:    result.code,
		Root:    t.images.shared.Dataset.Folder,
		Hash:    result.Hash,
	}
	shell := t.options.Trial.Shell
	obstacles := task.Obstacles(ctx, shell == nil || shell.AfterVerifier)
	if !admits(len(obstacles) == 0) {
		return nil
	}
	if len(obstacles) > 0 {
		return obstacles
	}
	result.Folder.Release()
	t.images.cpus.Release()
	defer t.images.cpus.Acquire()
	if shell != nil {
		return shell.Open(ctx, t.runner, task)
	}

	t.count(func(c *trialCounts) { c.queued++ })
	if t.remembers {
		task.Images = t.imageDigests(ctx, task.Episode)
	}
	tried, err := t.runner.Try(ctx, task)
	if err != nil {
		return nil // the run is ending, and returns that error
	}
	result.Trial = &Trial{Reward: tried.Reward(), Untouched: tried.UntouchedReward()}
	t.count(func(c *trialCounts) {
		c.ended++
		if !tried.Passed() {
			c.failed++
		}
	})
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.records = append(t.records, trial.NewRecord(result.Episode, tried))
	return tried.Findings
}

func (t *trials) count(change func(*trialCounts)) {
	if t.options.Trial.Watcher != nil {
		return // it shows more than a bar would
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	change(&t.counts)
	update := progress.At(progress.Trials, t.counts.ended, t.counts.queued)
	update.Running = int64(t.counts.running)
	update.Failed = int64(t.counts.failed)
	t.options.Progress(update)
}

// close runs at the end of every run, also if ctx has ended. It returns the findings that concern the whole run.
func (t *trials) close(ctx context.Context) (findings finding.List, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	if err := t.provider.Close(ctx); err != nil {
		t.options.Log(display.Sprintf("not all that the trials made could be removed: %s", display.Whole(err.Error())))
	}
	findings = t.runner.Findings()
	if cluster, ok := t.provider.(peerChecker); ok && cluster.LacksPeerAddresses() {
		findings.Add(finding.ProviderPeerAddress, source.Pos{},
			"the cluster gives no sandbox's address as IP:44772, so Gym could start no group on it").
			Fix("run OpenSandbox on Kubernetes with direct ingress")
	}
	slices.SortFunc(t.records, func(a, b trial.Record) int { return cmp.Compare(a.Task, b.Task) })
	return findings, t.writeRecords()
}

func (t *trials) writeRecords() error {
	if t.options.Out == "" || t.options.Trial.Shell != nil {
		return nil
	}
	if err := os.MkdirAll(t.options.Out, 0o777); err != nil {
		return fmt.Errorf("cannot make the output folder: %w; choose another with --out", err)
	}
	return record.WriteJSON(filepath.Join(t.options.Out, trial.RecordFile), struct {
		Format int            `json:"format"`
		On     string         `json:"on"`
		Tasks  []trial.Record `json:"tasks"`
	}{1, t.options.Trial.On, append([]trial.Record{}, t.records...)})
}

// Trials returns the records of a finished run's trials, by task.
func (j *Job) Trials() []trial.Record {
	if j.trials == nil {
		return nil
	}
	return j.trials.records
}
