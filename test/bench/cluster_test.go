package bench

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gym-prepare/gym/internal/testing/opensandboxtest"
	"github.com/gym-prepare/gym/internal/testing/opensandboxtest/execd"
	"github.com/gym-prepare/gym/internal/testing/opensandboxtest/trialtest"
	"github.com/gym-prepare/gym/internal/testing/testkit"
)

// How long the pretended cluster takes. Each varies by half, either way. The
// times to create a sandbox and to submit a command are those of a real server.
const (
	createTime   = 1500 * time.Millisecond
	deleteTime   = 300 * time.Millisecond
	submitTime   = 20 * time.Millisecond
	transferTime = 20 * time.Millisecond
	questionTime = 5 * time.Millisecond
	choreTime    = 20 * time.Millisecond
	solutionTime = 10 * time.Second
	verifierTime = 4 * time.Second
	// probePause is Gym's, between the two probes of a new sandbox.
	probePause = time.Second
)

// slowCluster pretends to run the episodes of plain tasks, and adds up the delays that no client can avoid.
type slowCluster struct {
	unavoidable atomic.Int64
	requests    atomic.Int64
	episodes    atomic.Int64
}

func vary(typical time.Duration) time.Duration { return typical/2 + rand.N(typical) }

// charge returns a delay that every client must sit through.
func (c *slowCluster) charge(typical time.Duration) time.Duration {
	delay := vary(typical)
	c.unavoidable.Add(int64(delay))
	return delay
}

// delay holds each request up. How often to ask questions is the client's choice, so those are not charged.
func (c *slowCluster) delay(w http.ResponseWriter, r *http.Request, next http.Handler) {
	c.requests.Add(1)
	switch path := r.URL.Path; {
	case r.Method == http.MethodPost && path == "/v1/sandboxes":
		c.episodes.Add(1)
		c.unavoidable.Add(int64(probePause))
		time.Sleep(c.charge(createTime))
	case r.Method == http.MethodDelete:
		time.Sleep(c.charge(deleteTime))
	case strings.HasSuffix(path, "/command"):
		time.Sleep(c.charge(submitTime))
	case strings.Contains(path, "/files/"):
		time.Sleep(c.charge(transferTime))
	default:
		time.Sleep(vary(questionTime))
	}
	next.ServeHTTP(w, r)
}

// run answers the scripts of a trial as a sandbox would whose solution is right.
func (c *slowCluster) run(box *opensandboxtest.Box, command execd.Command) opensandboxtest.Outcome {
	takes := choreTime
	switch {
	case trialtest.RunsSolution(command):
		takes = solutionTime
	case trialtest.RunsVerifier(command):
		takes = verifierTime
	}
	outcome := trialtest.Answer(box, command, "")
	outcome.Takes = c.charge(takes)
	return outcome
}

// BenchmarkClusterTrials takes over two minutes a run, so give it -benchtime 1x.
// x-ideal is a run's time over that of the delays shared among the jobs, and
// should be 1.2 at most. Memory is flat if its two peaks are alike.
func BenchmarkClusterTrials(b *testing.B) {
	for b.Loop() {
		tryOnSlowCluster(b)
	}
}

func tryOnSlowCluster(b *testing.B) {
	const tasks, jobs = 1000, 200
	cluster := &slowCluster{}
	server := opensandboxtest.Start(b, &opensandboxtest.Memory{OnCommand: cluster.run})
	server.Intercept(cluster.delay)
	s := testkit.New(b)
	maps.Copy(s.Env, server.Env())
	for i := range tasks {
		s.Task(fmt.Sprint("t", i), testkit.Files{
			"solution/solve.sh": fmt.Sprintf("echo %d >answer\n", i),
			"tests/test.sh":     "if [ -e answer ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt\n",
		})
	}
	run := validate(s, "--trial=cluster", fmt.Sprint("--trial-jobs=", jobs), "--refresh")

	var peaks [2]float64
	began := time.Now()
	s.Must(run.Start())
	done := make(chan error)
	go func() { done <- run.Wait() }()
	for running := true; running; {
		select {
		case err := <-done:
			s.Must(err)
			running = false
		case <-time.After(100 * time.Millisecond):
			half := min(cluster.episodes.Load()/tasks, 1)
			peaks[half] = max(peaks[half], mebibytes(run, resident))
		}
	}
	took := time.Since(began)
	if episodes := cluster.episodes.Load(); episodes != 2*tasks || len(server.Sandboxes()) > 0 {
		b.Fatalf("%d episodes ran, and left %d sandboxes", episodes, len(server.Sandboxes()))
	}
	b.ReportMetric(took.Seconds(), "run-s")
	b.ReportMetric(float64(took)/float64(cluster.unavoidable.Load()/jobs), "x-ideal")
	b.ReportMetric(peaks[0], "MiB-first-half")
	b.ReportMetric(peaks[1], "MiB-second-half")
	b.ReportMetric(float64(cluster.requests.Load())/(2*tasks), "requests/episode")
	b.ReportMetric((run.ProcessState.UserTime() + run.ProcessState.SystemTime()).Seconds(), "CPU-s")
}
