package deployment

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/suggest"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/registry"
)

// Builds is the builds block.
type Builds struct {
	Enabled bool
	// Force builds a task's Dockerfile even if the task names a docker_image.
	Force bool
	// Tool, Repository and Platform are empty if they are not set.
	Tool       string
	Repository string
	Platform   registry.Platform
}

func (d *Deployment) readBuilds(builds Setting, defaultRepository string) {
	known := strings.Fields(buildsKeys)
	for _, pair := range builds.Others(known...) {
		builds.tree.fail(fmt.Errorf("%s: Gym refuses builds.%s; the keys are enabled, force, tool, repository and platform%s",
			pair.Pos, pair.Key, suggest.Hint(pair.Key, known)))
	}
	tool := builds.At("tool")
	d.Builds = Builds{
		Enabled: builds.At("enabled").boolean(true),
		Force:   builds.At("force").boolean(false),
		Tool:    tool.AsText(),
	}
	if !slices.Contains([]string{"", "buildah", "podman", "docker"}, d.Builds.Tool) {
		tool.Refuse("must be buildah, podman or docker")
	}
	d.Builds.Repository = readRepository(builds.At("repository"), defaultRepository)
	d.readBuildPlatform(builds.At("platform"))
}

func readRepository(written Setting, fromEnvironment string) string {
	name := strings.TrimRight(cmp.Or(written.AsText(), fromEnvironment), "/")
	if name == "" || IsPlaceholder(name) {
		return name
	}
	if _, err := registry.ParseReference(name + "/image"); err != nil {
		where := "NEMO_GYM_BUILD_REPOSITORY"
		if written.Value() != "" {
			where = written.Pos.String()
		}
		written.tree.fail(fmt.Errorf("%s: builds.repository must be like registry.example/team, but %w", where, err))
	}
	return name
}

func (d *Deployment) readBuildPlatform(written Setting) {
	if written.AsText() == "" {
		if d.Platform.String() != "linux/amd64" {
			d.Findings.Add(finding.BuildPlatform, source.Pos{},
				"builds.platform is not set, so Gym's own prepare would record linux/amd64 images for %s sandboxes", d.Platform).
				WithSeverity(finding.Warning).Fix("write builds: {platform: %s} in a --config file", d.Platform)
		}
		return
	}
	platform, err := registry.ParsePlatform(written.Value())
	switch {
	case err != nil:
		written.Refuse("is %v", err)
	case platform.Arch == "amd64" && platform.Variant != "":
		written.Refuse("names an amd64 variant above v1, which Gym refuses; write linux/amd64")
	}
	d.Builds.Platform = platform
}
