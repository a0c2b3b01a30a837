package registry

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	library "github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/gym-prepare/gym/internal/guard"
)

// Upload is a blob to be put in a repository.
type Upload struct {
	Blob Layer
	// Open returns the blob's bytes. It is called once for each attempt, and not at all if they are not needed.
	Open func() (io.ReadCloser, error)
	// MountFrom is another repository of the same registry that has the blob, or empty.
	MountFrom string
}

// SourceError is an error of Upload.Open or of its stream, as opposed to one of the registry that is pushed to.
type SourceError struct{ Err error }

func (e *SourceError) Error() string { return e.Err.Error() }
func (e *SourceError) Unwrap() error { return e.Err }

// PushBlob puts a blob in to's repository, unless it is there.
func (c *Client) PushBlob(ctx context.Context, to Reference, upload Upload) error {
	s := c.newPushSession(to)
	source := &blobSource{upload: upload}
	layer, err := partial.CompressedToLayer(source)
	if err != nil {
		return err
	}
	if upload.MountFrom != "" {
		s.scope += " " + pullScope(upload.MountFrom)
	}
	err = s.push(ctx, func(repository name.Repository, options []library.Option) error {
		pushed := layer
		if upload.MountFrom != "" {
			pushed = &library.MountableLayer{Layer: layer, Reference: repository.Repo(upload.MountFrom).Digest(upload.Blob.Digest)}
		}
		err := library.WriteLayer(repository, pushed, options...)
		if source.failed.Load() != nil {
			return nil //nolint:nilerr // the source has had its own retries, and this host is not to blame
		}
		return err
	})
	if failed := source.failed.Load(); failed != nil && ctx.Err() == nil {
		return failed
	}
	return cmp.Or(ctx.Err(), err)
}

// PushManifest stores a manifest, byte for byte, under to's tag or digest. What it refers to must be there.
func (c *Client) PushManifest(ctx context.Context, to Reference, m *Manifest) error {
	return c.newPushSession(to).push(ctx, func(repository name.Repository, options []library.Option) error {
		var target name.Reference = repository.Tag(to.identifier())
		if to.Digest != "" {
			target = repository.Digest(to.Digest)
		}
		return library.Put(target, rawManifest{m}, options...)
	})
}

func (c *Client) newPushSession(to Reference) *session {
	s := c.newSession(to)
	s.scope += ",push"
	s.writes = true
	return s
}

// push runs one of the library's writes over the session. Logins and retries stay ours, so the library's are off.
func (s *session) push(ctx context.Context, write func(name.Repository, []library.Option) error) error {
	registry, err := name.NewRegistry(s.host.base.Host)
	if err != nil {
		return fail(ErrUnreachable, "its host name is not valid")
	}
	// The library assumes that a transport which it has wrapped itself is logged in, and then sends no ping over it.
	loggedIn, err := transport.FromToken(registry, authn.Anonymous, pushTransport{s}, &transport.Challenge{}, nil)
	if err != nil {
		return err
	}
	options := []library.Option{
		library.WithContext(ctx),
		library.WithTransport(loggedIn),
		library.WithRetryPredicate(func(error) bool { return false }),
	}
	_, err = s.run(ctx, func() error {
		err := write(registry.Repo(s.repository), options)
		if known, ok := errors.AsType[*failure](err); ok {
			return known
		}
		if err != nil {
			// The library's message may quote an upload's address, which can hold a token.
			return fail(ErrUnreachable, "the registry's answer to a push is not what the protocol requires")
		}
		return nil
	})
	return err
}

// pushTransport carries the library's requests over a session, and turns their refusals into failures.
type pushTransport struct{ session *session }

func (t pushTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	s := t.session
	request = request.Clone(request.Context())
	// The library guesses the scheme from the host's name.
	if request.URL.Host == s.host.base.Host {
		request.URL.Scheme = s.host.base.Scheme
	}
	response, err := s.do(request)
	if err != nil {
		return nil, err
	}
	isRead := request.Method == http.MethodHead || request.Method == http.MethodGet
	if response.StatusCode < http.StatusMultipleChoices || isRead && response.StatusCode == http.StatusNotFound {
		return response, nil
	}
	defer response.Body.Close()
	return nil, s.judge(request.Context(), s.readRefusal(response))
}

// rawManifest presents a Manifest to the library.
type rawManifest struct{ manifest *Manifest }

func (r rawManifest) RawManifest() ([]byte, error)        { return r.manifest.Raw, nil }
func (r rawManifest) MediaType() (types.MediaType, error) { return r.manifest.MediaType, nil }

// blobSource presents an Upload to the library.
type blobSource struct {
	upload Upload
	failed atomic.Pointer[SourceError]
}

func (b *blobSource) Size() (int64, error)                { return b.upload.Blob.Size, nil }
func (b *blobSource) MediaType() (types.MediaType, error) { return types.OCILayer, nil }
func (b *blobSource) Compressed() (io.ReadCloser, error)  { return &lazyBody{source: b}, nil }

func (b *blobSource) Digest() (v1.Hash, error) {
	hash, err := v1.NewHash(b.upload.Blob.Digest)
	if err != nil {
		err = fail(ErrUnreachable, "its manifest names a layer that is not valid")
		b.failed.Store(&SourceError{err})
	}
	return hash, err
}

// lazyBody opens the source at its first Read, since a request may be built and never sent.
type lazyBody struct {
	source *blobSource
	stream io.ReadCloser
}

// Read runs on a goroutine of net/http, so it needs a guard of its own.
func (b *lazyBody) Read(buffer []byte) (count int, err error) {
	err = guard.Run(func() (err error) {
		if b.stream == nil {
			b.stream, err = b.source.upload.Open()
			if err != nil {
				return err
			}
		}
		count, err = b.stream.Read(buffer)
		return err
	})
	if err != nil && !errors.Is(err, io.EOF) {
		b.source.failed.Store(&SourceError{err})
	}
	return count, err
}

func (b *lazyBody) Close() error {
	if b.stream == nil {
		return nil
	}
	return b.stream.Close()
}
