package docker

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/authconfig"
	registrytypes "github.com/moby/moby/api/types/registry"
	"github.com/moby/moby/client"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/registry"
)

// image is one that the engine holds.
type image struct {
	id string
	// name is the one under which it was found.
	name string
	arch string
	// env holds NAME=value.
	env        []string
	hasVolumes bool
}

// image returns the image that a reference names, and pulls it at most once in a run.
func (p *Provider) image(ctx context.Context, e *engine, reference, policy string) (image, error) {
	mayPull := policy != "never" && !p.options.Offline
	key := fmt.Sprint(mayPull, reference)
	return p.pulls.get(ctx, key, func() (image, error) { return p.obtain(p.life, e, reference, mayPull) })
}

func (p *Provider) obtain(ctx context.Context, e *engine, reference string, mayPull bool) (image, error) {
	if strings.HasPrefix(reference, "sha256:") {
		return e.inspectImage(ctx, reference)
	}
	original, err := registry.ParseReference(reference)
	if err != nil {
		return image{}, fmt.Errorf("%w: %w", sandbox.ErrPull, err)
	}
	source, login := p.options.Registries.Source(original)

	// A digest cannot move, but the engine's copy of a tag may be stale.
	if original.Digest != "" || !mayPull {
		for _, name := range []string{engineName(source), engineName(original)} {
			held, err := e.inspectImage(ctx, name)
			if errdefs.IsNotFound(err) || err == nil && mayPull && !p.suits(held) {
				continue
			}
			return held, err
		}
	}
	switch {
	case p.options.Offline:
		return image{}, fmt.Errorf("%w: the engine does not hold %s, and --offline pulls nothing", sandbox.ErrPull, original)
	case !mayPull:
		return image{}, fmt.Errorf("%w: the engine does not hold %s, and its pull policy is never", sandbox.ErrPull, original)
	}

	p.options.Log("pulling " + original.String())
	err = p.pull(ctx, e, source, registrytypes.AuthConfig{Username: login.Username, Password: login.Password})
	if err != nil {
		err = p.pullWithDockerLogin(ctx, e, source, err)
	}
	if err != nil {
		return image{}, fmt.Errorf("%w: %s: %w", sandbox.ErrPull, original, cause(err))
	}
	return e.inspectImage(ctx, engineName(source))
}

// suits is false for the copy that the engine has chosen from an index for another processor.
func (p *Provider) suits(held image) bool {
	return p.options.Platform.Arch == "" || p.options.Platform.Arch == held.arch
}

// engineName spells a reference in full, so that no engine's list of search registries applies to it.
func engineName(ref registry.Reference) string {
	if strings.HasPrefix(ref.Name(), ref.Host+"/") {
		return ref.String()
	}
	return "docker.io/" + strings.TrimPrefix(ref.String(), "docker.io/")
}

// pullWithDockerLogin tries a failed pull again with the login that the docker command would send, if there is one.
func (p *Provider) pullWithDockerLogin(ctx context.Context, e *engine, source registry.Reference, failure error) error {
	login, found := p.options.Registries.DockerLogin(ctx, source.Host)
	if !found {
		return failure
	}
	return p.pull(ctx, e, source, registrytypes.AuthConfig{
		Username:      login.Username,
		Password:      login.Password,
		IdentityToken: login.IdentityToken,
		RegistryToken: login.RegistryToken,
	})
}

func (p *Provider) pull(ctx context.Context, e *engine, source registry.Reference, login registrytypes.AuthConfig) error {
	options := client.ImagePullOptions{Platforms: platforms(p.options.Platform)}
	if login != (registrytypes.AuthConfig{}) {
		encoded, err := authconfig.Encode(login)
		if err != nil {
			return err
		}
		options.RegistryAuth = encoded
	}
	progress, err := e.client.ImagePull(ctx, engineName(source), options)
	if err != nil {
		return err
	}
	defer progress.Close()
	return readProgress(progress, io.Discard)
}

func platforms(platform registry.Platform) []ocispec.Platform {
	if platform == (registry.Platform{}) {
		return nil
	}
	return []ocispec.Platform{{OS: platform.OS, Architecture: platform.Arch, Variant: platform.Variant}}
}

func (e *engine) inspectImage(ctx context.Context, name string) (image, error) {
	details, err := e.client.ImageInspect(ctx, name)
	if err != nil {
		return image{}, fault("describe an image", err)
	}
	found := image{id: details.ID, name: name, arch: details.Architecture}
	if details.Config != nil {
		found.env = details.Config.Env
		found.hasVolumes = len(details.Config.Volumes) > 0
	}
	return found, nil
}
