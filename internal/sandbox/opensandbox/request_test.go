package opensandbox

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/sandbox"
	standin "github.com/gym-prepare/gym/internal/testing/opensandboxtest"
)

const fullConfig = `
sandbox:
  default_metadata: {cost: lab}
  volume_sources: {corpus: datasets/corpus/}
  opensandbox:
    attribution: {run: nightly 7, team: evals}
    images:
      rewrites: [{from: acme/, to: cache.example/acme/}, {from: cache.example/, to: never.example/}]
      auth:
        acme/: {username: unrewritten, password: pass-0}
        cache.example/: {username: short, password: pass-1}
        cache.example/acme/: {username: long, password: pass-2}
    setup: {env: {GRACE: 50ms, BOTH: setup}}
    shared_storage: {metadata: {zone: a}}
    runtime_requirements:
      shm_size_metadata_key: example.com/shm
      capability_probes: {NET_ADMIN: ip link}
      capability_metadata: {NET_ADMIN: {example.com/net-admin: "true"}}
harbor_environment_server:
  environment_servers:
    harbor:
      request_gpu_type: true
      sandbox_provider_options:
        platform: {arch: ARM64}
        extensions: {pool: big}
        resource_requests: {cpu: 4, memory_mib: 100}
        volumes: [{name: models, pvc: {claim_name: models}, mountPath: /models, read_only: true}]
`

