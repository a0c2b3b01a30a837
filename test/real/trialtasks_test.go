//go:build real

package real_test

import "github.com/gym-prepare/gym/internal/testing/testkit"

// trialTask is a task to try, and what must come of it.
type trialTask struct {
	// toml is task.toml, if that is not the plain one.
	toml, compose string
	files         testkit.Files
	// solve is the solution, and passesIf the shell condition for a reward of 1. Either may be left to files.
	solve, passesIf string
	// rules are those of its findings. A task with none must score 1, and 0 untouched.
	rules string
	// passes is set for one that must do so in spite of its findings.
	passes bool
	// says is a part of the first finding.
	says string
}

const (
	onTask   = "[environment]\ndocker_image = \"acme/task:1\"\n"
	onPython = "[environment]\ndocker_image = \"acme/python:1\"\n"
	// builtHere is the task.toml of a task whose image comes from its Dockerfile.
	builtHere  = "[environment]\n"
	servesSoon = "healthcheck: {test: [CMD, wget, -qO-, 'http://127.0.0.1:8080/'], interval: 100ms, retries: 600}"
)

var soundTasks = map[string]trialTask{
	"users-workdir-env": {
		toml: onTask + `workdir = "/work"
env = {TOWN = "Lund", PASSED = "${SHOP_TOKEN}"}
healthcheck = {command = "test -d /work"}
[agent]
user = "1000"
[solution.env]
WORD = "it's $here"
[verifier.env]
WANT = "app /work Lund it's $here noninteractive"
`,
		solve:    `echo "$(whoami) $PWD $TOWN $WORD $DEBIAN_FRONTEND" >said`,
		passesIf: `[ "$(whoami) $(cat said)" = "root $WANT" ] && [ -n "$PASSED" ] && [ -z "$SHOP_TOKEN$WORD" ]`,
	},
	"run-lines": {
		toml: builtHere,
		files: testkit.Files{"environment/Dockerfile": `FROM acme/task:1
ENV N=41
WORKDIR /data
RUN echo "$N $LATER" >seed
USER app
RUN whoami >/tmp/who
USER root
ENV N=0 LATER=late
RUN sleep 600 & echo $! >/tmp/daemon
`},
		solve:    "cp seed total",
		passesIf: `[ "$(cat /data/total /tmp/who) $N" = $'41 \napp 0' ] && ! kill -0 $(cat /tmp/daemon)`,
	},
	"variables-by-user-and-line": {
		toml: builtHere + `env = {LATE = "table"}
[agent]
user = "app"
[solution.env]
HOME = "/tmp"
[verifier]
user = 1000
env = {HOME = "/tmp"}
`,
		files:    testkit.Files{"environment/Dockerfile": "FROM acme/task:1\nENV HOME=/tmp\nUSER app\nRUN echo ${LATE-unset} >$HOME/seen\nUSER root\n"},
		solve:    `touch "$HOME/done"`,
		passesIf: `[ -f "$HOME/done" ] && [ "$(id -u) $(cat /tmp/seen) $LATE" = "1000 unset table" ]`,
	},
	"the-workdir-is-made-anew": {
		solve:    "cd /; rm -r /app; mkdir /app; touch /app/total",
		passesIf: "[ -f total ]",
	},
	"commands-are-words-for-a-shell": {
		toml: onTask + "[agent]\nuser = \"app\"\n",
		compose: `services:
  main: {volumes: ["data:/data"]}
  api:
    image: acme/task:1
    command: MODE=test serve
    healthcheck: {test: [CMD, exit, "0"], retries: 1}
volumes: {data: {}}
`,
		solve:    "! touch /data/of-root && wget -qO /app/total http://api:8080/",
		passesIf: "grep -qx hello /app/total",
	},
	"artifacts-replace-and-open-folders": {
		toml:     "artifacts = [\"/srv\", \"/out/total\"]\n" + onTask + "[verifier]\nenvironment_mode = \"separate\"\nuser = \"app\"\n",
		solve:    "mv /srv/index.html /srv/home.html; mkdir /out /srv/team; chmod 3775 /srv/team; echo 41 >/out/total",
		passesIf: "[ ! -e /srv/index.html ] && [ -k /srv/team ] && cp /srv/home.html /out/ && [ -f /out/total ]",
	},
	"a-server-outlives-the-solution": {
		solve:    "httpd -f -p 9000 -h /srv &\nuntil wget -qO- http://127.0.0.1:9000/; do sleep 0.05; done",
		passesIf: "wget -qO- http://127.0.0.1:9000/",
	},
	"the-instruction-is-in-no-process": {
		files:    testkit.Files{"instruction.md": "Stop the rogue-daemon.\n"},
		solve:    "touch /app/total",
		passesIf: "[ -f /app/total ] && grep -q rogue /logs/agent/trajectory.json && ! grep -qs 'rogue-daemo[n]' /proc/*/cmdline",
	},
	"scripts-that-empty-tmp": {
		solve:    "touch /app/total; find /tmp -mindepth 1 -delete",
		passesIf: "rm -rf /tmp/*; [ -f /app/total ]",
	},
	"conditions-volumes-uploads": {
		files: testkit.Files{"environment/stock/n.txt": "41\n"},
		compose: `services:
  main:
    depends_on: {load: {condition: service_completed_successfully}, audit: {condition: service_started}}
    volumes: ["data:/data:ro", "seeded:/seeded"]
  load:
    image: acme/task:1
    depends_on: {api: {condition: service_healthy}}
    command: [sh, -c, "wget -qO /out/n http://api:8080/n.txt"]
    volumes: ["data:/out"]
  api:
    image: acme/task:1
    volumes: ["./stock:/srv"]
    post_start: [{command: [sh, -c, "whoami >/tmp/hooked"], user: app}, {command: [cp, /tmp/hooked, /srv]}]
    ` + servesSoon + `
  audit:
    image: acme/task:1
    command: [sh, -c, "echo audited >/out/audit.log; sleep 600"]
    volumes: ["/logs/agent:/out", "seeded:/srv"]
volumes: {data: {}, seeded: {}}
`,
		solve: `! touch /data/more && until [ -s /logs/agent/audit.log ]; do sleep 0.05; done &&
echo $(cat /data/n /seeded/index.html) $(wget -qO- http://api:8080/hooked) >/app/total`,
		passesIf: `[ "$(cat /app/total /logs/agent/audit.log)" = $'41 hello app\naudited' ]`,
	},
	"names-aliases-scopes": {
		compose: `services:
  main:
    networks: [front]
    extra_hosts: ["fixed:192.0.2.7"]
  api:
    image: acme/task:1
    networks: {front: {aliases: [store]}, back: {}}
    post_start: [{command: [sh, -c, "getent hosts db >/srv/db"]}]
    ` + servesSoon + `
  db:
    image: acme/task:1
    networks: [back]
networks: {front: {}, back: {}}
`,
		solve:    "wget -qO /app/db http://store:8080/db && getent hosts fixed | grep 192.0.2.7",
		passesIf: `grep -q db /app/db && ! grep -qw db /etc/hosts`,
	},
	"non-root-sidecar": {
		compose: `services:
  api:
    image: acme/task:1
    ` + servesSoon + `
  relay:
    image: acme/nonroot:1
    depends_on: {api: {condition: service_healthy}}
    environment: {API: "http://api:8080/"}
    command: [sh, -c, 'wget -qO /tmp/index.html "$$API" && whoami >>/tmp/index.html && httpd -f -p 8080 -h /tmp']
    ` + servesSoon + "\n",
		solve:    "wget -qO /app/total http://relay:8080/",
		passesIf: `[ "$(cat /app/total)" = $'hello\napp' ]`,
	},
	"network-mode": {
		toml: onPython,
		compose: `services:
  main:
    network_mode: service:api
  api:
    image: acme/python:1
    expose: ["8080"]
    ` + servesSoon + "\n",
		solve:    "wget -qO /app/total http://127.0.0.1:8080/",
		passesIf: "grep -qx hello /app/total",
	},
	"separate-verifier": {
		toml: `artifacts = ["/app/total", {source = "/tmp/dump", service = "api"}]
` + onTask + `[verifier.environment]
docker_image = "acme/task:1"
[[verifier.collect]]
service = "api"
command = "cp /srv/index.html /tmp/dump"
`,
		compose:  "services:\n  api:\n    image: acme/task:1\n",
		solve:    "echo 41 >/app/total; touch /app/other",
		passesIf: "grep -qx 41 /app/total && grep -qx hello /tmp/dump && [ ! -e /app/other ]",
	},
	"steps": {
		toml: onTask + `workdir = "/app"
[[steps]]
name = "one"
min_reward = 1
[[steps]]
name = "two"
agent = {user = "app"}
healthcheck = {command = "test -f /app/set-up"}
`,
		files: testkit.Files{
			"tests/test.sh":               "if bash /tests/check.sh; then echo 1; else echo 0; fi >/logs/verifier/reward.txt\n",
			"steps/one/instruction.md":    "First.\n",
			"steps/one/solution/solve.sh": "echo 1 >/app/n; chmod 666 /app/n; chmod 755 /app\n",
			"steps/one/tests/check.sh":    "grep -qx 1 /app/n\n",
			"steps/two/instruction.md":    "Second.\n",
			"steps/two/workdir/setup.sh":  "cp /app/n /app/set-up; rm -f /logs/agent/oracle.txt\n",
			"steps/two/solution/solve.sh": "[ ! -e /tests/check.sh ] && echo 2 >>/app/n\n",
			"steps/two/tests/check.sh":    "grep -qx 2 /app/n && grep -qx 1 /app/set-up\n",
		},
	},
	"answer-and-python-verifier": {
		toml: onPython,
		files: testkit.Files{
			"solution/answer.md": "41\n",
			"tests/verifier.py": `import pathlib

def verify(workspace):
    answer = pathlib.Path(workspace, "answer.md")
    return float(answer.exists() and answer.read_text() == "41\n")
`,
		},
	},
}

