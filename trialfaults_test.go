package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gym-prepare/gym/internal/testing/opensandboxtest"
	"github.com/gym-prepare/gym/internal/testing/opensandboxtest/execd"
	"github.com/gym-prepare/gym/internal/testing/opensandboxtest/trialtest"
	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/internal/trial"
)

// These tests put the faults of faults_test.go to the files of trials, which run on a stand-in cluster.

// verifierOutput is larger than the limit that stands in for a full disk.
var verifierOutput = strings.Repeat("a test has passed\n", 10_000)

// trialSpace is a dataset of sound tasks, and a cluster to try them on.
type trialSpace struct {
	*testkit.Space
	server *opensandboxtest.Server
	// verified counts the verifiers that have run.
	verified atomic.Int64
}

func newTrialSpace(t *testing.T, tasks int) *trialSpace {
	s := &trialSpace{Space: testkit.New(t)}
	answer := func(box *opensandboxtest.Box, command execd.Command) opensandboxtest.Outcome {
		if trialtest.RunsVerifier(command) {
			s.verified.Add(1)
		}
		return trialtest.Answer(box, command, verifierOutput)
	}
	s.server = opensandboxtest.Start(t, &opensandboxtest.Memory{OnCommand: answer})
	maps.Copy(s.Env, s.server.Env())
	s.Config("sandbox: {opensandbox: {probe: {stable_count: 1}}}")
	for i := range tasks {
		s.Task(fmt.Sprintf("t%03d", i), testkit.Files{
			"solution/solve.sh": "touch answer\n",
			"tests/test.sh":     "if [ -e answer ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt\n",
		})
	}
	return s
}

// try starts a run that remembers no earlier pass.
func (s *trialSpace) try(prelude string, flags ...string) process {
	return start(s.Space, prelude, append(flags, "--trial=cluster", "--refresh")...)
}

func (s *trialSpace) records() []trial.Record {
	s.Helper()
	var file struct{ Tasks []trial.Record }
	s.Must(json.Unmarshal([]byte(s.Read("out/"+trial.RecordFile)), &file))
	return file.Tasks
}

// expectWhole checks that so many tasks are on record, and that the logs of their episodes are complete.
func (s *trialSpace) expectWhole(tasks int) {
	s.Helper()
	records := s.records()
	if len(records) != tasks {
		s.Errorf("%d tasks are on record, want %d", len(records), tasks)
	}
	for _, record := range records {
		for _, episode := range record.Episodes {
			if s.Read(filepath.Join("out", episode.Logs, "logs/verifier/test-stdout.txt")) != verifierOutput {
				s.Errorf("the log in %s is not whole", episode.Logs)
			}
		}
	}
}

func TestTrialsKilledAtManyMoments(t *testing.T) {
	t.Parallel()
	s := newTrialSpace(t, 2)
	random := rand.New(rand.NewPCG(1, 2))
	killed := 0
	for round := range 20 {
		s.verified.Store(0)
		p := s.try("")
		// Logs, the memory of a pass and the record are written just after the verifiers, so the moments gather there.
		await(func() bool { return s.verified.Load() >= 4 })
		time.Sleep(time.Duration(random.ExpFloat64() * float64(10*time.Millisecond)))
		_ = p.Process.Kill() // it may be over
		_ = p.Wait()
		if !p.ProcessState.Exited() {
			killed++
		}
		if _, err := os.Stat(filepath.Join(s.Out, trial.RecordFile)); err == nil {
			s.expectWhole(2)
		}
		if t.Failed() {
			t.Fatalf("in round %d", round)
		}
	}
	// Whatever the killed runs have remembered must be right.
	start(s.Space, "", "--trial=cluster").expect(t, 0, "Trials: 2 passed")
	s.try("").expect(t, 0, "Trials: 2 passed")
	s.expectWhole(2)
	if killed == 0 {
		t.Error("no run was killed")
	}
}

func TestAKilledRunsPassesAreNotTriedAgain(t *testing.T) {
	t.Parallel()
	const tasks = 20
	s := newTrialSpace(t, tasks)
	p := s.try("", "--trial-jobs=1", "--jobs=1")
	// Each task has two episodes, so by now some task has had both, whatever their order.
	await(func() bool { return s.verified.Load() >= tasks+6 })
	_ = p.Process.Kill() // it may be over
	_ = p.Wait()
	start(s.Space, "", "--trial=cluster").expect(t, 0, "Trials: 20 passed")
	if !slices.ContainsFunc(s.records(), func(record trial.Record) bool { return record.Remembered }) {
		t.Error("every task was tried again")
	}
}

// A limit on file size stands in for a full disk: a write stops part of the way.
func TestAFullDiskBlamesNoTrial(t *testing.T) {
	t.Parallel()
	s := newTrialSpace(t, 20)
	// Only the logs are too large.
	p := s.try("ulimit -f 100")
	p.expect(t, 0, "Trials: 20 passed")
	if count := strings.Count(p.said(), "logs of the trials could not be kept"); count != 1 {
		t.Errorf("%d warnings of lost logs:\n%s", count, p.said())
	}

	// Now the record is too, and the earlier one must not pass for this run's.
	s.try("ulimit -f 4").expect(t, 2, "cannot write "+filepath.Join(s.Out, trial.RecordFile))
	left, _ := filepath.Glob(filepath.Join(s.Out, "*.json*"))
	if len(left) > 0 || len(s.server.Sandboxes()) > 0 {
		t.Errorf("%v and %d sandboxes are left", left, len(s.server.Sandboxes()))
	}
	s.try("").expect(t, 0, "Trials: 20 passed")
	s.expectWhole(20)
}

func TestFourRunsOfTrialsShareTheirFolders(t *testing.T) {
	t.Parallel()
	s := newTrialSpace(t, 8)
	var all []process
	for range 4 {
		all = append(all, s.try(""))
	}
	for _, p := range all {
		p.expect(t, 0, "Trials: 8 passed")
	}
	if len(s.records()) != 8 || len(s.server.Sandboxes()) > 0 {
		t.Errorf("%d tasks are on record, and %d sandboxes are left", len(s.records()), len(s.server.Sandboxes()))
	}
	s.try("").expect(t, 0, "Trials: 8 passed")
	s.expectWhole(8)
}
