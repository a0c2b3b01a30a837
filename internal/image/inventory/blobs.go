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
// one repository, and mounts it from there in the others.
type blobStore struct {
	source, target *registry.Client
	progress       func(done, total int64)
	// done and total count the bytes of each distinct blob once. read counts the bytes that were downloaded.
	done, total, read atomic.Int64

	mutex sync.Mutex
	// uploads is keyed by the blob's digest.
	uploads map[string]*firstUpload
}

// firstUpload is the upload of a blob to the first repository that needs it.
type firstUpload struct {
	blob registry.Layer
	// source is a repository that has the original, and repository is the one that gets the copy.
	source, repository registry.Reference
	// counted is how many of the blob's bytes the progress includes.
	counted atomic.Int64

	once sync.Once
	err  error
}

// found notes that a repository of the destination has a blob already.
func (s *blobStore) found(digest string, repository registry.Reference) {
	present := &firstUpload{repository: repository}
	present.once.Do(func() {})
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.uploads[digest] = present
}

// expect returns a blob's first upload. If none is planned yet, it plans one from source to repository.
func (s *blobStore) expect(blob registry.Layer, source, repository registry.Reference) *firstUpload {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.uploads[blob.Digest] == nil {
		s.uploads[blob.Digest] = &firstUpload{blob: blob, source: source, repository: repository}
		s.total.Add(blob.Size)
	}
	return s.uploads[blob.Digest]
}

// put makes sure that repository has a blob of source.
func (s *blobStore) put(ctx context.Context, blob registry.Layer, source, repository registry.Reference) error {
	first := s.expect(blob, source, repository)
	first.once.Do(func() {
		first.err = s.push(ctx, first, registry.Upload{Blob: first.blob}, first.source, first.repository)
		s.count(first, first.blob.Size)
	})
	if first.repository == repository && first.source == source {
		return first.err
	}
	// If the first upload failed, that may be the fault of the other image's source or repository.
	upload := registry.Upload{Blob: blob}
	if first.err == nil && first.repository != repository {
		upload.MountFrom = first.repository.Repository
	}
	return s.push(ctx, first, upload, source, repository)
}

func (s *blobStore) push(ctx context.Context, first *firstUpload, upload registry.Upload, source, repository registry.Reference) error {
	// This ends a download that the destination stopped reading.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	upload.Open = func() (io.ReadCloser, error) {
		stream, err := s.source.OpenLayer(ctx, source, upload.Blob)
		if err != nil {
			return nil, err
		}
		verifier := digest.Digest(upload.Blob.Digest).Verifier()
		return &checkedStream{ReadCloser: stream, store: s, first: first, verifier: verifier, size: upload.Blob.Size}, nil
	}
	err := s.target.PushBlob(ctx, repository, upload)
	if _, fromSource := errors.AsType[*registry.SourceError](err); err != nil && !fromSource {
		return &DestinationError{err}
	}
	return err
}

// count notes that a blob has got as far as position. A second attempt counts only once it passes the first.
func (s *blobStore) count(first *firstUpload, position int64) {
	position = min(position, first.blob.Size)
	before := first.counted.Load()
	if position > before && first.counted.CompareAndSwap(before, position) {
		s.progress(s.done.Add(position-before), s.total.Load())
	}
}

// checkedStream is a blob that is being copied. It fails at its end if it does not match its digest.
type checkedStream struct {
	io.ReadCloser
	store    *blobStore
	first    *firstUpload
	verifier digest.Verifier
	// position counts the bytes read so far, of size.
	position, size int64
}

func (c *checkedStream) Read(buffer []byte) (int, error) {
	count, err := c.ReadCloser.Read(buffer)
	_, _ = c.verifier.Write(buffer[:count]) // a hash never fails
	c.position += int64(count)
	c.store.read.Add(int64(count))
	c.store.count(c.first, c.position)
	// The last bytes are held back, so that the destination never sees a whole upload of the wrong content.
	if c.position == c.size && !c.verifier.Verified() {
		return 0, errors.New("the registry sent a layer that does not match its digest")
	}
	return count, err
}
