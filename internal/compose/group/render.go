package group

import (
	"slices"
	"strconv"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

const shmLabel = "nemo.nvidia.com/shm"

// Node returns the plan as a document.
func (p *Plan) Node() *syntax.Node {
	g, services := p.group, syntax.NewMap()
	for _, s := range g.Services {
		services.Pairs = append(services.Pairs, syntax.Entry(s.Name, p.services[s].node(g.Task.Folder)))
	}
	top := syntax.Keyed{Pairs: []syntax.Pair{syntax.Entry("name", g.root.Get("name")), syntax.Entry("services", services)}}
	for _, declared := range []syntax.Pair{syntax.Entry("networks", syntax.NewMap(g.networks.Pairs...)), syntax.Entry("volumes", syntax.NewMap(g.volumes.Pairs...))} {
		written := g.root.Get(declared.Key)
		if declared.Key == "networks" && written.Is(syntax.Null) {
			declared.Value = written
		}
		if declared.Value.Truthy() || written != nil {
			top.Set(declared)
		}
	}
	return syntax.NewMap(top.Present()...)
}

// listOrNil returns nil for an empty list, so that the plan omits its key.
func listOrNil(items []*syntax.Node) *syntax.Node {
	if len(items) == 0 {
		return nil
	}
	return syntax.NewList(items...)
}

func (s *folded) node(folder *taskfs.Folder) *syntax.Node {
	// These keys are printed first.
	fields := syntax.Keyed{Pairs: []syntax.Pair{{Key: "image"}, {Key: "entrypoint"}, {Key: "command"}}}
	for _, pair := range s.fields.Pairs {
		fields.Set(pair)
	}
	var mounts, uploads, logs, resolved []*syntax.Node
	for _, m := range s.mounts {
		mounts = append(mounts, m.node())
	}
	for _, upload := range s.uploads {
		uploads = append(uploads, copyEntry(upload.Source.Derive(folder.Abs(upload.Source.Value)), upload.Target.Text))
	}
	for _, link := range s.logs {
		logs = append(logs, copyEntry(link.Source.Text, link.Target.Text))
	}
	for _, url := range s.resolved {
		resolved = append(resolved, syntax.NewString(url.variable))
	}
	fields.Set(syntax.Entry("volumes", listOrNil(mounts)))
	if s.shmSize > 0 && s.block.Traits().MayBeCluster {
		size := syntax.NewText(strconv.FormatInt(s.shmSize, 10)).From(fields.Get("shm_size"))
		fields.Set(syntax.Entry("labels", fields.Get("labels").With(syntax.Entry(shmLabel, size))))
	}
	extension := syntax.Keyed{Pairs: []syntax.Pair{syntax.Entry("uploads", listOrNil(uploads)), syntax.Entry("logs", listOrNil(logs))}}
	if s.nonRoot {
		extension.Pairs = slices.Concat(extension.Pairs, []syntax.Pair{syntax.Entry("hosts", syntax.NewList()), syntax.Entry("resolve_environment", listOrNil(resolved))})
	}
	if present := extension.Present(); len(present) > 0 {
		fields.Set(syntax.Entry("x-sandbox", syntax.NewMap(present...)))
	}
	return syntax.NewMap(fields.Present()...)
}

func (m mount) node() *syntax.Node {
	kind := "volume"
	if m.bind {
		kind = "bind"
	}
	node := syntax.NewMap(syntax.Entry("type", syntax.NewText(kind)), syntax.Entry("source", syntax.NewString(m.source)),
		syntax.Entry("target", syntax.NewString(m.target)), syntax.Entry("read_only", syntax.NewBool(m.readOnly)))
	if m.noCopy {
		node.Pairs = append(node.Pairs, syntax.Entry("volume", syntax.NewMap(syntax.Entry("nocopy", syntax.NewBool(true)))))
	}
	return node
}

// copyEntry is an entry of x-sandbox.uploads or x-sandbox.logs.
func copyEntry(from, to masked.Text) *syntax.Node {
	return syntax.NewMap(syntax.Entry("source", syntax.NewString(from)), syntax.Entry("target", syntax.NewString(to)))
}
