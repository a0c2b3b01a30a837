package dataset

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
)

// verifierKeys lists the keys that a task's and a step's verifier table both have.
func verifierKeys() []string {
	return []string{"timeout_sec", "user", "env", "environment_mode", "environment", "collect", "network_mode", "allowed_hosts"}
}

func (d *decoder) taskVerifier(t table) Verifier {
	d.known(t, append(verifierKeys(), "inputs", "reward_key")...)
	verifier := d.verifier(t, Verifier{}, onVerifierEnvironment)
	verifier.network = t.verifierNetwork()
	verifier.RewardKey = d.rewardKey(t)
	verifier.Inputs = t.inputs()
	return verifier
}

func (d *decoder) stepVerifier(t table) Verifier {
	d.known(t, verifierKeys()...)
	t.refuseRestriction(onStep)
	return d.verifier(t, d.Verifier, onStep)
}

// verifier reads a verifier table. It inherits the mode and the user, and never the timeout.
// restricted is what to say if its environment restricts the network.
func (d *decoder) verifier(t table, inherited Verifier, restricted misplaced) Verifier {
	verifier := Verifier{
		Pos:      inherited.Pos,
		Separate: inherited.Separate,
		User:     d.runsAs(t, inherited.User),
		Env:      t.textMap("env"),
		Timeout:  episode.Seconds(t.positive("timeout_sec", defaultVerifierTimeout)),
	}
	if t.Node != nil {
		verifier.Pos = cmp.Or(t.Pos, inherited.Pos)
	}
	mode := t.choice("environment_mode", "shared", "separate")
	if mode != nil {
		verifier.Separate = mode.Value() == "separate"
	}
	switch own := t.table("environment"); {
	case own.Node == nil:
	case mode.Value() == "shared":
		t.refuse(mode.Pos, "environment_mode", `is "shared", but the verifier has an environment table of its own`).
			Fix(`write "separate", or remove the table`)
	default:
		verifier.Environment = new(d.environment(own, restricted))
		verifier.Separate = true
		verifier.Pos = cmp.Or(own.Pos, inherited.Pos)
	}
	for _, hook := range t.tables("collect") {
		verifier.Collect = append(verifier.Collect, d.collectHook(hook))
	}
	return verifier
}

func (d *decoder) collectHook(t table) episode.CollectHook {
	d.known(t, "command", "service", "timeout_sec", "user")
	hook := episode.CollectHook{
		Service: d.service(t),
		User:    episode.TextOf(t.user()),
		Timeout: episode.Seconds(t.positive("timeout_sec", defaultCollectTimeout)),
	}
	script := episode.TextOf(t.required("command"))
	if hook.Service == episode.Main {
		hook.Command = episode.DefaultShellCommand(script)
	} else {
		hook.Command = episode.ShellCommand(script, "sh", "-c")
	}
	return hook
}

func (d *decoder) rewardKey(t table) *syntax.Node {
	pair := t.Pair("reward_key")
	if pair.Value != nil && pair.Pos.File != d.overrides {
		t.findings.Add(finding.TaskUnknownKey, pair.Pos, "Gym ignores verifier.reward_key in task.toml").
			Fix(`move it to dataset.toml, under [gym.defaults] or under [gym.tasks."ID".verifier]`)
		return nil
	}
	return t.nonEmpty("reward_key")
}

func (t table) inputs() []string {
	inputs := t.texts("inputs")
	seen := map[string]bool{}
	for _, input := range inputs {
		name := input.Value()
		switch {
		case name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/\\*?[\x00"):
			t.refuse(input.Pos, "inputs", "holds %q, which is not a plain file name", name).
				Fix("name each file in /logs/verifier, with no folder or wildcard")
		case slices.Contains([]string{"reward.json", "reward.txt", "test-stdout.txt", ".ng-exit"}, name):
			t.refuse(input.Pos, "inputs", "holds %q, which only the verifier may write", name).
				Fix("have the sidecar write under another name")
		case seen[name]:
			t.refuse(input.Pos, "inputs", "holds %q twice", name).Fix("list it once")
		}
		seen[name] = true
	}
	return valuesOf(inputs)
}

// service returns the Compose service that a table names, which is main by default.
func (d *decoder) service(t table) string {
	service := t.text("service")
	if service != nil {
		d.Services = append(d.Services, service)
	}
	return cmp.Or(service.Value(), episode.Main)
}

func (d *decoder) artifacts(parent table) []episode.Artifact {
	var artifacts []episode.Artifact
	for i, item := range parent.list("artifacts") {
		key := fmt.Sprintf("artifacts[%d]", i)
		artifact := episode.Artifact{Service: episode.Main, Source: episode.TextOf(item)}
		if !item.Is(syntax.String) {
			artifact = d.artifactTable(parent.child(key, item))
		}
		from := artifact.Source
		clean := path.Clean(from.Value) + "/"
		switch {
		case climbs(from.Value):
			parent.refuse(from.Pos, key, `collects %q, which holds ".." or a backslash`, from).Fix("write the plain absolute path")
		case clean == "//" || strings.HasPrefix(clean, "/tests/") || strings.HasPrefix(clean, "/logs/verifier/"):
			parent.refuse(from.Pos, key, "collects %q, which would overwrite the verifier's own files", from).
				Fix("collect from outside /tests and /logs/verifier, such as /logs/artifacts")
		}
		artifacts = append(artifacts, artifact)
	}
	return artifacts
}

func (d *decoder) artifactTable(t table) episode.Artifact {
	d.known(t, "source", "destination", "service", "exclude")
	to := t.text("destination")
	if climbs(to.Value()) || path.IsAbs(to.Value()) {
		t.refuse(to.Pos, "destination", `%q is absolute, or holds ".." or a backslash`, to).Fix("write a plain relative path")
	}
	return episode.Artifact{
		Service:     d.service(t),
		Source:      episode.TextOf(t.required("source")),
		Destination: to.Value(),
		Exclude:     valuesOf(t.texts("exclude")),
	}
}

func climbs(name string) bool {
	return strings.Contains(name, `\`) || slices.Contains(strings.Split(name, "/"), "..")
}
