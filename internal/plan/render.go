package plan

import (
	"slices"
	"strconv"

	"github.com/gym-prepare/gym/internal/config"
	"github.com/gym-prepare/gym/internal/doc"
)

const shmLabel = "nemo.nvidia.com/shm"

// Node returns the plan as a document.
func (p *Plan) Node() *doc.Node {
	g, services := p.group, doc.NewMap()
	for _, s := range g.Services {
		services.Pairs = append(services.Pairs, doc.Entry(s.Name, p.services[s].node()))
	}
	top := doc.Keyed{Pairs: []doc.Pair{doc.Entry("name", g.root.Get("name")), doc.Entry("services", services)}}
	for _, declared := range []doc.Pair{doc.Entry("networks", doc.NewMap(g.networks.Pairs...)), doc.Entry("volumes", doc.NewMap(g.volumes.Pairs...))} {
		if declared.Value.Truthy() || g.root.Get(declared.Key) != nil {
			top.Set(declared)
		}
	}
	return doc.NewMap(top.Present()...)
}

// listOrNil lets an empty list leave the plan.
func listOrNil(items []*doc.Node) *doc.Node {
	if len(items) == 0 {
		return nil
	}
	return doc.NewList(items...)
}

func (s *planned) node() *doc.Node {
	// What a service is and runs comes first.
	fields := doc.Keyed{Pairs: []doc.Pair{{Key: "image"}, {Key: "entrypoint"}, {Key: "command"}}}
	for _, pair := range s.fields.Pairs {
		fields.Set(pair)
	}
	fields.Set(doc.Entry("volumes", listOrNil(s.mounts)))
	if provider := s.block.Provider; s.shmSize > 0 && (provider == "" || provider == config.OpenSandbox) {
		size := doc.NewText(strconv.FormatInt(s.shmSize, 10)).From(fields.Get("shm_size"))
		fields.Set(doc.Entry("labels", fields.Get("labels").With(doc.Entry(shmLabel, size))))
	}
	extension := doc.Keyed{Pairs: []doc.Pair{doc.Entry("uploads", listOrNil(s.uploads)), doc.Entry("logs", listOrNil(s.logs))}}
	if s.nonRoot {
		extension.Pairs = slices.Concat(extension.Pairs, []doc.Pair{doc.Entry("hosts", doc.NewList()), doc.Entry("resolve_environment", listOrNil(s.resolved))})
	}
	if present := extension.Present(); len(present) > 0 {
		fields.Set(doc.Entry("x-sandbox", doc.NewMap(present...)))
	}
	return doc.NewMap(fields.Present()...)
}
