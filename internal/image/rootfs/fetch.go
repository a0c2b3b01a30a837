package rootfs

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/gym-prepare/gym/registry"
)

// layerState is what a run remembers of a layer until it ends. It holds no index, so that it stays small.
type layerState struct {
	// mutex is held while the layer is read, so that all who need it share one read.
	mutex sync.Mutex
	// used is set once the layer has been indexed.
	used *usage
	// refused is set if the layer is too large or malformed, and so can never be indexed.
	refused error
	// failures holds each repository's failure to deliver it. Another repository may still have it.
	failures map[string]error
}

// fetchLayer makes sure that a layer has been indexed.
func (s *Store) fetchLayer(ctx context.Context, ref registry.Reference, layer registry.Layer) (usage, error) {
	state := stateOf(s, s.layers, layer.Digest)
	state.mutex.Lock()
	defer state.mutex.Unlock()
	if state.used == nil {
		if _, err := s.read(ctx, state, ref, layer); err != nil {
			return usage{}, err
		}
	}
	return *state.used, nil
}

// index returns a layer's index. If neither memory nor the cache still has it, the layer is downloaded again.
func (s *Store) index(ctx context.Context, ref registry.Reference, layer registry.Layer) (*Index, error) {
	state := stateOf(s, s.layers, layer.Digest)
	state.mutex.Lock()
	defer state.mutex.Unlock()
	if index, ok := s.recentIndexes.get(layer.Digest); ok {
		return index, nil
	}
	return s.read(ctx, state, ref, layer)
}

// read gets an index from the cache or else from the registry, and notes the outcome in state.
func (s *Store) read(ctx context.Context, state *layerState, ref registry.Reference, layer registry.Layer) (*Index, error) {
	if state.refused != nil {
		return nil, state.refused
	}
	if err := state.failures[ref.Name()]; err != nil {
		return nil, err
	}
	index, err := s.load(ctx, layer)
	if errors.Is(err, ErrNotCached) && !s.options.Offline {
		index, err = s.download(ctx, ref, layer)
	}
	_, isRefusal := errors.AsType[*refusal](err)
	switch {
	case err == nil:
		state.used = new(index.usage)
		s.recentIndexes.put(layer.Digest, index, index.usage.indexBytes)
	case isRefusal:
		state.refused = err
	case state.failures == nil:
		state.failures = map[string]error{ref.Name(): err}
	default:
		state.failures[ref.Name()] = err
	}
	return index, err
}

func cacheKey(layer registry.Layer) string { return indexVersion + " " + layer.Digest }

// load returns what the cache holds of a layer: its index, or its refusal.
func (s *Store) load(ctx context.Context, layer registry.Layer) (*Index, error) {
	if err := s.loads.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.loads.Release(1)
	encoded, _ := s.options.Cache.Get(layersKind, cacheKey(layer))
	if index, ok := decodeIndex(encoded); ok {
		return index, nil
	}
	var refused refusal
	if s.getJSON(refusalsKind, cacheKey(layer), &refused) {
		return nil, &refused
	}
	return nil, ErrNotCached
}

func (s *Store) download(ctx context.Context, ref registry.Reference, layer registry.Layer) (*Index, error) {
	metered := s.progress.expect(layer.Size)
	defer metered.finish()
	if err := s.downloads.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.downloads.Release(1)
	stream, err := s.options.Client.OpenLayer(ctx, ref, layer)
	if err != nil {
		return nil, err
	}
	defer stream.Close()

	encoded, err := readLayer(ctx, io.TeeReader(stream, metered), digest.Digest(layer.Digest))
	if refused, ok := errors.AsType[*refusal](err); ok {
		s.putJSON(refusalsKind, cacheKey(layer), refused)
	}
	if err != nil {
		return nil, err
	}
	s.options.Cache.Put(layersKind, cacheKey(layer), encoded)
	index, ok := decodeIndex(encoded)
	if !ok {
		return nil, errors.New("a layer could not be indexed")
	}
	return index, nil
}
