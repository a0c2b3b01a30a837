package testregistry

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Image is a Linux image. Equal values have equal digests.
type Image struct {
	// Arch is amd64 by default.
	Arch string
	// Index wraps the image in an index, behind an attestation entry and an
	// arm64 sibling. An image that is arm64 itself gets no sibling.
	Index  bool
	Config v1.Config
	// Layers are stored as they are given, the lowest first. See Tar and Gzip.
	Layers [][]byte
	// Revision varies the digest, and nothing that Gym records of the config.
	Revision string
}

// Push stores image under a reference such as library/redis:7, moving the tag
// if it exists, and returns the digest that the tag now names.
func (r *Registry) Push(reference string, image Image) (digest string) {
	repository, tag := splitTag(reference)
	image.Arch = cmp.Or(image.Arch, "amd64")
	r.mutex.Lock()
	defer r.mutex.Unlock()
	var top v1.Descriptor
	if image.Index {
		// The attestation claims the image's platform, so only its annotation tells them apart.
		attestation := r.putImage(repository, "", Image{Arch: "unknown"})
		attestation.Platform.Architecture = image.Arch
		attestation.Annotations = map[string]string{"vnd.docker.reference.type": "attestation-manifest"}
		index := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{attestation}}
		if image.Arch != "arm64" {
			index.Manifests = append(index.Manifests, r.putImage(repository, "", Image{Arch: "arm64", Config: image.Config, Revision: image.Revision}))
		}
		index.Manifests = append(index.Manifests, r.putImage(repository, "", image))
		top = r.putManifest(repository, tag, index.MediaType, index)
	} else {
		top = r.putImage(repository, tag, image)
	}
	r.tags[repository+":"+tag] = top.Digest.String()
	return top.Digest.String()
}

// Delete removes a tag alone, or for repository@digest the manifest and the tags that name it.
func (r *Registry) Delete(reference string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	repository, digest, byDigest := strings.Cut(reference, "@")
	if !byDigest {
		r.deleteTag(splitTag(reference))
		return
	}
	r.call(http.MethodDelete, repository+"/manifests/"+digest, "", nil)
	for name, named := range r.tags {
		if owner, tag := splitTag(name); owner == repository && named == digest {
			r.deleteTag(owner, tag)
		}
	}
}

func (r *Registry) deleteTag(repository, tag string) {
	r.call(http.MethodDelete, repository+"/manifests/"+tag, "", nil)
	delete(r.tags, repository+":"+tag)
}

func splitTag(reference string) (repository, tag string) {
	repository, tag, _ = strings.Cut(reference, ":")
	return repository, cmp.Or(tag, "latest")
}

func (r *Registry) putImage(repository, tag string, image Image) v1.Descriptor {
	blob, config := encode(types.OCIConfigJSON, v1.ConfigFile{
		OS: "linux", Architecture: image.Arch, Author: image.Revision, Config: image.Config, RootFS: v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{}},
	})
	r.call(http.MethodPost, repository+"/blobs/uploads/?digest="+config.Digest.String(), config.MediaType, blob)
	manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: config, Layers: []v1.Descriptor{}}
	for _, layer := range image.Layers {
		stored := describe(types.OCILayer, layer)
		r.call(http.MethodPost, repository+"/blobs/uploads/?digest="+stored.Digest.String(), stored.MediaType, layer)
		manifest.Layers = append(manifest.Layers, stored)
	}
	entry := r.putManifest(repository, tag, manifest.MediaType, manifest)
	entry.Platform = &v1.Platform{OS: "linux", Architecture: image.Arch}
	return entry
}

func (r *Registry) putManifest(repository, tag string, mediaType types.MediaType, manifest any) v1.Descriptor {
	body, entry := encode(mediaType, manifest)
	r.call(http.MethodPut, repository+"/manifests/"+cmp.Or(tag, entry.Digest.String()), mediaType, body)
	return entry
}

func encode(mediaType types.MediaType, value any) ([]byte, v1.Descriptor) {
	body, err := json.Marshal(value)
	must(err)
	return body, describe(mediaType, body)
}

func describe(mediaType types.MediaType, body []byte) v1.Descriptor {
	hash, size, _ := v1.SHA256(bytes.NewReader(body))
	return v1.Descriptor{MediaType: mediaType, Digest: hash, Size: size}
}

// call goes straight to the store: no socket, login, latency or count. A refusal is a mistake in the caller.
func (r *Registry) call(method, path string, mediaType types.MediaType, body []byte) {
	path, query, _ := strings.Cut(path, "?")
	answer := httptest.NewRecorder()
	r.store.ServeHTTP(answer, &http.Request{
		Method: method, URL: &url.URL{Path: "/v2/" + path, RawQuery: query}, Header: http.Header{"Content-Type": {string(mediaType)}},
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	})
	if answer.Code >= http.StatusMultipleChoices {
		panic(fmt.Sprintf("testregistry: %s %s: %d %s", method, path, answer.Code, answer.Body))
	}
}
