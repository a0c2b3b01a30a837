package plan

import (
	"slices"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/dataset/dockerfile"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/syntax"
)

// Checked is a task that has been through every rule that needs no image.
type Checked struct {
	*Loaded
	// Findings includes those of loading.
	Findings finding.List
	// Hash is the content hash, or "" if the task has none.
	Hash string
	// Wants lists the images that the task names.
	Wants []image.Want
	// Builds holds the task's sound builds. NeedsBuilds is set even if all have faults.
	Builds      []*build.Build
	NeedsBuilds bool
	// Asked lists the names that the task seeks in the process environment, perhaps more than once.
	Asked []string

	// unpinnedImage is MAIN_IMAGE_NAME before the image is built or pinned.
	unpinnedImage string
	// builtServices names the services that are built from the task's environment/.
	builtServices []string
	// prepareView and serverView are nil unless the task is a group. They are
	// one and the same unless compose_variables make the server read the group differently.
	prepareView *view
	serverView  *view
}

// Own returns the task's Compose file, interpolated, or nil.
func (t *Checked) Own() *syntax.Node {
	if t.prepareView == nil {
		return nil
	}
	return t.prepareView.document.Own
}

// Check is the second stage. It interpolates, merges and decodes the group, plans the builds, and hashes the task.
func Check(loaded *Loaded) *Checked {
	t := &Checked{Loaded: loaded, Findings: slices.Clone(loaded.Findings)}
	if t.Folder == nil {
		return t
	}
	t.Asked = slices.Clone(t.sources.Asked)
	t.unpinnedImage = t.imageName()
	builds, inBuilds := t.planBuilds()
	// A path that a more specific rule reports is not reported again for keeping the task from being hashed.
	explained := builds.Explained
	if t.Group {
		t.checkGroup(builds.Findings)
		explained = append(explained, t.prepareView.explainedLinks()...)
	}
	t.Findings = appendUnreported(t.Findings, t.exerciseFiles())
	t.Findings = appendUnreported(t.Findings, builds.Findings)
	t.Findings = appendUnreported(t.Findings, t.misnamedFiles())
	t.listWants()
	t.checkDeployment()
	t.gateBuilds(inBuilds)
	t.gateEpisode(append(t.withheldInGroup(), t.checkEnvTables()...))
	hash, findings := t.Task.Hash(explained)
	t.Hash = hash
	t.Findings = slices.Concat(t.Findings, findings, t.shared.published.Check(t.Task, hash))
	return t
}

// checkGroup reads the group as prepare does and as the server will. Findings that
// only the server would make are left to the Plan stage, which has the pinned images.
func (t *Checked) checkGroup(buildFindings finding.List) {
	t.prepareView = t.view(t.shared.Mode.AtSeed)
	t.serverView = t.prepareView
	t.Asked = append(t.Asked, t.prepareView.document.Asked...)
	if t.prepareView.document.UsesServer && !t.shared.Mode.AtSeed {
		t.serverView = t.view(true)
		t.Asked = append(t.Asked, t.serverView.document.Asked...)
	}
	for _, f := range t.prepareView.findings {
		if f.Rule.Stage == finding.AtPrepare {
			t.Findings = append(t.Findings, f)
		}
	}
	refusals := slices.Concat(t.prepareView.findings, buildFindings)
	t.Findings = append(t.Findings, t.prepareView.document.Portability(t.File, &t.shared.schema, refusals)...)
}

// withheldInGroup returns the variables that the task's Compose file takes, and that are not offered.
func (t *Checked) withheldInGroup() compose.Uses {
	if !t.Group {
		return nil
	}
	return slices.Concat(t.prepareView.document.Withheld, t.serverView.document.Withheld)
}

// HasError reports whether the task is sure to be left out, by what is known before its plan.
func (t *Checked) HasError(found Images) bool {
	findings := slices.Concat(t.Findings, found.Findings)
	if t.serverView != nil {
		findings = append(findings, t.serverView.findings...)
	}
	return t.shared.Weigh(t.ID, findings).Has(finding.Error)
}

// Portability returns every portability warning of a group, also those that an error on the same field hides.
func (t *Checked) Portability() finding.List {
	return t.prepareView.document.Portability(t.File, &t.shared.schema, nil)
}

func (t *Loaded) imageName() string {
	switch {
	case !t.ImageIsKnown():
		return ""
	case t.Mode == Prebuilt:
		return t.declaredImage().Value()
	case t.runsDockerfile():
		return t.Dockerfile.Base
	case t.Mode == dockerfile.Build && t.namesBuilds():
		return build.Name(t.shared.Deployment.Builds.Repository, build.Key{Context: t.context(compose.Dir), Service: compose.Main})
	}
	return ""
}
