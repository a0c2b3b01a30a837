package plan

import (
	"slices"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/compose/group"
	"github.com/gym-prepare/gym/internal/dataset/dockerfile"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/registry"
)

// Planned is a task with its images put in: what the server would run.
type Planned struct {
	*Checked
	// Findings includes those of the earlier stages.
	Findings finding.List
	// Images are those that it was planned with.
	Images Images
	// Episode is nil if the task's task.toml cannot be read.
	Episode *episode.Episode
	// Plan is nil unless the task is a group whose document is sound.
	Plan *group.Plan
	// Needs is what the deployment must provide for the group.
	Needs []group.Need
	// Pulls lists the images that the task's episodes start, sorted.
	Pulls []string
}

// planner is the state of the Plan stage for one task.
type planner struct {
	task    *Checked
	found   Images
	planned *Planned

	// taskImage is the record of the task's own image, or nil if that is not known.
	taskImage *registry.Image
	// taskImageName is MAIN_IMAGE_NAME as the server has it: pinned, where Gym pins it and the pin is known.
	taskImageName string
	// startup is the Dockerfile applied to its base, or nil if no Dockerfile is applied.
	startup *dockerfile.Startup
	// base is the record of that Dockerfile's base, or nil.
	base *registry.Image
	// unsetVariable is where the server would miss a variable of the group, or nil.
	unsetVariable *source.Pos
	// serviceImages holds the image of each service of the group.
	serviceImages map[string]episode.Image
}

// Plan is the fourth stage. It folds in the images' configs, and applies the rules that need them.
func Plan(t *Checked, found Images) *Planned {
	planned := &Planned{Checked: t, Images: found, Findings: slices.Concat(t.Findings, found.Findings)}
	if t.Folder == nil {
		return planned
	}
	pl := &planner{task: t, found: found, planned: planned}
	pl.findTaskImage()
	pl.applyDockerfile()
	if t.serverView != nil {
		pl.planGroup()
	}
	if t.Settings != nil {
		planned.Episode = pl.episode()
	}
	// These builds were withheld for an error that went away once MAIN_IMAGE_NAME was pinned, so the task needs another reason.
	if len(found.Withheld) > 0 && !t.shared.Weigh(t.ID, planned.Findings).Has(finding.Error) {
		for _, b := range found.Withheld {
			pl.add(build.Needed(b, "the task has errors until its images are pinned", "let no check depend on the form of ${MAIN_IMAGE_NAME}"))
		}
	}
	slices.Sort(planned.Pulls)
	planned.Pulls = slices.Compact(planned.Pulls)
	return planned
}

func (pl *planner) add(findings ...*finding.Finding) {
	pl.planned.Findings = append(pl.planned.Findings, findings...)
}

// built returns the image that was built for a service from one of the task's folders, or nil.
func (pl *planner) built(dir, service string) *build.Result {
	for _, b := range pl.task.Builds {
		if b.Dir == dir && b.Service == service {
			return pl.found.Built[b]
		}
	}
	return nil
}

func recordOf(built *build.Result) *registry.Image {
	if built == nil {
		return nil
	}
	return &built.Image
}

// findTaskImage finds the task's own image, and lists it and the verifiers' among the pulls.
func (pl *planner) findTaskImage() {
	t, pulls := pl.task, &pl.planned.Pulls
	pl.taskImageName = t.unpinnedImage
	pl.taskImage = pl.found.Recorded[t.unpinnedImage]
	if t.Mode == dockerfile.Build {
		pl.taskImage = recordOf(pl.built(compose.Dir, compose.Main))
	}
	if t.Mode == Prebuilt {
		*pulls = append(*pulls, t.unpinnedImage)
	} else if pl.taskImage != nil {
		pl.taskImageName = pl.taskImage.Pinned
	}
	if pl.taskImage != nil {
		*pulls = append(*pulls, pl.taskImage.Pinned)
	}
	for _, name := range t.Verifiers.Images {
		*pulls = append(*pulls, name.Value())
	}
	if verifier := pl.built(build.VerifierDir, build.Verifier); verifier != nil {
		*pulls = append(*pulls, verifier.Image.Pinned)
	}
}

