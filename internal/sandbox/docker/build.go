package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/containerd/errdefs"
	buildapi "github.com/moby/moby/api/types/build"
	"github.com/moby/moby/client"
	"github.com/moby/moby/client/pkg/versions"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/registry"
)

// labelBuilt is on the images that Build makes. They outlive the run, as the next build's cache.
const labelBuilt = "gym-prepare.built"

var _ build.Engine = (*Provider)(nil)

// Build builds an image into the engine. We pull its bases ourselves, so that mirrors, logins and Offline apply.
func (p *Provider) Build(ctx context.Context, request build.EngineRequest) (id string, config []byte, err error) {
	e, err := p.engine(ctx)
	if err != nil {
		return "", nil, unavailable(err)
	}
	args := environ.Parse(request.Args)
	dockerfile, err := p.localDockerfile(ctx, e, request, args)
	if err != nil {
		return "", nil, err
	}

	g, err := p.newGroup(ctx, sandbox.GroupSpec{Task: request.Name})
	if err != nil {
		return "", nil, unavailable(err)
	}
	defer func() { _ = g.Close(ctx) }() // the provider's Close tries again
	ctx, leave, err := g.enter(ctx)
	if err != nil {
		return "", nil, unavailable(err)
	}
	defer leave()
	// The image does not get the name that Gym would give it, or Gym would take it for a build of its own.
	job := buildJob{request: request, name: "localhost/gym-trial/" + path.Base(request.Name), dockerfile: dockerfile, args: args}
	if err := g.connectBuild(ctx, &job); err != nil {
		return "", nil, unavailable(err)
	}
	if err := e.build(ctx, job); err != nil {
		if !job.open && job.holder == nil && !p.options.Offline {
			// The caller reads the log to see whether a download is what failed.
			err = rewordedError{text: err.Error(), original: errors.Join(err, sandbox.ErrUnfenced)}
		}
		return "", nil, err
	}
	id, config, err = e.describeImage(ctx, job.name, request.Platform)
	if err != nil {
		return "", nil, unavailable(e.failedTo("describe the image", err))
	}
	return id, config, nil
}

// Held returns an image that the engine has under a name, as Build would. It pulls nothing.
func (p *Provider) Held(ctx context.Context, reference string) (id string, config []byte, found bool) {
	e, err := p.engine(ctx)
	if err != nil {
		return "", nil, false
	}
	ctx, cancel := mergeCancel(ctx, p.life)
	defer cancel()
	held, found := p.findLocal(ctx, e, reference)
	if !found {
		return "", nil, false
	}
	id, config, err = e.describeImage(ctx, held.id, p.options.Platform)
	return id, config, err == nil
}

func unavailable(err error) error { return fmt.Errorf("%w: %w", build.ErrEngineUnavailable, err) }

// localDockerfile returns the request's Dockerfile, changed to name only images that the engine holds.
func (p *Provider) localDockerfile(
	ctx context.Context, e *engine, request build.EngineRequest, args map[string]string,
) (string, error) {
	text, err := readDockerfile(request)
	if err != nil {
		return "", err
	}
	file, err := parseDockerfile(text, args, request.Platform)
	if err != nil {
		return "", err
	}
	if file.hasHeredoc && e.podman && versions.LessThan(e.version, "4.8") {
		return "", unavailable(errors.New("Podman reads a Dockerfile's here-documents only from version 4.8"))
	}
	if err := p.refuseEscape(text); err != nil {
		return "", err
	}
	return file.withBases(func(reference string) (string, error) {
		base, err := p.base(ctx, e, reference)
		if err != nil {
			return "", unavailable(err)
		}
		if err := p.refuseEscape(strings.Join(base.triggers, "\n")); err != nil {
			return "", err
		}
		// Podman may ask a registry about a name that it holds, and BuildKit takes no ID.
		if e.podman {
			return base.id, nil
		}
		return base.name, nil
	})
}

// refuseEscape refuses instructions that the engine carries out on the host's network, outside any fence.
func (p *Provider) refuseEscape(text string) error {
	switch what := build.Escape(text); {
	case what == "":
	case p.options.Offline:
		return unavailable(fmt.Errorf("%s, which --offline forbids", what))
	case !p.options.Trust:
		return fmt.Errorf("%w: %s", sandbox.ErrUntrusted, what)
	}
	return nil
}

// base pulls a build's base. One that cannot be pulled may be the author's own, which only the engine has.
func (p *Provider) base(ctx context.Context, e *engine, reference string) (image, error) {
	pulled, err := p.image(ctx, e, reference, "")
	if !errors.Is(err, sandbox.ErrPull) {
		return pulled, err
	}
	held, found := p.findLocal(ctx, e, reference)
	if !found {
		return image{}, err
	}
	p.options.Log("building on the engine's own " + reference + ", which cannot be pulled")
	return held, nil
}

// buildJob is what an engine is asked to build.
type buildJob struct {
	request    build.EngineRequest
	name       string
	dockerfile string
	args       map[string]string
	// open gives the RUN lines the engine's usual network. Otherwise they have the holder's, or none.
	open   bool
	holder *holder
}

