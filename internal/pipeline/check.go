package pipeline

import (
	"slices"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/compose/group"
	"github.com/gym-prepare/gym/internal/dataset/dockerfile"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/syntax"
)

// Checked is a task that has been through every rule of Gym's prepare that needs no image.
type Checked struct {
	*Loaded
	// Findings includes those of loading.
	Findings finding.List
	// Hash is the content hash, or "" if the task has none.
	Hash   string
	Wants  []image.Want
	Builds []*build.Build
	// NeedsBuilds is set even if a finding keeps the builds out of Builds.
	NeedsBuilds bool

	// mainImage is MAIN_IMAGE_NAME before the image is built or pinned.
	mainImage string
	built     []string
	// first is nil for a task that is not a group.
	first *view
}

// Own returns the task's Compose file, interpolated, or nil.
func (t *Checked) Own() *syntax.Node {
	if t.first == nil {
		return nil
	}
	return t.first.document.Own
}

// Check is the second stage.
func (c *Checker) Check(loaded *Loaded) *Checked {
	t := &Checked{Loaded: loaded, Findings: slices.Clone(loaded.Findings)}
	if t.Folder == nil {
		return t
	}
	t.mainImage = c.unpinnedImage(loaded)
	builds := c.planBuilds(t)
	explained := builds.Explained
	if t.Group {
		t.first = c.view(loaded, t.built, t.mainImage, c.options.AtSeed)
		explained = append(explained, t.first.document.ExplainedLinks...)
		if t.first.group != nil {
			explained = append(explained, t.first.group.ExplainedLinks...)
		}
		for _, f := range t.first.findings {
			if !f.Rule.AtSeed {
				t.Findings = append(t.Findings, f)
			}
		}
		t.Findings = append(t.Findings, t.first.document.Portability(t.File, &c.schema, slices.Concat(t.first.findings, builds.Findings))...)
	}
	t.Findings = withNew(withNew(t.Findings, builds.Findings), t.misnamedFiles())
	c.listWants(t)
	c.checkDeployment(t)
	hash, findings := t.Task.Hash(explained)
	t.Hash, t.Findings = hash, slices.Concat(t.Findings, findings, c.published.Check(t.Task, hash))
	return t
}

func (c *Checker) unpinnedImage(t *Loaded) string {
	switch {
	case !t.imageIsKnown():
		return ""
	case t.Mode == Prebuilt:
		return t.declaredImage().Value()
	case t.runsDockerfile():
		return t.Dockerfile.Base
	case t.Mode == dockerfile.Build && t.context(compose.Dir) != "":
		return build.Name(c.Deployment.Builds.Repository, build.Key{Context: t.context(compose.Dir), Service: compose.Main})
	}
	return ""
}

func (c *Checker) planBuilds(t *Checked) *build.Planner {
	environment, verifier := t.buildRequests()
	planner := &build.Planner{Repository: c.Deployment.Builds.Repository, Tool: c.Deployment.Builds.Tool, ComposeEnvFiles: c.options.Config.Env["COMPOSE_ENV_FILES"] != ""}
	t.built = environment.Built()
	if t.NeedsBuilds = len(t.built) > 0 || verifier.MainWhy != ""; !t.NeedsBuilds {
		return planner
	}
	variables := func(sources *compose.Sources, defined *infrastructure) *compose.Interpolator {
		defined.forBuild = true
		in := compose.NewInterpolator(sources, compose.View{Infrastructure: defined.lookup, Server: c.server})
		in.KeepEscapes = true
		return in
	}
	environment.Variables = func(name string) *compose.Interpolator { return variables(t.sources, t.infrastructure(name)) }
	verifier.Variables = func(name string) *compose.Interpolator {
		return variables(t.verifierSources, &infrastructure{task: t.Loaded, dir: build.VerifierDir, environment: t.Verifier.Built, mainImage: name})
	}
	planner.Add(environment)
	// The group's own interpolation has these warnings, and knows better whether they are errors.
	planner.Findings = slices.DeleteFunc(planner.Findings, func(f *finding.Finding) bool { return f.Rule == finding.VariableUnset })
	planner.Add(verifier)
	t.Builds = planner.Builds
	return planner
}

func (t *Checked) misnamedFiles() (findings finding.List) {
	for _, name := range compose.FallbackNames() {
		if rel := compose.Dir + "/" + name; t.Folder.Kind(rel) != taskfs.Missing {
			findings.Add(finding.ComposeFileName, t.At(rel), "Harbor ignores %s, and Gym reads it only as a last resort", name).Fix("name the task's one Compose file %s", compose.FileName)
		}
	}
	return findings
}

// block returns the block that serves the task's own sandbox.
func (c *Checker) block(t *Loaded) *deployment.Block {
	return group.TaskBlock(t.Settings != nil && t.Settings.Environment.GPUs != 0, c.Deployment)
}

// checkDeployment holds what the task asks for, outside Compose, against the deployment.
func (c *Checker) checkDeployment(t *Checked) {
	provider := c.block(t.Loaded).Provider
	if restriction := t.Verifier.Restriction; restriction != nil && provider != "" && provider != deployment.OpenSandbox {
		t.Findings.Add(finding.TaskNetwork, restriction.Pos, "[verifier] restricts the network, which the %s provider cannot enforce", provider).Fix("run it with --sandbox opensandbox")
	}
	needsRecords := t.NeedsBuilds || slices.ContainsFunc(t.Wants, func(want image.Want) bool { return want.Use != image.Plain })
	if needsRecords && c.Deployment.PlatformsDiffer() {
		t.Findings.Add(finding.BuildPlatform, t.At("task.toml"), "Gym would record the task's images for builds.platform, %s, but the sandboxes run %s", c.Deployment.Builds.Platform, c.Deployment.Platform).
			Fix("set builds.platform: %s, or change sandbox_provider_options.platform", c.Deployment.Platform)
	}
}

// NeedsPush reports whether the task's provider can start only what is in a registry.
func (c *Checker) NeedsPush(t *Checked) bool {
	return c.block(t.Loaded).Provider == deployment.OpenSandbox
}

// Portability returns every portability warning of a group, also those that an error on the same field hides.
func (c *Checker) Portability(t *Checked) finding.List {
	return t.first.document.Portability(t.File, &c.schema, nil)
}
