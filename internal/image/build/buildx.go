package build

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/remote"
)

// buildx is docker's builder, which may send the work to a BuildKit farm.
type buildx struct {
	// command is docker buildx or the plugin alone, with the builder's name.
	command []string
	// engine is the docker program, if there is one.
	engine string
}

// probeTimeout allows for a Kubernetes builder that has to start its pods.
const probeTimeout = 2 * time.Minute

// findBuildx returns a builder that answers, or says why there is none. A
// stopped engine would otherwise fail every build, and blame the tasks.
func findBuildx(ctx context.Context, env environ.Env, builder string, push bool) (*buildx, string) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	works := func(argv ...string) bool { return argv[0] != "" && runGroup(ctx, env, "", nil, nil, argv) == nil }
	b := &buildx{engine: env.LookPath(docker)}
	switch plugin := env.LookPath("docker-buildx"); {
	case works(b.engine, "buildx", "version"):
		b.command = []string{b.engine, "buildx"}
	case plugin != "":
		b.command = []string{plugin}
	case b.engine != "":
		return nil, "docker has no buildx plugin"
	default:
		return nil, "docker is not on PATH"
	}
	if !push && !works(b.engine, "version") {
		return nil, "no Docker engine answers, which an image needs that is not pushed"
	}
	subject := "the current buildx builder"
	if builder != "" {
		b.command, subject = append(b.command, "--builder="+builder), finding.Sprintf("the buildx builder %q", builder)
	}
	var said bytes.Buffer
	err := runGroup(ctx, env, "", &said, &said, b.with("inspect", "--bootstrap"))
	// A farm still builds while one of its nodes runs.
	complaint := buildxError.FindStringSubmatch(said.String())
	switch {
	case err == nil && (complaint == nil || runningNode.Match(said.Bytes())):
		return b, ""
	case complaint == nil:
		return nil, subject + " does not answer"
	}
	return nil, finding.Sprintf("%s does not answer (%s)", subject, newRedactor(env, nil).Replace(strings.TrimSpace(complaint[1])))
}

var (
	buildxError = regexp.MustCompile(`(?im)^error:(.*)`)
	runningNode = regexp.MustCompile(`(?m)^Status:\s+running`)
)

func (b *buildx) with(args ...string) []string { return slices.Concat(b.command, args) }

func (*buildx) name() string { return docker }

func (b *buildx) build(ctx context.Context, w *work) (remote.Image, error) {
	metadataFile, output := filepath.Join(w.scratch, "metadata.json"), "--load"
	if w.push {
		output = "--push"
	}
	// An attestation would turn the image into an index, and record the build's arguments.
	command := b.with("build", "--progress=plain", "--provenance=false", "--metadata-file="+metadataFile, output)
	for _, name := range slices.Sorted(maps.Keys(w.contextImages)) {
		command = append(command, "--build-context="+name+"=docker-image://"+w.contextImages[name])
	}
	// buildx would run git in the task's folder, under whatever .git/config the dataset ships.
	w.env = maps.Clone(w.env)
	w.env["BUILDX_GIT_INFO"], w.env["BUILDX_GIT_LABELS"] = "false", "false"
	if err := w.runBuild(ctx, command...); err != nil {
		return remote.Image{}, err
	}
	if !w.push {
		inspected, err := w.inspect(ctx, b.engine, "image", "inspect", w.Name)
		if err != nil {
			return remote.Image{}, err
		}
		return w.image(describeEngineImage(inspected))
	}
	var pushed struct {
		Digest string `json:"containerimage.digest"`
	}
	metadata, _ := os.ReadFile(metadataFile)
	_ = json.Unmarshal(metadata, &pushed) // pin refuses an empty digest
	named, err := w.pin(remote.Image{}, pushed.Digest)
	if err != nil {
		return named, err
	}
	image, err := b.describePushed(ctx, w, named.Pinned)
	image.Pinned = named.Pinned
	return image, err
}

// describePushed reads the config back through buildx, which has the login that pushed it.
func (b *buildx) describePushed(ctx context.Context, w *work, pinned string) (remote.Image, error) {
	raw, err := w.inspect(ctx, b.with("imagetools", "inspect", "--raw", pinned)...)
	if err != nil {
		return remote.Image{}, err
	}
	var manifest struct{ Config struct{ Digest string } }
	_ = json.Unmarshal(raw, &manifest) // pin refuses an empty digest
	blob, err := w.pin(remote.Image{}, manifest.Config.Digest)
	if err != nil {
		return blob, err
	}
	if raw, err = w.inspect(ctx, b.with("imagetools", "inspect", "--raw", blob.Pinned)...); err != nil {
		return remote.Image{}, err
	}
	return w.image(manifest.Config.Digest, raw)
}
