package group

import (
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
)

const sizeFix = "write whole bytes, or text with a unit such as 512m"

func (g *Group) decodeSize(s *Service, field syntax.Pair) *syntax.Node {
	bytes, ok := compose.ParseSize(field.Value)
	switch {
	case !ok:
		g.refuse(s, finding.ServiceSize, field.Value.Pos, "has the %s %q, which is not a size", field.Key, field.Value).Fix(sizeFix)
		return field.Value
	case field.Key == "shm_size" && bytes < 1:
		g.refuse(s, finding.ServiceSize, field.Value.Pos, "has a shm_size of less than one byte").Fix("write a size such as 64m, or remove it")
	case field.Key == "shm_size":
		s.shmSize = bytes
		g.need(s, Need{Setting: ShmKey, Pos: field.Pos, Why: "sets shm_size"})
	}
	return syntax.NewInt(bytes).From(field.Value)
}

func number(n *syntax.Node) (float64, bool) {
	if !n.Is(syntax.Int, syntax.Float, syntax.String) {
		return 0, false
	}
	return syntax.ParseNumber(n.Value())
}

func (g *Group) checkCPUs(s *Service, cpus *syntax.Node) {
	resources := s.fields.Get("deploy").Get("resources")
	inUse := resources.Get("limits", "cpus") == nil && resources.Get("reservations", "cpus") == nil
	if _, ok := number(cpus); inUse && !ok && !cpus.IsNull() {
		g.refuse(s, finding.ServiceSize, cpus.Pos, "has the cpus %q, which is not a number", cpus).Fix("write a number such as 0.5")
	}
}

// checkSizing gives one note for all the sidecars that leave their size to the provider.
func (g *Group) checkSizing() {
	var unsized []*Service
	var names []string
	for _, s := range g.Services {
		sized := !s.fields.Get("cpus").IsNull() || s.fields.Get("mem_limit") != nil ||
			s.fields.Get("deploy").Any(func(n *syntax.Node) bool {
				return n.Is(syntax.Unknown) || n.Get("cpus") != nil || n.Get("memory") != nil
			})
		if !sized && !s.IsMain() && !s.broken {
			unsized, names = append(unsized, s), append(names, s.Name)
		}
	}
	if len(unsized) > 0 {
		g.Findings.Add(finding.DeployUnsized, unsized[0].Pos, "neither CPU nor memory is set for %s, so the provider's default applies", strings.Join(names, ", ")).
			For(unsized[0].Name).Fix("set cpus and mem_limit")
	}
}

// checkDeployKeys checks that a part of deploy is a mapping with only the known keys.
func (g *Group) checkDeployKeys(s *Service, n *syntax.Node, path string, known ...string) {
	if !n.Is(syntax.Map, syntax.Unknown) && (!n.IsNull() || path == "deploy") {
		g.refuse(s, finding.DeployUnknownKey, n.Pos, "has %s as %s, not a mapping", n.Type(), path).Fix("write a mapping with %s, or remove it", strings.Join(known, ", "))
	}
	for _, pair := range n.Others(known...) {
		g.refuse(s, finding.DeployUnknownKey, pair.Pos, "sets %s.%s, which Gym refuses", path, pair.Key).
			Fix("%s", didYouMean(pair.Key, known, "remove it; "+path+" takes only "+strings.Join(known, ", ")))
	}
}

func (g *Group) decodeDeploy(s *Service, deploy *syntax.Node) *syntax.Node {
	g.checkDeployKeys(s, deploy, "deploy", "resources", "replicas", "restart_policy")
	if replicas := deploy.Get("replicas"); replicas != nil && !replicas.Is(syntax.Unknown) {
		if count, _ := replicas.Number(); count != 1 {
			g.refuse(s, finding.DeployReplicas, replicas.Pos, "has replicas: %s, which is not the number 1", string(replicas.JSON(false))).Fix("remove replicas, and write one service for each copy")
		}
	}
	written := deploy.Get("resources")
	g.checkDeployKeys(s, written, "deploy.resources", "limits", "reservations")
	g.checkDeployKeys(s, written.Get("limits"), "deploy.resources.limits", "cpus", "memory")
	g.checkDeployKeys(s, written.Get("reservations"), "deploy.resources.reservations", "cpus", "memory", "devices", "gpus")
	s.gpus = g.countGPUs(s, written.Get("reservations"))

	decoded, resources := syntax.NewMap(), syntax.NewMap()
	for _, key := range []string{"limits", "reservations"} {
		sizes := g.decodeSizes(s, written.Get(key), key)
		if key == "reservations" && s.gpus > 0 {
			gpus := syntax.NewInt(s.gpus)
			for _, device := range written.Get(key, "devices").Elements() {
				if count := device.Get("count"); count != nil && count.Text.HasHidden() {
					gpus.From(count)
				}
			}
			sizes = append(sizes, syntax.Entry("gpus", gpus))
		}
		if len(sizes) > 0 {
			resources.Pairs = append(resources.Pairs, syntax.Entry(key, syntax.NewMap(sizes...)))
		}
	}
	if policy := deploy.Pair("restart_policy"); policy.Value != nil {
		if !policy.Value.Is(syntax.Map, syntax.Unknown) {
			g.refuse(s, finding.DeployUnknownKey, policy.Value.Pos, "has %s as deploy.restart_policy, not a mapping", policy.Value.Type()).
				Fix("remove it: nothing in a group restarts")
		}
		decoded.Pairs = append(decoded.Pairs, policy)
	}
	if len(resources.Pairs) > 0 {
		decoded.Pairs = append(decoded.Pairs, syntax.Entry("resources", resources))
	}
	return decoded
}

