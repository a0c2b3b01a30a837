// Package trial plays a task's episode as Gym would, on any sandbox.Provider,
// and says what went wrong. A task gets an episode with its reference solution,
// and one in which nothing is done before the verifier runs.
//
// The files follow the episode: volumes, create, replay, names, launch, health
// and seed bring it to where the agent would begin; steps, solution, collect,
// verify and reward take it to a score; judge turns the outcomes into findings.
// Whatever comes back from a sandbox passes through a cleaner before it is kept
// or shown.
package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gym-prepare/gym/internal/cache"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/sandbox"
)

// Untouched names the episode in which nothing is done.
const Untouched = "untouched"

// Gym's defaults for Options.
const (
	defaultReadyTimeout = 900 * time.Second
	defaultPython       = "python3"
)

// Options are the settings of a Runner. Only Provider is required.
type Options struct {
	Provider sandbox.Provider
	// Jobs bounds the episodes that run at once. The default depends on the provider's machine.
	Jobs int
	// Repeats is how often each solution runs. The default is once.
	Repeats int
	// Offline is set if the sandboxes have no route out.
	Offline bool
	// ReadyTimeout is the deployment's sandbox_ready_timeout_s, and Python its networking.python_executable.
	ReadyTimeout time.Duration
	Python       string

	// Out is the folder in which the logs are kept, or empty to keep none.
	Out string
	// Cache remembers passes under Scope, which names our version and where the trials run.
	Cache *cache.Cache
	Scope string
	// Afresh is set if a remembered pass does not count.
	Afresh bool

	// Watcher, if set, is shown each episode as it goes.
	Watcher Watcher
	// Warn, if set, is told once if logs could not be written.
	Warn func(message string)
}

// Watcher follows episodes. All text that it gets is masked and printable.
type Watcher interface {
	// Phase says what an episode does next. It may be called from several goroutines.
	Phase(episode, text string)
	// Output passes on what a command of the task has printed.
	Output(episode, text string)
}

// Task is a task without errors.
type Task struct {
	Episode *episode.Episode
	// Dir is the task's folder and Root the dataset's, both absolute and free of links.
	Dir  string
	Root string
	// Digests holds the task's digest and those of its images. If it is empty, a pass is not remembered.
	Digests []string
	// Downloads is set if its scripts are seen to need the internet.
	Downloads bool
	// Began, if set, is called when its first episode starts.
	Began func()
}

// Result is the verdict on a task.
type Result struct {
	Findings finding.List
	// Solved holds an outcome for each run of the solution, and is empty if there is none.
	Solved []*Outcome
	// Untouched is nil if that episode was not played.
	Untouched *Outcome
	// Remembered is set if the outcomes are those of an earlier run.
	Remembered bool
}

// Reward returns the lowest reward that the solution got, or nil.
func (r *Result) Reward() *float64 {
	var lowest *float64
	for _, outcome := range r.Solved {
		if outcome.Reward != nil && (lowest == nil || *outcome.Reward < *lowest) {
			lowest = outcome.Reward
		}
	}
	return lowest
}

// UntouchedReward returns the reward for doing nothing, or nil.
func (r *Result) UntouchedReward() *float64 {
	if r.Untouched == nil {
		return nil
	}
	return r.Untouched.Reward
}

// Outcomes returns those of all episodes, the untouched one last.
func (r *Result) Outcomes() []*Outcome {
	if r.Untouched == nil {
		return r.Solved
	}
	return append(r.Solved[:len(r.Solved):len(r.Solved)], r.Untouched)
}

// Runner tries the tasks of one run. It is safe for concurrent use.
type Runner struct {
	options   Options
	slots     slots
	outages   outages
	snapshots snapshots
	lostLog   sync.Once
	// lag is launchLag, but for tests.
	lag time.Duration
}

// NewRunner returns a runner that has not yet asked anything of the provider.
func NewRunner(options Options) *Runner {
	options.Repeats = max(options.Repeats, 1)
	options.ReadyTimeout = cmp.Or(options.ReadyTimeout, defaultReadyTimeout)
	options.Python = cmp.Or(options.Python, defaultPython)
	return &Runner{options: options, lag: launchLag}
}

