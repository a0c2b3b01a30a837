package dataset

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// network is a table's network_mode and allowed_hosts.
type network struct {
	// mode is empty if the table gives none.
	mode  string
	hosts []*syntax.Node
	// key and pos are those of the value that restricts the network. key is empty if none does.
	key string
	pos source.Pos
}

func (t table) network() network {
	mode := t.choice("network_mode", "public", "no-network", "allowlist")
	n := network{mode: mode.Value(), hosts: t.texts("allowed_hosts")}
	switch {
	case mode != nil && n.mode != "public":
		n.key, n.pos = "network_mode", mode.Pos
		// modernized leaves the legacy key in Raw, so that a finding names what the author wrote.
		if mode.Raw == "allow_internet" {
			n.key = mode.Raw
		}
	case len(n.hosts) > 0:
		n.key, n.pos = "allowed_hosts", t.Get("allowed_hosts").Pos
	}
	return n
}

func (n network) restricts() bool { return n.key != "" }

// isEnforceable reports whether Gym would take the restriction in the task's own [verifier] table.
func (n network) isEnforceable() bool {
	isFaulty := func(host *syntax.Node) bool { return !isHost(host.Value()) }
	return (len(n.hosts) == 0 || n.mode == "allowlist") && !slices.ContainsFunc(n.hosts, isFaulty)
}

var hostName = lazyregexp.New(`^(\*\.)?([A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?\.)*[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?\.?$`)

func isHost(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil || hostName.MatchString(strings.TrimSpace(text))
}

// misplaced is the message and the fix for a restriction in a table where Gym enforces none.
type misplaced struct{ problem, fix string }

// Only the fix for [environment] mentions dataset.toml, which cannot override [agent].
var (
	onAgent = misplaced{
		"restricts the agent's network, which Gym cannot do",
		`if the task stays fair with the internet, write network_mode = "public" here, and remove any allowed_hosts`,
	}
	onEnvironment = misplaced{
		onAgent.problem,
		`if the task stays fair with the internet, write network_mode = "public" and allowed_hosts = [], ` +
			`here or in the task's [gym.tasks."ID".environment] of dataset.toml`,
	}
	onVerifierEnvironment = misplaced{
		"restricts the verifier's network, which Gym reads only from [verifier]",
		`move it to the task's own [verifier] table, as network_mode ("no-network" or "allowlist") and allowed_hosts`,
	}
	onStep = misplaced{
		"restricts one step's verifier, and Gym can restrict only those of all steps together",
		`move it to the task's own [verifier] table, where it needs a separate verifier in every step; or remove it`,
	}
)

// refuseRestriction reads the network settings of a table, and adds a finding if they restrict the network.
func (t table) refuseRestriction(say misplaced) network {
	n := t.network()
	if n.restricts() {
		t.findings.Add(finding.TaskNetwork, n.pos, "%s "+say.problem, t.name(n.key)).Fix(say.fix)
	}
	return n
}

// verifierNetwork reads the one restriction that Gym can enforce: that of the task's own [verifier] table.
func (t table) verifierNetwork() network {
	n := t.network()
	if len(n.hosts) > 0 && n.mode != "allowlist" {
		t.findings.Add(finding.TaskNetwork, t.Get("allowed_hosts").Pos, "verifier.allowed_hosts has no effect in this network_mode").
			Fix(`write network_mode = "allowlist"`)
	}
	for _, host := range n.hosts {
		if !isHost(host.Value()) {
			t.findings.Add(finding.TaskNetwork, host.Pos, "verifier.allowed_hosts holds %q, which is not a host", host).
				Fix("write a host name, *. and a host name, or an IP address, with no scheme, port or range")
		}
	}
	return n
}

// checkRestriction requires that a restricted verifier never share the agent's sandbox.
func (t *Task) checkRestriction() {
	settings := t.Settings
	n := settings.Verifier.network
	if !n.restricts() {
		return
	}
	const problem = "[verifier] restricts the network, but %s runs in the agent's sandbox"
	shared := slices.IndexFunc(settings.Steps, func(step Step) bool { return !step.Verifier.Separate })
	switch {
	case shared >= 0:
		label := "the verifier of step " + syntax.Quote(settings.Steps[shared].Name.Value())
		t.Findings.Add(finding.TaskNetwork, n.pos, problem, label).
			Fix(`write environment_mode = "separate" for every step's verifier, or remove the restriction`)
	case len(settings.Steps) == 0 && !settings.Verifier.Separate:
		t.Findings.Add(finding.TaskNetwork, n.pos, problem, "the verifier").
			Fix(`write environment_mode = "separate" there, with artifacts for the files that it grades; or remove the restriction`)
	default:
		t.Verifiers.Network = &episode.NetworkPolicy{AllowedHosts: valuesOf(n.hosts), Pos: n.pos}
	}
}