// connectBuild gives a build as much of a network as it may have.
func (g *group) connectBuild(ctx context.Context, job *buildJob) error {
	p := g.provider
	switch {
	case p.options.Offline:
	case p.options.Trust:
		job.open = true
	case g.engine.podman:
		network, err := g.join(ctx, "")
		job.holder = network.holder
		return err
	default:
		// BuildKit joins no container's network, and its RUN lines always have NET_RAW.
		p.saidNoBuildRoute.Do(func() {
			p.options.Log("Docker's builds cannot be fenced, so their RUN lines get no route out; --trust gives them one")
		})
	}
	return nil
}

func (j buildJob) dockerOptions() client.ImageBuildOptions {
	options := client.ImageBuildOptions{
		Version:    buildapi.BuilderBuildKit,
		Tags:       []string{j.name},
		Dockerfile: sentDockerfile(j.request),
		Target:     j.request.Target,
		Platforms:  platforms(j.request.Platform),
		BuildArgs:  map[string]*string{},
		Labels:     map[string]string{labelBuilt: "true"},
	}
	for name, value := range j.args {
		// BUILDKIT_SYNTAX would make BuildKit pull and run a frontend of the task's choice.
		if name != "BUILDKIT_SYNTAX" {
			options.BuildArgs[name] = &value
		}
	}
	if !j.open {
		options.NetworkMode = noNetwork
	}
	return options
}

// podmanQuery returns Podman's own build options. It ignores Docker's, and would then run the RUN lines on the host's network.
func (j buildJob) podmanQuery() url.Values {
	const networkDisabled, networkEnabled = "1", "2"
	query := url.Values{
		"t":           {j.name},
		"dockerfile":  {sentDockerfile(j.request)},
		"target":      {j.request.Target},
		"buildargs":   {jsonText(j.args)},
		"labels":      {jsonText(map[string]string{labelBuilt: "true"})},
		"forcerm":     {"true"},
		"networkmode": {networkEnabled},
	}
	if j.request.Platform != (registry.Platform{}) {
		query.Set("platform", j.request.Platform.String())
	}
	if !j.open {
		query.Set("httpproxy", "false")
		query.Set("dropcaps", jsonText([]string{"CAP_NET_ADMIN", "CAP_NET_RAW"}))
	}
	type namespace struct {
		Name string
		Host bool
		Path string
	}
	network := namespace{Name: "network"}
	switch {
	case j.holder != nil:
		network.Path = j.holder.endpoint.namespace
		query.Set("dnsservers", jsonText(j.holder.nameServers))
	case !j.open:
		query.Set("networkmode", networkDisabled)
	}
	query.Set("nsoptions", jsonText([]namespace{{Name: "user", Host: true}, network}))
	return query
}

// startBuild sends a build, and returns the stream of its progress.
func (e *engine) startBuild(ctx context.Context, job buildJob, archive io.Reader) (io.ReadCloser, error) {
	if e.podman {
		return e.send(ctx, http.MethodPost, e.versioned("/build?"+job.podmanQuery().Encode()), "application/x-tar", archive)
	}
	answer, err := e.client.ImageBuild(ctx, archive, job.dockerOptions())
	return answer.Body, err
}

func (e *engine) build(ctx context.Context, job buildJob) error {
	archive, sink := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := guard.Run(func() error { return packContext(sink, job.request, job.dockerfile) })
		sink.CloseWithError(err)
		packed <- err
	}()
	progress, err := e.startBuild(ctx, job, archive)
	if err == nil {
		err = readProgress(progress, job.request.Log)
		_ = progress.Close() // all that matters has been read
	}
	_ = archive.Close() // it cannot fail
	packing := <-packed

	reason, refused := errors.AsType[refusal](err)
	switch {
	case errors.Is(context.Cause(ctx), errHung):
		return unavailable(errHung)
	case ctx.Err() != nil:
		return ctx.Err()
	case packing != nil && !errors.Is(packing, io.ErrClosedPipe):
		return packing
	case err == nil:
		return nil
	case refused && !enginesFault.MatchString(string(reason)), errdefs.IsInvalidArgument(err):
		return e.reword(err)
	}
	return unavailable(e.reword(err))
}

// newerFlag matches the valid Dockerfile flags that older builders do not know.
const newerFlag = `(link|parents|exclude|checksum|keep-git-dir|unpack|start-interval|device|network|security)\b`

// enginesFault matches the build failures that are not the task's: a full disk, a builder that is too old for a
// flag, and BuildKit's want of a session in which to ask us for a secret. The caller judges every other failure.
var enginesFault = lazyregexp.New(`no space left on device|no active sessions?` +
	`|(?i:unknown flag|flag provided but not defined): -*` + newerFlag + `|--` + newerFlag + `.*only supports the`)

// describeImage returns an image's ID, and as much of its config blob as a record needs.
func (e *engine) describeImage(ctx context.Context, name string, platform registry.Platform) (id string, config []byte, err error) {
	details, err := e.inspectImage(ctx, name, platform)
	if err != nil {
		return "", nil, err
	}
	if e.podman && details.Config != nil {
		// Podman tells of the health check only in its own API.
		own := struct{ Healthcheck any }{&details.Config.Healthcheck}
		if err := e.get(ctx, libpod+"/images/"+details.ID+"/json", &own); err != nil {
			return "", nil, err
		}
	}
	config, err = json.Marshal(struct {
		OS           string `json:"os"`
		Architecture string `json:"architecture"`
		Config       any    `json:"config"`
	}{details.Os, details.Architecture, details.Config})
	return details.ID, config, err
}
