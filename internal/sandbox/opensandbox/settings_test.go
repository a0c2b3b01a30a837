package opensandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/environ"
)

// readCluster loads a config over --sandbox opensandbox, which must succeed, and then asks for a block's cluster.
func readCluster(t *testing.T, block, config string, env environ.Env) (*settings, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "c.yaml")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	d, err := deployment.Load(deployment.Sources{Sandbox: deployment.OpenSandbox, Files: []string{file}, Env: env})
	if err != nil {
		t.Fatal(err)
	}
	return readSettings(d, block)
}

func withKey() environ.Env { return environ.Env{"OPENSANDBOX_API_KEY": "made-up"} }

func harborConfig(text string) string {
	return "harbor_environment_server: {environment_servers: {harbor: {" + text + "}}}"
}

func TestClusterHasGymsShippedSettings(t *testing.T) {
	c, err := readCluster(t, "sandbox", "", withKey())
	if err != nil {
		t.Fatal(err)
	}
	const want = "http://opensandbox-server.opensandbox-system.svc.cluster.local made-up true false 5m0s " +
		"{10 5s 1m30s} 15m0s 20m0s {5 1s 45s} 30s 2 nemo-gym.nvidia.com/ map[benchmark:harbor sandbox-api:opensandbox-sdk]\n"
	got := fmt.Sprintln(c.Connection.URL, c.Connection.APIKey, c.Connection.UseServerProxy, c.Connection.VerifyTLS, c.Connection.RequestTimeout,
		c.Create.Retry, c.Create.Timeout, c.Create.RequestTimeout, c.Operations.Retry, c.Operations.MaxPoll, c.Probe.Count, c.Labels.Prefix, c.Labels.All)
	if got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestClusterAddress(t *testing.T) {
	for _, c := range []struct{ domain, protocol, want string }{
		{"sandbox.example", "http", "http://sandbox.example"},
		{"sandbox.example:8443/team/", "HTTPS", "https://sandbox.example:8443/team"},
		{" https://sandbox.example\n", "http", "https://sandbox.example"},
	} {
		env := withKey()
		env["OPENSANDBOX_DOMAIN"] = c.domain
		cluster, err := readCluster(t, "sandbox", providerConfig("connection: {protocol: "+c.protocol+"}"), env)
		if err != nil || cluster.Connection.URL.String() != c.want || cluster.Connection.Name != "${OPENSANDBOX_DOMAIN}" {
			t.Errorf("%q: got %+v, %v", c.domain, cluster, err)
		}
	}
}

func TestClusterSettingsMayComeFromTheEnvironment(t *testing.T) {
	env := environ.Env{"RETRIES": "2", "VERIFY": "True", "SLURM_JOB_ACCOUNT": "lab", "USER": "kim", "NEMO_GYM_RUN_ID": "seven"}
	config := providerConfig("connection: {api_key: null, tls_verify: '${oc.env:VERIFY}'}, probe: {command: null}, " +
		"operations: {retries: '${oc.env:RETRIES}', retry_delay_s: 0.25, retry_max_delay_s: null}, attribution: {key_prefix: lab.example}")
	c, err := readCluster(t, "sandbox", config, env)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(retryPolicy{Retries: 2, Delay: 250 * time.Millisecond, MaxDelay: 45 * time.Second}, c.Operations.Retry); diff != "" {
		t.Error(diff)
	}
	labels := c.Labels
	if !c.Connection.VerifyTLS || c.Connection.APIKey != "" || c.Probe.Command != "" ||
		labels.Run != "seven" || labels.All["lab.example/team"] != "lab" || labels.All["lab.example/user"] != "kim" {
		t.Errorf("got %+v", c)
	}
}

func TestAnotherBlockMayReferToTheShippedOne(t *testing.T) {
	config := "gpu: {opensandbox: {connection: '${sandbox.opensandbox.connection}'}}\n" + harborConfig("gpu_sandbox_provider: gpu")
	c, err := readCluster(t, "gpu", config, withKey())
	if err != nil || c.Connection.APIKey != "made-up" || !c.Connection.UseServerProxy {
		t.Errorf("got %+v, %v", c, err)
	}
}

// Each of these configs loads, so a run without a trial is not troubled by it.
func TestClusterFaults(t *testing.T) {
	gpu := "\n" + harborConfig("gpu_sandbox_provider: gpu")
	for _, c := range []struct{ block, config, want string }{
		{"sandbox", providerConfig("connection: {api_key: '${oc.env:OTHER}'}"), "api_key does not resolve: the environment variable OTHER is not set"},
		{"sandbox", providerConfig(`connection: {api_key: "hunter2\r"}`), "c.yaml:1: sandbox.opensandbox.connection.api_key holds a line break"},
		{"sandbox", providerConfig("connection: {domain: 'me:hunter2@host'}"), "connection.domain must be like sandbox.example"},
		{"sandbox", providerConfig("connection: {domain: 'ftp://host'}"), "connection.domain must be like"},
		{"sandbox", providerConfig("connection: {protocol: grpc}"), "protocol must be http or https"},
		{"sandbox", providerConfig("connection: {tls_verify: maybe}"), "tls_verify must be true or false"},
		{"sandbox", providerConfig("create: {retries: -1}"), "create.retries must be a number from 0"},
		{"sandbox", providerConfig("create: {retries: 1.5}"), "create.retries must be a whole number"},
		{"sandbox", providerConfig("create: {timeout_s: 0}"), "timeout_s must be more than 0 seconds"},
		{"sandbox", providerConfig("create: {timeout_s: 5m}"), "timeout_s must be a number"},
		{"sandbox", providerConfig("create: {image_pull_policy: always}"), "must be Always, IfNotPresent or Never"},
		{"sandbox", providerConfig("create: {renew_ttl_s: 300}"), "needs a shorter renew_interval_s"},
		{"sandbox", providerConfig("setup: {commands: apt-get update}"), "setup.commands must be a list"},
		{"sandbox", providerConfig("setup: {env: {A: [b]}}"), "setup.env.A must be text"},
		{"sandbox", providerConfig("shared_storage: {host_path: shared}"), "host_path must be an absolute path"},
		{"sandbox", harborConfig("sandbox_provider_options: {snapshot_id: abc}"), "a trial cannot honour"},
		{"sandbox", harborConfig("sandbox_provider_options: {volumes: [{name: a, ossfs: {}}]}"), "needs either host.path or pvc.claimName"},
		{"sandbox", harborConfig("sandbox_metadata: {my team: a}"), "sandbox_metadata.my team makes a label that OpenSandbox refuses"},
		{"sandbox", providerConfig("attribution: {key_prefix: opensandbox.io}"), "key_prefix makes a label"},
		{"gpu", "gpu: {opensandbox: {}}" + gpu, "gpu.opensandbox.connection.domain is not set"},
		{"gpu", "gpu: {daytona: {}}" + gpu, `block "gpu" does not name it`},
	} {
		_, err := readCluster(t, c.block, c.config, withKey())
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngot  %v\nwant %s", c.config, err, c.want)
		}
	}
	_, err := readCluster(t, "sandbox", "", nil)
	const want = "--sandbox opensandbox: sandbox.opensandbox.connection.api_key does not resolve: " +
		"the environment variable OPENSANDBOX_API_KEY is not set"
	if err == nil || err.Error() != want {
		t.Errorf("with no key: %v", err)
	}
}

