package pipeline

import (
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/compose/group"
	"github.com/gym-prepare/gym/internal/dataset/dockerfile"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/image/remote"
	"github.com/gym-prepare/gym/internal/syntax"
)

// Images is what the third stage found for a task. An image that it could not get is absent.
type Images struct {
	// Recorded is by reference as written, and Built by the build.
	Recorded map[string]*remote.Image
	Built    map[*build.Build]*remote.Image
	Findings finding.List
}

// Planned is a task that has been through every stage.
type Planned struct {
	// Findings holds those of all stages, by place.
	Findings finding.List
	// Plan is nil unless the task is a group whose document is sound.
	Plan  *group.Plan
	Needs []group.Need
	// Pulls lists the images that the task's episodes start, sorted.
	Pulls []string
	// MainImage is the task's image, unpinned if its config is not known.
	MainImage string
}

// Plan is the last stage. It changes nothing in t, so it can run before a build and again after.
func (c *Checker) Plan(t *Checked, found Images) *Planned {
	p := &planner{Checker: c, task: t, found: found, Planned: Planned{Findings: slices.Concat(t.Findings, found.Findings)}}
	if t.Folder != nil {
		p.run()
	}
	for i, f := range p.Planned.Findings {
		if f.Rule == finding.ConfigPlaceholder && c.options.Evaluation {
			raised := *f
			p.Planned.Findings[i] = raised.WithSeverity(finding.Error)
		}
	}
	slices.Sort(p.Pulls)
	p.Planned.Findings, p.Pulls = p.Planned.Findings.Sorted(), slices.Compact(p.Pulls)
	return &p.Planned
}

// PlanOffline is Plan with the images that the record already has, and no finding for the others.
func (c *Checker) PlanOffline(t *Checked) *Planned {
	found := Images{Recorded: map[string]*remote.Image{}}
	for _, want := range t.Wants {
		found.Recorded[want.Key] = c.recorded(want.Key)
	}
	return c.Plan(t, found)
}

func (c *Checker) recorded(key string) *remote.Image {
	if image := c.Images[key]; image.Current(c.Deployment.Platform) {
		return &image
	}
	return nil
}

type planner struct {
	*Checker
	Planned
	task  *Checked
	found Images
	// taskImage is nil if its config is not known.
	taskImage *remote.Image
}

func (p *planner) add(f *finding.Finding) { p.Planned.Findings = append(p.Planned.Findings, f) }

func (p *planner) built(dir, service string) *remote.Image {
	for _, b := range p.task.Builds {
		if b.Dir == dir && b.Service == service {
			return p.found.Built[b]
		}
	}
	return nil
}

func (p *planner) run() {
	t := p.task
	if p.MainImage, p.taskImage = t.mainImage, p.found.Recorded[t.mainImage]; t.Mode == dockerfile.Build {
		p.taskImage = p.built(compose.Dir, compose.Main)
	}
	if p.taskImage != nil && t.Mode != Prebuilt {
		p.MainImage = p.taskImage.Pinned
	}
	if t.Mode == Prebuilt {
		p.Pulls = append(p.Pulls, t.mainImage)
	}
	for _, image := range t.Verifier.Images {
		p.Pulls = append(p.Pulls, image.Value())
	}
	for _, image := range []*remote.Image{p.taskImage, p.built(build.VerifierDir, build.Verifier)} {
		if image != nil {
			p.Pulls = append(p.Pulls, image.Pinned)
		}
	}
	startup := p.startup()
	p.checkUsers(startup)
	if t.first != nil {
		p.planGroup(startup)
	}
}

// startup returns how a pull or overlay Dockerfile starts, or nil if its base's config is not known.
func (p *planner) startup() *dockerfile.Startup {
	file := p.task.Dockerfile
	if file == nil || p.task.Mode == dockerfile.Build || file.Mode == dockerfile.Build || p.found.Recorded[file.Base] == nil {
		return nil
	}
	return new(file.Startup(p.found.Recorded[file.Base].Config))
}

func (p *planner) planGroup(startup *dockerfile.Startup) {
	t, server := p.task, p.task.first
	if server.group != nil {
		p.Needs = server.group.Needs
	}
	// Most groups read the same to prepare and to the server, and are resolved once.
	if server.document.UsesServer && !server.atSeed || server.usesMainImage && p.MainImage != t.mainImage {
		if server = p.view(t.Loaded, t.built, p.MainImage, true); server.group != nil {
			p.Needs = slices.Concat(p.Needs, server.group.Needs)
		}
	}
	p.Planned.Findings = withNew(p.Planned.Findings, server.findings)
	if server.group == nil {
		return
	}
	if t.File != nil {
		startup = nil
	}
	p.Planned.Plan = server.group.Fold(func(s *group.Service) *remote.Image {
		image := p.imageOf(s, server)
		if image != nil {
			p.Pulls = append(p.Pulls, image.Pinned)
		}
		return image
	}, startup)
	p.Planned.Findings = append(p.Planned.Findings, server.certain(p.Planned.Plan.Findings)...)
}

func (p *planner) imageOf(s *group.Service, server *view) *remote.Image {
	switch {
	case s.Built:
		return p.built(compose.Dir, s.Name)
	case runsTaskImage(s, p.MainImage):
		return p.taskImage
	case s.Image == nil || s.Image.Is(syntax.Unknown):
		return nil
	}
	key := s.Image.Value()
	if image, asked := p.found.Recorded[key]; asked {
		return image
	}
	if _, refusal := p.reference(s.Image); refusal != nil {
		p.Planned.Findings = withNew(p.Planned.Findings, finding.List{refusal.For(s.Name)})
		return nil
	}
	image := p.recorded(key)
	if image == nil && server.document.UsesServer && !server.document.Doubtful[s.Image.Pos] {
		p.add(finding.New(finding.ImageRecord, s.Image.Pos, "with compose_variables, service %q runs %q, which prepare does not see and so has no record", s.Name, s.Image).
			For(s.Name).Fix("write the image without that variable, or export the same value for prepare"))
	}
	return image
}

// checkUsers refuses a group on the task's own users, which only Docker's provider can apply.
func (p *planner) checkUsers(startup *dockerfile.Startup) {
	t := p.task
	if t.Settings == nil || p.block(t.Loaded).Provider == "docker" {
		return
	}
	users := t.Settings.Users
	if startup == nil && t.runsDockerfile() {
		startup = new(t.Dockerfile.Startup(remote.Config{}))
	}
	if startup != nil && t.Settings.AgentUser == nil && strings.Contains(startup.User, ":") {
		final := syntax.NewText(startup.User)
		final.Pos, users = startup.UserPos, slices.Clip(users)
		users = append(users, final)
	}
	isRoot := func(name string) bool { return name == "root" || name == "0" }
	for _, written := range users {
		if user, group, hasGroup := strings.Cut(written.Value(), ":"); hasGroup && (!isRoot(user) || !isRoot(group)) {
			p.add(finding.New(finding.ServiceUserGroup, written.Pos, "the task runs as the user %q, and a sandbox cannot apply a group", written).Fix("write the user alone: %q", user))
		}
	}
}
