package group

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/registry"
)

// Plan is a group with its images' configs folded in: what the server would run.
type Plan struct {
	Findings finding.List

	group         *Group
	services      map[*Service]*folded
	knownTopology *topology
}

// folded is a service with the defaults of its image's config applied.
type folded struct {
	*Service
	// image is nil if its config is not known. Rules that need it are then dropped.
	image *registry.Image
	// fields is a copy of Service.fields, to which the image's defaults are added.
	fields  syntax.Keyed
	nonRoot bool
	// resolved lists the environment keys whose URL gets a peer's address.
	resolved []resolvedURL
	// listens maps each port that the service declares to where it is written. listensOnly is set if that list is complete.
	listens     map[int]*syntax.Node
	listensOnly bool
	// neverHealthy is set if it is sure to have no health check.
	neverHealthy bool
}

// Inherited is what main takes from the task's Dockerfile, where the document does not say otherwise. A nil field gives nothing.
type Inherited struct {
	Entrypoint *[]string
	Workdir    *string
}

// Fold plans the group. imageOf returns nil for an image whose config is not known.
func (g *Group) Fold(imageOf func(*Service) *registry.Image, inherited Inherited) *Plan {
	p := &Plan{group: g, services: make(map[*Service]*folded, len(g.Services))}
	for _, s := range g.Services {
		each := &folded{Service: s, image: imageOf(s)}
		each.fields.Pairs = append(make([]syntax.Pair, 0, len(s.fields.Pairs)+6), s.fields.Pairs...)
		p.services[s] = each
		if s.IsMain() {
			each.applyMainDefaults(inherited)
		}
		if s.broken {
			each.image = nil
		}
		if each.image != nil {
			p.fold(each)
		}
		health := each.fields.Get("healthcheck")
		each.neverHealthy = (health != nil || each.image != nil) && hasNoCheck(health)
	}
	for _, s := range g.Services {
		each := p.services[s]
		p.checkProcess(each)
		p.checkHealthyDependencies(each)
		p.checkRelay(each)
		p.adaptNonRoot(each)
	}
	return p
}

func (p *Plan) refuse(s *folded, rule *finding.Rule, pos source.Pos, format string, args ...any) *finding.Finding {
	return refuse(&p.Findings, s.Service, rule, pos, format, args...)
}

func (s *folded) put(key string, value *syntax.Node) { s.fields.Set(syntax.Entry(key, value)) }

// putDefault sets a field that the document does not write.
func (s *folded) putDefault(key string, value *syntax.Node) {
	if s.fields.Get(key) == nil {
		s.put(key, value)
	}
}

func textList(words ...string) *syntax.Node {
	list := syntax.NewList(make([]*syntax.Node, len(words))...)
	for i, word := range words {
		list.Items[i] = syntax.NewText(word)
	}
	return list
}

// applyMainDefaults gives main Harbor's default command, and the entrypoint and workdir that it inherits from the Dockerfile.
func (s *folded) applyMainDefaults(inherited Inherited) {
	s.putDefault("command", textList("sh", "-c", "sleep infinity"))
	if inherited.Entrypoint != nil {
		s.put("entrypoint", textList(*inherited.Entrypoint...))
	}
	if inherited.Workdir != nil && *inherited.Workdir != "" {
		s.put("working_dir", syntax.NewText(*inherited.Workdir))
	}
}

// imagePos is where a finding about the service's image points.
func (s *folded) imagePos() source.Pos {
	if s.Image != nil {
		return s.Image.Pos
	}
	return s.Pos
}

func (p *Plan) fold(s *folded) {
	config := s.image.Config
	s.put("image", syntax.NewText(s.image.Pinned))
	if s.fields.Get("entrypoint").IsNull() {
		s.put("entrypoint", textList(config.Entrypoint...))
	} else {
		config.Cmd = nil
	}
	if s.fields.Get("command").IsNull() {
		s.put("command", textList(config.Cmd...))
	}
	if config.WorkingDir != "" {
		s.putDefault("working_dir", syntax.NewText(config.WorkingDir))
	}
	if !s.IsMain() && config.User != "" {
		s.nonRoot = config.User != "root" && config.User != "0"
		s.putDefault("user", syntax.NewText(config.User))
	}
	p.foldPorts(s)
	if len(config.Healthcheck) > 0 && s.fields.Get("healthcheck") == nil {
		health := imageHealth(config.Healthcheck, s.imagePos())
		s.put("healthcheck", health)
		checkHealth(&p.Findings, s.Service, health)
		if _, hasTest := config.Healthcheck["Test"]; !hasTest {
			p.refuse(s, finding.HealthTest, s.imagePos(),
				"inherits a health check with no test from its image, which Gym cannot read").
				Fix("give the service a healthcheck of its own, or healthcheck: {disable: true}")
		}
	}
}