func TestTheRequestIsGyms(t *testing.T) {
	r := newRig(t, standin.Memory{}, fullConfig)
	_, err := r.create(sandbox.Spec{
		Role:         "api",
		Image:        "acme/api:1",
		PullPolicy:   "always",
		Entrypoint:   []string{"/bin/sh", "-c", "sleep 1000"},
		Env:          []string{"BOTH=first", "BOTH=a=b"},
		Labels:       map[string]string{"tier": "Back end!", "nemo-gym.nvidia.com/run": "mine"},
		CPUs:         0.5,
		MemoryMB:     512,
		StorageMB:    1025,
		GPUs:         2,
		GPUTypes:     []string{"H100", "A100"},
		ShmBytes:     1 << 20,
		Capabilities: []string{"NET_ADMIN"},
		Mounts:       []sandbox.Mount{{Volume: "corpus", External: true, Target: "/corpus", ReadOnly: true}},
		Egress:       &sandbox.Egress{AllowedHosts: []string{"judge.example"}},
		Lifetime:     time.Hour,
	})
	r.must(err)
	got := r.server.Sandboxes()[0].Request
	want := standin.Create{
		Image:            standin.Image{URI: "cache.example/acme/api:1", Auth: &standin.Auth{Username: "long", Password: "pass-2"}},
		Entrypoint:       []string{"/bin/sh", "-c", "sleep 1000"},
		Env:              map[string]string{"GRACE": "50ms", "BOTH": "a=b"},
		Timeout:          3600 + 900,
		ResourceLimits:   map[string]string{"cpu": "0.5", "memory": "512Mi", "ephemeral-storage": "2Gi", "gpu": "2", "gpu_type": "H100"},
		ResourceRequests: map[string]string{"cpu": "0.5", "memory": "100Mi"},
		Metadata: map[string]string{
			"tier": "Back_end", "cost": "lab", "zone": "a", "benchmark": "harbor", "sandbox-api": "opensandbox-sdk",
			"harbor_task": "my_task_1", "harbor_role": "api",
			"example.com/shm": "1048576", "example.com/net-admin": "true",
			"nemo-gym.nvidia.com/run": "nightly_7", "nemo-gym.nvidia.com/team": "evals",
			"nemo-gym.nvidia.com/trial-process":  r.provider.id,
			"nemo-gym.nvidia.com/create-attempt": got.Metadata["nemo-gym.nvidia.com/create-attempt"],
		},
		Extensions:    map[string]string{"pool": "big", "imagePullPolicy": "Always", "opensandbox.extensions.image-pull-policy": "Always"},
		Platform:      &standin.Platform{OS: "linux", Arch: "arm64"},
		NetworkPolicy: &standin.NetworkPolicy{DefaultAction: "deny", Egress: []standin.Rule{{Action: "allow", Target: "judge.example"}}},
		Volumes: []standin.Volume{
			{Name: "models", PVC: &standin.Claim{ClaimName: "models"}, MountPath: "/models", ReadOnly: true},
			{Name: "shared-0", Host: &standin.Host{Path: "/mnt/shared"}, SubPath: "datasets/corpus", MountPath: "/corpus", ReadOnly: true},
		},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	r.expectCount("probes of the capability", r.runs("ip link"), 1)
	r.expectCount("probes of readiness", r.runs("printf nemo-gym-sandbox-ready"), 2)
	if !strings.Contains(r.logged(), "nemo-gym.nvidia.com/run=nightly_7") {
		t.Errorf("the run's label was not logged: %q", r.logged())
	}
}

func TestAPlainSandboxHasASizeALifetimeAndNoPolicy(t *testing.T) {
	r := newRig(t, standin.Memory{})
	spec := plainSpec()
	spec.Lifetime = 0
	_, err := r.create(spec)
	r.must(err)
	got := r.server.Sandboxes()[0].Request
	const want = "map[cpu:1 memory:2048Mi] 22500 <nil> <nil> <nil> IfNotPresent"
	shown := fmt.Sprintln(got.ResourceLimits, got.Timeout, got.NetworkPolicy, got.Platform, got.Image.Auth, got.Extensions["imagePullPolicy"])
	if strings.TrimSpace(shown) != want || got.Metadata["nemo-gym.nvidia.com/run"] != r.provider.id {
		t.Errorf("got %s with %v, want %s", shown, got.Metadata, want)
	}
}

func TestNoNetworkDeniesEveryHost(t *testing.T) {
	r := newRig(t, standin.Memory{}, "harbor_environment_server: {environment_servers: {harbor: {sandbox_provider_options: "+
		"{network_policy: {default_action: allow, egress: [{action: deny, target: bad.example}]}}}}}")
	isolated := plainSpec()
	isolated.Egress = &sandbox.Egress{}
	for want, spec := range map[string]sandbox.Spec{"&{deny []}": isolated, "&{allow [{deny bad.example}]}": plainSpec()} {
		box, err := r.create(spec)
		r.must(err)
		if got := fmt.Sprint(r.server.Sandboxes()[0].Request.NetworkPolicy); got != want {
			t.Errorf("the policy is %s, want %s", got, want)
		}
		r.must(box.Delete(t.Context()))
	}
}

func TestGPUWorkGoesToItsOwnServerWithItsOwnKey(t *testing.T) {
	gpus := standin.Start(t, &standin.Memory{})
	config := func(key string) string {
		return fmt.Sprintf("gpu: {opensandbox: {probe: {stable_delay_s: 0}, connection: {domain: '%s'%s}}}\n", gpus.Host, key) +
			strings.ReplaceAll(deployment.HarborPath, ".", ": {") + ": {gpu_sandbox_provider: gpu}}}\n"
	}
	spec := plainSpec()
	spec.Block = "gpu"

	r := newRig(t, standin.Memory{}, config(", api_key: '${sandbox.opensandbox.connection.api_key}'"))
	_, err := r.create(spec)
	r.must(err)
	r.expectCount("sandboxes on the GPU server", len(gpus.Sandboxes()), 1)
	r.expectCount("sandboxes on the other", len(r.server.Sandboxes()), 0)
	r.expectNothingLeft()
	r.expectCount("sandboxes left on the GPU server", len(gpus.Sandboxes()), 0)

	// Both servers would take the key in the environment, so a refusal shows that it was not sent.
	r.provider = r.newProvider(config(""))
	_, err = r.create(spec)
	r.expectOutage(err, "HTTP 401", "check gpu.opensandbox.connection.api_key")
}

func TestWhatTheDeploymentLacksIsUnsupported(t *testing.T) {
	r := newRig(t, standin.Memory{}, "sandbox: {volume_sources: {up: ../elsewhere}}")
	for words, change := range map[string]func(*sandbox.Spec){
		"capability_probes":     func(s *sandbox.Spec) { s.Capabilities = []string{"SYS_ADMIN"} },
		"shm_size_metadata_key": func(s *sandbox.Spec) { s.ShmBytes = 1 },
		"volume at /absent": func(s *sandbox.Spec) {
			s.Mounts = []sandbox.Mount{{Volume: "absent", External: true, Target: "/absent"}}
		},
		"volume at /up": func(s *sandbox.Spec) { s.Mounts = []sandbox.Mount{{Volume: "up", External: true, Target: "/up"}} },
	} {
		spec := plainSpec()
		change(&spec)
		_, err := r.create(spec)
		r.expectError(err, sandbox.ErrUnsupported, words)
	}
	r.expectCount("sandboxes", len(r.server.Sandboxes()), 0)
}

func TestTheFingerprintFollowsWhatShapesAnEpisode(t *testing.T) {
	r := newRig(t, standin.Memory{})
	for change, same := range map[string]bool{
		"create: {retries: 1}, attribution: {run: other}, connection: {api_key: other}": true,
		"connection: {domain: '" + r.server.DirectHost + "'}":                           false,
		"setup: {commands: [repair]}":                                                   false,
	} {
		if got := r.newProvider(providerConfig(change)).Fingerprint() == r.provider.Fingerprint(); got != same {
			t.Errorf("%s: the same fingerprint: %t", change, got)
		}
	}
}

func TestLabelValue(t *testing.T) {
	for text, want := range map[string]string{
		"shop-1.0":                       "shop-1.0",
		"_a  b/é.":                       "a_b",
		"日本":                             "metadata",
		strings.Repeat("a", 62) + ".bcd": strings.Repeat("a", 62),
	} {
		if got := labelValue(text); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestTheDeploymentsOverrideSizesMainAndAVerifier(t *testing.T) {
	r := newRig(t, standin.Memory{}, harborConfig("sandbox_resources_override: {memory_mib: 30720, disk_gib: null}"))
	r.server.ActAsKubernetes()
	const overridden = "map[cpu:2 gpu:1 memory:30720Mi]"
	for role, want := range map[string]string{"main": overridden, "verifier": overridden, "db": "map[cpu:2 ephemeral-storage:1Gi gpu:1 memory:2048Mi]"} {
		spec := plainSpec()
		spec.Role, spec.CPUs, spec.StorageMB, spec.GPUs, spec.GPUTypes = role, 2, 1024, 1, []string{"H100"}
		box, err := r.create(spec)
		r.must(err)
		if got := fmt.Sprint(r.server.Sandboxes()[0].Request.ResourceLimits); got != want {
			t.Errorf("%s has %s, want %s", role, got, want)
		}
		r.must(box.Delete(t.Context()))
	}
}

func TestALoginGoesOnlyToItsOwnRegistry(t *testing.T) {
	r := newRig(t, standin.Memory{}, providerConfig("images: {auth: {reg.example: {username: u, password: p}, acme: {username: u, password: p}}}"))
	for reference, want := range map[string]bool{
		"reg.example/a:1": true, "reg.example:5005/a:1": true, "acme/a:1": true, "reg.example.net/a:1": false, "acme.example/a:1": false,
	} {
		if got := r.provider.servers[mainBlock].image(reference).Auth != nil; got != want {
			t.Errorf("%s has a login: %t", reference, got)
		}
	}
}