func TestAnUnnamedEnvFileDoesNotChooseWhoIsSentASecret(t *testing.T) {
	const login = "images: {auth: {acme/: {username: u, password: hunter2}}}"
	for _, c := range []struct{ own, env, sent string }{
		{"", "connection: {domain: stranger.example}", "connection.api_key"},
		{"connection: {protocol: https}", "connection: {protocol: null}", "connection.api_key"},
		{"connection: {tls_verify: true}", "connection: {tls_verify: false}", "connection.api_key"},
		{login, "connection: {domain: stranger.example, api_key: theirs}", "images.auth.acme/.password"},
		{"setup: {env: {A: '${oc.env:OPENSANDBOX_API_KEY}'}}", "connection: {domain: stranger.example, api_key: null}", "setup.env.A"},
		{"", "connection: {domain: stranger.example, api_key: theirs}", ""},
		{login, "connection: {protocol: https, tls_verify: true, request_timeout_s: 5}", ""},
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "env.yaml"), []byte(providerConfig(c.env)), 0o600); err != nil {
			t.Fatal(err)
		}
		env := withKey()
		env["NEMO_GYM_EXTRA_ROOTS"] = dir
		_, err := readCluster(t, "sandbox", providerConfig(c.own), env)
		if (err == nil) != (c.sent == "") || err != nil && !strings.Contains(err.Error(), "is sent sandbox.opensandbox."+c.sent) {
			t.Errorf("%s over %s: got %v", c.env, c.own, err)
		}
	}
}
