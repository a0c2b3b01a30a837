// Package group decodes a resolved Compose document into a typed group, checks
// it as Gym does at prepare and at episode start, and gives the plan that the
// server would run. There is one file for each family of rules.
package group

import (
	"slices"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Input is what a document is judged against.
type Input struct {
	Task       *dataset.Task
	Deployment *deployment.Deployment
	Env        environ.Env
	// Built lists the services that the task's own file has built.
	Built []string
	// RunsDockerfile is set if main runs the base image of a pull or overlay Dockerfile.
	RunsDockerfile bool
}

// Group is the services of one episode. It does not change once decoded.
type Group struct {
	// Services has main, written or not.
	Services []*Service
	// Needs is what the deployment must provide.
	Needs    []Need
	Findings finding.List
	// ExplainedLinks are the links that a finding already covers.
	ExplainedLinks []string

	Input
	root   *syntax.Node
	byName map[string]*Service
	// networks and volumes are the top-level declarations, normalized.
	networks, volumes syntax.Keyed
	// networksRefused and volumesRefused are set if the top-level key is no mapping, so that any name may be meant.
	networksRefused, volumesRefused bool
	// external says, for each mounted volume, whether it is external. links holds the symbolic links found in each bind source.
	external  map[string]bool
	links     map[string][]string
	logShares []logShare
}

// Service is one sandbox.
type Service struct {
	Name string
	Pos  source.Pos
	// Image is the reference as written. It is nil for a built service, for a
	// main that runs the task's image, and where a finding says why there is none.
	Image *syntax.Node
	Built bool

	// fields holds the service's keys as the plan has them, without the defaults of its image.
	fields syntax.Keyed
	// broken is set if the service is not a mapping.
	broken bool
	block  *deployment.Block

	gpus, shmSize int64
	dependencies  []dependency
	// peer is the service that network_mode names.
	peer     *Service
	networks []membership
	// networksUnknown is set if a fault leaves it open which networks the service is on.
	networksUnknown bool
	ports           []*syntax.Node
	mounts          []mount
	uploads         []episode.Upload
	logs            []episode.LogLink
}

// IsMain reports whether this is the agent's service.
func (s *Service) IsMain() bool { return s.Name == compose.Main }

// Decode reads root, which has a mapping of services, and runs the rules that need no image.
func Decode(root *syntax.Node, input Input) *Group {
	written := root.Get("services").Pairs
	if root.Get("services", compose.Main) == nil {
		written = append([]syntax.Pair{{Key: compose.Main, Pos: root.Pair("services").Pos}}, written...)
	}
	g := &Group{Input: input, root: root, byName: make(map[string]*Service, len(written))}
	for _, pair := range written {
		s := &Service{Name: pair.Key, Pos: pair.Pos}
		g.Services = append(g.Services, s)
		g.byName[s.Name] = s
		if pair.KeyNotText {
			g.refuse(s, finding.ServiceName, pair.Pos, "has a name that YAML does not read as text").Fix("put the name in quotes")
		}
	}
	g.checkTopLevel()
	g.declareNetworks()
	g.declareVolumes()
	for i, s := range g.Services {
		g.decodeService(s, written[i].Value)
	}
	g.shareLogs()
	g.checkCycles()
	g.checkAliases()
	g.checkSizing()
	g.needGroups()
	return g
}

func topLevelKeys() []string { return []string{"name", "services", "networks", "volumes"} }

func (g *Group) checkTopLevel() {
	for _, pair := range g.root.Others(topLevelKeys()...) {
		f := g.Findings.Add(finding.ComposeUnknownKey, pair.Pos, "Gym refuses the top-level key %q", pair.Key)
		switch {
		case pair.Key == "version":
			f.Fix("remove it; Docker Compose ignores it too")
		case pair.Value.Any(func(n *syntax.Node) bool { return n.Aliased }):
			f.Fix("move its anchor to the first service that uses it, and remove the key")
		default:
			f.Fix("%s", didYouMean(pair.Key, topLevelKeys(), "remove it; only name, services, networks and volumes are read"))
		}
	}
	if g.Task.Settings == nil {
		return
	}
	for _, named := range g.Task.Settings.Services {
		if g.byName[named.Value()] == nil {
			g.Findings.Add(finding.ComposeServiceMissing, named.Pos,
				"an artifact or collect hook names the service %q, which the group does not have", named).
				Fix("%s", g.nameOneOf(named.String()))
		}
	}
}

// refuse reports a fault of a service. The message follows `service "name"`.
func refuse(findings *finding.List, s *Service, rule *finding.Rule, pos source.Pos, format string, args ...any) *finding.Finding {
	return findings.Add(rule, pos, "service %q "+format, slices.Concat([]any{s.Name}, args)...).For(s.Name)
}

func (g *Group) refuse(s *Service, rule *finding.Rule, pos source.Pos, format string, args ...any) *finding.Finding {
	return refuse(&g.Findings, s, rule, pos, format, args...)
}

// set replaces a field of the plan, and keeps its place.
func (s *Service) set(key string, value *syntax.Node) {
	s.fields.Set(syntax.Pair{Key: key, Pos: s.fields.Pair(key).Pos, Value: value})
}

var validName = lazyregexp.New(`^[a-zA-Z0-9][a-zA-Z0-9_.-]*$`)
