package group

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// maxHosts bounds the names that the services of one group list for each other, which grow with the square of their number.
const maxHosts = 1 << 20

// Sandboxes returns the plan's services as an episode has them. Their Image is
// left for the caller, and so is what task.toml and the Dockerfile add to main.
func (p *Plan) Sandboxes() []*episode.Sandbox {
	sandboxes := make([]*episode.Sandbox, len(p.group.Services))
	hosts := p.hosts()
	for i, s := range p.group.Services {
		sandboxes[i] = p.services[s].sandbox()
		sandboxes[i].Hosts = hosts[i]
	}
	return sandboxes
}

func (s *folded) sandbox() *episode.Sandbox {
	field := s.fields.Get
	sandbox := &episode.Sandbox{
		Name:        s.Name,
		Pos:         s.Pos,
		Size:        s.size(),
		Block:       s.block.Name,
		Env:         variablesOf(field("environment")),
		User:        episode.TextOf(field("user")),
		Workdir:     episode.TextOf(field("working_dir")),
		Process:     commandOf(s.imagePos(), field("entrypoint"), field("command")),
		Hooks:       hooksOf(field("post_start")),
		HealthCheck: healthCheckOf(field("healthcheck")),
		Uploads:     s.uploads,
		LogLinks:    s.logs,
		NonRoot:     s.nonRoot,
		ShmBytes:    s.shmSize,
		PullPolicy:  field("pull_policy").Value(),
	}
	// Without its own entrypoint, a service runs its image's.
	if field("entrypoint").IsNull() || s.broken {
		sandbox.Process.Unknown = true
	}
	ports, complete := s.listening()
	sandbox.Ports = slices.Sorted(maps.Keys(ports))
	sandbox.PortsUnknown = !complete
	if s.peer != nil {
		sandbox.RelayTo = episode.Text{Text: masked.Plain(s.peer.Name), Pos: field("network_mode").Pos}
	}
	for _, edge := range s.dependencies {
		sandbox.DependsOn = append(sandbox.DependsOn, episode.Dependency{Service: edge.target.Name, Condition: edge.condition, Pos: edge.pos})
	}
	for _, m := range s.mounts {
		sandbox.Mounts = append(sandbox.Mounts, episode.Mount{
			Volume: m.at(m.source), External: m.external, Target: m.at(m.target), ReadOnly: m.readOnly, NoCopy: m.noCopy,
		})
	}
	for _, pair := range field("extra_hosts").Entries() {
		name := episode.Text{Text: pair.KeyText(), Pos: pair.Pos}
		sandbox.ExtraHosts = append(sandbox.ExtraHosts, episode.ExtraHost{Name: name, Address: episode.TextOf(pair.Value)})
	}
	for _, url := range s.resolved {
		sandbox.ResolvedURLs = append(sandbox.ResolvedURLs, episode.ResolvedURL{Variable: url.variable.Value, Service: url.peer.Name})
	}
	for _, capability := range field("cap_add").Elements() {
		sandbox.Capabilities = append(sandbox.Capabilities, episode.TextOf(capability))
	}
	for _, pair := range field("labels").Entries() {
		if sandbox.Labels == nil {
			sandbox.Labels = map[string]string{}
		}
		sandbox.Labels[pair.Key] = pair.Value.Value()
	}
	return sandbox
}

// size takes CPU and memory each from the limits, else the reservations, else the short keys.
func (s *folded) size() episode.Size {
	resources := s.fields.Get("deploy").Get("resources")
	amount := func(key, shortKey string) episode.Amount {
		written := cmp.Or(resources.Get("limits", key), resources.Get("reservations", key), s.fields.Get(shortKey))
		value, ok := number(written)
		if !ok {
			return episode.Amount{}
		}
		return episode.Amount{Value: value, Pos: written.Pos}
	}
	size := episode.Size{CPUs: amount("cpus", "cpus"), MemoryMB: amount("memory", "mem_limit")}
	size.MemoryMB.Value = math.Ceil(size.MemoryMB.Value / (1 << 20))
	if s.gpus > 0 {
		size.GPUs = episode.Amount{Value: float64(s.gpus), Pos: s.fields.Pair("deploy").Pos}
	}
	return size
}

func variablesOf(environment *syntax.Node) []episode.Variable {
	var variables []episode.Variable
	for _, pair := range environment.Entries() {
		if !pair.Value.IsNull() {
			variables = append(variables, episode.Variable{Name: pair.Key, Value: episode.TextOf(pair.Value)})
		}
	}
	return variables
}

func hooksOf(written *syntax.Node) []episode.Hook {
	var hooks []episode.Hook
	for _, hook := range written.Elements() {
		command := commandOf(hook.Pos, hook.Get("command"))
		if script := hook.Get("command"); script.Is(syntax.String) {
			command = episode.DefaultShellCommand(episode.TextOf(script))
		}
		hooks = append(hooks, episode.Hook{
			Command: command,
			User:    episode.TextOf(hook.Get("user")),
			Workdir: episode.TextOf(hook.Get("working_dir")),
			Env:     variablesOf(hook.Get("environment")),
		})
	}
	return hooks
}

// hosts returns the names that each service can look up: its own and its peers', then the aliases on its networks.
func (p *Plan) hosts() [][]episode.Host {
	services := p.group.Services
	hosts := make([][]episode.Host, len(services))
	// Most groups name no network, and all their services share one list.
	if !slices.ContainsFunc(services, func(s *Service) bool { return len(s.networks) > 0 }) {
		everyone := make([]episode.Host, len(services))
		for i, s := range services {
			everyone[i] = episode.Host{Name: s.Name, Service: s.Name}
			hosts[i] = everyone
		}
		return hosts
	}
	topology := p.topology()
	aliases := map[string][]episode.Host{}
	for _, s := range services {
		for _, on := range s.networks {
			for _, alias := range on.aliases {
				aliases[on.network] = append(aliases[on.network], episode.Host{Name: alias.Value(), Service: s.Name})
			}
		}
	}
	listed := 0
	for i, s := range services {
		for _, peer := range services {
			if !topology.apart(s, peer) {
				hosts[i] = append(hosts[i], episode.Host{Name: peer.Name, Service: peer.Name})
			}
		}
		for _, on := range topology.ends[s].memberships() {
			if listed < maxHosts {
				hosts[i] = append(hosts[i], aliases[on.network]...)
				listed += len(aliases[on.network])
			}
		}
	}
	return hosts
}
