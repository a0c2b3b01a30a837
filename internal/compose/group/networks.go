package group

import (
	"math/big"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
)

const defaultNetwork = "default"

// membership is a service's place on one network.
type membership struct {
	network string
	aliases []*syntax.Node
}

func (g *Group) declareNetworks() {
	declared := g.root.Get("networks")
	g.networksRefused = !declared.IsNull() && !declared.Is(syntax.Map)
	if g.networksRefused && !declared.Is(syntax.Unknown) {
		g.Findings.Add(finding.NetworkOption, declared.Pos, "the top-level networks is %s, not a mapping", declared.Type()).
			Fix("write networks: {NAME: {}}")
	}
	for _, network := range declared.Entries() {
		if !network.Value.Is(syntax.Map, syntax.Null, syntax.Unknown) {
			g.Findings.Add(finding.NetworkOption, network.Pos,
				"network %q is %s, not a mapping", network.Key, network.Value.Type()).
				Fix("write %s: {}", network.Key)
		}
		kept := syntax.NewMap()
		for _, option := range network.Value.Pairs {
			switch {
			case slices.Contains([]string{"name", "driver", "external", "attachable", "labels"}, option.Key):
				kept.Pairs = append(kept.Pairs, option)
			case slices.Contains([]string{"internal", "enable_ipv6", "ipam"}, option.Key) && !option.Value.Truthy():
			default:
				g.Findings.Add(finding.NetworkOption, option.Pos,
					"network %q sets %s, but a group's networks only scope names", network.Key, option.Key).
					Fix("remove it, if the task stays fair without isolation or fixed addresses")
			}
		}
		g.networks.Set(syntax.Entry(network.Key, kept))
	}
}

func (g *Group) decodeNetworks(s *Service, written *syntax.Node) *syntax.Node {
	if !written.Is(syntax.List, syntax.Map, syntax.Null) {
		s.networksUnknown = true
		g.refuse(s, finding.NetworkOption, written.Pos, "has networks that are %s", written.Type()).
			Fix("write a list of network names")
	}
	joined := slices.Clone(written.Pairs)
	for _, item := range written.Items {
		if item.Is(syntax.String) {
			joined = append(joined, syntax.KeyedBy(item.Text, item.Pos, nil))
			continue
		}
		s.networksUnknown = true
		if !item.Is(syntax.Unknown) {
			g.refuse(s, finding.NetworkOption, item.Pos, "has %s in its networks list", item.Type()).
				Fix("list names alone, or write a mapping of NAME: {aliases: [...]}")
		}
	}
	if len(joined) == 0 {
		joined = []syntax.Pair{{Key: defaultNetwork}}
	}
	var decoded syntax.Keyed
	for _, pair := range joined {
		if pair.Key != defaultNetwork && (g.networks.Get(pair.Key) == nil || pair.KeyNotText) && !g.networksRefused {
			s.networksUnknown = true
			g.refuse(s, finding.NetworkUndeclared, pair.Pos, "joins the network %q, which is not declared", pair.Name()).
				Fix("add %s: {} under the top-level networks", pair.Name())
		}
		aliases := g.decodeAliases(s, pair)
		pair.Value = syntax.NewMap()
		if len(aliases) > 0 {
			pair.Value = syntax.NewMap(syntax.Entry("aliases", syntax.NewList(aliases...)))
		}
		if !decoded.Set(pair) {
			s.networks = append(s.networks, membership{pair.Key, aliases})
		}
	}
	return syntax.NewMap(decoded.Pairs...)
}

func (g *Group) decodeAliases(s *Service, network syntax.Pair) []*syntax.Node {
	if !network.Value.IsNull() && !network.Value.Is(syntax.Map, syntax.Unknown) {
		g.refuse(s, finding.NetworkOption, network.Pos, "has %s for the network %q", network.Value.Type(), network.Name()).
			Fix("write {} or {aliases: [...]}")
	}
	for _, option := range network.Value.Others("aliases") {
		g.refuse(s, finding.NetworkOption, option.Pos, "sets %s on the network %q, which Gym refuses", option.Key, network.Name()).
			Fix("keep only aliases, and reach the service by name")
	}
	aliases := network.Value.Get("aliases")
	if aliases.IsNull() || aliases.HasUnknown() {
		return nil
	}
	if !aliases.Is(syntax.List) || slices.ContainsFunc(aliases.Items, func(alias *syntax.Node) bool { return !alias.Is(syntax.String) }) {
		g.refuse(s, finding.NetworkOption, aliases.Pos,
			"has aliases on the network %q that are not a list of text", network.Name()).
			Fix("write aliases: [name]")
		return nil
	}
	for _, alias := range aliases.Items {
		g.checkHostName(s, "alias", alias.Value(), alias.String(), alias.Pos)
	}
	return aliases.Items
}