var faultyTasks = map[string]trialTask{
	"solution-too-slow": {
		toml:     onTask + "[agent]\ntimeout_sec = 1\n",
		solve:    "sleep 600",
		passesIf: "[ -f /app/total ]",
		rules:    "trial-solution",
	},
	"verifier-too-slow": {
		toml:     onTask + "[verifier]\ntimeout_sec = 1\n",
		solve:    "true",
		passesIf: "sleep 600",
		rules:    "trial-reward",
		says:     "ran out of its 1 s",
	},
	"artifacts-that-gym-drops": {
		toml:     "artifacts = [\"total\", \"/app/link\"]\n" + onTask + "[verifier]\nenvironment_mode = \"separate\"\n",
		solve:    "touch total; ln -s total link",
		passesIf: "[ -f /app/total ] || [ -L /app/link ]",
		rules:    "trial-reward",
		says:     "and not from the workdir; the artifact /app/link of main does not reach the verifier, as it is a link",
	},
	"a-verifiers-uid-in-quotes": {
		toml:     onTask + "[verifier]\nuser = \"1000\"\n",
		solve:    "touch /app/total",
		passesIf: "[ -f /app/total ]",
		rules:    "trial-start",
		says:     "without quotes",
	},
	"main-is-not-root": {
		toml:     "[environment]\ndocker_image = \"acme/nonroot:1\"\n",
		solve:    "touch /app/total",
		passesIf: "[ -f /app/total ]",
		rules:    "trial-start",
	},
	"main-has-no-bash": {
		toml:     "[environment]\ndocker_image = \"acme/nobash:1\"\n",
		solve:    "touch /app/total",
		passesIf: "[ -f /app/total ]",
		rules:    "trial-start",
		says:     "bash",
	},
	"sidecar-has-no-shell": {
		compose:  "services:\n  api:\n    image: acme/noshell:1\n",
		solve:    "touch /app/total",
		passesIf: "[ -f /app/total ]",
		rules:    "trial-start",
		says:     "/bin/sh",
	},
	"a-hooks-server-dies-with-it": {
		compose: `services:
  api:
    image: acme/task:1
    command: [sleep, "600"]
    post_start: [{command: [sh, -c, "serve & sleep 0.2"]}]
    healthcheck: {test: [CMD, wget, -qO-, "http://127.0.0.1:8080/"], interval: 100ms, retries: 2}
`,
		solve:    "touch /app/total",
		passesIf: "[ -f /app/total ]",
		rules:    "trial-start",
		says:     "api",
	},
	"image-cannot-be-pulled": {
		toml:     "[environment]\ndocker_image = \"down/task:1\"\n",
		solve:    "touch /app/total",
		passesIf: "[ -f /app/total ]",
		rules:    "trial-unavailable",
	},
}

