package dataset

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
)

// restriction returns the value that restricts a table's network, if any, and its key.
func (t table) restriction() (*syntax.Node, string) {
	mode, hosts := t.choice("network_mode", "public", "no-network", "allowlist"), t.texts("allowed_hosts")
	switch {
	case mode != nil && mode.Raw == "allow_internet" && mode.Value() != "public":
		return mode, mode.Raw
	case mode != nil && mode.Value() != "public":
		return mode, "network_mode"
	case len(hosts) > 0:
		return t.Get("allowed_hosts"), "allowed_hosts"
	}
	return nil, ""
}

// The fixes for a restriction that Gym cannot enforce. dataset.toml can override [environment], but not [agent].
const (
	liftHere            = `if the task stays fair with the internet, write network_mode = "public" here, and remove any allowed_hosts`
	liftHereOrInDataset = `if the task stays fair with the internet, write network_mode = "public" and allowed_hosts = [], ` +
		`here or in the task's [gym.tasks."ID".environment] of dataset.toml`
	moveUp = `move the restriction to the task's own [verifier] table, as network_mode and allowed_hosts; ` +
		`Gym enforces it there if every verifier is separate`
)

func (t table) refuseRestriction(fix string) {
	if value, key := t.restriction(); value != nil {
		t.findings.Add(finding.TaskNetwork, value.Pos,
			"%s restricts the network, which Gym can do only for a separate verifier", t.name(key)).
			Fix("%s", fix)
	}
}

var hostName = regexp.MustCompile(`^(\*\.)?([A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?\.)*[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?\.?$`)

// networkPolicy reads the one restriction that Gym can enforce: that of the task's own [verifier] table.
func (t table) networkPolicy() *episode.NetworkPolicy {
	value, _ := t.restriction()
	hosts := t.Get("allowed_hosts")
	if len(hosts.Elements()) > 0 && t.Get("network_mode").Value() != "allowlist" {
		t.findings.Add(finding.TaskNetwork, hosts.Pos, "verifier.allowed_hosts has no effect in this network_mode").
			Fix(`write network_mode = "allowlist"`)
	}
	for _, host := range hosts.Elements() {
		if _, err := netip.ParseAddr(host.Value()); host.Is(syntax.String) && err != nil && !hostName.MatchString(strings.TrimSpace(host.Value())) {
			t.findings.Add(finding.TaskNetwork, host.Pos, "verifier.allowed_hosts holds %q, which is not a host", host).
				Fix("write a host name, *. and a host name, or an IP address, with no scheme, port or range")
		}
	}
	if value == nil {
		return nil
	}
	return &episode.NetworkPolicy{AllowedHosts: valuesOf(hosts.Elements()), Pos: value.Pos}
}

// checkRestriction requires that a restricted verifier never share the agent's sandbox.
func (t *Task) checkRestriction() {
	settings := t.Settings
	policy := settings.Verifier.Network
	if policy == nil {
		return
	}
	shared := !settings.Verifier.Separate
	if len(settings.Steps) > 0 {
		shared = slices.ContainsFunc(settings.Steps, func(step Step) bool { return !step.Verifier.Separate })
	}
	if shared {
		t.Findings.Add(finding.TaskNetwork, policy.Pos, "[verifier] restricts the network, but runs in the agent's sandbox").
			Fix(`set environment_mode = "separate" for the verifier and every step, or remove the restriction`)
		return
	}
	t.Verifiers.Network = policy
}