// applyDockerfile works out how a Dockerfile that is not built starts. Beside a
// docker_image, Gym applies one in pull mode, and passes over any other.
func (pl *planner) applyDockerfile() {
	t := pl.task
	if !t.runsDockerfile() && (t.Mode != Prebuilt || t.Dockerfile == nil || t.Dockerfile.Mode != dockerfile.Pull) {
		return
	}
	pl.base = pl.found.Recorded[t.Dockerfile.Base]
	if pl.base == nil {
		pl.startup = t.Dockerfile.Startup(nil)
	} else {
		pl.startup = t.Dockerfile.Startup(&pl.base.Config)
	}
	var users []episode.Text
	if t.Settings != nil && t.Settings.Agent.User.Pos.File == nil {
		users = append(users, pl.startup.User)
	}
	for _, line := range pl.startup.RunLines {
		users = append(users, line.User)
	}
	pl.add(t.checkUserGroups(users...)...)
}

func (pl *planner) planGroup() {
	t, planned := pl.task, pl.planned
	server := t.serverView
	imageName := t.unpinnedImage
	if server.usesImageNameAsText(t.unpinnedImage) && pl.taskImageName != t.unpinnedImage {
		server = t.withPinnedImage(server, pl.taskImageName)
		imageName = pl.taskImageName
	}
	planned.Findings = appendUnreported(planned.Findings, server.findings)
	pl.unsetVariable = server.document.FirstUnset
	planned.Needs = t.prepareView.needs()
	if server != t.prepareView {
		planned.Needs = slices.Concat(planned.Needs, server.needs())
	}
	if server.group == nil {
		return
	}
	var inherited group.Inherited
	if pl.base != nil && server.document.KeepsEntrypoint {
		inherited.Entrypoint = &pl.startup.Entrypoint
	}
	if pl.base != nil && server.document.KeepsWorkdir {
		inherited.Workdir = &pl.startup.Workdir.Value
	}
	pl.serviceImages = make(map[string]episode.Image, len(server.group.Services))
	planned.Plan = server.group.Fold(func(s *group.Service) *registry.Image {
		recorded := pl.imageOf(s, server, imageName)
		if recorded != nil {
			planned.Pulls = append(planned.Pulls, recorded.Pinned)
		}
		return recorded
	}, inherited)
	pl.add(server.certain(planned.Plan.Findings)...)
}

// imageOf returns the record of a service's image, or nil, and notes the image for the episode.
func (pl *planner) imageOf(s *group.Service, server *view, taskImageName string) *registry.Image {
	switch {
	case s.Built:
		built := pl.built(compose.Dir, s.Name)
		pl.serviceImages[s.Name] = builtImage(built, s.Pos)
		return recordOf(built)
	case runsTaskImage(s, taskImageName):
		pl.serviceImages[s.Name] = pl.mainImage(true)
		return pl.taskImage
	case s.Image == nil || s.Image.Is(syntax.Unknown):
		pl.serviceImages[s.Name] = episode.Image{Reference: episode.Text{Pos: s.Pos, Unknown: true}}
		return nil
	}
	recorded := pl.namedImage(s, server)
	pl.serviceImages[s.Name] = pl.pulledImage(s.Image, recorded)
	return recorded
}

// namedImage returns the record of an image that a service names, or nil.
func (pl *planner) namedImage(s *group.Service, server *view) *registry.Image {
	key := s.Image.Value()
	if recorded, asked := pl.found.Recorded[key]; asked {
		return recorded
	}
	// Only the server sees this name: it draws on compose_variables, or on the pinned MAIN_IMAGE_NAME.
	if _, refusal := pl.task.shared.reference(s.Image); refusal != nil {
		pl.planned.Findings = appendUnreported(pl.planned.Findings, finding.List{refusal.For(s.Name)})
		return nil
	}
	recorded := pl.task.shared.recorded(key)
	if recorded == nil && server.document.UsesServer && !server.document.Provisional[s.Image.Pos] {
		pl.add(finding.New(finding.ImageRecord, s.Image.Pos,
			"with compose_variables, service %q runs %q, which prepare does not see and so has no record", s.Name, s.Image).
			For(s.Name).Fix("write the image without that variable, or export the same value for prepare"))
	}
	return recorded
}
