package trial

import (
	"context"
	"path"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
)

// trial is all the episodes of one task.
type trial struct {
	runner *Runner
	task   *Task
	ep     *episode.Episode
	// folder is the trial's own view of the task's files. Each episode has another.
	folder *taskfs.Folder
	// rootVerifier is the dataset's verifier.py, if that grades the task.
	rootVerifier []byte
	// logs is nil until logsOpened is set, and stays so if none are kept.
	logs       *taskLogs
	logsOpened bool
}

func newTrial(ctx context.Context, r *Runner, task *Task) *trial {
	return &trial{runner: r, task: task, ep: task.Episode, folder: task.Folder.Reopen(ctx), rootVerifier: task.rootVerifier(ctx)}
}

func (t *trial) openLogs(replaced func(episode string) bool) {
	if !t.logsOpened {
		t.logsOpened = true
		t.logs = t.runner.openLogs(t.ep.TaskID, replaced)
	}
}

func (t *trial) close() {
	if t.logs != nil {
		_ = t.logs.root.Close() // each file in it was closed and checked
	}
}

// run plays all of a task's episodes. The result has no findings yet.
func (t *trial) run(ctx context.Context) *Result {
	options := &t.runner.options
	if options.Script != nil {
		return &Result{Outcomes: t.playAll(ctx, []agent{scriptAgent(t.ep, options.Script)}, false)}
	}
	wrong, _ := wrongAgents(t.ep, t.folder) // one that cannot be read is among the task's Obstacles
	agents := slices.Concat(solutionAgents(t.ep, options.Repeats), []agent{{role: Nothing, name: Untouched}}, wrong)
	var answers *answerFinder
	if options.Probe {
		answers = newAnswerFinder(t)
		agents[0].answers = answers
	}
	t.folder.Release() // hundreds of tasks may be waiting for a slot
	result := &Result{Outcomes: t.playAll(ctx, agents, true)}
	t.rerunWithoutSnapshots(ctx, result)
	if answers != nil {
		t.probe(ctx, result, probeAgents(answers))
	}
	return result
}

// probe plays one probe after another while the trial has no error, until one scores.
func (t *trial) probe(ctx context.Context, result *Result, agents []agent) {
	for _, who := range agents {
		if findings, _ := t.judge(result); !passes(findings) {
			return
		}
		played := t.playAll(ctx, []agent{who}, true)
		result.Outcomes = append(result.Outcomes, played...)
		t.rerunWithoutSnapshots(ctx, result)
		if slices.Contains(played, result.shortcut()) {
			t.probe(ctx, result, who.parts)
			return
		}
	}
}

// rerunWithoutSnapshots plays again, from scratch, each episode that started from a snapshot and would count
// against the task. The snapshot may be to blame, since an image does not hold all that RUN lines leave behind.
func (t *trial) rerunWithoutSnapshots(ctx context.Context, result *Result) {
	for ctx.Err() == nil {
		_, blamed := t.judge(result)
		i := slices.IndexFunc(blamed, func(o *Outcome) bool { return o.fromSnapshot })
		if i < 0 {
			return
		}
		if t.logs != nil {
			t.logs.remove(blamed[i].Name)
		}
		for _, again := range t.playAll(ctx, []agent{blamed[i].agent}, false) {
			*blamed[i] = *again
		}
	}
}

// playAll plays episodes side by side, as far as there are slots.
func (t *trial) playAll(ctx context.Context, agents []agent, mayUseSnapshots bool) []*Outcome {
	var outcomes []*Outcome
	var episodes sync.WaitGroup
	var cannotStart atomic.Bool
	repeats := t.runner.options.Repeats > 1
	for _, who := range agents {
		release, err := t.runner.acquire(ctx, t.ep)
		if err != nil {
			break
		}
		// An earlier episode could not start. All start in the same way, so the rest would only repeat its failure.
		if cannotStart.Load() && !repeats {
			release()
			break
		}
		t.openLogs(func(string) bool { return true })
		p := t.newPlay(ctx, who)
		// A failure from a snapshot is rerun, and that second chance would hide the flaky solution that repeats look for.
		if mayUseSnapshots && (who.role != Solution || !repeats) {
			p.snapshots = &t.runner.snapshots
		}
		outcomes = append(outcomes, p.outcome)
		episodes.Go(func() {
			defer release()
			p.run(ctx, &t.runner.outages)
			cannotStart.Store(!p.started && !p.outcome.fromSnapshot)
		})
	}
	episodes.Wait()
	return outcomes
}

func (t *trial) newPlay(ctx context.Context, who agent) *play {
	options := &t.runner.options
	outcome := &Outcome{Name: who.name, Role: who.role, Subject: who.subject, agent: who}
	clean := newCleaner(t.ep)
	outcome.Shortcut = who.shortcut.cleaned(clean)
	limit := timeLimit(t.ep, options.ReadyTimeout)
	log := &journal{outcome: outcome, clean: clean, watcher: options.Watcher, logs: t.logs, downloadsLeft: maxDownloads}
	log.symptoms.source = downloadSource(t.ep, t.task.Code)
	return &play{
		session: &session{
			ep:           t.ep,
			folder:       t.task.Folder.Reopen(ctx),
			rootVerifier: t.rootVerifier,
			options:      options,
			log:          log,
			lifetime:     options.ReadyTimeout + t.ep.RunTimeout + limit + teardownTimeout,
		},
		outcome:   outcome,
		timeLimit: limit,
	}
}

// judge returns the findings that the outcomes amount to, and the episodes that count against the task.
func (t *trial) judge(result *Result) (finding.List, []*Outcome) {
	j := &judge{Result: result, ep: t.ep, code: t.task.Code, folder: t.folder}
	j.run()
	return j.findings, j.blamed
}

// addFindings gives a result its findings, and sees to it that the log which each names exists.
func (t *trial) addFindings(result *Result) {
	result.Findings, _ = t.judge(result)
	for _, found := range result.Findings {
		if found.Log == "" {
			continue
		}
		t.openLogs(func(string) bool { return false })
		text := found.Message + "\n" + found.Detail + "\n"
		if result.Remembered {
			text = "[This trial is remembered from an earlier run. --refresh runs it again, and keeps its whole logs.]\n" + text
		}
		if t.logs != nil && (t.logs.has(found.Log) || t.logs.append(found.Log, text)) {
			found.Log = path.Join(LogsDir, t.ep.TaskID, found.Log)
		} else {
			found.Log = ""
		}
	}
}
