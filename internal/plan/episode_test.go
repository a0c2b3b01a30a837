package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/prepare"
)

// episodeOf returns the episode of a task with the given files.
func episodeOf(s *testkit.Space, files testkit.Files) (e *episode.Episode) {
	s.Helper()
	s.Task("t", files)
	s.Visit(s.Options(), func(result *prepare.Result) { e = result.Episode })
	return e
}

// expect compares values as fmt prints them. Its arguments alternate between what was got and what is wanted.
func expect(t *testing.T, pairs ...any) {
	t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		if got := fmt.Sprint(pair[0]); got != pair[1] {
			t.Errorf("got  %s\nwant %s", got, pair[1])
		}
	}
}

func words(command episode.Command) string { return fmt.Sprintf("%q", command.Argv) }

func assignments(env []episode.Variable) (list []string) {
	for _, variable := range env {
		list = append(list, variable.Name+"="+variable.Value.String())
	}
	return list
}

func TestTheEpisodeOfAPlainTask(t *testing.T) {
	s := testkit.New(t)
	s.Write("my-dataset/dataset.toml", "[gym.defaults]\ntimeout_multiplier = 2\nverifier_timeout_multiplier = 3\n")
	s.Env["WORD"] = "walrus"
	e := episodeOf(s, testkit.Files{
		"environment/data.csv": "",
		"solution/answer.md":   "41",
		"task.toml": `[environment]
docker_image = "acme/task:1"
workdir = "/work"
cpus = 2
healthcheck = {command = "test -f ready", retries = 9}
[agent]
user = 1000
timeout_sec = 30
[verifier.env]
A = "${WORD}"
B = "${ABSENT}"
`})
	main, step := e.Main(), e.Steps[0]
	expect(t,
		e.Grouped, "false",
		e.UploadsEnvironment, "true",
		e.Workdir.Pos, "t/task.toml:3",
		main.Image.Reference, "acme/task:1",
		main.Image.Config == nil, "true",
		main.Size.CPUs.Value, "2",
		words(main.Process), "[]",
		e.HealthCheck.Command.Script, "test -f ready",
		[]any{e.HealthCheck.Retries, e.HealthCheck.Interval}, "[9 5s]",
		[]any{step.AgentUser, step.AgentTimeout}, "[1000 1m0s]",
		[]any{step.Verifier.User, step.Verifier.Timeout}, "[root 1h0m0s]",
		step.Solution.Answer, "solution/answer.md",
		assignments(step.Verifier.Env), "[A=${WORD} B=]",
		step.Verifier.Env[0].Value.Value, "walrus",
		step.Verifier.Env[1].Lacks, "ABSENT",
	)
}

func TestTheEpisodeOfAnOverlayDockerfile(t *testing.T) {
	e := episodeOf(testkit.New(t), testkit.Files{
		"task.toml":              "[environment.env]\nN = \"task\"\n",
		"environment/Dockerfile": "FROM acme/web:1\nENV N=file\nWORKDIR /srv\nRUN make\nUSER app\n",
	})
	main := e.Main()
	expect(t,
		strings.HasPrefix(main.Image.Reference.Value, "acme/web@sha256:"), "true",
		words(main.Process), `["/entry.sh" "sh" "-c" "sleep infinity"]`,
		assignments(main.Env), "[N=file N=task]",
		[]any{e.Workdir, main.User, e.Steps[0].AgentUser, e.Steps[0].Verifier.User}, "[/srv app app app]",
		[]any{e.RunLines[0].Command.Script, e.RunLines[0].Command.Pos}, "[make t/environment/Dockerfile:4]",
		e.Steps[0].Solution == nil, "true",
	)
}

func TestTheEpisodeOfAGroup(t *testing.T) {
	s := testkit.New(t)
	s.Env["WORD"] = "wal rus"
	e := episodeOf(s, testkit.Files{"environment/seed.sql": "", testkit.Compose: `services:
  main:
    depends_on: {db: {condition: service_healthy}}
    environment: {IMAGE: "is ${MAIN_IMAGE_NAME}", HIDDEN: "<${WORD}>"}
  db:
    image: acme/healthy:1
    command: db --name "a b" 'c\d' "${WORD}"
    mem_limit: 1500k
    networks: {default: {aliases: [store]}}
    volumes: ["./seed.sql:/seed.sql", "data:/data:nocopy"]
    post_start: [{command: [seed], user: "7"}]
  sim:
    image: acme/nonroot:1
    environment: {DB: "http://db:80/"}
    expose: ["81", 9]
    healthcheck: {test: [CMD-SHELL, "ok || exit 1"], interval: 1m30s, timeout: 0.5}
volumes: {data: {}}
`})
	main, db, sim := e.Main(), e.Sandbox("db"), e.Sandbox("sim")
	expect(t,
		words(main.Process), `["sh" "-c" "sleep infinity"]`,
		[]any{main.DependsOn[0].Service, main.DependsOn[0].Condition}, "[db service_healthy]",
		assignments(main.Env), `[IMAGE=is acme/task:1 HIDDEN=<${WORD}>]`,
		main.Env[1].Value.Value, "<wal rus>",
		main.Hosts, "[{main main} {db db} {sim sim} {store db}]",
		words(db.Process), `["db" "--name" "a b" "c\\d" "${WORD}"]`,
		db.Process.Argv[4].Value, "wal rus",
		db.Process.Pos, "t/environment/docker-compose.yaml:7",
		db.Size.MemoryMB.Value, "2",
		[]any{words(db.HealthCheck.Command), db.HealthCheck.Interval}, `[["ok"] 30s]`,
		db.Uploads, "[{environment/seed.sql /seed.sql}]",
		db.Mounts, "[{data false /data false true}]",
		[]any{words(db.Hooks[0].Command), db.Hooks[0].User}, `[["seed"] 7]`,
		[]any{sim.NonRoot, sim.ResolvedURLs, sim.Ports}, "[true [{DB db}] [9 81]]",
		[]any{sim.HealthCheck.Command.Script, sim.HealthCheck.Interval, sim.HealthCheck.Timeout}, "[ok || exit 1 1m30s 500ms]",
	)
}

