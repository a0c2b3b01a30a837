package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
)

const (
	maxManifest = 4 << 20
	// maxCachedManifests is in bytes, and holds some thousands of images.
	maxCachedManifests = 16 << 20

	digestHeader      = "Docker-Content-Digest"
	acceptedManifests = string(types.OCIImageIndex + ", " + types.OCIManifestSchema1 + ", " +
		types.DockerManifestList + ", " + types.DockerManifestSchema2)
)

// Manifest is an image's manifest, or an index of them.
type Manifest struct {
	// Raw is the body as the registry holds it, and Digest is its digest.
	Raw    []byte `json:"-"`
	Digest string `json:"-"`

	SchemaVersion int             `json:"schemaVersion"`
	MediaType     types.MediaType `json:"mediaType"`
	// Children are an index's entries.
	Children []Child `json:"manifests"`
	// Config and Layers are an image's blobs.
	Config Layer   `json:"config"`
	Layers []Layer `json:"layers"`
}

// Child is an entry of an index.
type Child struct {
	Digest      string            `json:"digest"`
	Platform    *v1.Platform      `json:"platform"`
	Annotations map[string]string `json:"annotations"`
}

// IsIndex reports whether the manifest lists other manifests.
func (m *Manifest) IsIndex() bool { return m.MediaType.IsIndex() || m.Children != nil }

// ChildFor returns the digest of an index's first entry for platform.
func (m *Manifest) ChildFor(platform Platform) (string, error) {
	platform = platform.normalized()
	var offered []string
	for _, child := range m.Children {
		if child.Platform == nil || child.Annotations["vnd.docker.reference.type"] == "attestation-manifest" {
			continue
		}
		found := Platform{child.Platform.OS, child.Platform.Architecture, child.Platform.Variant}.normalized()
		if found != platform {
			offered = append(offered, found.String())
			continue
		}
		if !isValidDigest(child.Digest) {
			return "", fail(ErrUnreachable, "its index names no valid manifest")
		}
		return child.Digest, nil
	}
	slices.Sort(offered)
	named := cmp.Or(strings.Join(slices.Compact(offered), ", "), "no named platform")
	return "", fail(ErrPlatform, "it is for %s, not %s", named, platform)
}

// isDigest tells a digest from a tag.
func isDigest(identifier string) bool { return strings.Contains(identifier, ":") }

func isValidDigest(text string) bool { return digest.Digest(text).Validate() == nil }

func verify(body []byte, want string) error {
	if parsed, err := digest.Parse(want); err != nil || parsed.Algorithm().FromBytes(body) != parsed {
		return fail(ErrUnreachable, "the registry sent a body that does not match its digest")
	}
	return nil
}

// manifest returns the manifest that a tag or digest names, and asks the registry only if it must.
func (s *session) manifest(ctx context.Context, identifier string) (*Manifest, error) {
	if known, ok := s.manifests[identifier]; ok {
		return known, nil
	}
	if known, ok := s.client.manifests.get(s.source(), identifier); ok && s.cached {
		return known, nil
	}
	if isDigest(identifier) && !isValidDigest(identifier) {
		return nil, fail(ErrUnreachable, "its index names no valid manifest")
	}
	reply, err := s.get(ctx, "manifests/"+identifier, maxManifest)
	if err != nil {
		return nil, err
	}
	m, err := parseManifest(reply, identifier)
	if err != nil {
		return nil, err
	}
	s.manifests[identifier] = m
	s.client.manifests.add(s.source(), m)
	s.host.throttle.noteProgress()
	return m, nil
}

func parseManifest(reply answer, identifier string) (*Manifest, error) {
	m := &Manifest{Raw: reply.body}
	err := json.Unmarshal(reply.body, m)
	if err == nil && m.SchemaVersion == 1 {
		return nil, fail(ErrNotFound, "it has only a schema 1 manifest, which Gym cannot read").
			fix("pull it and push it again with a current Docker, or use a newer image")
	}
	if err != nil || !m.IsIndex() && m.Config.Digest == "" {
		return nil, fail(ErrUnreachable, "the registry's answer is not a manifest")
	}
	m.Digest = cmp.Or(reply.header.Get(digestHeader), digest.FromBytes(reply.body).String())
	if isDigest(identifier) {
		m.Digest = identifier
	}
	contentType, _, _ := strings.Cut(reply.header.Get("Content-Type"), ";")
	m.MediaType = cmp.Or(m.MediaType, types.MediaType(contentType))
	return m, verify(reply.body, m.Digest)
}

// digest returns the digest that a tag or digest names now.
func (s *session) digest(ctx context.Context, identifier string) (string, error) {
	reply, err := s.request(ctx, http.MethodHead, "manifests/"+identifier, 0)
	if err != nil {
		return "", err
	}
	switch reply.status {
	case http.StatusOK:
		named := reply.header.Get(digestHeader)
		if isValidDigest(named) && (named == identifier || !isDigest(identifier)) {
			return named, nil
		}
	case http.StatusMethodNotAllowed, http.StatusNotImplemented, http.StatusBadRequest:
		// The registry declines a HEAD.
	default:
		return "", s.judge(ctx, reply)
	}
	m, err := s.manifest(ctx, identifier)
	if err != nil {
		return "", err
	}
	return m.Digest, nil
}

// manifestCache keeps verified manifests by their pin, until it is full.
type manifestCache struct {
	mutex sync.Mutex
	byPin map[Reference]*Manifest
	bytes int
}

func (c *manifestCache) get(repository Reference, digest string) (*Manifest, bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	m, ok := c.byPin[repository.At(digest)]
	return m, ok
}

func (c *manifestCache) add(repository Reference, m *Manifest) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.bytes+len(m.Raw) > maxCachedManifests {
		return
	}
	if c.byPin == nil {
		c.byPin = map[Reference]*Manifest{}
	}
	c.byPin[repository.At(m.Digest)] = m
	c.bytes += len(m.Raw)
}
