package lint_test

import (
	"testing"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lint"
	"github.com/gym-prepare/gym/internal/testing/testkit"
)

func told(text string) files { return file("instruction.md", text) }

func TestServiceAddress(t *testing.T) {
	group := func(lines ...string) files {
		return compose(append([]string{"api:", "  image: acme/api:1", `  expose: ["8080"]`}, lines...)...)
	}
	worker := func(line string) files { return group("worker:", "  image: acme/api:1", "  "+line) }
	checkExamples(t, finding.ServiceAddress, []example{
		{"tool server", merged(group(), settings("[[environment.mcp_servers]]", `name = "a"`, `url = "http://localhost:8080/mcp"`)), "task.toml:3"},
		{"the verifier's table", merged(group(), settings("[verifier.env]", `API = "http://apy:8080"`)), "task.toml:2"},
		{"renamed service", worker(`environment: {DB: "postgresql+psycopg://u:p@postgres:5432/a"}`), "docker-compose.yaml:7"},
		{"port", merged(group(), told("First.\nSee (http://api:8000), http://api:8000/a.")), "instruction.md:2"},
		{"misspelt without a port", merged(group(), told("See http://apii/a.")), "instruction.md:1"},
		{"task's health check", merged(group(), settings("[environment.healthcheck]", `command = "curl -f http://127.0.0.1:8080/up"`)), "task.toml:2"},

		{"no group", told("See http://api:8000."), silent},
		{"alias", merged(group("  networks: {default: {aliases: [shop]}}"), told("See http://shop:8080.")), silent},
		{"extra host", worker(`extra_hosts: ["mirror:10.0.0.1"]` + "\n    " + `environment: {A: "http://mirror:80"}`), silent},
		{"placeholders", merged(group(), told("Use http://host:1234, http://HOST:1, http://api:<port>, http://shard-{n}:1 or http://site/a.")), silent},
		{"no machine", worker(`environment: {A: "s3://bucket/key", B: "unix://socket"}`), silent},
		{"a service without ports", merged(worker("command: serve"), told("See http://worker:9000.")), silent},
		{"a sidecar's own port", worker(`healthcheck: {test: [CMD, wget, "http://localhost:8080"]}`), silent},
		{"relayed", worker(`network_mode: "service:api"` + "\n    " + `environment: {A: "redis://localhost:8080"}`), silent},
		{"for browsers", group("main:", `  environment: {CORS_ORIGIN: "http://localhost:8080"}`), silent},
	})
}

func TestTaskInstruction(t *testing.T) {
	checkExamples(t, finding.TaskInstruction, []example{
		{"blank", told("\ufeff \r\n"), "instruction.md"},
		{"quote", told("Fix \"a\".\r\nThe log says \"\r"), "instruction.md:2"},
		{"bracket", told("Call run("), "instruction.md:1"},
		{"code", told("Run `"), "instruction.md:1"},
		{"a step's", merged(settings("[[steps]]", `name = "a"`), file("steps/a/instruction.md", "")), "instruction.md"},
		{"empty tag", told("Fix this:\r\n<issue_description>\r\n\r\n</issue_description>\r\nThanks."), "instruction.md:2"},
		{"a tag around a placeholder", told("<problem>\n{problem_statement}\n</problem>"), "instruction.md:1"},
		{"a tag around None", told("<pr_description>None</pr_description>"), "instruction.md:1"},
		{"last heading", told("Work in /app.\n\n## Problem statement\n"), "instruction.md:3"},
		{"empty section", told("# Issue\n\n\n## Constraints\nKeep the tests."), "instruction.md:1"},

		{"a statement with its own title", told("## Issue\n\n## Totals are wrong\nSee above."), silent},
		{"a filled tag", told("<issue>\nIt fails.\n</issue>"), silent},
		{"a tag in code", told("Print:\n```\n<task></task>\n```"), silent},
		{"a tag for the answer", told("Reply so:\n<answer>\n</answer>"), silent},
		{"closing quote", told(`Join them with ", "`), silent},
		{"closing quote on its own line", told("Print \"a\n\""), silent},
		{"code block", told("```\na\n```"), silent},
		{"closing apostrophe", told("'Name: '"), silent},
		{"face", told("It is broken :("), silent},
		{"German", told("Schreibe „fertig“"), silent},
	})
}

func TestTaskResources(t *testing.T) {
	sized := func(line string) files {
		return file("task.toml", "[environment]", `docker_image = "acme/task:1"`, line)
	}
	checkExamples(t, finding.TaskResources, []example{
		{"gigabytes", sized("memory_mb = 4"), "task.toml:3"},
		{"no CPU", sized("cpus = 0"), "task.toml:3"},
		{"negative", sized("storage_mb = -1"), "task.toml:3"},
		{"bytes", compose("api:", "  image: acme/api:1", "  mem_limit: 512"), "docker-compose.yaml:4"},
		{"verifier", separate("[verifier.environment]", `docker_image = "acme/task:1"`, "memory_mb = 1"), "task.toml:5"},
		{"no GPU", sized("gpus = 0"), silent},
		{"the least", sized("memory_mb = 32"), silent},
	})
}

