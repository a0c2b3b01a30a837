package compose

import (
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// maxServices bounds a group, whose rules compare services in pairs.
const maxServices = 1000

// Document is a task's Compose file, ready to be planned.
type Document struct {
	*Interpolator
	// Root has a mapping of services. It is nil if there is nothing sound to go on with.
	Root *syntax.Node
	// Own is the task's file alone, interpolated.
	Own *syntax.Node
	// KeepsEntrypoint and KeepsWorkdir are set if main takes those from the task's Dockerfile. That is so in a
	// task that is a group only through the job's overlay, unless the overlay sets, resets or overrides them.
	KeepsEntrypoint bool
	KeepsWorkdir    bool
	// ExplainedLinks are the links that a finding already covers.
	ExplainedLinks []string
}

type resolver struct {
	Document
	task     *dataset.Task
	envFiles map[string]*envFile
	inlined  int
	// sidecars are the task's own services that no overlay has replaced.
	sidecars map[string]bool
	merged   merged
	// hasBrokenOverlay is set if an overlay file cannot be read.
	hasBrokenOverlay bool
}

// Resolve interpolates the task's file, which may be nil, merges the overlays
// into it in order, and inlines env files.
func Resolve(t *dataset.Task, file *File, overlays []*Overlay, in *Interpolator) *Document {
	r := &resolver{Document: Document{Interpolator: in}, task: t}
	for _, overlay := range overlays {
		r.Findings = append(r.Findings, overlay.findings...)
		r.hasBrokenOverlay = r.hasBrokenOverlay || len(overlay.findings) > 0
	}
	// fromDockerfile is a placeholder for the Dockerfile's entrypoint and workdir, which shows whether the overlays replace them.
	var fromDockerfile, root *syntax.Node
	switch {
	case file == nil:
		fromDockerfile = syntax.NewText("")
		root = mainAlone(t, fromDockerfile)
	case file.YAML == nil:
		return &r.Document
	default:
		r.Own = in.Node(file.Root)
		root = eachService(r.Own, r.listEnvFiles)
	}
	hadServices := root.Get("services") != nil
	if len(overlays) > 0 {
		r.merged = merged{map[*syntax.Node]*syntax.Keyed{}, map[*syntax.Node]map[string]int{}}
	}
	for _, overlay := range overlays {
		if overlay.root == nil {
			continue
		}
		over := eachService(eachService(in.Node(overlay.root), r.listEnvFiles), r.fillBareNames)
		r.noteCollisions(over)
		root = r.merge(root, over, nil)
		hadServices = hadServices || over.Get("services") != nil
	}
	r.finishMerge()
	if file == nil {
		root = r.withoutStandIn(root, fromDockerfile)
	}
	// A broken overlay may be the one that adds the services.
	if services := root.Get("services"); services.Is(syntax.Map) || !r.hasBrokenOverlay {
		r.finish(root, hadServices, overlays)
	}
	return &r.Document
}

// mainAlone is the document of a task that is a group only through an overlay.
func mainAlone(t *dataset.Task, fromDockerfile *syntax.Node) *syntax.Node {
	pos := t.At("task.toml")
	node := syntax.NewMap(syntax.Entry("entrypoint", fromDockerfile), syntax.Entry("working_dir", fromDockerfile))
	node.Pos = pos
	for _, key := range []string{Main, "services"} {
		node = &syntax.Node{Kind: syntax.Map, Pos: pos, Pairs: []syntax.Pair{{Key: key, Pos: pos, Value: node}}}
	}
	return node
}

// withoutStandIn takes the stand-in for the Dockerfile's values out of main, and notes where it was.
func (r *resolver) withoutStandIn(root, standIn *syntax.Node) *syntax.Node {
	main := root.Get("services", Main)
	r.KeepsEntrypoint = main.Get("entrypoint") == standIn
	r.KeepsWorkdir = main.Get("working_dir") == standIn
	return eachService(root, func(_ string, service *syntax.Node) *syntax.Node {
		kept := service.Without()
		kept.Pairs = slices.DeleteFunc(kept.Pairs, func(pair syntax.Pair) bool { return pair.Value == standIn })
		return kept
	})
}

// refuseNUL reports a NUL in a value. No program can be given one, and Gym would turn it into a dollar.
func (r *resolver) refuseNUL(n *syntax.Node) {
	if strings.IndexByte(n.Text.Value, 0) >= 0 {
		r.Findings.Add(finding.ComposeInvalid, n.Pos, "a value holds a NUL character").
			Fix(`remove the escape; for a backslash and a zero, use single quotes`)
	}
}

func (r *resolver) finish(root *syntax.Node, hadServices bool, overlays []*Overlay) {
	switch services := root.Pair("services"); {
	case services.Value == nil && hadServices:
		r.Findings.Add(finding.OverlayFile, lastPos(overlays), "the overlay files leave the task with no services").
			Fix("do not reset services as a whole")
	case services.Value == nil:
		r.Findings.Add(finding.ComposeInvalid, r.Own.Pos, "the file has no services").
			Fix(`put the services under a top-level "services:" key`)
	case services.Value.Is(syntax.Unknown):
	case !services.Value.Is(syntax.Map):
		r.Findings.Add(finding.ComposeInvalid, services.Pos, "services is %s, not a mapping", services.Value.Type()).
			Fix("indent each service under it, as NAME: {image: ...}")
	case len(services.Value.Pairs) > maxServices:
		r.Findings.Add(finding.InputLimit, services.Pos, "the group has more than the limit of 1,000 services").
			Fix("use fewer services")
	default:
		root.Walk(r.refuseNUL)
		r.Root = eachService(root, r.inlineEnvironment)
	}
}

func lastPos(overlays []*Overlay) source.Pos {
	for _, overlay := range slices.Backward(overlays) {
		if overlay.root != nil {
			return overlay.root.Pos
		}
	}
	return source.Pos{}
}

// eachService returns root with change applied to each service that is a mapping, and that no !reset deletes.
func eachService(root *syntax.Node, change func(name string, service *syntax.Node) *syntax.Node) *syntax.Node {
	services := root.Pair("services")
	original := services.Value
	for i, pair := range original.Entries() {
		if !pair.Value.Is(syntax.Map) || pair.Value.Tag == syntax.Reset || original.Tag == syntax.Reset {
			continue
		}
		if changed := change(pair.Key, pair.Value); changed != pair.Value {
			if services.Value == original {
				services.Value = original.Without()
			}
			services.Value.Pairs[i].Value = changed
		}
	}
	if services.Value == original {
		return root
	}
	return root.With(services)
}
