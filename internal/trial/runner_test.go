package trial

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gym-prepare/gym/internal/cache"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

type sizedProvider struct {
	*fakeProvider
	cpus     int
	memoryMB int64
}

func (p sizedProvider) Capacity(context.Context) (int, int64, error) { return p.cpus, p.memoryMB, nil }

// tryMany tries many copies of the task side by side, on one runner.
func (f *fixture) tryMany(times int) []*Result {
	runner := NewRunner(f.options)
	results := make([]*Result, times)
	var all sync.WaitGroup
	for i := range results {
		ep := *f.ep
		ep.TaskID = fmt.Sprint(i)
		task := *f.task()
		task.Episode = &ep
		all.Go(func() { results[i], _ = runner.Try(f.Context(), &task) })
		time.Sleep(time.Millisecond)
	}
	all.Wait()
	return results
}

func TestEpisodesAtOnce(t *testing.T) {
	for name, c := range map[string]struct {
		jobs, cpus int
		memoryMB   int64
		want       int
	}{
		"on a cluster":            {want: 8},
		"twice the CPUs":          {cpus: 3, memoryMB: 64 << 10, want: 6},
		"as far as memory holds":  {cpus: 3, memoryMB: 7 << 10, want: 3},
		"one that is too large":   {cpus: 3, memoryMB: 1 << 10, want: 1},
		"as many as are asked of": {jobs: 20, cpus: 1, memoryMB: 1 << 10, want: 20},
	} {
		runCases(t, map[string]func(*fixture){name: func(f *fixture) {
			f.options.Jobs = c.jobs
			if c.cpus > 0 {
				f.options.Provider = sizedProvider{f.fakeProvider, c.cpus, c.memoryMB}
			}
			f.answers[runsVerifier] = func(*fakeRun) { time.Sleep(time.Second) }
			f.tryMany(12)
			if f.mostOpen != c.want {
				f.Errorf("%d at once, want %d", f.mostOpen, c.want)
			}
		}})
	}
}

func TestOutages(t *testing.T) {
	refuse := func(f *fixture, err error) {
		f.createErr = func(sandbox.Spec) error { return err }
	}
	runCases(t, map[string]func(*fixture){
		"after a few we stop asking": func(f *fixture) {
			refuse(f, errors.New("no capacity"))
			for _, result := range f.tryMany(30) {
				if len(result.Findings) != 1 || !strings.Contains(result.Findings[0].Line(), "no capacity") || result.Findings[0].Cause != finding.Outage {
					f.Fatalf("result %+v", result)
				}
			}
			f.happenedTimes("create main", maxOutages)
		},
		"unless they are not in a row": func(f *fixture) {
			f.createErr = func(sandbox.Spec) error {
				if f.count("create main")%3 == 0 {
					return nil
				}
				return errors.New("no capacity")
			}
			f.ep.Steps[0].Solution = nil
			f.tryMany(30)
			f.happenedTimes("create main", 30)
		},
		"a failed pull restarts the group twice, and says nothing of the provider": func(f *fixture) {
			refuse(f, fmt.Errorf("%w: denied", sandbox.ErrPull))
			f.expect("denied … login … [trial-unavailable]")
			f.tryMany(9)
			f.happenedTimes("create main", 30)
		},
		"what a provider cannot give is no outage": func(f *fixture) {
			refuse(f, fmt.Errorf("a GPU is %w", sandbox.ErrUnsupported))
			f.expect("a GPU is not available … (unjudgeable)")
		},
		"a panic costs one task": func(f *fixture) {
			f.answers[runsSolution] = func(*fakeRun) { panic("made-up") }
			f.expect("crashed … [trial-unavailable]")
		},
		"an interrupt leaves nothing": func(f *fixture) {
			f.sidecar("api")
			f.answers[runsSolution] = func(run *fakeRun) { run.hangs = true }
			ctx, cancel := context.WithTimeout(f.Context(), time.Minute)
			defer cancel()
			if _, err := NewRunner(f.options).Try(ctx, f.task()); err == nil || f.open != 0 {
				f.Errorf("error %v, and %d groups are open", err, f.open)
			}
		},
	})
}

