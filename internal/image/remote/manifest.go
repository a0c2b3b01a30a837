package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
)

const (
	maxManifest = 4 << 20
	maxConfig   = 8 << 20

	digestHeader      = "Docker-Content-Digest"
	acceptedManifests = string(types.OCIImageIndex + ", " + types.OCIManifestSchema1 + ", " + types.DockerManifestList + ", " + types.DockerManifestSchema2)
)

// manifest is an image's manifest or an index of them.
type manifest struct {
	SchemaVersion int             `json:"schemaVersion"`
	MediaType     types.MediaType `json:"mediaType"`
	Manifests     []descriptor    `json:"manifests"`
	Config        descriptor      `json:"config"`
	Layers        []Layer         `json:"layers"`
	digest        string
}

type descriptor struct {
	Digest      string            `json:"digest"`
	Platform    *v1.Platform      `json:"platform"`
	Annotations map[string]string `json:"annotations"`
}

func (m manifest) isIndex() bool { return m.MediaType.IsIndex() || m.Manifests != nil }

func isDigest(identifier string) bool { return strings.Contains(identifier, ":") }

func verify(body []byte, want string) error {
	if parsed, err := digest.Parse(want); err != nil || parsed.Algorithm().FromBytes(body) != parsed {
		return fail(ErrUnreachable, "the registry sent a body that does not match its digest")
	}
	return nil
}

func (s *session) get(ctx context.Context, path string, limit int64) (answer, error) {
	reply, err := s.request(ctx, http.MethodGet, path, limit)
	if err == nil && reply.status != http.StatusOK {
		err = reply.failure()
	}
	return reply, err
}

func (a answer) failure() *failure {
	f := statusFailure(a.status, a.header)
	if a.redirected {
		// A storage service's refusal says nothing about the image or our login.
		return fail(ErrUnreachable, "after a redirect, %s", f.message)
	}
	return f
}

func (s *session) manifest(ctx context.Context, identifier string) (manifest, error) {
	if known, ok := s.manifests[identifier]; ok {
		return known, nil
	}
	reply, err := s.get(ctx, "manifests/"+identifier, maxManifest)
	if err != nil {
		return manifest{}, err
	}
	var m manifest
	if json.Unmarshal(reply.body, &m) != nil || m.SchemaVersion != 1 && !m.isIndex() && m.Config.Digest == "" {
		return m, fail(ErrUnreachable, "the registry's answer is not a manifest")
	}
	if m.SchemaVersion == 1 {
		return m, fail(ErrNotFound, "it has only a schema 1 manifest, which Gym cannot read")
	}
	m.digest = cmp.Or(reply.header.Get(digestHeader), digest.FromBytes(reply.body).String())
	if isDigest(identifier) {
		m.digest = identifier
	}
	if err := verify(reply.body, m.digest); err != nil {
		return m, err
	}
	m.MediaType = cmp.Or(m.MediaType, types.MediaType(reply.header.Get("Content-Type")))
	s.manifests[identifier] = m
	return m, nil
}

func (s *session) digest(ctx context.Context, identifier string) (string, error) {
	reply, err := s.request(ctx, http.MethodHead, "manifests/"+identifier, 0)
	if err != nil {
		return "", err
	}
	switch named := reply.header.Get(digestHeader); reply.status {
	case http.StatusOK:
		if digest.Digest(named).Validate() == nil && (named == identifier || !isDigest(identifier)) {
			return named, nil
		}
	case http.StatusMethodNotAllowed, http.StatusNotImplemented, http.StatusBadRequest:
	default:
		return "", reply.failure()
	}
	m, err := s.manifest(ctx, identifier)
	return m.digest, err
}

func (s *session) contents(ctx context.Context, ref Reference, platform Platform) (Contents, error) {
	named, err := s.manifest(ctx, ref.identifier())
	if err != nil {
		return Contents{}, err
	}
	chosen := named
	if named.isIndex() {
		if chosen, err = s.child(ctx, named, platform); err != nil {
			return Contents{}, err
		}
	}
	if digest.Digest(chosen.Config.Digest).Validate() != nil {
		return Contents{}, fail(ErrUnreachable, "its manifest names no valid config")
	}
	blob, err := s.get(ctx, "blobs/"+chosen.Config.Digest, maxConfig)
	if errors.Is(err, ErrNotFound) {
		return Contents{}, fail(ErrNotFound, "the registry has its manifest, but not its config")
	}
	if err == nil {
		err = verify(blob.body, chosen.Config.Digest)
	}
	if err != nil {
		return Contents{}, err
	}
	image, err := NewImage(ref.Name()+"@"+named.digest, chosen.Config.Digest, blob.body)
	if err != nil || image.OS == "" || image.Architecture == "" {
		return Contents{}, fail(ErrNotFound, "it is not a container image")
	}
	if actual := (Platform{OS: image.OS, Arch: image.Architecture}).normalized(); actual.OS != platform.OS || actual.Arch != platform.Arch {
		return Contents{}, fail(ErrPlatform, "it is for %s, not %s", actual, platform)
	}
	return Contents{Image: image, Digest: named.digest, RawConfig: blob.body, Layers: chosen.Layers}, nil
}

// child returns the first manifest of an index that is for platform.
func (s *session) child(ctx context.Context, index manifest, platform Platform) (manifest, error) {
	var offered []string
	for _, entry := range index.Manifests {
		if entry.Platform == nil || entry.Annotations["vnd.docker.reference.type"] == "attestation-manifest" {
			continue
		}
		found := Platform{entry.Platform.OS, entry.Platform.Architecture, entry.Platform.Variant}.normalized()
		if found != platform {
			offered = append(offered, found.String())
			continue
		}
		if digest.Digest(entry.Digest).Validate() != nil {
			return manifest{}, fail(ErrUnreachable, "its index names no valid manifest")
		}
		chosen, err := s.manifest(ctx, entry.Digest)
		if err == nil && chosen.isIndex() {
			err = fail(ErrNotFound, "its index holds another index, which Gym does not follow")
		}
		return chosen, err
	}
	slices.Sort(offered)
	return manifest{}, fail(ErrPlatform, "it is for %s, not %s", cmp.Or(strings.Join(slices.Compact(offered), ", "), "no named platform"), platform)
}
