package plan

import (
	"slices"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/dockerfile"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/build"
)

// This file works out which images a task needs built.

// buildRequests returns what Gym would build from environment/ and from tests/. They have no Variables yet.
func (t *Loaded) buildRequests() (environment, verifier build.Request) {
	environment = build.Request{Task: t.Task, Dir: compose.Dir, Unnamed: !t.namesBuilds()}
	if t.File.Buildable() {
		environment.Services = t.File.Root.Get("services")
	}
	if t.Settings != nil {
		environment.Timeout = t.Settings.Environment.BuildTimeout
	}
	if t.Forced {
		environment.MainWhy = "builds.force applies to it"
		environment.MainPos = t.At(dataset.DockerfilePath)
	} else if t.Mode == dockerfile.Build && t.ImageIsKnown() {
		environment.MainWhy = "its Dockerfile " + t.Dockerfile.Why
		environment.MainPos = t.Dockerfile.WhyPos
	}

	verifier = build.Request{Task: t.Task, Dir: build.VerifierDir, Unnamed: !t.namesBuilds()}
	if own := t.Verifiers.Built; own != nil {
		verifier.Services = t.Verifiers.Compose.Get("services")
		verifier.Timeout = own.BuildTimeout
		verifier.MainWhy = "it is separate and has no docker_image"
		verifier.MainPos = t.At(build.VerifierDir + "/Dockerfile")
	}
	return environment, verifier
}

// namesBuilds reports whether anything can ask what the task's built images are called. An
// audit builds nothing, so there only a record or a Compose file can.
func (t *Loaded) namesBuilds() bool {
	hasCompose := t.Group || t.File != nil || t.exercise != nil || t.Verifiers.Compose != nil
	return hasCompose || !t.shared.Mode.Audits() || !t.shared.Builds.IsEmpty()
}

// Contexts returns the digests of the folders that the task builds from.
func (t *Loaded) Contexts() []string {
	if t.Folder == nil {
		return nil
	}
	var digests []string
	environment, verifier := t.buildRequests()
	for _, request := range []build.Request{environment, verifier} {
		if len(request.Built()) > 0 && t.context(request.Dir) != "" {
			digests = append(digests, t.context(request.Dir))
		}
	}
	return digests
}

// planBuilds works out the task's builds. It also returns the variables that they take and the user has not offered.
func (t *Checked) planBuilds() (_ *build.Planner, withheld compose.Uses) {
	planner := &build.Planner{
		Repository:      t.shared.Deployment.Builds.Repository,
		Tool:            t.shared.Deployment.Builds.Tool,
		ComposeEnvFiles: t.shared.Env["COMPOSE_ENV_FILES"] != "",
	}
	environment, verifier := t.buildRequests()
	t.builtServices = environment.Built()
	t.NeedsBuilds = len(t.builtServices) > 0 || verifier.MainWhy != ""
	if !t.NeedsBuilds {
		return planner, nil
	}
	var interpolators []*compose.Interpolator
	variables := func(sources *compose.Sources, defined *infrastructure) *compose.Interpolator {
		defined.buildPlatform = t.shared.Deployment.ImagePlatform().String()
		in := compose.NewInterpolator(sources, compose.View{Infrastructure: defined.lookup, Server: t.shared.server, ForBuild: true})
		interpolators = append(interpolators, in)
		return in
	}
	environment.Variables = func(mainImage string) *compose.Interpolator {
		return variables(t.sources, t.infrastructure(mainImage))
	}
	verifier.Variables = func(mainImage string) *compose.Interpolator {
		defined := &infrastructure{task: t.Loaded, dir: build.VerifierDir, environment: t.Verifiers.Built, mainImage: mainImage}
		return variables(t.verifierSources, defined)
	}
	planner.Add(environment)
	// The group's own interpolation has these warnings, and knows better whether they are errors.
	planner.Findings = slices.DeleteFunc(planner.Findings, func(f *finding.Finding) bool { return f.Rule == finding.VariableUnset })
	planner.Add(verifier)
	for _, in := range interpolators {
		t.Asked = append(t.Asked, in.Asked...)
		withheld = append(withheld, in.Withheld...)
	}
	t.Builds = planner.Builds
	return planner, withheld
}
