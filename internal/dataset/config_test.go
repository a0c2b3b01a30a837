package dataset

import (
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/finding"
)

func TestDatasetSettings(t *testing.T) {
	for want, lines := range map[string]string{
		"": `dataset.anything = 1
			gym = {type = "train", license = "MIT", domain = "coding", verified = true, source = "harbor:a/b@1", allowed_agents = ["a", "b"]}
			gym.defaults = {timeout_multiplier = "2", num_repeats = 3, reward_key = "score"}`,
		"dataset-config dataset.toml:1": `[gym
			gym = 1
			gym.name = "a"
			gym.type = "train"
			gym.type = "test"
			gym.verified = "true"
			gym.source = "a/b"
			gym.allowed_agents = []
			gym.allowed_agents = ["a", "a"]
			gym.defaults.resource_multiplier = 0
			gym.defaults.num_repeats = 2.0
			gym.defaults.reward_key = ""
			gym.tasks.t = 1
			gym.tasks.t.environment = 1
			gym.tasks.t.artifacts = "/a"
			gym.tasks.t.agent.timeout_sec = 0`,
		"task-toml dataset.toml:1": `gym.tasks.t.environment.ram = 1
			gym.tasks.t.environment.cpus = 0.5
			gym.tasks.t.environment.memory = "2GB"
			gym.tasks.t.verifier.inputs = ["reward.json"]
			gym.tasks.t.artifacts = ["/tests"]`,
		"task-network dataset.toml:1": "gym.tasks.t.environment.allow_internet = false",
	} {
		for line := range strings.SplitSeq(lines, "\n") {
			expect(t, load(t, files{"../dataset.toml": line}), want, line)
		}
	}
	task := load(t, files{"../dataset.toml": `gym.license = "Newer"`, "../task_data.py": ""})
	expect(t, task, "dataset-config dataset.toml:1, dataset-python task_data.py", "warnings")
	if task.Findings.Has(finding.Error) {
		t.Error("an unknown license is an error")
	}
}

func TestDatasetSettingsThatEndTheRun(t *testing.T) {
	for _, tt := range []struct {
		line, target string
		fatal        bool
	}{
		{`gym.type = "example"`, "", true},
		{"gym.tasks.other = {}", "", true},
		{"gym.tasks.other = {}", "/t", false},
	} {
		d, err := Discover(dataset(t, files{"../dataset.toml": tt.line}) + tt.target)
		must(t, err)
		if err := d.ReadConfig(t.Context()); (err != nil) != tt.fatal || tt.fatal && !strings.HasPrefix(err.Error(), "dataset.toml:1: ") {
			t.Errorf("%s for %q: got %v", tt.line, tt.target, err)
		}
	}
}

func TestOverridesApplyBeforeScaling(t *testing.T) {
	task := load(t, files{
		"task.toml": "artifacts = [{source = '/a', service = 'one'}]\nverifier.environment = {docker_image = 'v', cpus = 1}\n" + image +
			"cpus = 3\nmemory_mb = 1\nallow_internet = false\nenv = {A = '1', B = '1'}\n",
		"../dataset.toml": `gym.defaults.resource_multiplier = 1.5
			[gym.tasks.t]
			artifacts = [{source = "/b", service = "two"}]
			environment = {memory = "1G", allow_internet = true, env = {B = "2", C = "2"}}
			verifier.environment.docker_image = ""`,
		"tests/Dockerfile": "FROM a",
	})
	expect(t, task, "", "overrides")
	e, merged := task.Settings.Environment, ""
	for _, pair := range e.Env {
		merged += pair.Key + pair.Value.Value() + " "
	}
	for _, service := range task.Settings.Services {
		merged += service.Value() + " "
	}
	if merged != "A1 B2 C2 one two " || e.Image.Value() != "a" || e.Size.CPUs.Value != 5 || e.Size.MemoryMB.Value != 1536 || task.Verifiers.Built.Size.CPUs.Value != 2 {
		t.Errorf("got %q, %+v, %+v", merged, e, task.Verifiers.Built)
	}
}

func TestWhatAnOverrideCanRepair(t *testing.T) {
	expectEach(t, []fileCase{
		{files{"task.toml": "", "../dataset.toml": "gym.tasks.t.environment.docker_image = 'a'"}, ""},
		{files{"task.toml": image + "os = 'windows'", "../dataset.toml": "gym.tasks.t.environment.os = 'linux'"}, ""},
		{files{"task.toml": "verifier.network_mode = 'no-network'\n" + image, "../dataset.toml": "gym.tasks.t.verifier.environment.docker_image = 'v'"}, ""},
		// Gym types task.toml before it looks at the override.
		{files{"task.toml": image + "cpus = 0.5", "../dataset.toml": "gym.tasks.t.environment.cpus = 1"}, "task-toml task.toml:3"},
		{files{"task.toml": image + "ram = 1", "../dataset.toml": "gym.tasks.t.environment.cpus = 1"}, "task-unknown-key task.toml:3"},
	})
}