func TestThePinnedNameReachesEveryUseOfMainImageName(t *testing.T) {
	e := episodeOf(testkit.New(t), testkit.Files{
		"task.toml":              "",
		"environment/Dockerfile": "FROM acme/task:1\n",
		"environment/.env":       "INDIRECT=<${MAIN_IMAGE_NAME}>\n",
		testkit.Compose:          "services:\n  twin:\n    image: ${MAIN_IMAGE_NAME}\n    command: echo acme/task:1 ${MAIN_IMAGE_NAME} $INDIRECT\n",
	})
	pin, twin := e.Main().Image.Reference.Value, e.Sandbox("twin")
	expect(t,
		strings.Contains(pin, "@sha256:"), "true",
		twin.Image.Reference, pin,
		words(twin.Process), `["echo" "acme/task:1" "`+pin+`" "${INDIRECT}"]`,
		twin.Process.Argv[3].Value, "<"+pin+">",
	)
}

func TestStepsInheritFromTheirTask(t *testing.T) {
	e := episodeOf(testkit.New(t), testkit.Files{
		"steps/one/instruction.md": "1", "steps/one/workdir/setup.sh": "",
		"steps/two/instruction.md": "2", "steps/two/tests/test.sh": "", "steps/two/solution/solve.sh": "",
		"solution/solve.sh": "",
		"task.toml": `artifacts = ["/a"]
environment.docker_image = "acme/task:1"
agent = {timeout_sec = 5, user = "app"}
verifier = {timeout_sec = 7, env = {A = "1"}}
[[steps]]
name = "one"
min_reward = 0.5
[[steps]]
name = "two"
artifacts = [{source = "/b"}]
agent.user = "root"
verifier = {env = {A = "2"}, environment = {docker_image = "acme/api:1", memory_mb = 64}}
`})
	one, two := e.Steps[0], e.Steps[1]
	expect(t,
		[]any{one.AgentUser, one.AgentTimeout, one.Verifier.Timeout, one.MinReward}, "[app 5s 10m0s map[reward:0.5]]",
		[]any{one.Setup, one.Solution.Script, one.Verifier.Script}, "[steps/one/workdir/setup.sh solution/solve.sh tests/test.sh]",
		one.Verifier.Sandbox == nil, "true",
		[]any{two.AgentUser, two.Solution.Script}, "[root steps/two/solution/solve.sh]",
		[]any{two.Verifier.Dirs, two.Verifier.Script}, "[[tests steps/two/tests] steps/two/tests/test.sh]",
		assignments(two.Verifier.Env), "[A=1 A=2]",
		[]any{two.Verifier.Artifacts[0].Source, two.Verifier.Artifacts[1].Source}, "[/a /b]",
		[]any{two.Verifier.Sandbox.Image.Reference, two.Verifier.Sandbox.Size.MemoryMB.Value}, "[acme/api:1 64]",
	)
}

func TestWhatIsNotKnownIsMarked(t *testing.T) {
	s := testkit.New(t)
	files := testkit.Built()
	files[testkit.Compose] = "services:\n  api: {image: acme/absent:1}\n  odd: {image: acme/api:1, command: [sleep, 5]}\n"
	e := episodeOf(s, files)
	expect(t,
		[]any{e.Main().Image.Built, e.Main().Image.Reference.Unknown, e.Steps[0].AgentUser.Unknown}, "[true true true]",
		[]any{e.Sandbox("api").Image.Reference, e.Sandbox("api").Process.Unknown, e.Sandbox("api").PortsUnknown}, "[acme/absent:1 true true]",
		e.Sandbox("odd").Process.Unknown, "true",
	)
	expect(t, episodeOf(s, testkit.Files{testkit.Compose: "services: ["}).GroupUnknown, "true")
}
