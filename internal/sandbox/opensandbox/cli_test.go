package opensandbox_test

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gym-prepare/gym/internal/sandbox/opensandbox/opensandboxtest"
	"github.com/gym-prepare/gym/internal/sandbox/opensandbox/opensandboxtest/execd"
	"github.com/gym-prepare/gym/internal/testkit"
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
