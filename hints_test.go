package main

import (
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/internal/testing/testregistry"
	"github.com/gym-prepare/gym/prepare"
)

// hint is a finding whose fix names a setting, and what a user does on reading it.
type hint struct {
	rule *finding.Rule

	// These bring the finding about. The config lies over testkit.Deployment.
	files   testkit.Files
	config  string
	flags   string
	arrange func(*testkit.Space)

	// says matches the finding's "message; fix". In all that follows, $1 and $2 are the text of its groups.
	says string
	// edits replaces files. Their paths start at the task.
	edits testkit.Files
	// setting is the dotted path at which a further config has the value. If it is empty, the value is the whole config.
	setting, value string
	// command is run once, and thenFlags replaces the flags.
	command, thenFlags string
}

// followHints checks that each finding is gone once its fix is followed, and that the task is then clean.
func followHints(t *testing.T, hints map[string]hint) {
	for name, h := range hints {
		t.Run(name, func(t *testing.T) {
			s := testkit.New(t)
			s.Task("t", h.files)
			if h.config != "" {
				s.Config(h.config)
			}
			if h.arrange != nil {
				h.arrange(s)
			}
			before, found := h.find(s.Validate(strings.Fields(h.flags)...))
			text := before.Message + "; " + before.Fix
			says := regexp.MustCompile(h.says)
			groups := says.FindStringSubmatchIndex(text)
			if !found || groups == nil {
				t.Fatalf("no finding of %s matches %s: %q", h.rule.ID, h.says, text)
			}
			fill := func(template string) string { return string(says.ExpandString(nil, template, text, groups)) }

			h.follow(s, fill)
			after := s.Validate(strings.Fields(fill(h.thenFlags))...)
			if _, stays := h.find(after); stays || after.Rules("t") != "" || after.Status != 0 {
				t.Errorf("following %q leaves %+v and %+v", text, after.Findings, after.Task("t").Findings)
			}
		})
	}
}

func (h hint) find(report testkit.Report) (prepare.Finding, bool) {
	findings := slices.Concat(report.Findings, report.Task("t").Findings)
	if i := slices.IndexFunc(findings, func(f prepare.Finding) bool { return f.Rule == h.rule.ID }); i >= 0 {
		return findings[i], true
	}
	return prepare.Finding{}, false
}

func (h hint) follow(s *testkit.Space, fill func(string) string) {
	for name, text := range h.edits {
		s.Write(filepath.Join("my-dataset/t", name), fill(text))
	}
	if h.setting != "" {
		s.Config(syntax.Nested(fill(h.setting), fill(h.value)))
	} else if h.value != "" {
		s.Config(fill(h.value))
	}
	if words := strings.Fields(fill(h.command)); len(words) > 0 {
		s.Report(words[0]+" "+words[1], words[2:]...)
	}
}

const (
	taskImage   = "[environment]\ndocker_image = \"acme/task:1\"\n"
	ownVerifier = "[verifier.environment]\ndocker_image = \"acme/api:1\"\n"
	datasetTOML = "../dataset.toml"
)

func taskTOML(text string) testkit.Files { return testkit.Files{"task.toml": text + "\n"} }

func apiWith(lines ...string) testkit.Files { return testkit.Sidecar("acme/api:1", lines...) }

func passesIf(condition string) testkit.Files {
	return testkit.Files{"tests/test.sh": "if " + condition + "; then r=1; else r=0; fi\necho $r >/logs/verifier/reward.txt\n"}
}

func together(parts ...testkit.Files) testkit.Files {
	all := testkit.Files{}
	for _, part := range parts {
		maps.Copy(all, part)
	}
	return all
}