func TestMemoryOfPasses(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*fixture)
		recall bool
	}{
		"nothing":        {func(*fixture) {}, true},
		"only a place":   {func(f *fixture) { f.ep.Main().Pos = line(40) }, true},
		"a digest":       {func(f *fixture) { f.images = []string{"other"} }, false},
		"no digest":      {func(f *fixture) { f.images = nil }, false},
		"the plan":       {func(f *fixture) { f.ep.Steps[0].AgentTimeout++ }, false},
		"a hidden value": {func(f *fixture) { f.ep.Main().Env[0].Value.Text = masked.Hidden("N", "2") }, false},
		"a mode":         {func(f *fixture) { f.must(os.Chmod(filepath.Join(f.dir, "tests/test.sh"), 0o755)) }, false},
		"the scope":      {func(f *fixture) { f.options.Scope = "cluster" }, false},
		"the repeats":    {func(f *fixture) { f.options.Repeats = 2 }, false},
		"the probes":     {func(f *fixture) { f.options.Probe = true }, false},
		"afresh":         {func(f *fixture) { f.options.Afresh = true }, false},
	} {
		runCases(t, map[string]func(*fixture){name: func(f *fixture) {
			f.options.Cache = cache.Open(f.TempDir())
			f.ep.Main().Env = []episode.Variable{{Name: "N", Value: episode.Text{Text: masked.Hidden("N", "1")}}}
			f.answers[runsVerifier] = func(run *fakeRun) { run.reward = strings.ReplaceAll(run.reward, "0", "0.5") }
			f.expect("[trial-partial-credit]")
			c.change(f)
			result := f.expect("[trial-partial-credit]")
			f.checkRewards(result, 1.0, 0.5)
			if result.Remembered != c.recall || (f.count("create main") == 2) != c.recall {
				f.Errorf("remembered: %t, after %d episodes", result.Remembered, f.count("create main"))
			}
		}})
	}
	forgets := func(f *fixture) {
		f.Helper()
		f.options.Cache = cache.Open(f.TempDir())
		f.expect()
		clear(f.answers)
		f.write("solution/solve.sh", "solve")
		if f.expect().Remembered {
			f.Error("the first pass counts")
		}
	}
	runCases(t, map[string]func(*fixture){
		"a failure is not remembered, and ends a pass": func(f *fixture) {
			f.options.Cache = cache.Open(f.TempDir())
			f.rewards("1", "0", "0", "0", "1", "0")
			f.expect()
			f.options.Afresh = true
			f.expect("[trial-reward]")
			f.options.Afresh = false
			if f.expect().Remembered {
				f.Error("the first pass still counts")
			}
		},
		"nor is a pass of files that changed meanwhile": func(f *fixture) {
			f.answers[factPrefix+factDir] = func(*fakeRun) { f.write("solution/solve.sh", "mended") }
			forgets(f)
		},
		"even if they changed back": func(f *fixture) {
			f.answers[runsSolution] = func(*fakeRun) { f.must(os.Chtimes(filepath.Join(f.dir, "solution/solve.sh"), time.Now(), time.Now())) }
			forgets(f)
		},
		"nor one in which a download failed": func(f *fixture) {
			f.exits(runsVerifier, 0, noNetwork)
			forgets(f)
		},
	})
}

func TestOnlyEpisodesThatHoldASlotCountAsRunning(t *testing.T) {
	runCases(t, map[string]func(*fixture){"of many that wait": func(f *fixture) {
		var mutex sync.Mutex
		var running, most int
		f.options.Jobs = 4
		f.options.Running = func(change int) {
			mutex.Lock()
			defer mutex.Unlock()
			running += change
			most = max(most, running)
		}
		f.answers[runsVerifier] = func(*fakeRun) { time.Sleep(time.Second) }
		f.tryMany(19)
		if most != 4 || running != 0 {
			f.Errorf("%d at most, and %d at the end", most, running)
		}
	}})
}
