package group

import (
	"path"
	"strconv"
	"strings"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Setting is a key of a sandbox block, by its path below the provider.
type Setting string

// The settings that a group can need.
const (
	Networking     Setting = "networking.enabled"
	Loopback       Setting = "networking.loopback_forwarding"
	BackgroundExec Setting = "operations.background_exec"
	ShmKey         Setting = "runtime_requirements.shm_size_metadata_key"
	Probe          Setting = "runtime_requirements.capability_probes"
	Storage        Setting = "shared_storage.host_path"
	// VolumeSource stands beside the provider, not below it. It needs Storage too.
	VolumeSource Setting = "volume_sources"
)

// Need is one use of a setting. Both the provider rules and `dataset requirements` follow from these.
type Need struct {
	Setting Setting
	Block   *deployment.Block
	// Key is the capability or volume source that needs the setting, if any.
	Key     masked.Text
	Service string
	Pos     source.Pos
	// Why is the verb of a message, such as "adds the capability" in: service "api" adds the capability "NET_ADMIN".
	Why string
}

// Path returns the setting's full key.
func (n Need) Path() string {
	if n.Setting == VolumeSource {
		return n.Block.Name + "." + string(n.Setting)
	}
	return n.Block.Name + "." + deployment.OpenSandbox + "." + string(n.Setting)
}

// taskBlock returns the block that serves the task's own sandbox.
func (g *Group) taskBlock() *deployment.Block { return g.Deployment.BlockFor(g.Task.DeclaresGPUs()) }

func (g *Group) need(s *Service, need Need) {
	need.Service, need.Block = s.Name, s.block
	g.Needs = append(g.Needs, need)
}

func (g *Group) needProbes(s *Service, capabilities *syntax.Node) {
	if !capabilities.Is(syntax.List, syntax.Null) && s.block.Traits().IsCluster {
		g.refuse(s, finding.ProviderCapabilityProbe, capabilities.Pos,
			"has a cap_add that is %s, so no entry of capability_probes can match", capabilities.Type()).
			Fix("write cap_add: [NAME]")
	}
	for _, capability := range capabilities.Items {
		if !capability.Is(syntax.Unknown) {
			g.need(s, Need{Setting: Probe, Key: capability.Text, Pos: capability.Pos, Why: "adds the capability"})
		}
	}
}

func (g *Group) needGroups() {
	own := g.taskBlock()
	g.Needs = append(g.Needs, Need{Setting: Networking, Block: own, Pos: g.root.Pair("services").Pos})
	for _, s := range g.Services {
		if s.block != own {
			g.Needs = append(g.Needs, Need{Setting: Networking, Block: s.block, Pos: s.Pos})
			return
		}
	}
}

// Unmet reports the needs that the deployment does not meet, or meets with a placeholder.
func Unmet(needs []Need) finding.List {
	var c needChecker
	for _, c.Need = range needs {
		switch {
		case c.Setting == VolumeSource:
			c.checkSource()
		case c.Block.Traits().IsCluster:
			c.checkProvider()
		case c.Block.Traits().Known && c.Setting == Networking:
			c.findings.Add(finding.ProviderNoGroups, c.Pos,
				"the task is a group of services, which the %s provider of the %s block cannot start", c.Block.Provider, c.Block.Name).
				Fix("run it with --sandbox opensandbox")
		}
	}
	return c.findings
}

type needChecker struct {
	Need
	findings finding.List
}

func (c *needChecker) refuse(rule *finding.Rule, format string, args ...any) *finding.Finding {
	subject := "the task is a group of services"
	if c.Key.Value != "" {
		subject = display.Sprintf("service %q %s %q", c.Service, c.Why, c.Key)
	} else if c.Why != "" {
		subject = display.Sprintf("service %q %s", c.Service, c.Why)
	}
	return c.findings.Add(rule, c.Pos, "%s, but %s", display.Whole(subject), display.Whole(display.Sprintf(format, args...))).
		For(c.Service)
}

func (c *needChecker) refuseAsOff(rule *finding.Rule) {
	c.refuse(rule, "%s is not true", c.Path()).Fix("write %s in a --config file", display.Whole(syntax.Nested(c.Path(), "true")))
}

// holds reports whether a setting has a real value, and warns of a placeholder.
func (c *needChecker) holds(value string) bool {
	if deployment.IsPlaceholder(value) {
		c.refuse(finding.ConfigPlaceholder, "%s still holds a placeholder", c.Path()).Fix("put your cluster's value in its place")
	}
	return value != "" && !deployment.IsPlaceholder(value)
}

func (c *needChecker) checkProvider() {
	switch block := c.Block; {
	case c.Setting == Networking && !block.Networking:
		c.refuseAsOff(finding.ProviderNetworking)
	case c.Setting == Loopback && !block.LoopbackForwarding, c.Setting == BackgroundExec && !block.BackgroundExec:
		c.refuseAsOff(finding.ProviderLoopback)
	case c.Setting == ShmKey && !c.holds(block.ShmKey) && block.ShmKey == "":
		c.refuse(finding.ProviderShmKey, "%s is not set", c.Path()).Fix("set it to the label by which your cluster sizes /dev/shm")
	case c.Setting == Probe && !c.holds(block.Probes[c.Key.Value]) && block.Probes[c.Key.Value] == "":
		c.refuse(finding.ProviderCapabilityProbe, "%s has no command for it", c.Path()).
			Fix("add %s there, with a command that succeeds only if the sandbox has it", c.Key)
	case c.Setting == Storage && block.HostPath == "":
		c.refuse(finding.ProviderSharedStorage, "%s is not set", c.Path()).
			Fix("set it to a folder that every node of the cluster mounts")
	case c.Setting == Storage && c.holds(block.HostPath) && !path.IsAbs(block.HostPath):
		c.refuse(finding.ProviderStoragePath, "%s is not an absolute path", c.Path()).
			Fix("write the folder's full path on the nodes")
	}
}

func (c *needChecker) checkSource() {
	mapped := c.Block.VolumeSources[c.Key.Value]
	if mapped == "" {
		// Gym looks the key up by its text, which a report must neither shorten nor show a value in.
		key := display.Whole(strconv.Quote(c.Key.String()))
		if c.Key.HasHidden() {
			key += ", with each variable's value in its place,"
		}
		c.refuse(finding.VolumeUnmapped, "%s does not map it", c.Path()).
			Fix("add %s there, with a path below shared_storage.host_path; or ship the data under environment/", key)
		return
	}
	if !c.Block.Traits().IsCluster {
		return
	}
	if c.holds(mapped) && (path.IsAbs(mapped) || path.Clean(mapped) == "." || hasDotDot(mapped) || strings.ContainsAny(mapped, "\\\x00")) {
		c.refuse(finding.ProviderStoragePath, "its entry in %s is not a path below the storage root", c.Path()).
			Fix(`write a relative path with no ".." or backslash`)
	}
	c.Setting = Storage
	c.checkProvider()
}
