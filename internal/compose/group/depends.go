package group

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// dependency is a service that must start first, by depends_on or network_mode.
type dependency struct {
	target       *Service
	pos          source.Pos
	condition    episode.Condition
	conditionPos source.Pos
}

const conditionFix = "write {condition: service_started}, service_healthy or service_completed_successfully"

func (g *Group) decodeDependencies(s *Service, written *syntax.Node) *syntax.Node {
	if written.IsNull() {
		return written
	}
	for _, item := range written.Items {
		if !item.Is(syntax.String, syntax.Unknown) {
			g.refuse(s, finding.DependsCondition, item.Pos, "has %s in its depends_on list", item.Type()).
				Fix("list names alone, or write a mapping of NAME: {condition: ...}")
		}
	}
	decoded := compose.Dependencies(written)
	if !decoded.Is(syntax.Map) {
		g.refuse(s, finding.DependsCondition, written.Pos, "has a depends_on that is %s", written.Type()).
			Fix("write a list of services, or remove it")
	}
	for _, pair := range decoded.Pairs {
		g.checkDependency(s, pair)
		condition := episode.TextOf(pair.Value.Get("condition"))
		if target := g.byName[pair.Key]; target != nil && !pair.KeyNotText {
			s.dependencies = append(s.dependencies, dependency{target, pair.Pos, cmp.Or(episode.Condition(condition.Value), episode.Started), condition.Pos})
		} else {
			g.refuse(s, finding.DependsUnknown, pair.Pos, "depends on %q, which is not a service", pair.Name()).
				Fix("%s", g.nameOneOf(pair.Name()))
		}
	}
	return decoded
}

func (g *Group) checkDependency(s *Service, entry syntax.Pair) {
	if !entry.Value.Is(syntax.Map, syntax.Unknown) {
		g.refuse(s, finding.DependsCondition, entry.Pos, "has %s as its dependency on %q", entry.Value.Type(), entry.Name()).
			Fix(conditionFix)
	}
	for _, pair := range entry.Value.Pairs {
		switch {
		case pair.Value.Is(syntax.Unknown):
		case pair.Key == "condition":
			if !slices.Contains([]string{"service_started", "service_healthy", "service_completed_successfully"}, pair.Value.Value()) {
				g.refuse(s, finding.DependsCondition, pair.Value.Pos,
					"waits for %q with the unknown condition %q", entry.Name(), pair.Value).
					Fix(conditionFix)
			}
		case pair.Key == "required" && pair.Value.Truthy(), pair.Key == "restart" && !pair.Value.Truthy():
		default:
			g.refuse(s, finding.DependsOption, pair.Pos,
				"sets %s: %s on its dependency %q, which Gym refuses", pair.Key, pair.Value, entry.Name()).
				Fix("keep only condition: every dependency is required, and nothing restarts")
		}
	}
}

// checkCycles reports each cycle once, at the edge that closes it.
func (g *Group) checkCycles() {
	const open, closed, reported = 1, 2, 3
	state := make(map[*Service]int, len(g.Services))
	var visit func(path []*Service)
	visit = func(path []*Service) {
		s := path[len(path)-1]
		state[s] = open
		for _, edge := range s.dependencies {
			switch state[edge.target] {
			case 0:
				visit(append(path, edge.target))
			case open:
				var names []string
				for _, member := range path[slices.Index(path, edge.target):] {
					state[member], names = reported, append(names, member.Name)
				}
				g.Findings.Add(finding.DependsCycle, edge.pos,
					"services wait for each other: %s -> %s", strings.Join(names, " -> "), edge.target.Name).
					For(s.Name).Fix("remove one of these dependencies; network_mode counts as one")
			}
		}
		state[s] = closed
	}
	for _, s := range g.Services {
		if state[s] == 0 && len(s.dependencies) > 0 {
			visit([]*Service{s})
		}
	}
}
