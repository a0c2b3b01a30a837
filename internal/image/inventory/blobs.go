package inventory

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/go-digest"

	"github.com/gym-prepare/gym/registry"
)

// blobStore puts blobs in the destination's repositories. It uploads each to
// one repository, its home, and mounts it from there in the others.
type blobStore struct {
	source, target *registry.Client
	progress       func(done, total int64)
	// done and total are the bytes of distinct blobs, and read those that came from a source.
	done, total, read atomic.Int64

	mutex sync.Mutex
	homes map[string]*home
}

// home is where a blob is uploaded.
type home struct {
	blob registry.Layer
	// source is a repository that has the original.
	source, repository registry.Reference
	// counted is how many of the blob's bytes the progress includes.
	counted atomic.Int64

	upload sync.Once
	err    error
}

func newBlobStore(source, target *registry.Client, progress func(done, total int64)) *blobStore {
	return &blobStore{source: source, target: target, progress: progress, homes: map[string]*home{}}
}

// found notes that a repository of the destination has a blob already.
func (s *blobStore) found(digest string, repository registry.Reference) {
	present := &home{repository: repository}
	present.upload.Do(func() {})
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.homes[digest] = present
}

// expect returns a blob's home, which is repository unless it has one.
func (s *blobStore) expect(blob registry.Layer, source, repository registry.Reference) *home {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.homes[blob.Digest] == nil {
		s.homes[blob.Digest] = &home{blob: blob, source: source, repository: repository}
		s.total.Add(blob.Size)
	}
	return s.homes[blob.Digest]
}

// put makes sure that repository has a blob of source.
func (s *blobStore) put(ctx context.Context, blob registry.Layer, source, repository registry.Reference) error {
	h := s.expect(blob, source, repository)
	h.upload.Do(func() {
		h.err = s.push(ctx, h, h.repository, registry.Upload{Blob: h.blob}, h.source)
		s.count(h, h.blob.Size)
	})
	if h.repository == repository && h.source == source {
		return h.err
	}
	// If the first upload failed, that may be the fault of the other image's source or repository.
	upload := registry.Upload{Blob: blob}
	if h.err == nil && h.repository != repository {
		upload.MountFrom = h.repository.Repository
	}
	return s.push(ctx, h, repository, upload, source)
}

func (s *blobStore) push(ctx context.Context, h *home, repository registry.Reference, upload registry.Upload, source registry.Reference) error {
	// This ends a download that the destination stopped reading.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	upload.Open = func() (io.ReadCloser, error) {
		stream, err := s.source.OpenLayer(ctx, source, upload.Blob)
		if err != nil {
			return nil, err
		}
		verifier := digest.Digest(upload.Blob.Digest).Verifier()
		return &checkedStream{ReadCloser: stream, store: s, home: h, verifier: verifier, size: upload.Blob.Size}, nil
	}
	err := s.target.PushBlob(ctx, repository, upload)
	if _, fromSource := errors.AsType[*registry.SourceError](err); err != nil && !fromSource {
		return &DestinationError{err}
	}
	return err
}

// count notes that a blob has got as far as position. A second attempt counts only once it passes the first.
func (s *blobStore) count(h *home, position int64) {
	position = min(position, h.blob.Size)
	before := h.counted.Load()
	if position > before && h.counted.CompareAndSwap(before, position) {
		s.progress(s.done.Add(position-before), s.total.Load())
	}
}

// checkedStream is a blob on its way. It fails at its end if it does not match its digest.
type checkedStream struct {
	io.ReadCloser
	store    *blobStore
	home     *home
	verifier digest.Verifier
	// position counts the bytes read so far, of size.
	position, size int64
}

func (c *checkedStream) Read(buffer []byte) (int, error) {
	count, err := c.ReadCloser.Read(buffer)
	_, _ = c.verifier.Write(buffer[:count]) // a hash never fails
	c.position += int64(count)
	c.store.read.Add(int64(count))
	c.store.count(c.home, c.position)
	// The last bytes are held back, so that the destination never sees a whole upload of the wrong content.
	if c.position == c.size && !c.verifier.Verified() {
		return 0, errors.New("the registry sent a layer that does not match its digest")
	}
	return count, err
}
