package build

import (
	"cmp"
	"context"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/remote"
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
	build(ctx context.Context, w *work) (remote.Image, error)
}

// findTool picks a builder as Gym does, or says why there is none.
func (r *Runner) findTool(ctx context.Context, b *Build) (tool, *finding.Finding) {
	asked, local := r.Settings.Tool, r.Settings.Repository == ""
	if r.Engine != nil && local && len(b.contexts) == 0 {
		return engineTool{r.Engine}, nil
	}
	if asked != "" && asked != docker && local {
		return nil, Needed(b, asked+" can only push its images, and builds.repository is not set", "set builds.repository")
	}
	onlyDocker := asked == docker || local || r.Builder != "" || b.needsDocker()
	for _, name := range []string{buildah, podman} {
		if program := r.Env.LookPath(name); program != "" && !onlyDocker && cmp.Or(asked, name) == name {
			return containers{name, program}, nil
		}
	}
	if asked != "" && asked != docker {
		return nil, Needed(b, asked+" is not on PATH", "install "+asked+", or change builds.tool")
	}
	r.probe.Do(func() { r.buildx, r.buildxAbsent = findBuildx(ctx, r.Env, r.Builder, !local) })
	switch {
	case r.buildx != nil:
		return r.buildx, nil
	case r.Builder != "":
		return nil, Needed(b, r.buildxAbsent, "check the builder with `docker buildx inspect --bootstrap NAME`, and set builds.repository for it to push to")
	case onlyDocker:
		return nil, Needed(b, "only docker can do that here, and "+r.buildxAbsent, "make docker buildx work here, or use buildah or podman with builds.repository")
	}
	return nil, Needed(b, "neither buildah nor podman is on PATH, and "+r.buildxAbsent, "install one of the three, or validate on a machine that has one")
}
