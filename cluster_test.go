package main

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/opensandboxtest"
	"github.com/gym-prepare/gym/internal/testing/opensandboxtest/execd"
	"github.com/gym-prepare/gym/internal/testing/opensandboxtest/trialtest"
	"github.com/gym-prepare/gym/internal/testing/testkit"
)

func TestABusyClusterBlamesNoTaskAndIsSoonLeftAlone(t *testing.T) {
	const tasks = 60
	var creates atomic.Int64
	server := opensandboxtest.Start(t, &opensandboxtest.Memory{})
	server.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		if r.Method == http.MethodPost {
			creates.Add(1)
		}
		execd.Refuse(w, http.StatusServiceUnavailable, "UNAVAILABLE", "no capacity for "+r.Header.Get(opensandboxtest.KeyHeader))
	})
	s := testkit.New(t)
	maps.Copy(s.Env, server.Env())
	s.Config("sandbox: {opensandbox: {create: {retries: 0}, operations: {retries: 0}}}")
	for i := range tasks {
		s.Task(fmt.Sprint("t", i), testkit.Files{"tests/test.sh": "echo 0 >/logs/verifier/reward.txt\n"})
	}
	report := s.Validate("--trial=cluster")
	for _, task := range report.Tasks {
		if rules := report.Rules(task.ID); rules != "trial-unavailable" {
			t.Errorf("%s has %q", task.ID, rules)
		}
	}
	if report.Status != 3 || len(report.Tasks) != tasks || creates.Load() == 0 || creates.Load() > tasks/3 {
		t.Errorf("exit %d after %d creates for %d tasks", report.Status, creates.Load(), len(report.Tasks))
	}
	said := report.Stdout + report.Stderr + s.Read("out/skipped.json") + s.Read("out/trials.json")
	if strings.Contains(said, opensandboxtest.Key) || !strings.Contains(said, "no capacity for ${OPENSANDBOX_API_KEY}") {
		t.Errorf("the key is not masked in:\n%s", said)
	}
}

func TestOnlyAClusterTrialNeedsTheKey(t *testing.T) {
	s := testkit.New(t)
	s.Env["OPENSANDBOX_DOMAIN"] = opensandboxtest.Start(t, &opensandboxtest.Memory{}).Host
	s.Task("t", nil)
	if report := s.Validate(); report.Status != 0 {
		t.Errorf("without a trial: exit %d, %s", report.Status, report.Stderr)
	}
	result := s.Run(s.Args("dataset validate", s.Dataset, "--trial=cluster", "--out", s.Out)...)
	if result.Status != 2 || !strings.Contains(result.Stderr, "OPENSANDBOX_API_KEY is not set") {
		t.Errorf("with a trial: exit %d, %s", result.Status, result.Stderr)
	}
}

// onCluster returns a space whose trials run on a stand-in in memory.
func onCluster(t *testing.T, runtime *opensandboxtest.Memory) *testkit.Space {
	s := testkit.New(t)
	maps.Copy(s.Env, opensandboxtest.Start(t, runtime).Env())
	s.Config("sandbox: {opensandbox: {probe: {stable_count: 1}}}")
	return s
}

func TestAWrongKeyIsNamedAsTheCause(t *testing.T) {
	s := onCluster(t, &opensandboxtest.Memory{})
	s.Env["OPENSANDBOX_API_KEY"] = "another-key"
	s.Task("t", nil)
	result := s.Run(s.Args("dataset validate", s.Dataset, "--trial=cluster", "--out", s.Out)...)
	said := strings.Join(strings.Fields(result.Stdout), " ")
	const want = "HTTP 401; check sandbox.opensandbox.connection.api_key [trial-unavailable] fix: give the cluster's API key"
	if result.Status != 3 || !strings.Contains(said, want) {
		t.Errorf("exit %d, %s", result.Status, result.Stdout)
	}
}

func TestShardsSplitTheTrials(t *testing.T) {
	const tasks, shards = 12, 3
	var verified atomic.Int64
	s := onCluster(t, &opensandboxtest.Memory{OnCommand: func(box *opensandboxtest.Box, c execd.Command) opensandboxtest.Outcome {
		if trialtest.RunsVerifier(c) {
			verified.Add(1)
		}
		return trialtest.Answer(box, c, "")
	}})
	for i := range tasks {
		s.Task(fmt.Sprint("t", i), nil)
	}
	tried := map[string]bool{}
	for i := 1; i <= shards; i++ {
		for _, task := range s.Validate("--trial=cluster", "--refresh", fmt.Sprintf("--shard=%d/%d", i, shards)).Tasks {
			tried[task.ID] = task.Trial != nil
		}
	}
	// The tasks have no solution, and so one episode each.
	if len(tried) != tasks || slices.Contains(slices.Collect(maps.Values(tried)), false) || verified.Load() != tasks {
		t.Errorf("%d episodes for %v", verified.Load(), tried)
	}
}

func TestAServersSecretWinsOverTheEnvironmentAndADefault(t *testing.T) {
	var env atomic.Value
	s := onCluster(t, &opensandboxtest.Memory{OnCommand: func(box *opensandboxtest.Box, c execd.Command) opensandboxtest.Outcome {
		if trialtest.RunsVerifier(c) {
			env.Store(fmt.Sprint(c.Env))
		}
		return trialtest.Answer(box, c, "")
	}})
	s.Harbor("secrets: {SET: secret-a, UNSET: secret-b, D: secret-d}")
	s.Env["SET"] = "from-the-environment"
	s.Task("t", testkit.Files{"task.toml": `[environment]
docker_image = "acme/task:1"
[verifier]
env = {A = "${SET}", B = "${UNSET:-default}", C = "${OTHER:-default}", D = "literal"}
`})
	s.Validate("--trial=cluster")
	if want := "map[A:secret-a B:secret-b C:default D:literal]"; env.Load() != want {
		t.Errorf("the verifier got %v, want %s", env.Load(), want)
	}
}
