package dataset

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/mcp"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Settings is what later checks need from task.toml.
type Settings struct {
	// Name is [task].name, under which Harbor publishes the task. Gym does not use it.
	Name        string
	Environment Environment
	Steps       []Step
	// Users are the users that the agent and the verifiers run as.
	AgentUser *syntax.Node
	Users     []*syntax.Node
	// Services are the Compose services that artifacts and collect hooks name.
	Services []*syntax.Node

	verifier verifier
}

// Environment is an [environment] table.
type Environment struct {
	// Image is docker_image, or nil.
	Image *syntax.Node
	// ImageRefused is set if docker_image is there, but is not text.
	ImageRefused         bool
	CPUs, MemoryMB, GPUs int64
	BuildTimeout         float64
	Env                  []syntax.Pair
	MCPServers           []mcp.Server
}

// Step is an entry of [[steps]].
type Step struct {
	Name     *syntax.Node
	verifier verifier
}

type verifier struct {
	pos         source.Pos
	mode        string
	environment *Environment
	rewardKey   *syntax.Node
	// restriction is the value that restricts the network, or nil.
	restriction *syntax.Node
}

// decoder fills Settings from a task.toml.
type decoder struct {
	Settings
	// overrides is dataset.toml, where an unknown key is an error and reward_key is known.
	overrides *source.File
}

func decodeSettings(root *syntax.Node, overrides *source.File, findings *finding.List) *Settings {
	d := decoder{overrides: overrides}
	top := table{root, "", finding.TaskTOML, findings}
	d.known(top, "schema_version", "version", "task", "metadata", "source", "artifacts", "steps",
		"multi_step_reward_strategy", "multi_step_reward_mode", "environment", "agent", "verifier", "solution")
	top.text("schema_version")
	top.text("source")
	d.Name = top.table("task").Get("name").Value()
	top.table("metadata")
	top.choice("multi_step_reward_strategy", "mean", "final")
	d.Environment = d.environment(top.table("environment"))
	d.AgentUser = d.agent(top.table("agent"))
	d.verifier = d.readVerifier(top.table("verifier"), true)
	solution := top.table("solution")
	d.known(solution, "env")
	solution.textMap("env")
	d.artifacts(top)
	d.steps(top)
	return &d.Settings
}

func (d *decoder) known(t table, keys ...string) {
	for _, pair := range t.Others(keys...) {
		fix := "remove it, or move it to [metadata]"
		if near := nearest(pair.Key, keys); near != "" {
			fix = "write " + near + " if that is what you meant, else " + fix
		}
		if pair.Pos.File == d.overrides && !strings.HasPrefix(t.path, "artifacts") {
			t.refuse(pair.Pos, pair.Key, "is not a key that an override may set").Fix("%s", strings.TrimSuffix(fix, ", or move it to [metadata]"))
		} else {
			t.findings.Add(finding.TaskUnknownKey, pair.Pos, "Gym ignores the unknown key %s", t.name(pair.Key)).Fix("%s", fix)
		}
	}
}

// nearest returns the known key that key spells with other case or separators, or cut short.
func nearest(key string, known []string) string {
	squeeze := func(name string) string {
		return strings.ReplaceAll(strings.ReplaceAll(strings.ToLower(name), "_", ""), "-", "")
	}
	for _, candidate := range known {
		if len(key) >= 3 && strings.HasPrefix(squeeze(candidate), squeeze(key)) {
			return candidate
		}
	}
	return ""
}

const defaultTimeout = 600