func TestHintsThatNameADeploymentSetting(t *testing.T) {
	const (
		provider = "sandbox.opensandbox."
		pasted   = `write (.*) in a --config file`
		login    = "{username: " + testregistry.User + ", password: " + testregistry.Password + "}"
	)
	off := func(setting, value string) string { return syntax.Nested(provider+setting, value) }
	joined := apiWith("network_mode: 'service:main'\n  main: {expose: ['80']}")
	mapsVolume := func(files testkit.Files) hint {
		return hint{rule: finding.VolumeUnmapped, files: files, says: `but (\S+) does not map it; add (".*") there`, setting: "$1", value: "{$2: data/shared}"}
	}
	t.Setenv("DOCKER_CONFIG", t.TempDir()) // Docker's library reads the real environment

	followHints(t, map[string]hint{
		"networking":      {rule: finding.ProviderNetworking, files: apiWith(), config: off("networking.enabled", "false"), says: pasted, value: "$1"},
		"loopback":        {rule: finding.ProviderLoopback, files: joined, config: off("networking.loopback_forwarding", "false"), says: pasted, value: "$1"},
		"background_exec": {rule: finding.ProviderLoopback, files: joined, config: off("operations.background_exec", "false"), says: pasted, value: "$1"},
		"shm key": {
			rule: finding.ProviderShmKey, files: apiWith("shm_size: 1g"), config: off("runtime_requirements.shm_size_metadata_key", "null"),
			says: `but (\S+) is not set`, setting: "$1", value: "example.com/shm",
		},
		"capability": {
			rule: finding.ProviderCapabilityProbe, files: apiWith("cap_add: [SYS_PTRACE]"),
			says: `but (\S+) has no command for it; add (\S+) there`, setting: "$1", value: "{$2: strace true}",
		},
		"shared storage": {
			rule: finding.ProviderSharedStorage, files: apiWith("volumes: ['data:/v']\nvolumes: {data: {}}"), config: off("shared_storage.host_path", "null"),
			says: `but (\S+) is not set`, setting: "$1", value: "/mnt/shared",
		},
		"an external volume":      mapsVolume(apiWith("volumes: ['data:/v']\nvolumes: {data: {external: true, name: a.corpus}}")),
		"a path on the host":      mapsVolume(apiWith("volumes: ['/srv/a.b/:/v']")),
		"a path above the task":   mapsVolume(apiWith("volumes: ['../../shared:/v']")),
		"a path from CONTEXT_DIR": mapsVolume(apiWith("volumes: ['${CONTEXT_DIR}/../..:/v']")),

		"the builds' platform": {rule: finding.BuildPlatform, files: apiWith(), config: "builds: {platform: linux/arm64}", says: pasted, value: "$1"},
		"the sandboxes' platform": {
			rule: finding.BuildPlatform, files: taskTOML("[environment]\ndocker_image = 'acme/arm:1'"),
			config: syntax.Nested(deployment.HarborPath+".sandbox_provider_options.platform", "{os: linux, arch: arm64}"), says: pasted, value: "$1",
		},
		"a repository": {
			rule: finding.BuildUnpushed, files: testkit.Built(),
			arrange: func(s *testkit.Space) {
				s.FakeBuilder()
				s.Config("builds: {repository: null}")
			},
			says: `write (builds): {(repository): HOST/PATH}`, setting: "$1.$2", value: "registry.example/built",
		},
		"a login": {
			rule: finding.ImageUnresolved, files: testkit.Sidecar("private/api:1"),
			says: `add a login to (\S+) under (".*")`, setting: provider + "$1", value: "{$2: " + login + "}",
		},
		"Docker's login": {
			rule: finding.ImageAuthMissing, files: testkit.Sidecar("private/api:1"), arrange: logInToDocker,
			says: `add a login to (\S+) under (".*")`, setting: provider + "$1", value: "{$2: " + login + "}",
		},
		"a login's key": {
			rule: finding.ImageAuthKey, files: apiWith(), config: off("images.auth", "{docker.io/acme/: "+login+"}"),
			says: `the (\S+) key .* write the key as (".*")`, setting: provider + "$1", value: "{$2: " + login + "}",
		},
		"a variable of the server": {
			rule: finding.VariableUnset, files: apiWith("environment: {MODEL: $MODEL}"),
			says: `export (\w+), add it to (\w+)`, setting: deployment.HarborPath + ".$2.$1", value: "{value: small}",
		},
		"grants": {
			rule:   finding.OverlayMCPUngranted,
			config: syntax.Nested(deployment.HarborPath+".compose_overlay.mcp_servers", "[{name: m, url: 'http://localhost:1/mcp'}]"),
			says:   `use (transport: \S+) and set (\w+: \w+)`, setting: deployment.HarborPath,
			value: "{$2, compose_overlay: {mcp_servers: [{name: m, url: 'http://localhost:1/mcp', $1}]}}",
		},
	})
}