// Try gives a task its episodes, and waits for a free slot for each. It returns an error only if ctx ends.
func (r *Runner) Try(ctx context.Context, task *Task) (*Result, error) {
	if err := checkJudgeable(ctx, task); err != nil {
		result := &Result{}
		result.addUnavailable(task.Episode, err)
		return result, ctx.Err()
	}
	key := r.memoryKey(ctx, task)
	result := r.recall(key, task.Episode)
	if result == nil {
		result = r.playAll(ctx, task)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	result.judge(task.Episode, r.options.Offline && task.Downloads)
	r.remember(key, result)
	return result, nil
}

func hasSolution(ep *episode.Episode) bool {
	for _, step := range ep.Steps {
		if step.Solution == nil {
			return false
		}
	}
	return true
}

// playAll plays a task's episodes side by side, as far as there are slots.
func (r *Runner) playAll(ctx context.Context, task *Task) *Result {
	result := &Result{Untouched: &Outcome{Name: Untouched}}
	for repeat := 1; repeat <= r.options.Repeats && hasSolution(task.Episode); repeat++ {
		outcome := &Outcome{Name: "solution"}
		if repeat > 1 {
			outcome.Name = fmt.Sprintf("solution-%d", repeat)
		}
		result.Solved = append(result.Solved, outcome)
	}
	var logs *os.Root
	var episodes sync.WaitGroup
	var cannotStart atomic.Bool
	for i, outcome := range result.Outcomes() {
		release, err := r.slots.acquire(ctx, r.options, task.Episode)
		if err != nil {
			break
		}
		if i == 0 {
			logs = r.begin(task, func(string) bool { return true })
		}
		// The untouched episode starts as the solution's does, and would only fail in the same way.
		if outcome == result.Untouched && r.options.Repeats == 1 && cannotStart.Load() {
			result.Untouched = nil
			release()
			break
		}
		episodes.Go(func() {
			defer release()
			p := r.newPlay(ctx, task, outcome, logs)
			r.playOne(ctx, p)
			cannotStart.Store(!p.started)
		})
	}
	episodes.Wait()
	if logs != nil {
		_ = logs.Close() // each file in it was closed and checked
	}
	return result
}

// begin marks the start of a task's trial, and returns its folder for logs, or nil.
func (r *Runner) begin(task *Task, replaced func(episode string) bool) *os.Root {
	if task.Began != nil {
		task.Began()
	}
	if r.options.Out == "" {
		return nil
	}
	logs, err := openTaskLogs(r.options.Out, task.Episode.TaskID, replaced)
	if err != nil {
		r.noteLostLog(err)
	}
	return logs
}

func (r *Runner) noteLostLog(err error) {
	r.lostLog.Do(func() {
		if r.options.Warn != nil {
			r.options.Warn(display.Sprintf("some logs of the trials could not be kept: %s", err.Error()))
		}
	})
}

func (r *Runner) newPlay(ctx context.Context, task *Task, outcome *Outcome, logs *os.Root) *play {
	p := &play{
		Runner:    r,
		provider:  r.options.Provider,
		ep:        task.Episode,
		folder:    taskfs.Open(ctx, task.Dir),
		root:      taskfs.Open(ctx, task.Root),
		outcome:   outcome,
		solves:    outcome.Name != Untouched,
		downloads: maxDownloads,
	}
	if logs != nil {
		p.logs = &logFolder{root: logs, dir: outcome.Name, lost: r.noteLostLog}
	}
	return p
}

// playOne fills in an episode's outcome, unless the provider is known to be down.
func (r *Runner) playOne(ctx context.Context, p *play) {
	p.outcome.err = r.outages.standing()
	if p.outcome.err != nil {
		return
	}
	began := time.Now()
	err := guard.Run(func() error {
		p.clean = newCleaner(p.ep)
		return p.cleanError(p.run(ctx))
	})
	p.outcome.Elapsed = time.Since(began)
	p.outcome.err = err
	p.outcome.hasLogs = p.logs != nil && p.logs.files > 0
	switch {
	case isFault(err):
		r.outages.reset()
	case isOutage(err) && !p.started && !errors.Is(err, sandbox.ErrPull):
		r.outages.note(p.ep.TaskID, err)
	}
}