func (d *decoder) environment(t table) Environment {
	if t.Node == nil {
		return Environment{BuildTimeout: defaultTimeout}
	}
	t = t.modernized()
	d.known(t, "docker_image", "workdir", "skills_dir", "cpus", "memory_mb", "storage_mb", "gpus", "gpu_types",
		"build_timeout_sec", "os", "env", "mcp_servers", "healthcheck", "network_mode", "allowed_hosts", "tpu")
	env := Environment{
		Image: t.text("docker_image"), CPUs: t.integer("cpus"), MemoryMB: t.integer("memory_mb"), GPUs: t.integer("gpus"),
		BuildTimeout: t.positive("build_timeout_sec", defaultTimeout), Env: t.textMap("env"),
	}
	if env.ImageRefused = env.Image == nil && t.Get("docker_image") != nil; env.Image.Value() == "" {
		env.Image = nil
	}
	t.text("workdir")
	t.text("skills_dir")
	t.integer("storage_mb")
	t.texts("gpu_types")
	d.healthcheck(t)
	t.refuseRestriction()
	if system := t.text("os"); strings.EqualFold(system.Value(), "windows") {
		t.findings.Add(finding.TaskPlatform, system.Pos, "%s asks for Windows, and Gym runs only Linux sandboxes", t.name("os")).Fix("port the task to Linux, or leave it out")
	} else if !strings.EqualFold(system.Value(), "linux") && system != nil {
		t.choice("os", "linux", "windows")
	}
	if tpu := t.Pair("tpu"); tpu.Value != nil {
		t.findings.Add(finding.TaskPlatform, tpu.Pos, "%s asks for a TPU, which Gym cannot provide", t.name("tpu")).Fix("remove tpu, or ask for gpus instead")
	}
	for _, entry := range t.tables("mcp_servers") {
		d.known(entry, mcp.Keys()...)
		env.MCPServers = append(env.MCPServers, mcp.Read(entry.Node, func(pos source.Pos, problem, fix string) {
			t.findings.Add(t.rule, pos, "%s: %s", t.name("mcp_servers"), problem).Fix("%s", fix)
		}))
	}
	return env
}

func (d *decoder) healthcheck(parent table) {
	t := parent.table("healthcheck")
	if t.Node == nil {
		return
	}
	durations := []string{"interval_sec", "timeout_sec", "start_period_sec", "start_interval_sec"}
	d.known(t, append(durations, "command", "retries")...)
	t.required("command")
	t.integer("retries")
	for _, key := range durations {
		t.number(key)
	}
}

func (d *decoder) agent(t table) (user *syntax.Node) {
	d.known(t, "timeout_sec", "user", "network_mode", "allowed_hosts")
	t.positive("timeout_sec", 28800)
	t.refuseRestriction()
	return d.runsAs(t)
}

func (d *decoder) runsAs(t table) *syntax.Node {
	user := t.user()
	if user != nil {
		d.Users = append(d.Users, user)
	}
	return user
}

func (d *decoder) readVerifier(t table, topLevel bool) verifier {
	if t.Node == nil {
		return verifier{}
	}
	keys := []string{"timeout_sec", "user", "env", "environment_mode", "environment", "collect", "network_mode", "allowed_hosts"}
	v := verifier{pos: t.Pos, mode: t.choice("environment_mode", "shared", "separate").Value()}
	if topLevel {
		keys = append(keys, "inputs", "reward_key")
		v.restriction, v.rewardKey = t.verifierRestriction(), d.rewardKey(t)
		t.inputs()
	} else {
		t.refuseRestriction()
	}
	d.known(t, keys...)
	t.positive("timeout_sec", defaultTimeout)
	t.textMap("env")
	d.runsAs(t)
	if own := t.table("environment"); own.Node != nil && v.mode == "shared" {
		t.refuse(t.Get("environment_mode").Pos, "environment_mode", `is "shared", but the verifier has an environment table of its own`).
			Fix(`write "separate", or remove the table`)
	} else if own.Node != nil {
		environment := d.environment(own)
		v.environment, v.mode, v.pos = &environment, "separate", own.Pos
	}
	for _, hook := range t.tables("collect") {
		d.known(hook, "command", "service", "timeout_sec", "user")
		hook.required("command")
		hook.positive("timeout_sec", 60)
		hook.user()
		d.service(hook)
	}
	return v
}

func (d *decoder) rewardKey(t table) *syntax.Node {
	pair := t.Pair("reward_key")
	if pair.Value != nil && pair.Pos.File != d.overrides {
		t.findings.Add(finding.TaskUnknownKey, pair.Pos, "Gym ignores verifier.reward_key in task.toml").Fix("move it to dataset.toml, under [gym.defaults] or the task's override")
		return nil
	}
	return t.nonEmpty("reward_key")
}

