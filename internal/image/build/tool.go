package build

import (
	"context"

	"github.com/gym-prepare/gym/internal/finding"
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

// findTool picks a builder as Gym does, or says why there is none.
func (r *Runner) findTool(ctx context.Context, b *Build) (tool, *finding.Finding) {
	unpushed := r.Settings.Repository == ""
	if r.Engine != nil && unpushed && len(b.contexts) == 0 {
		return engineTool{r.Engine}, nil
	}
	asked := r.Settings.Tool
	onlyDocker := asked == docker || unpushed || r.Builder != "" || b.needsDocker()
	for _, name := range []string{buildah, podman} {
		program := r.Env.LookPath(name)
		if program != "" && !onlyDocker && (asked == "" || asked == name) {
			return containers{name, program}, nil
		}
	}
	switch {
	case asked == "" || asked == docker:
		return r.useBuildx(ctx, b, onlyDocker)
	case unpushed:
		return nil, unavailable(b, asked+" can only push its images, and builds.repository is not set", "set builds.repository")
	case onlyDocker:
		return nil, unavailable(b, "--builder names a buildx builder, and builds.tool is "+asked, "drop one of the two")
	}
	return nil, unavailable(b, asked+" is not on PATH", "install "+asked+", or change builds.tool")
}

func (r *Runner) useBuildx(ctx context.Context, b *Build, onlyDocker bool) (tool, *finding.Finding) {
	r.probe.Do(func() { r.buildx, r.buildxAbsent = r.findBuildx(ctx) })
	switch {
	case r.buildx != nil:
		return r.buildx, nil
	case r.Builder != "":
		return nil, unavailable(b, r.buildxAbsent,
			"check the builder with `docker buildx inspect --bootstrap NAME`, and set builds.repository for it to push to")
	case onlyDocker:
		return nil, unavailable(b, "only docker can do that here, and "+r.buildxAbsent,
			"make docker buildx work here, or use buildah or podman with builds.repository")
	}
	return nil, unavailable(b, "neither buildah nor podman is on PATH, and "+r.buildxAbsent,
		"install one of the three, or validate on a machine that has one")
}
