package requirements_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/testing/testkit"
)

func newSpace(t *testing.T) *testkit.Space {
	s := testkit.New(t)
	s.Configs = nil
	return s
}

func requirements(s *testkit.Space, flags ...string) string {
	s.Helper()
	args := []string{"dataset", "requirements", s.Dataset}
	for _, config := range s.Configs {
		args = append(args, "--config", config)
	}
	result := s.Run(append(args, flags...)...)
	if result.Status != 0 {
		s.Fatalf("exit %d: %s", result.Status, result.Stderr)
	}
	return result.Stdout
}

// mustSuffice passes the output as one more config, and wants every task ready.
func mustSuffice(s *testkit.Space) {
	s.Helper()
	if report := s.Validate(); report.Summary.Ready != 0 {
		s.Fatalf("a task is ready with no deployment: %s", report.Stdout)
	}
	output := requirements(s)
	s.Config(output)
	if report := s.Validate(); report.Status != 0 {
		s.Errorf("with\n%s\nvalidate says\n%s", output, report.Stdout)
	}
}

func needyTasks(s *testkit.Space) {
	s.Task("relay", testkit.Sidecar("acme/web:1", "network_mode: service:main", "shm_size: 1m", "cap_add: [SYS_TIME]", "cpus: ${SIZE:-1}"))
	s.Write("my-dataset/relay/"+testkit.Compose, s.Read("my-dataset/relay/"+testkit.Compose)+"  main: {expose: [9]}\n")
	s.Task("data", testkit.Files{testkit.Compose: "services:\n  main: {shm_size: 1m, volumes: [corpus:/a, /srv/x:/b, /srv/x:/c]}\nvolumes: {corpus: {external: true}}\n"})
}

func TestOutput(t *testing.T) {
	s := newSpace(t)
	needyTasks(s)
	s.Task("built", testkit.Files{"task.toml": "", "environment/Dockerfile": "FROM ghcr.io/acme/task:1\nCOPY --from=quay.io/acme/tool:1 /x /x\n"})
	want := `# What my-dataset needs of a deployment. Pass this file as --config.
# Only you know the values marked CHANGE-ME. They validate with a warning, and
# keep their tasks out of an evaluation.
builds:
  repository: CHANGE-ME  # where built images are pushed, such as registry.example/team; 1 task: built
sandbox:
  opensandbox:
    networking:
      enabled: true  # 2 tasks, such as data
      loopback_forwarding: true  # 1 task: relay
    operations:
      background_exec: true  # 1 task: relay
    runtime_requirements:
      capability_probes:
        SYS_TIME: CHANGE-ME  # a command that succeeds only with this capability; 1 task: relay
      shm_size_metadata_key: CHANGE-ME  # the label by which the cluster sizes /dev/shm; 2 tasks, such as data
    shared_storage:
      host_path: /CHANGE-ME  # a folder that every node mounts; 1 task: data
  volume_sources:
    /srv/x: CHANGE-ME  # a path below host_path; 1 task: data
    corpus: CHANGE-ME  # a path below host_path; 1 task: data

# Variables that tasks look for in the process environment. Export the same for
# prepare and the server:
#   SIZE (1 task: relay)

# Registries that tasks pull from or build on. A private one needs a login under
# sandbox.opensandbox.images.auth:
#   docker.io (2 tasks, such as data)
#   ghcr.io (1 task: built)
#   quay.io (1 task: built)
`
	for _, jobs := range []string{"1", "4"} {
		got, _, _ := strings.Cut(requirements(s, "--jobs", jobs), "\n# The largest sandbox")
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("at %s jobs:\n%s", jobs, diff)
		}
	}
}

func TestClearsDeploymentErrors(t *testing.T) {
	s := newSpace(t)
	needyTasks(s)
	s.Task("logs", testkit.Sidecar("acme/api:1", "volumes: [/logs/api:/out]"))
	mustSuffice(s)
}

func TestClearsThoseOfTheGPUBlock(t *testing.T) {
	s := newSpace(t)
	s.Config("pool: {opensandbox: {}}")
	s.Harbor("gpu_sandbox_provider: pool")
	s.Task("t", testkit.Files{testkit.Compose: `services:
  main: {expose: [9]}
  solver:
    image: acme/api:1
    network_mode: service:main
    volumes: [/srv/weights:/w, /logs/solver:/out]
    deploy: {resources: {reservations: {gpus: 1}}}
`})
	mustSuffice(s)
}

