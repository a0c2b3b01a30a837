package lint

import (
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/dockerfile"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/lint/script"
)

// verifierImage is the image of a separate verifier that has a tests/Dockerfile.
type verifierImage struct {
	build Build
	// layout is nil if the Dockerfile cannot be read.
	layout *dockerfile.Layout
}

// verifierImage returns nil if Gym surely uploads tests/. A docker_image may have been built from tests/Dockerfile, at any time.
func (c *checker) verifierImage(s step) *verifierImage {
	if s.Verifier.Sandbox == nil {
		return nil
	}
	build := c.build(s.Verifier.Sandbox)
	if build.Dockerfile != "" {
		return &verifierImage{build: build, layout: c.layout(build)}
	}
	if c.has("tests/Dockerfile") {
		return &verifierImage{}
	}
	return nil
}

// imageHas reports whether a separate verifier may find a path below /tests.
func (c *checker) imageHas(image *verifierImage, name string, isShipped bool) bool {
	if image.layout == nil {
		return true
	}
	entry, known := c.origin(image.build, image.layout, episode.TestsDir+"/test.sh")
	if isUploaded := entry == ""; !known || isUploaded && isShipped {
		return true
	}
	if origin, known := c.origin(image.build, image.layout, name); origin != "" || !known {
		return true
	}
	return slices.ContainsFunc(image.layout.Runs, func(run dockerfile.Run) bool {
		analysed := c.Code.Analyze(script.Source{Text: run.Text})
		return analysed.Opaque || slices.ContainsFunc(analysed.Calls, func(call script.Call) bool {
			return mayFillTests(call, run.Workdir)
		})
	})
}

// mayFillTests reports whether a call of a RUN line may add files to /tests.
func mayFillTests(call script.Call, workdir string) bool {
	inTests := func(text string) bool { return strings.Contains(text, episode.TestsDir) }
	switch call.Program() {
	case "chmod", "chown", "mkdir", "cd", "rm", "pip", "pip3", "apt-get", "apk":
		return false
	}
	return inTests(script.Join(workdir, call.Dir)) || inTests(call.Name.Text) || inTests(call.Input) ||
		slices.ContainsFunc(call.Args, func(arg script.Word) bool { return inTests(arg.Text) }) ||
		slices.ContainsFunc(call.Files, func(file script.File) bool { return inTests(file.Text) })
}
