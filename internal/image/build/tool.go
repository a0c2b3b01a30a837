package build

import (
	"context"

	"github.com/gym-prepare/gym/registry"
)

// The values of builds.tool.
const (
	buildah = "buildah"
	podman  = "podman"
	docker  = "docker"
)

// tool is a builder.
type tool interface {
	// name is what built-images.json calls it.
	name() string
	// build makes the image, checks its platform, pushes it if asked to, and returns its record.
	build(ctx context.Context, w *work) (registry.Image, error)
}

// findTool returns a builder, or why there is none. It returns both if the
// engine stands in for a builder that is absent, and the image still has to be pushed.
func (r *Runner) findTool(b *Build) (tool, *failure) {
	engineCan := r.Engine != nil && len(b.contexts) == 0
	if engineCan && r.InEngine {
		return engineTool{r.Engine}, nil
	}
	found, absent := r.findAsGymDoes(b)
	switch {
	case found != nil || !engineCan:
		return found, absent
	case r.Settings.Repository == "":
		return engineTool{r.Engine}, nil
	}
	return engineTool{r.Engine}, absent
}

func (r *Runner) findAsGymDoes(b *Build) (tool, *failure) {
	unpushed := r.Settings.Repository == ""
	asked := r.Settings.Tool
	onlyDocker := asked == docker || unpushed || r.Builder != "" || b.needsDocker()
	if !onlyDocker {
		if found := r.findContainers(); found != nil {
			return found, nil
		}
	}
	switch {
	case asked == "" || asked == docker:
		return r.useBuildx(b)
	case unpushed:
		return nil, outageFailure(fixNowhere, "%s can only push its images, and builds.repository is not set", asked)
	case onlyDocker:
		return nil, outageFailure("drop one of the two", "--builder names a buildx builder, and builds.tool is %s", asked)
	}
	return nil, outageFailure("install "+asked+", or change builds.tool", "%s is not on PATH", asked)
}

func (r *Runner) useBuildx(b *Build) (tool, *failure) {
	const install = "install docker with its buildx plugin"
	found, whyNot := r.findBuildx()
	switch {
	case found != nil:
		return found, nil
	case r.Builder != "":
		return nil, outageFailure("check the builder with `docker buildx inspect --bootstrap NAME`, and set builds.repository for it to push to",
			"%s", whyNot)
	case r.Settings.Tool == docker || b.needsDocker():
		return nil, outageFailure(install, "only docker buildx can build it, and %s", whyNot)
	case r.Settings.Repository == "":
		return nil, outageFailure(install+"; or, for buildah or podman, "+fixNowhere+"; or validate with --trial local, which builds into the engine",
			"with no builds.repository only docker buildx can build it, and %s", whyNot)
	}
	return nil, outageFailure("install one of the three, or validate on a machine that has one",
		"neither buildah nor podman is on PATH, and %s", whyNot)
}
