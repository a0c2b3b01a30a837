package build

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/registry"
)

// buildx is docker's builder, which may send the work to a BuildKit farm.
type buildx struct {
	// command is docker buildx or the plugin alone, with the builder's name.
	command []string
	// engine is the docker program, if there is one.
	engine string
	// registry is the run's client, and direct the same without its mirrors.
	registry, direct *registry.Client
}

// probeTimeout allows for a Kubernetes builder that has to start its pods.
const probeTimeout = 2 * time.Minute

// probeBuildx returns a builder that answers, or says why there is none.
func (r *Runner) probeBuildx(ctx context.Context) (found *buildx, whyNot string) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	b := &buildx{engine: r.Env.LookPath(docker), registry: r.Registry, direct: r.Registry.Direct()}
	engineRuns := func(args ...string) bool {
		return b.engine != "" && runGroup(ctx, r.Env, "", nil, nil, append([]string{b.engine}, args...)) == nil
	}
	plugin := r.Env.LookPath("docker-buildx")
	switch {
	case engineRuns("buildx", "version"):
		b.command = []string{b.engine, "buildx"}
	case plugin != "":
		b.command = []string{plugin}
	case b.engine != "":
		return nil, "docker has no buildx plugin"
	default:
		return nil, "docker is not on PATH"
	}
	if r.Settings.Repository == "" && !engineRuns("version") {
		return nil, "no Docker engine answers, which an image needs that is not pushed"
	}
	subject := "the current buildx builder"
	if r.Builder != "" {
		b.command = append(b.command, "--builder="+r.Builder)
		subject = display.Sprintf("the buildx builder %q", r.Builder)
	}
	var output bytes.Buffer
	err := runGroup(ctx, r.Env, "", &output, &output, b.with("inspect", "--bootstrap"))
	complaint := buildxError.FindStringSubmatch(output.String())
	switch {
	// A farm still builds while one of its nodes runs.
	case err == nil && (complaint == nil || runningNode.Compiled().Match(output.Bytes())):
		if !r.Trust && r.Builder == "" {
			r.Log(noRouteNotice(docker))
		}
		return b, ""
	case complaint == nil:
		return nil, subject + " does not answer"
	}
	cause := r.redactor(nil).Redact(strings.TrimSpace(complaint[1]))
	return nil, display.Sprintf("%s does not answer (%s)", subject, cause)
}

var (
	buildxError = lazyregexp.New(`(?im)^error:(.*)`)
	runningNode = lazyregexp.New(`(?m)^Status:\s+running`)
	missingBase = lazyregexp.New(`failed to resolve source metadata for (\S+): .*not found`)
)

func (b *buildx) with(args ...string) []string { return slices.Concat(b.command, args) }

func (*buildx) name() string { return docker }

func (b *buildx) build(ctx context.Context, w *work) (registry.Image, error) {
	metadataFile := filepath.Join(w.scratch, "metadata.json")
	export := "--load"
	if w.push {
		export = "--push"
	}
	// An attestation would turn the image into an index, and record the build's arguments.
	command := b.with("build", "--progress=plain", "--provenance=false", "--metadata-file="+metadataFile, export)
	if !w.trusted {
		if err := w.checkEscapes(ctx, b.registry, false); err != nil {
			return registry.Image{}, err
		}
		command = append(command, "--network=none")
		w.noRoute = true
	}
	// buildx would fill these in from Docker's config, logins included. A later argument of the same name wins.
	for _, name := range proxyVariables {
		command = append(command, "--build-arg="+name+"=")
	}
	// buildx would run git in the task's folder, under whatever .git/config the dataset ships.
	w.env["BUILDX_GIT_INFO"] = "false"
	w.env["BUILDX_GIT_LABELS"] = "false"
	blamesTask := func(_ int, output outputTail) bool {
		return buildxBlamesTask(output) && !b.missingBaseUnconfirmed(ctx, output)
	}
	if err := w.runBuild(ctx, command, blamesTask); err != nil {
		return registry.Image{}, err
	}
	if w.push {
		return b.describePushed(ctx, w, metadataFile)
	}
	inspected, err := w.inspect(ctx, []string{b.engine, "image", "inspect", w.Name})
	if err != nil {
		return registry.Image{}, err
	}
	return w.image(describeEngineImage(inspected))
}

// missingBaseUnconfirmed reports whether buildx calls a base image missing, but its registry has it or does not answer.
// BuildKit takes any 404 for a missing image, even a proxy's page.
func (b *buildx) missingBaseUnconfirmed(ctx context.Context, output outputTail) bool {
	match := missingBase.FindStringSubmatch(output.message)
	if match == nil || failedProcess.MatchString(output.message) || strings.Contains(output.message, "no match for platform") {
		return false
	}
	ref, err := registry.ParseReference(match[1])
	if err != nil {
		return false
	}
	_, _, err = b.registry.Digest(ctx, ref)
	return err == nil || errors.Is(err, registry.ErrUnreachable)
}

// describePushed reads the image back from the registry, since buildx shows no image's whole config.
func (b *buildx) describePushed(ctx context.Context, w *work, metadataFile string) (registry.Image, error) {
	var pushed struct {
		Digest string `json:"containerimage.digest"`
	}
	metadata, _ := os.ReadFile(metadataFile)
	_ = json.Unmarshal(metadata, &pushed) // pin refuses an empty digest
	pinned, ref, err := w.pin(pushed.Digest)
	if err != nil {
		return registry.Image{}, err
	}
	w.log.tail = nil // the build succeeded, so its output cannot explain a failure from here on
	contents, _, err := b.registry.Contents(ctx, ref, w.platform)
	if err != nil {
		// A mirror need not have what was only just pushed.
		contents, _, err = b.direct.Contents(ctx, ref, w.platform)
	}
	switch {
	case errors.Is(err, registry.ErrPlatform):
		return registry.Image{}, taskFailure(fixPlatform, "%v", err)
	case err != nil:
		return registry.Image{}, outageFailure("let this machine read builds.repository, through images.auth or docker login; "+
			"for plain HTTP pass --registry-mirror HOST=http://HOST", "what was pushed cannot be read back: %v", err)
	}
	contents.Image.Pinned = pinned
	return contents.Image, nil
}