func TestHostileKeysStayText(t *testing.T) {
	s := newSpace(t)
	var keys, sources []string
	for _, key := range []string{
		"yes", "null", "22:22", "1e3", "<<", "=", "", "a.b", "a: b", "x # y", "*a", "$${oc.env:HOME}", "opensandbox", "volume_sources",
		"x\nbuilds: {force: true}", "\u2028y: 1", "\u0085z: 1", "\x1b[31m", `"\`, strings.Repeat("long", 300),
	} {
		keys, sources = append(keys, syntax.Quote(key)), append(sources, "{type: bind, target: /t, source: "+syntax.Quote("/x"+key)+"}")
	}
	s.Task("t\nbuilds: 1", testkit.Sidecar("acme/api:1", "cap_add: ["+strings.Join(keys, ", ")+"]", "volumes: ["+strings.Join(sources, ", ")+"]"))
	if output := requirements(s); strings.Contains(output, "\nbuilds") || strings.ContainsAny(output, "\x1b\u2028\u0085") {
		t.Errorf("a name broke out of its line:\n%s", output)
	}
	mustSuffice(s)
}

func TestShowsNoProcessValue(t *testing.T) {
	s := newSpace(t)
	s.Env["DATA"] = "/srv/walrus"
	s.Task("t", testkit.Sidecar("acme/api:1", `volumes: ["${DATA}/x:/a"]`))
	if output := requirements(s); strings.Contains(output, "walrus") || !strings.Contains(output, "#   sandbox.volume_sources: ${DATA}/x (1 task: t)") {
		t.Error(output)
	}
}

func TestNothingNeeded(t *testing.T) {
	s := newSpace(t)
	s.Task("t", nil)
	output := requirements(s)
	s.Config(output)
	if !strings.Contains(output, "needs no setting") || s.Validate().Status != 0 {
		t.Error(output)
	}
}

func TestCapacity(t *testing.T) {
	s := newSpace(t)
	const image = "[environment]\ndocker_image = \"acme/task:1\"\n"
	group := testkit.Sidecar("acme/api:1", "cpus: 0.5", "mem_limit: 1g")
	group["task.toml"] = image + "cpus = 4\nmemory_mb = 4096\n"
	s.Task("group", group)
	s.Task("trains", testkit.Files{"task.toml": image + "cpus = 4\ngpus = 2\ngpu_types = [\"H100\"]\nstorage_mb = 10240\n"})
	s.Task("judged", testkit.Files{"task.toml": image + `[verifier]
environment_mode = "separate"
[verifier.environment]
docker_image = "acme/api:1"
memory_mb = 16384
gpus = 1
`})
	_, got, _ := strings.Cut(requirements(s), "\n# The largest sandbox")
	want := `, which a node must have room for (one with no size counts
# as 1 CPU and 2048 MB):
#   4 CPUs (2 tasks, such as group)
#   16384 MB of memory (1 task: judged)
#   10240 MB of storage (1 task: trains)
#   2 GPUs (1 task: trains)
# Every sandbox fits ` + "`--node cpus=4,memory=16384MiB,gpus=2`" + `. Give validate your
# own nodes' size to find the tasks that do not.

# The largest group, which is the most that one episode takes of the cluster:
#   2 sandboxes (1 task: group)
#   4.5 CPUs (1 task: group)
#   5120 MB of memory (1 task: group)
#   10240 MB of storage (1 task: trains)
#   2 GPUs (1 task: trains)

# Tasks that need GPUs, by what one sandbox asks for. They run on the sandbox
# block's cluster, unless the Harbor server's gpu_sandbox_provider names another
# block:
#   1 GPU, 1 task: judged
#   2 GPUs (H100), 1 task: trains
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}

	s.Config(testkit.Deployment)
	if report := s.Validate("--node", "cpus=4,memory=16384MiB,gpus=2"); report.Status != 0 {
		t.Errorf("a task does not fit the node that it suggests: %s%s", report.Stdout, report.Stderr)
	}

	alone := requirements(s, "--only-tasks", "trains")
	if strings.Contains(alone, "needs no setting") || !strings.Contains(alone, "It needs a cluster with GPUs") {
		t.Error(alone)
	}
}
