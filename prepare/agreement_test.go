package prepare_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/prepare"
)

const plainImage = "[environment]\ndocker_image = \"acme/task:1\"\n"

func dockerfileTask(lines string) testkit.Files {
	return testkit.Files{"task.toml": "", "environment/Dockerfile": lines}
}

func with(files testkit.Files, name, text string) testkit.Files {
	files[name] = text
	return files
}

// The expected verdicts are those of Gym's own checks.
func TestVerdictsAgreeWithGym(t *testing.T) {
	mainBuild := func(section string) testkit.Files {
		return with(dockerfileTask("FROM acme/task:1\n"), testkit.Compose, "services: {main: {build: "+section+"}}\n")
	}
	cases := map[string]struct {
		files       testkit.Files
		mode, rules string
	}{
		"only-colon-dash-is-an-operator": {testkit.Files{"task.toml": plainImage + `env = {K = "${HOME-x}"}`}, "prebuilt", "variable-task-env"},
		"other-text-is-literal":          {testkit.Files{"task.toml": plainImage + `env = {K = "${NOPE:?x}"}`}, "prebuilt", ""},
		"a-float-past-64-bits":           {testkit.Files{"task.toml": plainImage + "gpus = 1e30"}, "prebuilt", "task-toml"},
		"a-size-as-text-beside-legacy":   {testkit.Files{"task.toml": plainImage + "memory = '2G'\nmemory_mb = '2048'"}, "prebuilt", "task-toml"},
		"an-empty-service-name":          {with(testkit.Sidecar("acme/api:1"), "task.toml", "artifacts = [{source = '/a', service = ''}]\n"+plainImage), "prebuilt", "compose-service-missing"},
		"a-run-line-with-a-group":        {dockerfileTask("FROM acme/task:1\nUSER a:b\nRUN true\nUSER root\n"), "overlay", "service-user-group"},
		"from-with-a-bare-as":            {dockerfileTask("FROM acme/task:1 AS\n"), "pull", ""},
		"a-no-break-space-after-run":     {dockerfileTask("FROM acme/task:1\nRUN\u00a0true\n"), "overlay", ""},
		"a-default-that-is-not-used":     {dockerfileTask("FROM acme/task:1\nENV A=${PATH:-${X%y}}\n"), "pull", ""},
		"a-heredoc-word-inside-a-word":   {dockerfileTask("FROM acme/task:1\nRUN echo a\"b <<E c\"\n"), "build", "build-unpushed"},
		"a-quoted-heredoc-word":          {dockerfileTask("FROM acme/task:1\nRUN echo \"b <<E c\"\n"), "overlay", ""},
		"the-context-with-a-slash":       {mainBuild("'${CONTEXT_DIR}/'"), "pull", ""},
		"a-null-build":                   {mainBuild("null"), "pull", "service-unknown-key"},
		"an-empty-build":                 {mainBuild("''"), "pull", "service-unknown-key"},
		"an-empty-verifier-compose-file": {testkit.Files{"task.toml": "artifacts = ['/a']\n" + plainImage + "[verifier]\nenvironment_mode = 'separate'", "tests/docker-compose.yaml": ""}, "prebuilt", ""},
	}
	s := testkit.New(t)
	for id, c := range cases {
		s.Task(id, c.files)
	}
	report := s.Validate()
	for id, c := range cases {
		if mode, rules := report.Task(id).Mode, report.Rules(id); mode != c.mode || rules != c.rules {
			t.Errorf("%s: got %s with %q, want %s with %q", id, mode, rules, c.mode, c.rules)
		}
	}
}

func TestAComposeFileThatTheImageCopiesInIsAnExercise(t *testing.T) {
	const puzzle = "version: '3'\nservices: {web: {image: nginx, privileged: true}}\n"
	s := testkit.New(t)
	s.FakeBuilder()
	for id, files := range map[string]testkit.Files{
		"built":           with(testkit.Built("COPY *.yml /app/"), "environment/compose.yml", puzzle),
		"prebuilt-broken": {"environment/Dockerfile": "FROM scratch\nCOPY . /app\n", "environment/compose.yml": puzzle},
		"prebuilt-sound":  {"environment/Dockerfile": "FROM scratch\nCOPY . /app\n", "environment/compose.yml": "services: {}\n"},
	} {
		s.Task(id, files)
	}
	report := s.Validate()
	for id, want := range map[string]prepare.Status{"built": prepare.Skipped, "prebuilt-broken": prepare.Skipped, "prebuilt-sound": prepare.Ready} {
		task := report.Task(id)
		if report.Rules(id) != "compose-file-name" || task.Status != want || task.Compose || !strings.Contains(task.Findings[0].Fix, "subfolder") {
			t.Errorf("%s: got %+v", id, task)
		}
	}
}

func TestTheVariablesOfEveryEnvTableCount(t *testing.T) {
	s := testkit.New(t)
	s.Harbor("secrets: {KEPT: value}")
	for id, table := range map[string]string{
		"verifier": `verifier.env.A = "${JUDGE}"`, "solution": `solution.env.A = "${JUDGE}"`,
		"secret": `verifier.env.A = "${KEPT}"`, "default": `verifier.env.A = "${JUDGE:-none}"`,
		"named-as-secret": `verifier.env.KEPT = "${JUDGE}"`,
	} {
		s.Task(id, testkit.Files{"task.toml": table + "\n" + plainImage})
	}
	atPrepare, atSeed := s.Validate(), s.Validate("--at", "seed")
	for id, want := range map[string]string{
		"verifier": "variable-unset, variable-unset-at-seed", "solution": "variable-unset, variable-unset", "secret": ", ", "default": ", ",
		"named-as-secret": "variable-unset, variable-unset-at-seed",
	} {
		if got := atPrepare.Rules(id) + ", " + atSeed.Rules(id); got != want {
			t.Errorf("%s: got %q, want %q", id, got, want)
		}
	}
}

