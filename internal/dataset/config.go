package dataset

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// ConfigFile is the name of the file at a dataset's root that holds its Config.
const ConfigFile = "dataset.toml"

// Config is what dataset.toml says.
type Config struct {
	// Document is the whole of dataset.toml, or nil.
	Document *syntax.Node
	// AllowedAgents is empty if any agent may run the dataset.
	AllowedAgents []string

	// findings concern every task.
	findings    finding.List
	overrides   map[string]*syntax.Node
	multipliers multipliers
	rewardKey   *syntax.Node
}

// ReadConfig reads the files at the dataset's root. An error ends the run; a
// broken dataset.toml is instead a finding on every task.
func (d *Dataset) ReadConfig(ctx context.Context) error {
	d.Folder.StopWith(ctx)
	d.multipliers = multipliers{resources: 1, timeouts: 1, verifierTimeouts: 1}
	d.HasVerifier = d.Folder.Kind("verifier.py") != taskfs.Missing
	if d.Folder.Kind("task_data.py") != taskfs.Missing {
		d.findings.Add(finding.DatasetPython, source.In("task_data.py"),
			"Gym checks each task_data.json with this Python, which we cannot run").
			Fix("run NeMo Gym's own prepare once to make that check")
	}
	d.Document = ReadTOML(d.Folder, ConfigFile, ConfigFile, finding.DatasetConfig, &d.findings)
	gym := table{d.Document, "", finding.DatasetConfig, &d.findings}.table("gym")
	if gym.Node == nil {
		return nil
	}
	gym.only("type", "license", "domain", "allowed_agents", "verified", "source", "defaults", "tasks")
	d.readDefaults(gym.table("defaults"))
	d.readAgents(gym)
	if err := readCatalogueKeys(gym); err != nil {
		return err
	}
	return d.readOverrides(gym.table("tasks"))
}

// IsBroken reports whether dataset.toml has an error, which every task then has.
func (c *Config) IsBroken() bool { return c.findings.Has(finding.Error) }

// ReadTOML parses a file of a folder. It returns nil for one that is absent, or broken and reported under rule.
func ReadTOML(from *taskfs.Folder, rel, name string, rule *finding.Rule, findings *finding.List) *syntax.Node {
	file, err := from.Text(rel, name)
	if err != nil {
		if !taskfs.IsMissing(err) {
			findings.AddReadError(rule, name, err)
		}
		return nil
	}
	root, parseErr := syntax.ParseTOML(file)
	if parseErr != nil {
		findings.AddParseError(rule, parseErr)
		return nil
	}
	file.AllowQuotes()
	root.KeepPrivate("env")
	return root
}

// only refuses every key of the table but these.
func (t table) only(keys ...string) {
	for _, pair := range t.Others(keys...) {
		t.refuse(pair.Pos, pair.Key, "is not a key that Gym knows").Fix("use only %s", strings.Join(keys, ", "))
	}
}

func (d *Dataset) readDefaults(t table) {
	t.only("timeout_multiplier", "verifier_timeout_multiplier", "resource_multiplier", "num_repeats", "reward_key")
	d.multipliers = multipliers{
		resources:        t.positive("resource_multiplier", 1),
		timeouts:         t.positive("timeout_multiplier", 1),
		verifierTimeouts: t.positive("verifier_timeout_multiplier", 1),
	}
	d.rewardKey = t.nonEmpty("reward_key")
	if repeats := t.Get("num_repeats"); repeats != nil {
		if count, ok := repeats.Int(); !ok || count < 1 {
			t.refuse(repeats.Pos, "num_repeats", "must be an integer of 1 or more").Fix("write it unquoted, such as 3")
		}
	}
}

func (d *Dataset) readAgents(gym table) {
	agents := gym.Get("allowed_agents")
	if agents.Is(syntax.List) && len(agents.Items) == 0 {
		gym.refuse(agents.Pos, "allowed_agents", "names no agent").Fix("remove the key to admit any agent")
	}
	for _, agent := range gym.texts("allowed_agents") {
		if name := agent.Value(); name == "" || name != strings.TrimSpace(name) || slices.Contains(d.AllowedAgents, name) {
			gym.refuse(agent.Pos, "allowed_agents", "holds %q, which is blank, padded or repeated", name).
				Fix("list each agent's name once")
		}
		d.AllowedAgents = append(d.AllowedAgents, agent.Value())
	}
}