func (g *Group) decodeSizes(s *Service, written *syntax.Node, level string) []syntax.Pair {
	var sizes []syntax.Pair
	if cpus := written.Get("cpus"); !cpus.IsNull() {
		count, ok := number(cpus)
		if (!ok || count <= 0) && !cpus.Is(syntax.Unknown) {
			g.refuse(s, finding.DeploySize, cpus.Pos, "has %q as deploy.resources.%s.cpus, which is not a positive number", cpus, level).Fix("write a number such as 0.5")
		}
		sizes = append(sizes, syntax.Entry("cpus", syntax.NewFloat(count).From(cpus)))
	}
	if memory := written.Get("memory"); !memory.IsNull() {
		bytes, ok := compose.ParseSize(memory)
		if !ok && !memory.Is(syntax.Unknown) {
			g.refuse(s, finding.DeploySize, memory.Pos, "has %q as deploy.resources.%s.memory, which is not a size", memory, level).Fix(sizeFix)
		}
		sizes = append(sizes, syntax.Entry("memory", syntax.NewInt(bytes).From(memory)))
	}
	return sizes
}

const devicesFix = "write devices: [{driver: nvidia, capabilities: [gpu], count: N}]"

func (g *Group) countGPUs(s *Service, reservations *syntax.Node) (total int64) {
	gpus, devices := reservations.Pair("gpus"), reservations.Get("devices")
	switch count, ok := gpus.Value.Int(); {
	case gpus.Value.IsNull() || gpus.Value.Is(syntax.Unknown):
	case devices.Truthy() || devices.Is(syntax.Unknown):
		g.refuse(s, finding.DeployGPU, gpus.Pos, "sets both gpus and devices under deploy.resources.reservations").Fix("keep devices")
	case !ok || count < 1:
		g.refuse(s, finding.DeployGPU, gpus.Value.Pos, "has %q as deploy.resources.reservations.gpus, which is not a positive integer", gpus.Value).Fix(devicesFix)
	default:
		return count
	}
	if !devices.IsNull() && !devices.Is(syntax.List, syntax.Unknown) {
		g.refuse(s, finding.DeployGPU, devices.Pos, "has %s as deploy.resources.reservations.devices, not a list", devices.Type()).Fix(devicesFix)
	}
	for _, device := range devices.Elements() {
		if !device.HasUnknown() {
			g.checkDevice(s, device)
			total += g.countDevice(s, device)
		}
	}
	return total
}

func (g *Group) refuseDevice(s *Service, at *syntax.Node, format string, args ...any) {
	g.refuse(s, finding.DeployGPU, at.Pos, "has an entry in deploy.resources.reservations.devices "+format, args...).Fix(devicesFix)
}

func (g *Group) checkDevice(s *Service, device *syntax.Node) {
	for _, pair := range device.Others("capabilities", "driver", "count", "device_ids", "options") {
		g.refuseDevice(s, &syntax.Node{Pos: pair.Pos}, "with the unknown key %q", pair.Key)
	}
	if capabilities := device.Get("capabilities"); !slices.ContainsFunc(capabilities.Elements(), func(n *syntax.Node) bool { return n.Value() == "gpu" }) {
		g.refuseDevice(s, device, "whose capabilities do not list gpu")
	}
	if driver := device.Get("driver"); !driver.IsNull() && driver.Value() != "nvidia" {
		g.refuseDevice(s, driver, "whose driver is %q, not nvidia", driver)
	}
	if options := device.Get("options"); options.Truthy() {
		g.refuseDevice(s, options, "with options")
	}
}

func (g *Group) countDevice(s *Service, device *syntax.Node) int64 {
	written, ids := device.Get("count"), device.Get("device_ids")
	count, ok := digits(written)
	switch {
	case written != nil && ids != nil:
		g.refuseDevice(s, written, "with both count and device_ids")
	case ids != nil && len(ids.Items) == 0:
		g.refuseDevice(s, ids, "whose device_ids is not a list of GPUs")
	case ids != nil:
		return int64(len(ids.Items))
	case written != nil && (!ok || count < 1):
		g.refuseDevice(s, written, "whose count is %q, not a positive integer", written)
	}
	return max(count, 1)
}
