package docker

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/authconfig"
	registrytypes "github.com/moby/moby/api/types/registry"
	"github.com/moby/moby/client"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/registry"
)

// image is an image that the engine holds.
type image struct {
	id string
	// name is the one under which it was found.
	name string
	arch string
	// env holds NAME=value.
	env        []string
	workdir    string
	hasVolumes bool
	// triggers holds its ONBUILD lines.
	triggers []string
}

// image returns the image that a reference names, and pulls it at most once in a run.
func (p *Provider) image(ctx context.Context, e *engine, reference, policy string) (image, error) {
	mayPull := policy != "never" && !p.options.Offline
	key := fmt.Sprint(mayPull, reference)
	return p.pulls.get(ctx, key, func() (image, error) { return p.obtain(p.life, e, reference, mayPull) })
}

func (p *Provider) obtain(ctx context.Context, e *engine, reference string, mayPull bool) (image, error) {
	if strings.HasPrefix(reference, "sha256:") {
		return p.inspectImage(ctx, e, reference)
	}
	original, err := registry.ParseReference(reference)
	if err != nil {
		return image{}, fmt.Errorf("%w: %w", sandbox.ErrPull, err)
	}
	source, login := p.options.Registries.Source(original)

	// A digest cannot move, but the engine's copy of a tag may be stale.
	if original.Digest != "" || !mayPull {
		for _, name := range []string{engineName(source), engineName(original)} {
			held, err := p.inspectImage(ctx, e, name)
			switch {
			case errdefs.IsNotFound(err):
			case err != nil || p.matchesPlatform(held):
				return held, err
			case mayPull:
				// Docker's classic store ties an index's digest to the platform that it first pulled, for good.
				source = p.forPlatform(ctx, original, source)
			}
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
		return image{}, fmt.Errorf("%w: %s: %w", sandbox.ErrPull, original, e.reword(err))
	}
	return p.inspectImage(ctx, e, engineName(source))
}

// forPlatform returns source at the digest of our platform's own manifest, or as it is if that cannot be learnt.
func (p *Provider) forPlatform(ctx context.Context, original, source registry.Reference) registry.Reference {
	index, err := p.options.Registries.Manifest(ctx, original)
	if err != nil {
		return source
	}
	digest, err := index.ChildFor(p.options.Platform)
	if err != nil {
		return source
	}
	return source.At(digest)
}

// findLocal finds an image under the name that a local build would have given it. Podman puts those under localhost.
func (p *Provider) findLocal(ctx context.Context, e *engine, reference string) (image, bool) {
	parsed, err := registry.ParseReference(reference)
	if err != nil {
		return image{}, false
	}
	for _, name := range []string{engineName(parsed), "localhost/" + reference} {
		if found, err := p.inspectImage(ctx, e, name); err == nil {
			return found, true
		}
	}
	return image{}, false
}

// matchesPlatform reports whether an image that the engine holds is for our processor. Of an index, it may hold another's.
func (p *Provider) matchesPlatform(held image) bool {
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

func (p *Provider) inspectImage(ctx context.Context, e *engine, name string) (image, error) {
	details, err := e.inspectImage(ctx, name, p.options.Platform)
	if err != nil {
		return image{}, e.failedTo("describe an image", err)
	}
	found := image{id: details.ID, name: name, arch: details.Architecture}
	if details.Config != nil {
		found.env = details.Config.Env
		found.workdir = details.Config.WorkingDir
		found.hasVolumes = len(details.Config.Volumes) > 0
		found.triggers = details.Config.OnBuild
	}
	return found, nil
}

// inspectImage describes the image for platform if the engine holds several under one name, and else the one that it holds.
func (e *engine) inspectImage(ctx context.Context, name string, platform registry.Platform) (client.ImageInspectResult, error) {
	details, err := e.client.ImageInspect(ctx, name)
	if err != nil || !e.holdsIndexes || platform.Arch == "" || platform.Arch == details.Architecture {
		return details, err
	}
	var chosen client.ImageInspectResult
	query := url.Values{"platform": {jsonText(platforms(platform)[0])}}
	// An engine before 28.1 ignores the query, and describes its own platform again.
	if e.get(ctx, "/images/"+details.ID+"/json?"+query.Encode(), &chosen) != nil || chosen.Architecture != platform.Arch {
		return details, nil //nolint:nilerr // the engine holds the other platform alone
	}
	// Only the index's ID can be started.
	chosen.ID = details.ID
	return chosen, nil
}

// jsonText is for values that always encode.
func jsonText(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}