// Each hint that names a setting is followed, and must then leave the task ready.
func TestFollowingAHintMakesTheTaskReady(t *testing.T) {
	const separate = "artifacts = ['/a']\n" + plainImage
	for name, c := range map[string]struct {
		before, hint string
		after        testkit.Files
	}{
		"in task.toml": {plainImage + "allow_internet = false", `network_mode = "public" and allowed_hosts = [], here`,
			testkit.Files{"t/task.toml": plainImage + "allow_internet = false\nnetwork_mode = 'public'\nallowed_hosts = []"}},
		"in dataset.toml": {plainImage + "network_mode = 'allowlist'\nallowed_hosts = ['a.example']", `[gym.tasks."ID".environment] of dataset.toml`,
			testkit.Files{"dataset.toml": "[gym.tasks.t.environment]\nnetwork_mode = 'public'\nallowed_hosts = []"}},
		"the agent's": {plainImage + "[agent]\nnetwork_mode = 'no-network'", `network_mode = "public" here, and remove`,
			testkit.Files{"t/task.toml": plainImage + "[agent]\nnetwork_mode = 'public'"}},
		"a separate verifier's": {separate + "[verifier.environment]\ndocker_image = 'acme/api:1'\nallow_internet = false", "own [verifier] table",
			testkit.Files{"t/task.toml": separate + "[verifier]\nnetwork_mode = 'no-network'\n[verifier.environment]\ndocker_image = 'acme/api:1'"}},
		"a shared verifier's": {separate + "[verifier]\nnetwork_mode = 'no-network'", `environment_mode = "separate"`,
			testkit.Files{"t/task.toml": separate + "[verifier]\nnetwork_mode = 'no-network'\nenvironment_mode = 'separate'"}},
		"hosts with no mode": {separate + "[verifier]\nenvironment_mode = 'separate'\nallowed_hosts = ['a.example']", `network_mode = "allowlist"`,
			testkit.Files{"t/task.toml": separate + "[verifier]\nenvironment_mode = 'separate'\nallowed_hosts = ['a.example']\nnetwork_mode = 'allowlist'"}},
		"a default": {plainImage + `env.K = "${NOPE-x}"`, "${NOPE:-default}",
			testkit.Files{"t/task.toml": plainImage + `env.K = "${NOPE:-default}"`}},
		"reward_key": {plainImage + "[verifier]\nreward_key = 'score'", "[gym.defaults]",
			testkit.Files{"t/task.toml": plainImage, "dataset.toml": "[gym.defaults]\nreward_key = 'score'"}},
		"a slip": {plainImage + "memroy_mb = 512", "did you mean memory_mb?",
			testkit.Files{"t/task.toml": plainImage + "memory_mb = 512"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := testkit.New(t)
			s.Task("t", testkit.Files{"task.toml": c.before})
			if findings := s.Validate().Task("t").Findings; len(findings) != 1 || !strings.Contains(findings[0].Fix, c.hint) {
				t.Fatalf("want one finding whose fix has %s, got %+v", c.hint, findings)
			}
			for path, text := range c.after {
				s.Write("my-dataset/"+path, text)
			}
			if rules := s.Validate().Rules("t"); rules != "" {
				t.Errorf("the hint leaves %s", rules)
			}
		})
	}
}

func TestAnInvisibleCauseIsNamedFirst(t *testing.T) {
	const pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
	s := testkit.New(t)
	s.Task("toml-pointer", testkit.Files{"task.toml": pointer})
	s.Task("compose-pointer", testkit.Files{testkit.Compose: pointer})
	s.Task("curly-pair", testkit.Files{"task.toml": "[environment]\ndocker_image = “acme/task:1”\n"})
	s.Task("curly-close", testkit.Files{"task.toml": "[environment]\ndocker_image = \"acme/task:1”\n"})
	s.Task("dash", testkit.Files{"task.toml": "[environment]\ncpus = –1\n"})
	s.Task("space", testkit.Files{"task.toml": "[environment]\ncpus =\u00a01\n"})
	report := s.Validate()
	for id, want := range map[string]string{
		"dash": "U+2013", "space": "U+00A0",
		"toml-pointer": "Git LFS pointer", "compose-pointer": "Git LFS pointer", "curly-pair": "curly quote", "curly-close": "curly quote ”",
	} {
		if findings := report.Task(id).Findings; len(findings) != 1 || !strings.Contains(findings[0].Message, want) {
			t.Errorf("%s: want one finding that says %s, got %+v", id, want, findings)
		}
	}
}

func TestOverridingMainDropsItsDockerfilesWorkdir(t *testing.T) {
	for overlay, want := range map[string]bool{"{user: root}": true, "!override {user: root}": false, "{working_dir: !reset null}": false} {
		s := testkit.New(t)
		s.Harbor(fmt.Sprintf("compose_overlay: {files: [%q]}", s.Write("overlay.yaml", "services: {main: "+overlay+"}\n")))
		dir := s.Task("t", dockerfileTask("FROM acme/web:1\nWORKDIR /x\n"))
		if plan := s.Run(s.Args("task plan", dir)...).Stdout; strings.Contains(plan, "working_dir: /x") != want || !strings.Contains(plan, "entrypoint") {
			t.Errorf("%s gives\n%s", overlay, plan)
		}
	}
}
