package dataset

import (
	"fmt"
	"testing"
)

func TestWhereASeparateVerifierGetsItsImage(t *testing.T) {
	const step = "[[steps]]\nname = 'a'\n"
	for _, tt := range []struct{ toml, file, want, findings string }{
		{"", "tests/Dockerfile", "[] false", ""},
		{"[verifier]\nenvironment_mode = 'separate'", "", "[a] false", ""},
		{"[verifier.environment]\ndocker_image = 'v'", "tests/Dockerfile", "[v] false", ""},
		{"[verifier.environment]", "tests/Dockerfile", "[] true", ""},
		{"[verifier.environment]", DockerfilePath, "[] false", "task-verifier task.toml:3"},
		{"[verifier.environment]\ndocker_image = 1", "", "[] false", "task-toml task.toml:4"},
		{"[verifier.environment]\n" + step, "", "[] false", "task-verifier task.toml:3"},
		{"[verifier.environment]\n" + step + "verifier.environment_mode = 'shared'", "", "[] false", "task-verifier task.toml:3"},
		{step + "verifier.environment.docker_image = 's'", "steps/a/tests/test.sh", "[s] false", ""},
		{step + "verifier.environment = {}", "tests/Dockerfile", "[] true", ""},
		{step + "verifier.environment = {}", "steps/a/tests/Dockerfile", "[] false", "task-verifier task.toml:5"},
	} {
		changes := files{"task.toml": image + tt.toml, "steps/a/instruction.md": ""}
		if tt.file != "" {
			changes[tt.file] = "FROM a"
		}
		task := load(t, changes)
		expect(t, task, tt.findings, changes)
		if fmt.Sprint(task.Verifiers.Images, task.Verifiers.Built != nil) != tt.want {
			t.Errorf("%q: got %+v, want %s", changes, task.Verifiers, tt.want)
		}
	}
}

func TestAVerifiersComposeFileOnlyBuildsMain(t *testing.T) {
	const shared, built, prebuilt = "", "[verifier.environment]", "[verifier.environment]\ndocker_image = 'v'"
	for _, tt := range []struct {
		verifier, compose string
		refused           bool
	}{
		{shared, "]", false},
		{built, "{name: n, version: '3', x-a: 1, services: {main: {image: i, build: ., pull_policy: build}}}", false},
		{prebuilt, "services: {main: {pull_policy: always}}", false},
		{built, "]", true},
		{built, "", false},
		{built, "services: [main]", true},
		{built, "volumes: {}", true},
		{built, "services: {db: {}}", true},
		{built, "services: {main: {command: c}}", true},
		{prebuilt, "services: {main: {build: .}}", true},
		{prebuilt, "services: {main: {pull_policy: build}}", true},
	} {
		task := load(t, files{"task.toml": image + tt.verifier, "tests/Dockerfile": "FROM a", "tests/docker-compose.yaml": tt.compose})
		expect(t, task, map[bool]string{true: "task-verifier tests/docker-compose.yaml:1"}[tt.refused], tt.compose)
	}
}

func TestAVerifiersComposeFileKeepsItsValuesOutOfReports(t *testing.T) {
	for _, compose := range []string{
		"services:\n  main: {command: c, build: {args: {DB: hunter2}}}\n",
		"services:\n  main: {build: {args: {DB: hunter2}}, build: ., command: c}\n",
	} {
		task := load(t, files{"task.toml": image + "[verifier.environment]", "tests/Dockerfile": "FROM a", "tests/docker-compose.yaml": compose})
		if len(task.Findings) == 0 {
			t.Errorf("%q has no finding", compose)
		}
		for _, f := range task.Findings {
			if line := f.Pos.File.Quote(f.Pos.Line); line != "" {
				t.Errorf("a report would show %q", line)
			}
		}
	}
}