func (g *Group) decodeNetworkMode(s *Service, mode *syntax.Node) {
	if !mode.Truthy() {
		return
	}
	name, isService := strings.CutPrefix(mode.Value(), "service:")
	switch peer := g.byName[name]; {
	case !isService:
		s.networksUnknown = true
		g.refuse(s, finding.NetworkMode, mode.Pos, "has network_mode %q, and Gym knows only service:NAME", mode).
			Fix("remove network_mode; services reach each other by name")
		return
	case peer == nil || peer == s:
		s.networksUnknown = true
		g.refuse(s, finding.NetworkMode, mode.Pos, "has network_mode %q, which does not name another service", mode).
			Fix("name another of %s", g.names())
		return
	default:
		s.peer = peer
		s.dependencies = append(s.dependencies, dependency{target: peer, pos: mode.Pos, condition: episode.Started})
	}
	for _, key := range []string{"networks", "ports"} {
		if field := s.fields.Pair(key); field.Value != nil && (key == "networks" || field.Value.Truthy()) {
			g.refuse(s, finding.NetworkModeConflict, field.Pos, "sets %s beside network_mode", key).
				Fix("move %s to %q, whose network it shares", key, s.peer.Name)
		}
	}
	g.need(s, Need{Setting: Loopback, Pos: mode.Pos, Why: "sets network_mode"})
	g.need(s, Need{Setting: BackgroundExec, Pos: mode.Pos, Why: "sets network_mode"})
}

// topology says which services see each other. A set of services has a bit for each one's index.
type topology struct {
	index   map[*Service]int
	members map[string]*big.Int
	visible map[*Service]*big.Int
	// ends maps a service to the one whose network it uses, following network_mode as far as it leads.
	ends map[*Service]*Service
}

func (g *Group) topology() topology {
	t := topology{map[*Service]int{}, map[string]*big.Int{}, map[*Service]*big.Int{}, map[*Service]*Service{}}
	// A service with network_mode is on the networks at the end of its chain.
	sharing := map[*Service]*big.Int{}
	for i, s := range g.Services {
		end := s
		for steps := 0; end.peer != nil && steps < len(g.Services); steps++ {
			end = end.peer
		}
		t.index[s], t.ends[s] = i, end
		addToSet(sharing, end, new(big.Int).SetBit(new(big.Int), i, 1))
	}
	for end, services := range sharing {
		for _, on := range end.memberships() {
			addToSet(t.members, on.network, services)
		}
	}
	for end := range sharing {
		for _, on := range end.memberships() {
			addToSet(t.visible, end, t.members[on.network])
		}
	}
	for s, end := range t.ends {
		t.visible[s] = t.visible[end]
	}
	return t
}

func addToSet[K comparable](sets map[K]*big.Int, key K, services *big.Int) {
	if sets[key] == nil {
		sets[key] = new(big.Int)
	}
	sets[key].Or(sets[key], services)
}

func (s *Service) memberships() []membership {
	if len(s.networks) == 0 {
		return []membership{{network: defaultNetwork}}
	}
	return s.networks
}

func (t topology) sees(s, other *Service) bool { return t.visible[s].Bit(t.index[other]) == 1 }

// apart reports whether two services are sure to share no network.
func (t topology) apart(s, other *Service) bool {
	isSure := func(end *Service) bool { return !end.networksUnknown && !end.broken && end.peer == nil }
	return isSure(t.ends[s]) && isSure(t.ends[other]) && !t.sees(s, other)
}

func (g *Group) checkAliases() {
	if !slices.ContainsFunc(g.Services, func(s *Service) bool { return len(s.networks) > 0 }) {
		return
	}
	claims := aliasClaims{g.topology(), map[[2]string]*Service{}, map[string][]audience{}}
	for _, s := range g.Services {
		if s.peer != nil {
			continue // refused for having networks at all
		}
		for _, on := range s.networks {
			for _, alias := range on.aliases {
				if rival := claims.add(s, on.network, alias.Value(), g.byName[alias.Value()]); rival != nil {
					g.refuse(s, finding.NetworkAliasAmbiguous, alias.Pos,
						"has the alias %q, which also stands for the service %q where both are seen", alias, rival.Name).
						Fix("give each alias to one service, once")
				}
			}
		}
	}
}

// aliasClaims remembers the aliases seen so far.
type aliasClaims struct {
	topology
	holders   map[[2]string]*Service // by network and alias
	audiences map[string][]audience  // by alias
}

// audience is the set of services for which an alias resolves to holder.
type audience struct {
	holder   *Service
	services *big.Int
}

// add notes an alias, and returns the service that makes it ambiguous, or nil.
func (c aliasClaims) add(s *Service, network, alias string, namesake *Service) *Service {
	if alias == s.Name {
		return nil
	}
	if holder := c.holders[[2]string{network, alias}]; holder != nil {
		return holder
	}
	c.holders[[2]string{network, alias}] = s
	// A service's own name counts as its alias on each of its networks.
	both := new(big.Int)
	if namesake != nil && (c.sees(s, namesake) || both.And(c.visible[namesake], c.members[network]).Sign() != 0) {
		return namesake
	}
	known := c.audiences[alias]
	for _, other := range known {
		if other.holder != s && both.And(other.services, c.members[network]).Sign() != 0 {
			return other.holder
		}
	}
	if len(known) == 0 || known[len(known)-1].holder != s {
		known = append(known, audience{s, new(big.Int)})
		c.audiences[alias] = known
	}
	own := known[len(known)-1].services
	own.Or(own, c.members[network])
	return nil
}