func (t table) nonEmpty(key string) *syntax.Node {
	value := t.text(key)
	if value != nil && strings.TrimSpace(value.Value()) == "" {
		t.refuse(value.Pos, key, "is empty").Fix("give it a value, or remove it")
		return nil
	}
	return value
}

func (t table) inputs() {
	seen := map[string]bool{}
	for _, input := range t.texts("inputs") {
		switch name := input.Value(); {
		case name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/\\*?[\x00"):
			t.refuse(input.Pos, "inputs", "holds %q, which is not a plain file name", name).Fix("name each file in /logs/verifier, with no folder or wildcard")
		case slices.Contains([]string{"reward.json", "reward.txt", "test-stdout.txt", ".ng-exit"}, name):
			t.refuse(input.Pos, "inputs", "holds %q, which only the verifier may write", name).Fix("have the sidecar write under another name")
		case seen[name]:
			t.refuse(input.Pos, "inputs", "holds %q twice", name).Fix("list it once")
		}
		seen[input.Value()] = true
	}
}

func (d *decoder) service(t table) {
	if service := t.text("service"); service.Value() != "" {
		d.Services = append(d.Services, service)
	}
}

func (d *decoder) artifacts(parent table) {
	for i, item := range parent.list("artifacts") {
		key, from := fmt.Sprintf("artifacts[%d]", i), item
		if !item.Is(syntax.String) {
			t := parent.child(key, item)
			d.known(t, "source", "destination", "service", "exclude")
			d.service(t)
			t.texts("exclude")
			from = t.required("source")
			if to := t.text("destination"); to != nil && (climbs(to.Value()) || path.IsAbs(to.Value())) {
				t.refuse(to.Pos, "destination", `%q is absolute, or holds ".." or a backslash`, to).Fix("write a plain relative path")
			}
		}
		switch clean := path.Clean(from.Value()) + "/"; {
		case from == nil:
		case climbs(from.Value()):
			parent.refuse(from.Pos, key, `collects %q, which holds ".." or a backslash`, from).Fix("write the plain absolute path")
		case clean == "//" || strings.HasPrefix(clean, "/tests/") || strings.HasPrefix(clean, "/logs/verifier/"):
			parent.refuse(from.Pos, key, "collects %q, which would overwrite the verifier's own files", from).Fix("collect from outside /tests and /logs/verifier, such as /logs/artifacts")
		}
	}
}

func climbs(name string) bool {
	return strings.Contains(name, `\`) || slices.Contains(strings.Split(name, "/"), "..")
}

var stepName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

func (d *decoder) steps(top table) {
	seen := map[string]bool{}
	for _, t := range top.tables("steps") {
		d.known(t, "name", "agent", "verifier", "min_reward", "healthcheck", "artifacts")
		name := t.required("name")
		switch {
		case name == nil:
		case !stepName.MatchString(name.Value()):
			t.refuse(name.Pos, "name", "%q cannot name a folder under steps/", name).Fix(`start with a letter or digit, and use only those, ".", "_" and "-"`)
			name = nil
		case seen[name.Value()]:
			t.refuse(name.Pos, "name", "%q is used by an earlier step", name).Fix("give each step its own name")
			name = nil
		}
		seen[name.Value()] = true
		if thresholds := t.Get("min_reward"); thresholds.Is(syntax.Map) {
			for _, pair := range thresholds.Pairs {
				t.table("min_reward").number(pair.Key)
			}
		} else {
			t.number("min_reward")
		}
		d.agent(t.table("agent"))
		d.healthcheck(t)
		d.artifacts(t)
		own := d.readVerifier(t.table("verifier"), false)
		own.mode, own.pos = cmp.Or(own.mode, d.verifier.mode), cmp.Or(own.pos, d.verifier.pos)
		d.Steps = append(d.Steps, Step{name, own})
	}
}