func logInToDocker(s *testkit.Space) {
	login := base64.StdEncoding.EncodeToString([]byte(testregistry.User + ":" + testregistry.Password))
	config := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, s.Registry.Host(), login)
	path := filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json")
	s.Must(os.WriteFile(path, []byte(config), 0o600))
	s.Cleanup(func() { s.Must(os.Remove(path)) })
}

func TestHintsThatNameAFlag(t *testing.T) {
	t.Parallel()
	exported := func(s *testkit.Space) {
		maps.Copy(s.Env, map[string]string{"ORG": "acme", "TAG": "1", "TAG_KEY": "1", "XDG_CONFIG_HOME": s.Dir})
	}
	noSandbox := func(s *testkit.Space) { s.Sandbox = "" }
	named := testkit.Sidecar("${ORG}/api:${TAG}")

	followHints(t, map[string]hint{
		"--env-allow": {rule: finding.VariableNotOffered, files: named, arrange: exported, says: `pass (--env-allow \S+),`, thenFlags: "$1"},
		"env-allow in settings.yaml": {
			rule: finding.VariableNotOffered, files: named, arrange: exported,
			says: `add "(.*)" to settings.yaml`, edits: testkit.Files{"../../gym/settings.yaml": "$1\n"},
		},
		"what is no secret": {
			rule: finding.VariableSecretInImage, files: testkit.Sidecar("acme/api:${TAG_KEY}"), arrange: exported,
			says: `pass (--env-allow \S+)`, thenFlags: "$1",
		},
		"a provider with groups": {
			rule: finding.ProviderNoGroups, files: apiWith(), flags: "--sandbox docker",
			arrange: func(s *testkit.Space) { s.Sandbox, s.Configs = "", nil },
			says:    `with (--sandbox \S+)`, thenFlags: "$1", value: testkit.Deployment,
		},
		"a provider that restricts": {
			rule: finding.TaskNetwork, files: taskTOML(taskImage + "[verifier]\nnetwork_mode = 'no-network'\n" + ownVerifier), flags: "--sandbox docker",
			arrange: func(s *testkit.Space) { s.Sandbox, s.Configs = "", nil },
			says:    `with (--sandbox \S+)`, thenFlags: "$1",
		},
		"a record for --offline": {
			rule: finding.ImageUnreachable, files: apiWith(), flags: "--offline", arrange: noSandbox,
			says: "run `gym (.*)` once", command: "$1", thenFlags: "--offline",
		},
		"a cache for --offline": {
			rule: finding.ImageUnreachable, files: taskTOML("[environment]\ndocker_image = 'acme/with-bash:1'"), flags: "--offline --inspect",
			says: `run once with (\S+) and without --offline`, command: "dataset validate $1", thenFlags: "--offline --inspect",
		},
		"a pin that is gone": {
			rule: finding.AuditImageGone, files: apiWith(),
			arrange: func(s *testkit.Space) {
				pin := slices.Min(s.Validate().Task("t").Images)
				s.Registry.Push("acme/api:1", testregistry.Image{Config: v1.Config{Cmd: []string{"newer"}}})
				s.Registry.Delete(pin)
			},
			says: "run `gym (.*)` to follow", command: "$1",
		},
	})
}

