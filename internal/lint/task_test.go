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

func TestAnswerExposed(t *testing.T) {
	mount := func(service, source string) files {
		return merged(solve("true"), file("environment/tests/a", ""), compose(service+":", "  image: acme/task:1", `  volumes: ["`+source+`:/mnt/a"]`))
	}
	checkExamples(t, finding.AnswerExposed, []example{
		{"solution", mount("main", "../solution"), "docker-compose.yaml:4"},
		{"a test", mount("main", "../tests/test.sh"), "docker-compose.yaml:4"},
		{"sidecar", mount("judge", "../solution"), silent},
		{"the environment's own tests", mount("main", "./tests"), silent},
	})
}

func TestTaskInstruction(t *testing.T) {
	checkExamples(t, finding.TaskInstruction, []example{
		{"blank", told("\ufeff \r\n"), "instruction.md"},
		{"quote", told("Fix \"a\".\r\nThe log says \"\r"), "instruction.md:2"},
		{"bracket", told("Call run("), "instruction.md:1"},
		{"code", told("Run `"), "instruction.md:1"},
		{"a step's", merged(settings("[[steps]]", `name = "a"`), file("steps/a/instruction.md", "")), "instruction.md"},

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
