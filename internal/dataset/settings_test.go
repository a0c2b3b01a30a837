package dataset

import (
	"strings"
	"testing"
	"time"
)

// withLine loads a task whose task.toml is one line.
func withLine(t *testing.T, line string) *Task {
	t.Helper()
	return load(t, files{"task.toml": line, DockerfilePath: "FROM a", "tests/Dockerfile": "FROM a", "steps/a/instruction.md": ""})
}

// expectLines checks that each line of lines, alone in a task.toml, gives one finding of rule, or none.
func expectLines(t *testing.T, rule, lines string) {
	t.Helper()
	if rule != "" {
		rule += " task.toml:1"
	}
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		expect(t, withLine(t, strings.TrimSpace(line)), rule, line)
	}
}

func TestSettingsThatGymAccepts(t *testing.T) {
	expectLines(t, "", `
		version = 1.0
		multi_step_reward_mode = 1
		task = {name = "a/b", anything.at = ["all"]}
		metadata.anything = 1
		environment = {cpus = "2", memory_mb = 2.0, gpus = true, storage_mb = -1, build_timeout_sec = "1e3", os = "Linux", gpu_types = ["a"]}
		environment.healthcheck = {command = "true", interval_sec = -1, retries = "3"}
		environment.mcp_servers = [{name = "a", transport = "http", url = "u"}]
		agent = {user = 1000, timeout_sec = 0.5}
		verifier = {user = "root", inputs = ["a.json", ".b"], collect = [{command = "c", service = "db"}]}
		artifacts = ["/tests2", "tests", "/logs", {source = "/a..b", destination = "c/d", exclude = ["*.log"]}]
		steps = [{name = "a", min_reward = {score = "0.5"}, agent.timeout_sec = 1}]`)
}

func TestSettingsThatGymRefuses(t *testing.T) {
	expectLines(t, "task-toml", `
		schema_version = 1.4
		metadata = "a"
		multi_step_reward_strategy = "max"
		environment = []
		environment.cpus = 0.5
		environment.cpus = "1e3"
		environment.memory_mb = "2G"
		environment.build_timeout_sec = 0
		environment.os = "darwin"
		environment.gpu_types = "a"
		environment.env.PORT = 80
		environment.healthcheck.retries = 1
		environment.mcp_servers = [{name = "a"}]
		agent.timeout_sec = inf
		agent.timeout_sec = nan
		agent.user = 1.5
		solution.env = ["A=1"]
		verifier.collect = [{service = "db"}]
		verifier = {environment_mode = "shared", environment = {}}
		verifier.inputs = ["a", "a"]
		verifier.inputs = ["a/b"]
		verifier.inputs = ["*.json"]
		verifier.inputs = [".."]
		verifier.inputs = ["reward.txt"]
		artifacts = [1]
		artifacts = ["//"]
		artifacts = ["//tests/a"]
		artifacts = ["/logs/verifier"]
		artifacts = ["/a/../b"]
		artifacts = ['a\b']
		artifacts = [{destination = "a"}]
		artifacts = [{source = "/a", destination = "/a"}]
		steps = [{}]
		steps = [{name = "../a"}]
		steps = [{name = "a"}, {name = "a"}]
		steps = [{name = "a", min_reward = {score = "high"}}]
		steps = [{name = "a", verifier = {environment_mode = "shared", environment = {}}}]`)
	expectLines(t, "task-platform", `
		environment.os = "Windows"
		environment.tpu = {type = "v4"}
		verifier.environment.os = "windows"`)
}

func TestUnknownKeysWarnAtAnyDepth(t *testing.T) {
	expectLines(t, "task-unknown-key", `
		author = "a"
		environment.healthcheck = {command = "c", test = "c"}
		verifier.reward_key = "score"
		artifacts = [{source = "/a", mode = 1}]
		steps = [{name = "a", verifier.inputs = ["a/b"]}]`)
	if got := withLine(t, "environment.dockerImage = 'a'").Findings; len(got) != 1 || !strings.Contains(got[0].Remedy, "did you mean docker_image?") {
		t.Errorf("got %v", got)
	}
}

func TestEveryFaultIsReportedAtOnce(t *testing.T) {
	task := load(t, files{"task.toml": image + "cpus = 0.5\nos = 'windows'\nallow_internet = false\n", "instruction.md": absent})
	expect(t, task, "task-files instruction.md, task-toml task.toml:3, task-platform task.toml:4, task-network task.toml:5", "four faults")
}

func TestSettingsForLaterChecks(t *testing.T) {
	task := load(t, files{"task.toml": "artifacts = [{source = '/a', service = 'db'}]\n" + image +
		"cpus = '2'\ngpus = 1\nenv.A = 'hunter2'\n[agent]\nuser = 1000\n[verifier]\nuser = 'root'\ncollect = [{command = 'c', service = 'api'}]\n"})
	s, e := task.Settings, task.Settings.Environment
	if e.Image.Value() != "a" || e.Size.CPUs.Value != 2 || e.Size.GPUs.Value != 1 || e.BuildTimeout != 10*time.Minute || len(e.Env) != 1 || s.Agent.User.Value != "1000" || len(s.Users) != 2 || len(s.Services) != 2 {
		t.Fatalf("got %+v", s)
	}
	if pos := e.Env[0].Pos; pos.File.Quote(pos.Line) != "" || pos.File.Quote(pos.Line-1) != "gpus = 1" {
		t.Error("want every line quotable but that of an env value")
	}
}

func TestAUserThatIsAWholeNumberIsAUID(t *testing.T) {
	for written, want := range map[string]string{"1000": "1000", "1000.0": "1000", "true": "1", `"007"`: "007"} {
		if got := withLine(t, "agent.user = "+written).Settings.Agent.User; got.Value != want || got.Pos.Line != 1 {
			t.Errorf("%s: got %q at %v, want %s", written, got.Value, got.Pos, want)
		}
	}
}
