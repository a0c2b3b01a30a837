package rootfs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/semaphore"

	"github.com/gym-prepare/gym/internal/cache"
	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/parallel"
	"github.com/gym-prepare/gym/registry"
)

// The folders of the cache.
const (
	layersKind    = "layers"
	refusalsKind  = "refusals"
	manifestsKind = "manifests"
	tagsKind      = "tags"
)

// maxJobs bounds the layers that are read at once, each of which takes memory and a connection.
const maxJobs = 16

// ErrNotCached means that an offline Store lacks a part of an image.
var ErrNotCached = errors.New("it is not in the cache")

// Options configure a Store.
type Options struct {
	// Client may be nil if Offline is set.
	Client   *registry.Client
	Platform registry.Platform
	// Cache may be nil.
	Cache *cache.Cache
	// Offline reads the cache alone.
	Offline bool
	// Progress, if set, is told how many stored bytes have been downloaded, of
	// those that are known so far to be needed. Its calls do not overlap.
	Progress func(done, total int64)
}

// Store gets images' files for one run. It asks what a tag names once, and
// downloads a layer only if the cache lacks it. It is safe for concurrent use.
type Store struct {
	options Options
	// downloads bounds the layers that are being read from a registry, and loads those from the cache.
	downloads, loads *semaphore.Weighted
	progress         meter

	mutex  sync.Mutex
	images map[string]*imageState
	layers map[string]*layerState

	recentIndexes lru[*Index]
	recentImages  lru[*Image]
}

// NewStore returns a store.
func NewStore(options Options) *Store {
	// One more than the CPUs keeps them busy while a download waits for the network.
	jobs := int64(min(runtime.GOMAXPROCS(0)+1, maxJobs))
	return &Store{
		options:   options,
		downloads: semaphore.NewWeighted(jobs),
		loads:     semaphore.NewWeighted(jobs),
		progress:  meter{report: options.Progress},
		images:    map[string]*imageState{},
		layers:    map[string]*layerState{},
	}
}

// Image is an image's files and settings.
type Image struct {
	*Tree
	Config registry.Config
	// Architecture is as Go spells it, such as amd64.
	Architecture string
}

// imageState is what a run remembers of an image until it ends. It holds no index, so that it stays small.
type imageState struct {
	fetch  sync.Once
	image  registry.Image
	layers []registry.Layer
	err    error
	// opening keeps two tasks from merging the same image at once.
	opening sync.Mutex
}

// Fetch brings the indexes of an image's layers into the cache, in parallel, and leaves any error for Open to
// return. It is the slow part of Open, apart, so that a task can wait for the network without holding an index in memory.
func (s *Store) Fetch(ctx context.Context, ref registry.Reference) { s.fetched(ctx, ref) }

func (s *Store) fetched(ctx context.Context, ref registry.Reference) *imageState {
	state := stateOf(s, s.images, ref.String())
	state.fetch.Do(func() {
		state.err = guard.Run(func() error {
			contents, err := s.Contents(ctx, ref)
			if err != nil {
				return err
			}
			state.image, state.layers = contents.Image, contents.Layers
			return s.fetchLayers(ctx, ref, state.layers)
		})
	})
	return state
}

// stateOf returns the value of a key in one of the store's maps, and makes it if it is new.
func stateOf[T any](s *Store, states map[string]*T, key string) *T {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if states[key] == nil {
		states[key] = new(T)
	}
	return states[key]
}

// Open returns an image, after a Fetch if there has been none. Its error is one
// of this package or of the client, the context's, or a *guard.Crash.
func (s *Store) Open(ctx context.Context, ref registry.Reference) (*Image, error) {
	state := s.fetched(ctx, ref)
	if state.err != nil {
		return nil, state.err
	}
	state.opening.Lock()
	defer state.opening.Unlock()
	if image, ok := s.recentImages.get(ref.String()); ok {
		return image, nil
	}

	var indexes []*Index
	var used usage
	for _, layer := range state.layers {
		index, err := s.index(ctx, ref, layer)
		if err != nil {
			return nil, err
		}
		indexes = append(indexes, index)
		used.add(index.usage)
	}
	tree, err := merge(indexes)
	if err != nil {
		return nil, err
	}
	image := &Image{Tree: tree, Config: state.image.Config, Architecture: state.image.Architecture}
	s.recentImages.put(ref.String(), image, used.indexBytes)
	return image, nil
}

func (s *Store) fetchLayers(ctx context.Context, ref registry.Reference, layers []registry.Layer) error {
	if err := checkDescriptors(layers); err != nil {
		return err
	}
	// One layer is unpacked on one CPU, so the largest starts first, or it would finish long after the others.
	layers = slices.SortedStableFunc(slices.Values(layers), func(a, b registry.Layer) int { return cmp.Compare(b.Size, a.Size) })
	usages := make([]usage, len(layers))
	err := parallel.Each(layers, len(layers), func(i int, layer registry.Layer) (err error) {
		usages[i], err = s.fetchLayer(ctx, ref, layer)
		return err
	})
	if err != nil {
		return err
	}
	var total usage
	for _, used := range usages {
		total.add(used)
	}
	return total.check()
}

// checkDescriptors refuses what a manifest alone shows, before anything is downloaded.
func checkDescriptors(layers []registry.Layer) error {
	if len(layers) > maxLayers {
		return tooLarge("it has more than %d layers", maxLayers)
	}
	var stored usage
	for _, layer := range layers {
		if digest.Digest(layer.Digest).Validate() != nil || layer.Size < 0 {
			return malformed("its manifest names a layer that is not valid")
		}
		stored.unpacked += min(layer.Size, maxUnpacked+1)
	}
	return stored.check()
}

// Contents returns an image's manifest and config, from the cache if it has them. It reads no layer.
func (s *Store) Contents(ctx context.Context, ref registry.Reference) (registry.Contents, error) {
	pin, err := s.pin(ctx, ref)
	if err != nil {
		return registry.Contents{}, err
	}
	key := indexVersion + " " + pin.String() + " " + s.options.Platform.String()
	var cached registry.Contents
	if s.getJSON(manifestsKind, key, &cached) {
		return cached, nil
	}
	if s.options.Offline {
		return registry.Contents{}, ErrNotCached
	}
	contents, _, err := s.options.Client.Contents(ctx, pin, s.options.Platform)
	if err == nil {
		s.putJSON(manifestsKind, key, contents)
	}
	return contents, err
}

// pin returns ref with a digest: the one that its tag names now or, offline, named last.
func (s *Store) pin(ctx context.Context, ref registry.Reference) (registry.Reference, error) {
	if ref.Digest != "" {
		return ref, nil
	}
	tag := ref.String()
	last, known := s.options.Cache.Get(tagsKind, tag)
	if s.options.Offline {
		if !known {
			return ref, ErrNotCached
		}
		ref.Digest = string(last)
		return ref, nil
	}
	current, _, err := s.options.Client.Digest(ctx, ref)
	if err != nil {
		return ref, err
	}
	if current != string(last) {
		s.options.Cache.Put(tagsKind, tag, []byte(current))
	}
	ref.Digest = current
	return ref, nil
}

func (s *Store) getJSON(kind, key string, value any) bool {
	encoded, ok := s.options.Cache.Get(kind, key)
	return ok && json.Unmarshal(encoded, value) == nil
}

func (s *Store) putJSON(kind, key string, value any) {
	if encoded, err := json.Marshal(value); err == nil {
		s.options.Cache.Put(kind, key, encoded)
	}
}