func TestHintsThatNameAKeyOfTaskTOML(t *testing.T) {
	t.Parallel()
	const separate = "[verifier]\nenvironment_mode = \"separate\"\n"
	const step = "[[steps]]\nname = 'a'\n"
	stepFiles := testkit.Files{"steps/a/instruction.md": "Do it.\n"}
	readsTotal := passesIf("grep -q 41 /app/total")

	followHints(t, map[string]hint{
		"an image": {rule: finding.TaskNoImage, files: taskTOML(""), says: `set (\w+) under (\[\S+\])`, edits: taskTOML("$2\n$1 = 'acme/task:1'")},
		"a verifier's image": {
			rule: finding.TaskVerifier, files: taskTOML(taskImage + "[verifier.environment]"),
			says: `set (\w+) under (\[\S+\])`, edits: taskTOML(taskImage + "$2\n$1 = 'acme/api:1'"),
		},
		"a verifier's Dockerfile": {
			rule: finding.VerifierDockerfileUnused, arrange: (*testkit.Space).FakeBuilder,
			files: together(taskTOML(taskImage+separate), testkit.Files{"tests/Dockerfile": "FROM scratch\nCOPY . /tests\n"}),
			says:  `add a (\[\S+\]) table without docker_image`, edits: taskTOML(taskImage + separate + "$1"),
		},
		"a verifier's size": {
			rule: finding.VerifierUnsized, files: taskTOML(taskImage + "cpus = 4\nmemory = '8G'\n" + ownVerifier),
			says: `write (.*) and (.*) there`, edits: taskTOML(taskImage + "cpus = 4\nmemory = '8G'\n" + ownVerifier + "$1\n$2"),
		},
		"a size's unit":   {rule: finding.TaskTOML, files: taskTOML(taskImage + "memory = '2Gi'"), says: `write (\w+) as a whole number`, edits: taskTOML(taskImage + "$1 = 2048")},
		"a misspelt key":  {rule: finding.TaskUnknownKey, files: taskTOML(taskImage + "cpu = 2"), says: `did you mean (\w+)`, edits: taskTOML(taskImage + "$1 = 2")},
		"a key of no use": {rule: finding.TaskUnknownKey, files: taskTOML(taskImage + "author = 'a'"), says: `move it to (\S+)`, edits: taskTOML(taskImage + "$1\nauthor = 'a'")},
		"Harbor's name":   {rule: finding.TaskName, files: taskTOML(taskImage + "[task]"), says: `write (name = "\S+")`, edits: taskTOML(taskImage + "[task]\n$1")},
		"reward_key": {
			rule: finding.TaskUnknownKey, files: taskTOML(taskImage + "[verifier]\nreward_key = 'reward'"),
			says: `or under (\S+)"ID"(\S+)`, edits: together(taskTOML(taskImage), testkit.Files{datasetTOML: "${1}t$2\nreward_key = 'reward'\n"}),
		},

		"the agent's network": {
			rule: finding.TaskNetwork, files: taskTOML(taskImage + "[agent]\nnetwork_mode = 'no-network'"),
			says: `write (network_mode = "\w+") here`, edits: taskTOML(taskImage + "[agent]\n$1"),
		},
		"the environment's network, by an override": {
			rule: finding.TaskNetwork, files: taskTOML(taskImage + "network_mode = 'allowlist'\nallowed_hosts = ['a.example']"),
			says: `write (.*) and (.*), here or in the task's (\S+)"ID"(\S+)`, edits: testkit.Files{datasetTOML: "${3}t$4\n$1\n$2\n"},
		},
		"allow_internet, by an override": {
			rule: finding.TaskNetwork, files: taskTOML(taskImage + "allow_internet = false"),
			says: `write (.*) and (.*), here or in the task's (\S+)"ID"(\S+)`, edits: testkit.Files{datasetTOML: "${3}t$4\n$1\n$2\n"},
		},
		"a separate verifier's network": {
			rule: finding.TaskNetwork, files: taskTOML(taskImage + ownVerifier + "allow_internet = false"),
			says: `move it to the task's own (\S+) table, as (\w+) \(("\S+")`, edits: taskTOML(taskImage + "$1\n$2 = $3\n" + ownVerifier),
		},
		"a step's network": {
			rule: finding.TaskNetwork, files: together(stepFiles, taskTOML(taskImage+separate+step+"verifier.network_mode = 'no-network'")),
			says: `move it to the task's own (\S+) table`, edits: taskTOML(taskImage + "$1\nenvironment_mode = 'separate'\nnetwork_mode = 'no-network'\n" + step),
		},
		"a shared verifier's network": {
			rule: finding.TaskNetwork, files: taskTOML(taskImage + "[verifier]\nnetwork_mode = 'no-network'"),
			says: `write (environment_mode = "\w+") there`, edits: taskTOML(taskImage + "[verifier]\nnetwork_mode = 'no-network'\n$1"),
		},
		"hosts with no mode": {
			rule: finding.TaskNetwork, files: taskTOML(taskImage + separate + "allowed_hosts = ['a.example']"),
			says: `write (.*)`, edits: taskTOML(taskImage + separate + "allowed_hosts = ['a.example']\n$1"),
		},

		"artifacts": {
			rule: finding.VerifierNoArtifacts, files: together(readsTotal, taskTOML(taskImage+separate)),
			says: `put (.*) at the top`, edits: taskTOML("$1\n" + taskImage + separate),
		},
		"a verifier's key": {
			rule: finding.VerifierEnvUndeclared, files: passesIf(`judge --key "$JUDGE_KEY"`),
			arrange: func(s *testkit.Space) { s.Env["JUDGE_KEY"] = "made-up" },
			says:    `add (.*) under (\S+)`, edits: taskTOML(taskImage + "$2\n$1"),
		},
		"a verifier's user": {
			rule:  finding.ScriptNeedsRoot,
			files: together(taskTOML(taskImage+"[verifier]\nuser = 'app'"), testkit.Files{"tests/test.sh": "apt-get install -y jq\necho 0 >/logs/verifier/reward.txt\n"}),
			says:  `set (.*) under (\S+)`, edits: taskTOML(taskImage + "$2\n$1"),
		},
		"a sidecar's input": {
			rule:  finding.VerifierInputWiped,
			files: together(apiWith("volumes: ['${HOST_VERIFIER_LOGS_PATH}:/out']"), passesIf("grep -q refund /logs/verifier/audit.log")),
			says:  `add (.*) under (\S+)`, edits: taskTOML(taskImage + "$2\n$1"),
		},
	})
}

