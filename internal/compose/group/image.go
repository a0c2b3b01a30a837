package group

import (
	"path"
	"slices"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
)

// decodeImage settles where a service's image comes from, and consumes its build section.
func (g *Group) decodeImage(s *Service) {
	image, build := s.fields.Get("image"), s.fields.Pair("build")
	if build.Value != nil {
		s.set("build", nil)
	}
	s.Built = slices.Contains(g.Built, s.Name) && (s.IsMain() || build.Value != nil)
	switch {
	case s.Built:
		return
	case image.Truthy() && !image.Is(syntax.String, syntax.Unknown) && build.Value == nil:
		g.refuse(s, finding.ImageReference, image.Pos, "has %s as its image", image.Type()).Fix("write the image's name, in quotes")
		image = &syntax.Node{Pos: image.Pos}
	case s.IsMain():
		g.checkUnbuiltMain(s, build)
		if image != nil && !image.Is(syntax.Unknown) && (!image.Truthy() || !image.Is(syntax.String)) {
			g.refuse(s, finding.ImageMissing, image.Pos, "has an image that is empty or not text").
				Fix("remove image, and main runs the task's own")
			image = &syntax.Node{Pos: image.Pos}
		}
	case !build.Value.IsNull():
		g.refuse(s, finding.ImageMissing, build.Pos, "has a build section that Gym does not build").
			Fix("give it an image instead, or move the section to the task's %s/%s", compose.Dir, compose.FileName)
		return
	case image.Is(syntax.Unknown):
	case !image.Truthy():
		pos := s.Pos
		if image != nil {
			pos = image.Pos
		}
		g.refuse(s, finding.ImageMissing, pos, "has no image, or an empty one").Fix("add image: NAME:TAG, or a build section")
	case build.Value != nil:
		g.refuse(s, finding.ServiceUnknownKey, build.Pos, "has an empty build, which Gym refuses").Fix("remove it")
	}
	if image.Truthy() || image.Is(syntax.Unknown) {
		s.Image = image
	}
}

// checkUnbuiltMain lets a build section stand if it only restates the task's Dockerfile.
func (g *Group) checkUnbuiltMain(s *Service, build syntax.Pair) {
	if build.Value == nil || build.Value.HasUnknown() {
		return
	}
	if !g.RunsDockerfile {
		switch {
		case !g.Task.ImageIsKnown():
		case g.Task.Settings.Environment.Image != nil:
			g.refuse(s, finding.ImageMainBuild, build.Pos, "has a build section, but the task runs its docker_image").
				Fix("remove build, or remove docker_image to build environment/Dockerfile")
		case g.Task.Folder.Kind(dataset.DockerfilePath) == taskfs.Missing:
			g.refuse(s, finding.ImageMainBuild, build.Pos,
				"has a build section, but Gym builds main only from %s", dataset.DockerfilePath).
				Fix("remove build, and put the Dockerfile there")
		}
		return
	}
	section := build.Value
	if section.IsNull() || section.Is(syntax.String) && section.Value() == "" {
		g.refuse(s, finding.ServiceUnknownKey, build.Pos, "has an empty build, which Gym refuses").Fix("remove it")
		return
	}
	if !section.Is(syntax.Map) {
		section = syntax.NewMap(syntax.Pair{Key: "context", Pos: build.Pos, Value: section})
	}
	for _, pair := range section.Pairs {
		if !g.restatesDefault(pair) {
			g.refuse(s, finding.ImageMainBuild, pair.Pos,
				"sets build.%s, but its Dockerfile needs no build, so that would have no effect", pair.Key).
				Fix("remove it, and leave main to environment/Dockerfile")
		}
	}
}

// restatesDefault reports whether a key of main's build section only says what holds anyway.
func (g *Group) restatesDefault(key syntax.Pair) bool {
	value := key.Value.Value()
	isEmpty := key.Value.Is(syntax.Null, syntax.String) && value == ""
	switch key.Key {
	case "pull":
		return true
	case "context":
		isOwnFolder := !hasDotDot(value) && path.Clean(value) == g.Task.Folder.Abs(compose.Dir)
		return isEmpty || value == "." || value == "./" || isOwnFolder
	case "dockerfile":
		return isEmpty || value == "Dockerfile" || value == "./Dockerfile"
	}
	return false
}
