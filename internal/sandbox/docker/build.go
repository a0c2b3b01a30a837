package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"strings"

	"github.com/containerd/errdefs"
	buildapi "github.com/moby/moby/api/types/build"
	"github.com/moby/moby/client"
	"github.com/moby/moby/client/pkg/versions"

	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/image/build"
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
	args := map[string]string{}
	for _, arg := range request.Args {
		name, value, _ := strings.Cut(arg, "=")
		args[name] = value
	}
	dockerfile, err := p.localDockerfile(ctx, e, request, args)
	if err != nil {
		return "", nil, err
	}

	// Gym's own name is left to Gym, which would take an image of that name for its own build.
	name := "localhost/gym-trial/" + path.Base(request.Name)
	if err := e.build(ctx, request, dockerfile, p.buildOptions(e, request, name, args)); err != nil {
		return "", nil, err
	}
	id, config, err = e.describeBuilt(ctx, name)
	if err != nil {
		return "", nil, unavailable(fault("describe the image", err))
	}
	return id, config, nil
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
	switch {
	case err != nil:
		return "", err
	case file.downloads && p.options.Offline:
		return "", unavailable(errors.New("an ADD line downloads, which --offline forbids"))
	case file.hasHeredoc && e.podman && versions.LessThan(e.version, "4.8"):
		return "", unavailable(errors.New("Podman reads a Dockerfile's here-documents only from version 4.8"))
	}
	return file.withBases(func(reference string) (string, error) {
		held, err := p.image(ctx, e, reference, "")
		if err != nil {
			return "", unavailable(err)
		}
		// Podman may ask a registry about a name that it holds, and BuildKit takes no ID.
		if e.podman {
			return held.id, nil
		}
		return held.name, nil
	})
}

func (p *Provider) buildOptions(e *engine, request build.EngineRequest, name string, args map[string]string) client.ImageBuildOptions {
	options := client.ImageBuildOptions{
		Tags:        []string{name},
		Dockerfile:  sentDockerfile(request),
		Target:      request.Target,
		Platforms:   platforms(request.Platform),
		BuildArgs:   map[string]*string{},
		Labels:      map[string]string{labelBuilt: "true"},
		Remove:      true,
		ForceRemove: true,
	}
	for name, value := range args {
		options.BuildArgs[name] = &value
	}
	if !e.podman {
		options.Version = buildapi.BuilderBuildKit
	}
	if p.options.Offline {
		options.NetworkMode = noNetwork
	}
	return options
}

// podmanBuildQuery says in Podman's own terms which network a build gets. It
// ignores Docker's, and would run the RUN lines on the host's network.
func podmanBuildQuery(query url.Values) url.Values {
	const disabled, enabled = "1", "2"
	mode := enabled
	if query.Get("networkmode") == noNetwork {
		mode = disabled
	}
	query.Set("networkmode", mode)
	query.Set("nsoptions", `[{"Name": "user", "Host": true}, {"Name": "network", "Host": false}]`)
	return query
}

func (e *engine) build(ctx context.Context, request build.EngineRequest, dockerfile string, options client.ImageBuildOptions) error {
	archive, sink := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := guard.Run(func() error { return packContext(sink, request, dockerfile) })
		sink.CloseWithError(err)
		packed <- err
	}()
	answer, err := e.client.ImageBuild(ctx, archive, options)
	if err == nil {
		err = readProgress(answer.Body, request.Log)
		_ = answer.Body.Close() // all that matters has been read
	}
	_ = archive.Close() // it cannot fail
	packing := <-packed

	reason, refused := errors.AsType[refusal](err)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case packing != nil && !errors.Is(packing, io.ErrClosedPipe):
		return packing
	case err == nil:
		return nil
	case refused && !strings.Contains(string(reason), "no space left on device"), errdefs.IsInvalidArgument(err):
		return err
	}
	return unavailable(cause(err))
}

// describeBuilt returns an image's ID, and as much of its config blob as a record needs.
func (e *engine) describeBuilt(ctx context.Context, name string) (id string, config []byte, err error) {
	details, err := e.client.ImageInspect(ctx, name)
	if err != nil {
		return "", nil, err
	}
	if e.podman && details.Config != nil {
		// Podman tells of the health check only in its own API.
		own := struct{ Healthcheck any }{&details.Config.Healthcheck}
		if err := e.get(ctx, "/v3.0.0/libpod/images/"+details.ID+"/json", &own); err != nil {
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
