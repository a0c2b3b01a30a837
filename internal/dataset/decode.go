package dataset

import (
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/mcp"
	"github.com/gym-prepare/gym/internal/suggest"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Gym's default timeouts, in seconds.
const (
	defaultAgentTimeout    = 28800
	defaultBuildTimeout    = 600
	defaultVerifierTimeout = 600
	defaultCollectTimeout  = 60
)

// decoder fills Settings from a task.toml.
type decoder struct {
	Settings
	// overrides is dataset.toml if it overrides this task. In that file an unknown key is an error, and reward_key is allowed.
	overrides *source.File
}

func decodeSettings(root *syntax.Node, overrides *source.File, findings *finding.List) *Settings {
	d := decoder{overrides: overrides}
	top := table{root, "", finding.TaskTOML, findings}
	d.known(top, "schema_version", "version", "task", "metadata", "source", "artifacts", "steps",
		"multi_step_reward_strategy", "multi_step_reward_mode", "environment", "agent", "verifier", "solution")
	top.text("schema_version")
	top.text("source")
	top.table("metadata")
	d.Name = top.table("task").taskName()
	d.FinalStepDecides = top.choice("multi_step_reward_strategy", "mean", "final").Value() == "final"
	d.Environment = d.environment(top.table("environment"), onEnvironment)
	d.Agent = d.agent(top.table("agent"), Agent{Timeout: episode.Seconds(defaultAgentTimeout)})
	d.Verifier = d.taskVerifier(top.table("verifier"))
	solution := top.table("solution")
	d.known(solution, "env")
	d.SolutionEnv = solution.textMap("env")
	d.Artifacts = d.artifacts(top)
	names := map[string]bool{}
	for _, step := range top.tables("steps") {
		d.Steps = append(d.Steps, d.step(step, names))
	}
	return &d.Settings
}

// known adds a finding for each key of a table that is not among keys.
func (d *decoder) known(t table, keys ...string) {
	for _, pair := range t.Others(keys...) {
		fix := "remove it"
		if near := nearest(pair.Key, keys); near != "" {
			fix = "did you mean " + near + "? If not, remove it"
		}
		if pair.Pos.File == d.overrides && !strings.HasPrefix(t.path, "artifacts") {
			t.refuse(pair.Pos, pair.Key, "is not a key that an override may set").Fix("%s", fix)
			continue
		}
		t.findings.Add(finding.TaskUnknownKey, pair.Pos, "Gym ignores the unknown key %s", t.name(pair.Key)).
			Fix("%s, or move it to [metadata]", fix)
	}
}

// nearest returns the known key that key misspells or cuts short, or "".
func nearest(key string, known []string) string {
	if near := suggest.Nearest(key, known); near != "" {
		return near
	}
	const shortestStart = 3
	for _, candidate := range known {
		if len(key) >= shortestStart && strings.HasPrefix(candidate, strings.ToLower(key)) {
			return candidate
		}
	}
	return ""
}

// environment reads an environment table. restricted is what to say if it restricts the network.
func (d *decoder) environment(t table, restricted misplaced) Environment {
	t = t.modernized()
	d.known(t, "docker_image", "workdir", "skills_dir", "cpus", "memory_mb", "storage_mb", "gpus", "gpu_types",
		"build_timeout_sec", "os", "env", "mcp_servers", "healthcheck", "network_mode", "allowed_hosts", "tpu")
	env := Environment{
		Image:     t.text("docker_image"),
		Workdir:   episode.TextOf(t.text("workdir")),
		SkillsDir: episode.TextOf(t.text("skills_dir")),
		Size: episode.Size{
			CPUs:      t.amount("cpus"),
			MemoryMB:  t.amount("memory_mb"),
			StorageMB: t.amount("storage_mb"),
			GPUs:      t.amount("gpus"),
			GPUTypes:  valuesOf(t.texts("gpu_types")),
		},
		BuildTimeout: episode.Seconds(t.positive("build_timeout_sec", defaultBuildTimeout)),
		Env:          t.textMap("env"),
		HealthCheck:  d.healthCheck(t.table("healthcheck")),
	}
	env.ImageRefused = env.Image == nil && t.Get("docker_image") != nil
	if env.Image.Value() == "" {
		env.Image = nil
	}
	env.network = t.refuseRestriction(restricted)
	t.checkPlatform()
	for _, entry := range t.tables("mcp_servers") {
		d.known(entry, append(mcp.Keys(), "headers")...)
		if headers := entry.Pair("headers"); headers.Value != nil {
			d.ignoredHeaders(entry, headers.Pos)
		}
		server := mcp.Read(entry.Node, func(pos source.Pos, problem, fix string) {
			t.findings.Add(t.rule, pos, "%s: %s", t.name("mcp_servers"), problem).Fix("%s", fix)
		})
		env.MCPServers = append(env.MCPServers, server)
	}
	return env
}

// ignoredHeaders reports a tool server's headers, which are no mistake in Harbor.
func (d *decoder) ignoredHeaders(server table, pos source.Pos) {
	if pos.File == d.overrides {
		server.refuse(pos, "headers", "is not a key that an override may set").Fix("remove it")
		return
	}
	server.findings.Add(finding.TaskUnknownKey, pos, "Gym ignores Harbor's key %s, so its agent sends none of them", server.name("headers")).
		Fix("keep it for Harbor, and have the server answer without those headers")
}

func (t table) checkPlatform() {
	system := t.text("os")
	switch {
	case system == nil, strings.EqualFold(system.Value(), "linux"):
	case strings.EqualFold(system.Value(), "windows"):
		t.findings.Add(finding.TaskPlatform, system.Pos, "%s asks for Windows, and Gym runs only Linux sandboxes", t.name("os")).
			Fix("port the task to Linux, or leave it out")
	default:
		t.choice("os", "linux", "windows")
	}
	if tpu := t.Pair("tpu"); tpu.Value != nil {
		t.findings.Add(finding.TaskPlatform, tpu.Pos, "%s asks for a TPU, which Gym cannot provide", t.name("tpu")).
			Fix("remove tpu, or ask for gpus instead")
	}
}

func (d *decoder) healthCheck(t table) *episode.HealthCheck {
	if t.Node == nil {
		return nil
	}
	d.known(t, "interval_sec", "timeout_sec", "start_period_sec", "start_interval_sec", "command", "retries")
	check := &episode.HealthCheck{
		Command:       episode.DefaultShellCommand(episode.TextOf(t.required("command"))),
		Interval:      t.seconds("interval_sec", 5),
		Timeout:       t.seconds("timeout_sec", 30),
		StartPeriod:   t.seconds("start_period_sec", 0),
		StartInterval: t.seconds("start_interval_sec", 5),
		Retries:       3,
	}
	if retries := t.amount("retries"); retries.Pos.File != nil {
		check.Retries = int(retries.Value)
	}
	return check
}

// agent reads an [agent] table over the values that it inherits.
func (d *decoder) agent(t table, inherited Agent) Agent {
	d.known(t, "timeout_sec", "user", "network_mode", "allowed_hosts")
	t.refuseRestriction(onAgent)
	return Agent{
		User:    d.runsAs(t, inherited.User),
		Timeout: episode.Seconds(t.positive("timeout_sec", inherited.Timeout.Seconds())),
	}
}

// runsAs returns a table's user, or the inherited one if it names none.
func (d *decoder) runsAs(t table, inherited episode.Text) episode.Text {
	user := t.user()
	if user == nil {
		return inherited
	}
	d.Users = append(d.Users, user)
	return episode.TextOf(user)
}

func (d *decoder) step(t table, takenNames map[string]bool) Step {
	d.known(t, "name", "agent", "verifier", "min_reward", "healthcheck", "artifacts")
	return Step{
		Name:        t.stepName(takenNames),
		MinReward:   t.minReward(),
		Agent:       d.agent(t.table("agent"), d.Agent),
		HealthCheck: d.healthCheck(t.table("healthcheck")),
		Artifacts:   d.artifacts(t),
		Verifier:    d.stepVerifier(t.table("verifier")),
	}
}

var stepName = lazyregexp.New(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

func (t table) stepName(taken map[string]bool) *syntax.Node {
	name := t.required("name")
	switch {
	case name == nil:
	case !stepName.MatchString(name.Value()):
		t.refuse(name.Pos, "name", "%q cannot name a folder under steps/", name).
			Fix(`start with a letter or digit, and use only those, ".", "_" and "-"`)
	case taken[name.Value()]:
		t.refuse(name.Pos, "name", "%q is used by an earlier step", name).Fix("give each step its own name")
	default:
		taken[name.Value()] = true
		return name
	}
	return nil
}

func (t table) minReward() map[string]float64 {
	written := t.Get("min_reward")
	if written == nil {
		return nil
	}
	if !written.Is(syntax.Map) {
		least, _ := t.number("min_reward")
		return map[string]float64{"": least}
	}
	byKey, thresholds := t.table("min_reward"), map[string]float64{}
	for _, pair := range written.Pairs {
		thresholds[pair.Key], _ = byKey.numberOf(pair.Key, pair.Value)
	}
	return thresholds
}

func valuesOf(nodes []*syntax.Node) []string {
	var values []string
	for _, node := range nodes {
		values = append(values, node.Value())
	}
	return values
}
