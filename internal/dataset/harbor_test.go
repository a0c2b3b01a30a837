package dataset

import (
	"strings"
	"testing"
)

func TestWhatHarborAndGymTreatDifferently(t *testing.T) {
	const (
		separate = image + "[verifier]\nenvironment_mode = 'separate'\n"
		own      = "[verifier.environment]\ndocker_image = 'v'\n"
		step     = "[[steps]]\nname = 'a'\n"
	)
	expectEach(t, []fileCase{
		{files{"task.toml": separate, "tests/Dockerfile": "FROM a"}, "verifier-dockerfile-unused tests/Dockerfile"},
		{files{"task.toml": image, "tests/Dockerfile": "FROM a"}, ""},
		{files{"task.toml": image + own, "tests/Dockerfile": "FROM a"}, ""},
		{files{"task.toml": "verifier.environment_mode = 'separate'", DockerfilePath: "FROM a", "tests/Dockerfile": "FROM a"}, ""},

		{files{"task.toml": image + "cpus = 2\n" + own}, "verifier-unsized task.toml:4"},
		{files{"task.toml": image + "memory = '4G'\n" + own + "storage_mb = 1"}, "verifier-unsized task.toml:4"},
		{files{"task.toml": image + "cpus = 1\nmemory_mb = 2048\n" + own}, ""},
		{files{"task.toml": image + "cpus = 2\n" + own + "memory = '1G'"}, ""},
		{files{"task.toml": image + "cpus = 2\n" + own + step + "verifier.environment_mode = 'shared'", "steps/a/instruction.md": ""}, ""},

		{files{"setup_files/a": ""}, "task-setup-files setup_files"},
		{files{"environment/setup_files/a": "", "setup_files": "a file"}, ""},
	})
	expectLines(t, "task-name", `
		task.name = "my task"
		task.name = "a/b/c"
		task.name = "a/b..c"
		task.name = ".a/b"
		task.name = 1
		task.description = "no name"`)
	expectLines(t, "", `task.name = "Acme-1/my_task.v2"`)
}

func TestAToolServersHeadersAreNotCalledAMistake(t *testing.T) {
	task := withLine(t, `environment.mcp_servers = [{name = "a", url = "u", headers = {Authorization = "hush"}}]`)
	expect(t, task, "task-unknown-key task.toml:1", "headers")
	if line := task.Findings[0].Line(); !strings.Contains(line, "Harbor") || strings.Contains(line, "remove") || strings.Contains(line, "hush") {
		t.Error(line)
	}
}

func TestPointersAreTheExerciseOfATaskAboutGitLFS(t *testing.T) {
	const pointer = "version https://git-lfs.github.com/spec/v1\n"
	for instruction, isSilent := range map[string]bool{
		"The clone lacks its Git LFS objects.": true, "Run git-lfs.": true, "Build Linux From Scratch (LFS).": false, pointer: false,
	} {
		findings := load(t, files{"instruction.md": instruction, "environment/data": pointer}).Findings
		if (len(findings) == 0) != isSilent {
			t.Errorf("%q: got %v", instruction, findings)
		}
	}
}

// Each hint names a setting. The task.toml that follows it must have no finding.
func TestFollowingAHintEndsItsFinding(t *testing.T) {
	const own = "[verifier.environment]\ndocker_image = 'v'\n"
	const steps = "[[steps]]\nname = 'a'\n[steps.verifier]\n"
	for _, tt := range []struct{ before, hint, after, override string }{
		{"allow_internet = false", `network_mode = "public"`, "allow_internet = false\nnetwork_mode = 'public'\nallowed_hosts = []", ""},
		{"allowed_hosts = ['a']", `[gym.tasks."ID".environment]`, "allowed_hosts = ['a']", "[gym.tasks.t.environment]\nnetwork_mode = 'public'\nallowed_hosts = []"},
		{"[agent]\nnetwork_mode = 'no-network'", `network_mode = "public"`, "[agent]\nnetwork_mode = 'public'", ""},
		{own + "allow_internet = false", "own [verifier] table", "[verifier]\nnetwork_mode = 'no-network'\n" + own, ""},
		{own + steps + "network_mode = 'no-network'", "own [verifier] table", "[verifier]\nnetwork_mode = 'no-network'\n" + own + steps, ""},
		{"[verifier]\nnetwork_mode = 'no-network'", `environment_mode = "separate"`, "[verifier]\nnetwork_mode = 'no-network'\nenvironment_mode = 'separate'", ""},
		{"[verifier]\nnetwork_mode = 'no-network'\n" + steps, "every step's verifier", "[verifier]\nnetwork_mode = 'no-network'\n" + steps + "environment_mode = 'separate'", ""},
		{"[verifier]\nallowed_hosts = ['a']\n" + own, `network_mode = "allowlist"`, "[verifier]\nallowed_hosts = ['a']\nnetwork_mode = 'allowlist'\n" + own, ""},
		{"cpus = 4\nmemory = '8G'\n" + own, "cpus = 4 and memory_mb = 8192", "cpus = 4\nmemory = '8G'\n" + own + "cpus = 4\nmemory_mb = 8192", ""},
		{"[verifier]\nreward_key = 'a'", "[gym.defaults]", "", "[gym.defaults]\nreward_key = 'a'"},
		{"ram_mb = 1", "[metadata]", "[metadata]\nram_mb = 1", ""},
		{"[task]", `name = "ORG/NAME"`, "[task]\nname = 'ORG/NAME'", ""},
		{"[verifier.environment]", "docker_image under [verifier.environment]", own, ""},
	} {
		before := load(t, files{"task.toml": image + tt.before, "steps/a/instruction.md": ""}).Findings
		if len(before) != 1 || !strings.Contains(before[0].Remedy, tt.hint) {
			t.Errorf("%q: got %v, want the hint %s", tt.before, before, tt.hint)
		}
		expect(t, load(t, files{"task.toml": image + tt.after, "steps/a/instruction.md": "", "../dataset.toml": tt.override}), "", tt.after)
	}

	built := load(t, files{"task.toml": image + "[verifier]\nenvironment_mode = 'separate'\n[verifier.environment]", "tests/Dockerfile": "FROM a"})
	if len(built.Findings) > 0 || built.Verifiers.Built == nil {
		t.Errorf("an empty [verifier.environment] does not have tests/Dockerfile built: %v", built.Findings)
	}
}
