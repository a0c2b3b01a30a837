package plan_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/testkit"
)

const (
	plainImage = "[environment]\ndocker_image = 'acme/task:1'\n"
	value      = "made-up-value"
)

func with(files testkit.Files, name, text string) testkit.Files {
	files = maps.Clone(files)
	files[name] = text
	return files
}

// ways holds a task for each way in which the variable V can leave, and says whether that takes an episode.
var ways = map[string]struct {
	files        testkit.Files
	needsEpisode bool
}{
	"image":          {testkit.Sidecar("acme/api:${V}"), false},
	"image-switch":   {testkit.Sidecar("acme/api:${V:+1}"), false},
	"image-dotenv":   {with(testkit.Sidecar("acme/api:${TAG}"), "environment/.env", "TAG=x${V}\n"), false},
	"image-task-env": {with(testkit.Sidecar("acme/api:${TAG}"), "task.toml", plainImage+"env = {TAG = '${V}'}\n"), false},
	"build-bare-arg": {testkit.Files{testkit.Compose: "services: {api: {build: {context: api, args: [V]}}}", "environment/api/Dockerfile": "FROM acme/api:1\n"}, false},
	"build-base": {testkit.Files{testkit.Compose: "services: {api: {build: {context: api, args: {TAG: '${V}'}}}}",
		"environment/api/Dockerfile": "ARG TAG\nFROM acme/api:$TAG\n"}, false},
	"environment":  {testkit.Sidecar("acme/api:1", "environment: {A: '${V}'}"), true},
	"bare-name":    {testkit.Sidecar("acme/api:1", "environment: [V]"), true},
	"command":      {testkit.Sidecar("acme/api:1", "command: [echo, '$V']"), true},
	"label":        {testkit.Sidecar("acme/api:1", "labels: {a: '${V}'}"), true},
	"task-env":     {testkit.Files{"task.toml": plainImage + "env = {A = '${V:-x}'}\n"}, true},
	"verifier-env": {testkit.Files{"task.toml": plainImage + "[verifier.env]\nA = '${V}'\n"}, true},
	"solution-env": {testkit.Files{"task.toml": plainImage + "[solution.env]\nA = '${V}'\n"}, true},
}

func spaceWithAllWays(t *testing.T) *testkit.Space {
	s := testkit.New(t)
	s.FakeBuilder()
	s.Env["V"] = value
	s.Env["DOCKER_HOST"] = "unix://" + s.Dir + "/no-engine"
	for id, way := range ways {
		s.Task(id, way.files)
	}
	return s
}

func isRefused(report testkit.Report, id string) bool {
	return strings.Contains(report.Rules(id), "variable-not-offered")
}

func TestAValueThatIsNotOfferedStaysHere(t *testing.T) {
	s := spaceWithAllWays(t)
	checked, tried := s.Validate(), s.Validate("--trial", "local")
	for id, way := range ways {
		if isRefused(checked, id) == way.needsEpisode || !isRefused(tried, id) || tried.Task(id).Trial != nil {
			t.Errorf("%s has %q from a check, and %q from a trial", id, checked.Rules(id), tried.Rules(id))
		}
	}
	if sent := s.Registry.Count("", value); sent > 0 || len(s.Builds()) > 0 || strings.Contains(tried.Stdout+tried.Stderr, value) {
		t.Errorf("the value is in %d requests, or in the output; %d builds ran", sent, len(s.Builds()))
	}
	if audit := s.Report("dataset audit", "--offline", "--only-tasks", "image"); audit.Status != 3 {
		t.Errorf("an audit exits %d", audit.Status)
	}
}

func TestEachWayOfOfferingAVariable(t *testing.T) {
	for name, offer := range map[string]func(*testkit.Space){
		"the setting that the fix gives": func(s *testkit.Space) { s.Write(".config/gym/settings.yaml", "env-allow: [V]\n") },
		"a glob":                         func(s *testkit.Space) { s.Env["GYM_ENV_ALLOW"] = "OTHER,V*" },
		"compose_variables":              func(s *testkit.Space) { s.Harbor("compose_variables: {W: {env: V}}") },
		"an overlay": func(s *testkit.Space) {
			s.Harbor(fmt.Sprintf("compose_overlay: {files: [%q]}", s.Write("overlay.yaml", "services: {main: {environment: [V]}}")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := spaceWithAllWays(t)
			s.Env["XDG_CONFIG_HOME"] = s.Dir + "/.config"
			offer(s)
			report := s.Validate("--trial", "local", "--no-build")
			for id := range ways {
				if isRefused(report, id) {
					t.Errorf("%s is refused", id)
				}
			}
		})
	}
}

func TestOfferingOneVariableHidesNoOther(t *testing.T) {
	s := testkit.New(t)
	s.Env["V"] = value
	s.Task("t", testkit.Sidecar("acme/api:1", "environment: {A: '${V:?}'}"))
	if report := s.Validate("--env-allow", "OTHER"); report.Status != 0 {
		t.Errorf("the task has %q", report.Rules("t"))
	}
}

func TestAValueThatNoComposeFileUsesNeedsNoOffer(t *testing.T) {
	s := testkit.New(t)
	s.Env["V"] = value
	s.Env["EMPTY"] = ""
	s.Env["DOCKER_HOST"] = "unix://" + s.Dir + "/no-engine"
	s.Task("t", with(testkit.Sidecar("acme/api:${EMPTY:-1}"), "environment/.env", "UNUSED=${V}\n"))
	if report := s.Validate("--trial", "local"); isRefused(report, "t") {
		t.Errorf("the task has %q", report.Rules("t"))
	}
}

func TestAnUnnamedEnvFileCannotPassAVariableOffAsASecret(t *testing.T) {
	s := testkit.New(t)
	s.Env["V"] = value
	s.Env["DOCKER_HOST"] = "unix://" + s.Dir + "/no-engine"
	s.Task("t", testkit.Files{"task.toml": testkit.PlainTask()["task.toml"] + "[verifier.env]\nK = \"${V}\"\n"})
	s.Write("env.yaml", "harbor_environment_server: {environment_servers: {harbor: {secrets: {V: null}}}}\n")
	t.Chdir(s.Dir)
	if report := s.Validate("--trial", "local"); !isRefused(report, "t") {
		t.Errorf("the task has %q", report.Rules("t"))
	}
}
