package group

import (
	"slices"
	"strconv"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/syntax"
)

const shmLabel = "nemo.nvidia.com/shm"

// Node returns the plan as a document.
func (p *Plan) Node() *syntax.Node {
	g, services := p.group, syntax.NewMap()
	for _, s := range g.Services {
		services.Pairs = append(services.Pairs, syntax.Entry(s.Name, p.services[s].node()))
	}
	top := syntax.Keyed{Pairs: []syntax.Pair{syntax.Entry("name", g.root.Get("name")), syntax.Entry("services", services)}}
	for _, declared := range []syntax.Pair{syntax.Entry("networks", syntax.NewMap(g.networks.Pairs...)), syntax.Entry("volumes", syntax.NewMap(g.volumes.Pairs...))} {
		if declared.Value.Truthy() || g.root.Get(declared.Key) != nil {
			top.Set(declared)
		}
	}
	return syntax.NewMap(top.Present()...)
}

// listOrNil lets an empty list leave the plan.
func listOrNil(items []*syntax.Node) *syntax.Node {
	if len(items) == 0 {
		return nil
	}
	return syntax.NewList(items...)
}

func (s *planned) node() *syntax.Node {
	// What a service is and runs comes first.
	fields := syntax.Keyed{Pairs: []syntax.Pair{{Key: "image"}, {Key: "entrypoint"}, {Key: "command"}}}
	for _, pair := range s.fields.Pairs {
		fields.Set(pair)
	}
	fields.Set(syntax.Entry("volumes", listOrNil(s.mounts)))
	if provider := s.block.Provider; s.shmSize > 0 && (provider == "" || provider == deployment.OpenSandbox) {
		size := syntax.NewText(strconv.FormatInt(s.shmSize, 10)).From(fields.Get("shm_size"))
		fields.Set(syntax.Entry("labels", fields.Get("labels").With(syntax.Entry(shmLabel, size))))
	}
	extension := syntax.Keyed{Pairs: []syntax.Pair{syntax.Entry("uploads", listOrNil(s.uploads)), syntax.Entry("logs", listOrNil(s.logs))}}
	if s.nonRoot {
		extension.Pairs = slices.Concat(extension.Pairs, []syntax.Pair{syntax.Entry("hosts", syntax.NewList()), syntax.Entry("resolve_environment", listOrNil(s.resolved))})
	}
	if present := extension.Present(); len(present) > 0 {
		fields.Set(syntax.Entry("x-sandbox", syntax.NewMap(present...)))
	}
	return syntax.NewMap(fields.Present()...)
}
