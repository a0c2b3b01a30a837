package plan

import (
	"slices"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/compose/group"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// view is a group as prepare resolves it, or as the server will.
type view struct {
	asServer bool
	document *compose.Document
	// usesImageName is set if the document draws on MAIN_IMAGE_NAME.
	usesImageName bool
	// group is nil if the document is not sound enough to have one.
	group    *group.Group
	findings finding.List
}

func (t *Checked) view(asServer bool) *view {
	defined := t.infrastructure(t.unpinnedImage)
	variables := compose.NewInterpolator(t.sources, compose.View{Infrastructure: defined.lookup, Server: t.shared.server, AsServer: asServer})
	document := compose.Resolve(t.Task, t.File, t.shared.overlays, variables)
	v := &view{asServer: asServer, document: document, usesImageName: defined.usesMainImage}
	t.decode(v, document.Root)
	return v
}

// decode gives a view its group and its findings. The root is nil for a document that is not sound.
func (t *Checked) decode(v *view, root *syntax.Node) {
	v.findings = v.document.Findings
	if root == nil {
		return
	}
	v.group = group.Decode(root, group.Input{
		Task:           t.Task,
		Deployment:     t.shared.Deployment,
		Env:            t.shared.Env,
		Built:          t.builtServices,
		RunsDockerfile: t.runsDockerfile(),
	})
	v.findings = slices.Concat(v.findings, v.certain(v.group.Findings), v.certain(group.Unmet(v.group.Needs)))
}

// usesImageNameAsText reports whether MAIN_IMAGE_NAME stands anywhere but as a
// service's whole image. Only then can its pinned form change what the rules find.
func (v *view) usesImageNameAsText(unpinned string) bool {
	if !v.usesImageName || v.group == nil {
		return false
	}
	uses := 0
	v.document.Root.Walk(func(n *syntax.Node) {
		if n.Text.Uses(mainImageName) {
			uses++
		}
	})
	for _, service := range v.document.Root.Get("services").Pairs {
		if name := service.Value.Get("image"); name.Value() == unpinned && name != nil && name.Text.Uses(mainImageName) {
			uses--
		}
	}
	return uses > 0
}

// withPinnedImage returns the server's view with the pinned name in the place of MAIN_IMAGE_NAME's unpinned one.
func (t *Checked) withPinnedImage(server *view, pinned string) *view {
	root := server.document.Root.MapText(func(text masked.Text) masked.Text {
		return text.Rebind(mainImageName, t.unpinnedImage, pinned)
	})
	v := &view{asServer: true, document: server.document}
	t.decode(v, root)
	return v
}

// certain returns the findings that Gym's server is sure to make too. The server may have a variable that is unset here,
// so a finding about such a value is dropped. It is kept if Gym makes that check during prepare, which runs in this
// environment.
func (v *view) certain(findings finding.List) finding.List {
	var certain finding.List
	for _, f := range findings {
		judgedByServer := v.asServer || f.Rule.Stage == finding.AtSeed
		if !judgedByServer || !v.document.Provisional[f.Pos] {
			certain = append(certain, f)
		}
	}
	return certain
}

func (v *view) needs() []group.Need {
	if v.group == nil {
		return nil
	}
	return v.group.Needs
}

// explainedLinks returns the links that one of the view's findings covers.
func (v *view) explainedLinks() []string {
	if v.group == nil {
		return v.document.ExplainedLinks
	}
	return slices.Concat(v.document.ExplainedLinks, v.group.ExplainedLinks)
}

// appendUnreported returns known and those of more whose rule is not yet reported at their place.
func appendUnreported(known, more finding.List) finding.List {
	if len(more) == 0 {
		return known
	}
	type place struct {
		rule         *finding.Rule
		file         string
		line, column int
	}
	placeOf := func(f *finding.Finding) place { return place{f.Rule, f.Pos.String(), f.Pos.Line, f.Pos.Column} }
	reported := make(map[place]bool, len(known))
	for _, f := range known {
		reported[placeOf(f)] = true
	}
	known = slices.Clip(known)
	for _, f := range more {
		if !reported[placeOf(f)] {
			known = append(known, f)
		}
	}
	return known
}