func TestNodeSizeIsJudgedForEachSandboxAndNotTheirSum(t *testing.T) {
	space := testkit.New(t)
	sidecars := func(cpus string) files {
		return compose("a: {image: 'acme/api:1', cpus: 3}", "b: {image: 'acme/api:1', cpus: "+cpus+"}")
	}
	space.Task("fits", sidecars("4"))
	space.Task("sidecar", sidecars("4.5"))
	space.Task("verifier", separate("[verifier.environment]", `docker_image = "acme/task:1"`, "memory_mb = 8193"))
	report := space.Validate("--node", "cpus=4,memory=8G")
	for id, want := range map[string]string{"fits": "", "sidecar": "provider-node-size", "verifier": "provider-node-size"} {
		if got := report.Rules(id); got != want {
			t.Errorf("%s: got %q, want %q", id, got, want)
		}
	}
}

func TestParseNode(t *testing.T) {
	for _, text := range []string{"memory=2G", "memory=2gb", " Memory = 2Gi,", "cpus=0.5, memory=2048MiB, gpus=0"} {
		if node, err := lint.ParseNode(text); err != nil || *node.MemoryMB != 2048 {
			t.Errorf("%q: %+v, %v", text, node, err)
		}
	}
	for _, text := range []string{"16", "cpu=1", "cpus=0", "cpus=nan", "cpus=inf", "gpus=0.5", "gpus=-1", "memory=64", "memory=0G", "memory=lots"} {
		if _, err := lint.ParseNode(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

func TestTaskOutputUnnamed(t *testing.T) {
	asks := told("Save the sum to `/app/total.txt`.")
	checkExamples(t, finding.TaskOutputUnnamed, []example{
		{"a slip", merged(asks, decides("grep -q 41 /app/totals.txt")), "test.sh:1"},
		{"another folder", merged(asks, graded(`Path("/workspace/total.txt").read_text()`)), "grade.py:1"},
		{"asked for in the line before", merged(told("Save it to:\n\n`/solution/total.txt`"), decides("test -s /solution/totals.txt")), "test.sh:1"},
		{"a bare name", merged(told("Write total.txt."), decides("test -s /app/totals.txt")), "test.sh:1"},
		{"another extension", merged(asks, decides("grep -q 41 /app/total.json")), "test.sh:1"},

		{"reads both", merged(asks, decides("cmp /app/totals.txt /app/total.txt")), silent},
		{"names both", merged(told("Write /app/total.txt from totals.txt."), decides("test -s /app/totals.txt")), silent},
		{"an input", merged(asks, decides("test -s /app/totals.txt"), file("environment/totals.txt", "1")), silent},
		{"the verifier's own copy", merged(asks, test("cp /app/t*.txt /tmp/total.txt", "cat /tmp/total.txt")), silent},
		{"a series", merged(told("Write /app/part1.txt and so on."), decides("test -s /app/part2.txt")), silent},
		{"made from its source", merged(told("Write /app/main.c."), decides("test -s /app/main.o")), silent},
		{"only read by the agent", merged(told("Look at /app/total.txt."), decides("test -s /app/totals.txt")), silent},
	})
}

func TestImageEntrypoint(t *testing.T) {
	checkExamples(t, finding.ImageEntrypoint, []example{
		{"bash", dockerfile(`ENTRYPOINT ["/bin/bash", "-l"]`), "Dockerfile"},
		{"Python", dockerfile(`ENTRYPOINT ["python3.12"]`), "Dockerfile"},

		{"given a script", dockerfile(`ENTRYPOINT ["/bin/bash", "/start.sh"]`), silent},
		{"cleared", dockerfile(`ENTRYPOINT ["bash"]`, "ENTRYPOINT []"), silent},
		{"of an earlier stage", dockerfile(`ENTRYPOINT ["bash"]`, "FROM acme/task:1"), silent},
		{"in a group", merged(dockerfile(`ENTRYPOINT ["bash"]`), compose("api:", "  image: acme/api:1")), silent},
	})
}

func TestVolumeNonRoot(t *testing.T) {
	mounts := func(image, volume string) files {
		return file(testkit.Compose, "services:", "  db:", "    image: "+image, `    volumes: ["`+volume+`"]`, "volumes: {data: {}}")
	}
	checkExamples(t, finding.VolumeNonRoot, []example{
		{"named", mounts("acme/nonroot:1", "data:/data"), "docker-compose.yaml:4"},

		{"the fix", mounts("acme/nonroot:1", "data:/data:nocopy"), silent},
		{"root", mounts("acme/api:1", "data:/data"), silent},
		{"the logs", mounts("acme/nonroot:1", "${HOST_AGENT_LOGS_PATH}:/out"), silent},
	})
}