func TestHintsThatNameAKeyOfTheComposeFile(t *testing.T) {
	t.Parallel()
	followHints(t, map[string]hint{
		"a port":      {rule: finding.PortPublished, files: apiWith("ports: ['8080:80']"), says: `write ("\d+") alone`, edits: apiWith("ports: [$1]")},
		"a size":      {rule: finding.DeployUnsized, files: apiWith(), says: `set (\w+) and (\w+)`, edits: apiWith("$1: 1", "$2: 1g")},
		"a volume":    {rule: finding.VolumeDeclaration, files: apiWith("volumes: ['data:/v']"), says: `add (.*) under the top-level (\w+)`, edits: apiWith("volumes: ['data:/v']\n$2: {$1}")},
		"a network":   {rule: finding.NetworkUndeclared, files: apiWith("networks: [n]"), says: `add (.*) under the top-level (\w+)`, edits: apiWith("networks: [n]\n$2: {$1}")},
		"a host":      {rule: finding.NetworkExtraHosts, files: apiWith("extra_hosts: ['a:b']"), says: `write (.*\]),`, edits: apiWith("$1")},
		"restart":     {rule: finding.ComposePortability, files: apiWith("restart: false"), says: `write (restart: "no")`, edits: apiWith("$1")},
		"a condition": {rule: finding.ComposePortability, files: apiWith("depends_on: {main: {}}"), says: `add (.*)`, edits: apiWith("depends_on: {main: {$1}}")},
		"nocopy": {
			rule: finding.VolumeNonRoot, files: testkit.Sidecar("acme/nonroot:1", "volumes: ['data:/v']\nvolumes: {data: {}}"),
			says: `as in ("\S+");`, edits: testkit.Sidecar("acme/nonroot:1", "volumes: [$1]\nvolumes: {data: {}}"),
		},
		"expose": {
			rule: finding.ServiceAddress, files: together(apiWith("expose: ['80']"), testkit.Files{"instruction.md": "Ask http://api:8080/orders.\n"}),
			says: `add (\d+) to its (\w+)`, edits: apiWith("$2: ['80', '$1']"),
		},
	})
}