func (p *Plan) foldPorts(s *folded) {
	written := s.fields.Get("expose")
	if written != nil && !written.Is(syntax.List) {
		return
	}
	entries := slices.Clone(written.Elements())
	for _, port := range slices.Sorted(maps.Keys(s.image.Config.ExposedPorts)) {
		entry := syntax.NewText(port)
		if _, ok := exposedPort(entry); !ok {
			name, _, _ := strings.Cut(s.image.Pinned, "@")
			p.refuse(s, finding.PortExpose, s.imagePos(),
				"inherits the port %q from its image %s, and only TCP is carried", port, name).
				Fix("use an image that does not expose it; a derived image cannot take a port away, so copy its files into a fresh one")
		}
		entries = append(entries, entry)
	}
	seen := map[string]bool{}
	s.put("expose", syntax.NewList(slices.DeleteFunc(entries, func(entry *syntax.Node) bool {
		key := entry.Type() + entry.Value()
		repeated := seen[key]
		seen[key] = true
		return repeated
	})...))
}

// imageHealth turns an image's Healthcheck into Compose's form, placed at pos.
func imageHealth(recorded map[string]json.RawMessage, pos source.Pos) *syntax.Node {
	health := syntax.NewMap()
	var test []string
	if json.Unmarshal(recorded["Test"], &test) == nil {
		health.Pairs = append(health.Pairs, syntax.Entry("test", textList(test...)))
	}
	for _, names := range [][2]string{{"Interval", "interval"}, {"Timeout", "timeout"}, {"StartPeriod", "start_period"}, {"Retries", "retries"}} {
		var count int64
		if json.Unmarshal(recorded[names[0]], &count) != nil || count == 0 {
			continue
		}
		value := syntax.NewInt(count)
		if names[1] != "retries" {
			value = syntax.NewText(syntax.FormatFloat(float64(count)/1e9) + "s")
		}
		health.Pairs = append(health.Pairs, syntax.Entry(names[1], value))
	}
	health.Walk(func(n *syntax.Node) { n.Pos = pos })
	return health
}

func (p *Plan) checkProcess(s *folded) {
	entrypoint, command := s.fields.Get("entrypoint"), s.fields.Get("command")
	if !isEmptyCommand(entrypoint) || !isEmptyCommand(command) && (!command.IsNull() || s.image != nil) {
		return
	}
	pos := s.Pos
	for _, written := range []*syntax.Node{entrypoint, command} {
		if written != nil && written.Pos.File != nil {
			pos = written.Pos
		}
	}
	p.refuse(s, finding.ServiceCommand, pos, "has nothing to run: its entrypoint and command are both empty").
		Fix("add a command; writing entrypoint drops the image's own")
}

func (p *Plan) checkHealthyDependencies(s *folded) {
	for _, edge := range s.dependencies {
		if target := p.services[edge.target]; edge.condition == episode.Healthy && target.neverHealthy {
			p.refuse(s, finding.DependsNoHealthcheck, edge.conditionPos,
				"waits for %q to be healthy, which has no health check", target.Name).
				Fix("give %s a healthcheck with a test, or wait for service_started", target.Name)
		}
	}
}

// listening returns the ports that a service declares, and whether those are sure to be all.
func (s *folded) listening() (ports map[int]*syntax.Node, complete bool) {
	if s.listens != nil { // cached, since every service that shares this one's network asks
		return s.listens, s.listensOnly
	}
	expose, published := s.fields.Get("expose"), s.fields.Get("ports")
	ports, complete = map[int]*syntax.Node{}, s.image != nil && expose.Is(syntax.List) && !published.HasUnknown() && len(published.Elements()) == len(s.ports)
	for _, entry := range slices.Concat(s.ports, expose.Elements()) {
		port, ok := exposedPort(entry)
		complete = complete && ok
		if ok {
			ports[port] = entry
		}
	}
	s.listens, s.listensOnly = ports, complete
	return ports, complete
}

// checkRelay looks at the ports that network_mode relays to a service's loopback.
func (p *Plan) checkRelay(s *folded) {
	if s.peer == nil {
		return
	}
	pos := s.fields.Get("network_mode").Pos
	relayed, complete := p.services[s.peer].listening()
	if complete && len(relayed) == 0 {
		p.refuse(s, finding.NetworkModeNoPorts, pos, "shares the network of %q, which declares no port to relay", s.peer.Name).
			Fix("add expose to %s, with the ports that it listens on", s.peer.Name)
	}
	own, _ := s.listening()
	for _, port := range slices.Sorted(maps.Keys(own)) {
		if relayed[port] != nil {
			p.refuse(s, finding.PortForwardCollision, pos,
				"exposes the port %s, which the relay to %q binds first", syntax.NewInt(int64(port)).From(own[port]), s.peer.Name).
				Fix("have one of the two listen on another port")
			return
		}
	}
}
