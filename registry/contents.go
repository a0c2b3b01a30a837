package registry

import (
	"context"
	"errors"
)

const maxConfig = 8 << 20

// Contents is what an image consists of on one platform.
type Contents struct {
	// Image is the parsed config, with the pin (repository@digest) and the config's digest.
	Image Image
	// Digest is that of the pin: the index's for a multi-platform tag.
	Digest string
	// RawConfig is the config blob as the registry holds it.
	RawConfig []byte
	// Layers are in the order in which they are applied, the lowest first.
	Layers []Layer
}

func (s *session) contents(ctx context.Context, ref Reference, platform Platform) (Contents, error) {
	platform = platform.normalized()
	named, err := s.manifest(ctx, ref.identifier())
	if err != nil {
		return Contents{}, err
	}
	chosen, err := s.manifestFor(ctx, named, platform)
	if err != nil {
		return Contents{}, err
	}
	config, err := s.config(ctx, chosen.Config.Digest)
	if err != nil {
		return Contents{}, err
	}
	image, err := NewImage(ref.At(named.Digest).String(), chosen.Config.Digest, config)
	if err != nil || image.OS == "" || image.Architecture == "" {
		return Contents{}, fail(ErrNotFound, "it is not a container image")
	}
	actual := Platform{OS: image.OS, Arch: image.Architecture}.normalized()
	if actual.OS != platform.OS || actual.Arch != platform.Arch {
		return Contents{}, fail(ErrPlatform, "it is for %s, not %s", actual, platform)
	}
	return Contents{Image: image, Digest: named.Digest, RawConfig: config, Layers: chosen.Layers}, nil
}

// manifestFor returns an index's manifest for platform, or an image's own.
func (s *session) manifestFor(ctx context.Context, named *Manifest, platform Platform) (*Manifest, error) {
	if !named.IsIndex() {
		return named, nil
	}
	digest, err := named.ChildFor(platform)
	if err != nil {
		return nil, err
	}
	chosen, err := s.manifest(ctx, digest)
	if err == nil && chosen.IsIndex() {
		return nil, fail(ErrNotFound, "its index holds another index, which Gym does not follow")
	}
	return chosen, err
}

func (s *session) config(ctx context.Context, digest string) ([]byte, error) {
	if !isValidDigest(digest) {
		return nil, fail(ErrUnreachable, "its manifest names no valid config")
	}
	reply, err := s.get(ctx, "blobs/"+digest, maxConfig)
	if errors.Is(err, ErrNotFound) {
		return nil, fail(ErrNotFound, "the registry has its manifest, but not its config")
	}
	if err != nil {
		return nil, err
	}
	return reply.body, verify(reply.body, digest)
}