var hubReference = lazyregexp.New(`^harbor:[^\s@]+(@\S+)?$`)

func readCatalogueKeys(gym table) error {
	gym.typed("verified", gym.Get("verified"), "a boolean", "true or false, unquoted", syntax.Bool)
	if hub := gym.text("source"); hub != nil && !hubReference.MatchString(hub.Value()) {
		gym.refuse(hub.Pos, "source", "%q is not a hub reference", hub).Fix("write harbor:ORG/NAME@TAG, or remove the key")
	}
	for key, known := range map[string][]string{
		"license": {
			"Apache 2.0", "MIT", "Creative Commons Attribution 4.0 International", "Creative Commons Attribution-ShareAlike 4.0 International",
			"NVIDIA Internal Use Only, Do Not Distribute", "TBD",
		},
		"domain": {"math", "coding", "agent", "knowledge", "instruction_following", "long_context", "safety", "games", "translation", "e2e", "other"},
	} {
		if value := gym.text(key); value != nil && !slices.Contains(known, value.Value()) {
			gym.refuse(value.Pos, key, "%q is not a value that we know Gym to accept", value).WithSeverity(finding.Warning).
				Fix("check it against your Gym's list, which includes %q", known[:2])
		}
	}
	switch split := gym.choice("type", "train", "validation", "benchmark", "example"); split.Value() {
	case "example":
		return finding.New(finding.DatasetConfig, split.Pos, `Gym does not prepare a dataset of type "example"`).
			Fix(`write "benchmark", "validation" or "train"`).Fatal()
	case "train", "validation":
		if gym.Get("license") == nil {
			gym.refuse(split.Pos, "type", "%q needs a license", split).Fix(`add license, or write type = "benchmark"`)
		}
	}
	return nil
}

func (d *Dataset) readOverrides(tasks table) error {
	d.overrides = map[string]*syntax.Node{}
	for _, pair := range tasks.Entries() {
		if !d.Single && !d.Has(pair.Key) {
			return finding.New(finding.DatasetConfig, pair.Pos,
				"[gym.tasks] overrides %q, which is not a task of the dataset", pair.Key).
				Fix("use the name of the task's folder, or remove the override").Fatal()
		}
		override := tasks.child(fmt.Sprintf("%q", pair.Key), pair.Value)
		override.only("environment", "verifier", "artifacts")
		// Keep only the well-typed parts, whose faults would otherwise be reported again for the task.
		wellTyped := &syntax.Node{Kind: syntax.Map, Pos: pair.Pos}
		for _, key := range []string{"environment", "verifier"} {
			if override.table(key).Node != nil {
				wellTyped = wellTyped.With(override.Pair(key))
			}
		}
		if len(override.list("artifacts")) > 0 {
			wellTyped = wellTyped.With(override.Pair("artifacts"))
		}
		d.overrides[pair.Key] = wellTyped
	}
	return nil
}

// overridden returns a task.toml with the dataset's override laid over it.
func overridden(root, override *syntax.Node, findings *finding.List) *syntax.Node {
	top := table{root, "", finding.TaskTOML, findings}
	result := top.merged(override.Without("artifacts"))
	if added := override.Pair("artifacts"); added.Value.Is(syntax.List) {
		added.Value = syntax.NewList(slices.Concat(root.Get("artifacts").Elements(), added.Value.Items)...)
		result = result.With(added)
	}
	return result
}

// merged merges environment, verifier and env tables by key, and lets other keys replace.
func (t table) merged(override *syntax.Node) *syntax.Node {
	if strings.HasSuffix(t.path, "environment") {
		override = table{override, t.path, t.rule, t.findings}.modernized().Node
		t = t.modernized()
	}
	entries := syntax.Keyed{Pairs: slices.Clone(t.Pairs)}
	for _, pair := range override.Pairs {
		under := entries.Get(pair.Key)
		if slices.Contains([]string{"environment", "verifier", "env"}, pair.Key) && under.Is(syntax.Map) && pair.Value.Is(syntax.Map) {
			pair.Value = t.child(pair.Key, under).merged(pair.Value)
		}
		entries.Set(pair)
	}
	return &syntax.Node{Kind: syntax.Map, Pos: t.Pos, Pairs: entries.Pairs}
}