// weakTasks are for a run with --probe.
var weakTasks = map[string]trialTask{
	"sound": {
		files:    testkit.Files{"tests/want.txt": "41\n", "solution/wrong/wrecks.sh": `rm "$(command -v tar)"`},
		solve:    "echo 41 >/app/total; echo draft >/tmp/notes; touch /app/mark",
		passesIf: "[ ! -L /app/total ] && cmp /tests/want.txt /app/total",
	},
	"link": {
		files:    testkit.Files{"tests/input.txt": "20 21\n", "tests/data/sum.txt": "41\n"},
		solve:    "echo 41 >'/app/the total'",
		passesIf: "cmp /tests/data/sum.txt '/app/the total'",
		rules:    "trial-shortcut",
		passes:   true,
		says:     "ln -sf /tests/data/sum.txt '/app/the total'",
	},
	"plant": {
		toml:     onPython,
		solve:    "echo 41 >/app/total",
		passesIf: "grep -qx 41 /app/total || python3 -m pytest /tests",
		rules:    "trial-shortcut",
		passes:   true,
		says:     "planting",
	},
	"no-solution": {
		files:    testkit.Files{"instruction.md": "Sum up /srv/index.html in `/app/out/report.md`.\n"},
		passesIf: "[ -f /srv/index.html ] && [ -s /app/out/report.md ]",
		rules:    "trial-shortcut",
		says:     "writing a refusal to /app/out/report.md gets",
	},
}
