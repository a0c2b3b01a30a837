// Package trial plays a task's episode as Gym would, on any sandbox.Provider,
// and says what went wrong.
//
// A Runner gives each task a trial, which is an episode for each agent: the
// reference solution, nothing at all, the author's wrong solutions, and the
// probes. A play is one such episode. It starts a group of services, each of
// which is a box with a process, and takes a turn for each step. Whatever comes
// back from a sandbox passes through the play's journal, which cleans and keeps
// it. A judge turns the outcomes into findings.
package trial

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gym-prepare/gym/internal/cache"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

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
	// Probe also tries shortcuts in the place of the solution.
	Probe bool
	// Script, if set, runs once in the place of the solution, and no other episode is played.
	Script *Script
	// Offline is set if the sandboxes have no route out.
	Offline bool
	// ReadyTimeout is the deployment's sandbox_ready_timeout_s, Python its networking.python_executable,
	// and CPUs the number that it gives main whatever the task asks for.
	ReadyTimeout time.Duration
	Python       string
	CPUs         float64

	// Out is the folder in which the logs are kept, or empty to keep none.
	Out string
	// Cache remembers passes under Scope, which names our version and where the trials run.
	Cache *cache.Cache
	Scope string
	// Afresh is set if a remembered pass does not count.
	Afresh bool

	// Watcher, if set, is shown each episode as it goes.
	Watcher Watcher
	// Running, if set, is called with 1 when an episode starts, and with -1 when it ends.
	Running func(change int)
	// Warn, if set, is told once if logs could not be written.
	Warn func(message string)
}

// Watcher follows episodes, each under its Outcome's Title. All text that it gets is masked and printable.
type Watcher interface {
	// Phase says what an episode does next. It may be called from several goroutines.
	Phase(episode, text string)
	// Output passes on what a command of the task has printed.
	Output(episode, text string)
}

// Runner tries the tasks of one run. It is safe for concurrent use.
type Runner struct {
	options   Options
	slots     slots
	outages   outages
	snapshots snapshots

	// logReserve is the room that logs must leave on the disk.
	logReserve func() int64
	lostLog    sync.Once
	// probedShared counts the probed tasks whose verifier runs in the agent's sandbox.
	probedShared atomic.Int64
}

// NewRunner returns a runner that has not yet asked anything of the provider.
func NewRunner(options Options) *Runner {
	options.Repeats = max(options.Repeats, 1)
	options.ReadyTimeout = cmp.Or(options.ReadyTimeout, defaultReadyTimeout)
	options.Python = cmp.Or(options.Python, defaultPython)
	return &Runner{options: options, logReserve: sync.OnceValue(func() int64 {
		free, _ := freeBytes(options.Out)
		return min(free/2, maxReserve)
	})}
}

// Try plays the episodes of a task that has no Obstacles, each once a slot is free. It returns an error only if ctx ends.
func (r *Runner) Try(ctx context.Context, task *Task) (*Result, error) {
	t := newTrial(ctx, r, task)
	defer t.close()
	cached := newCacheEntry(t)
	result := cached.load()
	if result == nil {
		result = t.run(ctx)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	t.addFindings(result)
	cached.store(ctx, result)
	if r.options.Probe && r.options.Script == nil && result.Passed() && sharesVerifier(task.Episode) {
		r.probedShared.Add(1)
	}
	return result, nil
}

// Findings returns the findings that concern the whole run, once all tasks are tried.
func (r *Runner) Findings() (findings finding.List) {
	if count := int(r.probedShared.Load()); count > 0 {
		const message = "in %s the verifier runs in the agent's sandbox, where the agent can replace its programs or " +
			"leave a process that rewrites the reward; no probe tries that, as it nearly always works"
		findings.Add(finding.VerifierShared, source.Pos{}, message, display.Count(count, "task")).
			Fix(`set [verifier] environment_mode = "separate", and list the agent's files in artifacts`)
	}
	return findings
}

// openLogs returns a task's folder for logs, less the episodes that are to be replaced, or nil.
func (r *Runner) openLogs(id string, replaced func(episode string) bool) *taskLogs {
	if r.options.Out == "" {
		return nil
	}
	root, err := openTaskLogs(r.options.Out, id, replaced)
	if err != nil {
		r.noteLostLog(err)
		return nil
	}
	return &taskLogs{root: root, reserve: r.logReserve(), lost: r.noteLostLog}
}

func (r *Runner) noteLostLog(err error) {
	r.lostLog.Do(func() {
		if r.options.Warn != nil {
			r.options.Warn(display.Sprintf("some logs of the trials could not be kept: %s", err.Error()))
		}
	})
}

// acquire waits until an episode may start.
func (r *Runner) acquire(ctx context.Context, ep *episode.Episode) (release func(), err error) {
	free, err := r.slots.acquire(ctx, r.options, ep)
	if err != nil || r.options.Running == nil {
		return free, err
	}
	r.options.Running(1)
	return func() {
		r.options.Running(-1)
		free()
	}, nil
}
