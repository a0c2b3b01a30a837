package rootfs

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/go-digest"

	"github.com/gym-prepare/gym/internal/cache"
	tr "github.com/gym-prepare/gym/internal/testing/testregistry"
	"github.com/gym-prepare/gym/registry"
)

// site is a registry and a cache folder, which outlive the stores of several runs.
type site struct {
	*testing.T
	registry *tr.Registry
	cacheDir string
	// intercept, if set, may fail a request.
	intercept func(*http.Request) error
}

func newSite(t *testing.T) *site {
	s := &site{T: t, registry: tr.Start(), cacheDir: t.TempDir()}
	t.Cleanup(s.registry.Close)
	return s
}

func (s *site) RoundTrip(request *http.Request) (*http.Response, error) {
	if s.intercept != nil {
		if err := s.intercept(request); err != nil {
			return nil, err
		}
	}
	return http.DefaultTransport.RoundTrip(request)
}

func (s *site) store(options Options) *Store {
	client, err := registry.NewClient(registry.Options{Mirrors: map[string]string{"*": s.registry.URL()}, Wait: -1, Transport: s})
	if err != nil {
		s.Fatal(err)
	}
	options.Client = client
	options.Platform = registry.Platform{OS: "linux", Arch: "amd64"}
	options.Cache = cache.Open(s.cacheDir)
	return NewStore(options)
}

func (s *site) push(name string, layers ...[]byte) {
	s.registry.Push(name, tr.Image{Layers: layers, Config: v1.Config{User: "app"}, Index: true})
}

func (s *site) reads(layer []byte) int {
	return s.registry.Count(http.MethodGet, digest.FromBytes(layer).String())
}

func (s *site) open(ctx context.Context, store *Store, name string) (*Image, error) {
	ref, err := registry.ParseReference(name)
	if err != nil {
		return nil, err
	}
	return store.Open(ctx, ref)
}

// expect checks that an image opens, and that its /mark is the given one.
func (s *site) expect(store *Store, name, mark string) {
	s.Helper()
	image, err := s.open(s.Context(), store, name)
	if err != nil {
		s.Errorf("%s: %v", name, err)
		return
	}
	if found, _ := image.Lookup("/mark", User{}); found.Data != mark || image.Config.User != "app" {
		s.Errorf("%s has the mark %q and the user %q", name, found.Data, image.Config.User)
	}
}

func marked(mark string) []byte { return tr.Gzip(tr.Tar(script("mark", mark))) }

func TestALayerIsReadOnceForAllImagesAndRuns(t *testing.T) {
	s := newSite(t)
	base := tr.Gzip(tr.Tar(tr.Linux()...))
	size := int64(len(base))
	for n := range 5 {
		s.push(fmt.Sprint("acme/app", n), base, marked(fmt.Sprint(n)))
		size += int64(len(marked(fmt.Sprint(n))))
	}
	var done, total int64
	progress := func(nowDone, nowTotal int64) { done, total = nowDone, nowTotal }
	for _, options := range []Options{{Progress: progress}, {}, {Offline: true}} {
		store := s.store(options)
		var tasks sync.WaitGroup
		for n := range 20 {
			tasks.Go(func() { s.expect(store, fmt.Sprint("acme/app", n%5), fmt.Sprint(n%5)) })
		}
		tasks.Wait()
	}
	if s.reads(base) != 1 || s.reads(marked("3")) != 1 {
		t.Errorf("read the base %d times, and another layer %d times", s.reads(base), s.reads(marked("3")))
	}
	if done != size || total != size {
		t.Errorf("progress ended at %d of %d bytes, want %d", done, total, size)
	}
}

func TestATagIsFollowedOnlineAndRememberedOffline(t *testing.T) {
	s := newSite(t)
	s.push("acme/app:1", marked("old"))
	if _, err := s.open(t.Context(), s.store(Options{Offline: true}), "acme/app:1"); !errors.Is(err, ErrNotCached) {
		t.Errorf("before any online run: %v", err)
	}
	s.expect(s.store(Options{}), "acme/app:1", "old")
	s.push("acme/app:1", marked("new"))
	s.registry.ResetCounts()
	s.expect(s.store(Options{Offline: true}), "acme/app:1", "old")
	if requests := s.registry.Count("", ""); requests > 0 {
		t.Errorf("%d requests while offline", requests)
	}
	s.expect(s.store(Options{}), "acme/app:1", "new")
	s.expect(s.store(Options{Offline: true}), "acme/app:1", "new")

	s.intercept = func(*http.Request) error { return errors.New("down") }
	if _, err := s.open(t.Context(), s.store(Options{}), "acme/app:1"); !errors.Is(err, registry.ErrUnreachable) {
		t.Errorf("an outage was answered from the cache: %v", err)
	}
}

func TestADamagedOrUnusableCacheCostsOnlyADownload(t *testing.T) {
	s := newSite(t)
	s.push("acme/app", marked("1"))
	s.expect(s.store(Options{}), "acme/app", "1")
	cache.Open(s.cacheDir).Put(layersKind, cacheKey(registry.Layer{Digest: digest.FromBytes(marked("1")).String()}), []byte("no index"))
	s.expect(s.store(Options{}), "acme/app", "1")

	s.cacheDir = filepath.Join(os.DevNull, "cache")
	store := s.store(Options{})
	s.expect(store, "acme/app", "1")
	s.expect(store, "acme/app", "1")
	if reads := s.reads(marked("1")); reads != 3 {
		t.Errorf("%d reads in three runs", reads)
	}
}

func TestAnIndexWithoutSumsIsReadAgain(t *testing.T) {
	s := newSite(t)
	s.push("acme/app", marked("new"))
	old, _ := readStored(t, marked("old"))
	cache.Open(s.cacheDir).Put(layersKind, "1 "+digest.FromBytes(marked("new")).String(), old)
	s.expect(s.store(Options{}), "acme/app", "new")
}

func TestRunsThatStartTogetherFillOneCache(t *testing.T) {
	s := newSite(t)
	s.push("acme/app", marked("0"), marked("1"))
	var runs sync.WaitGroup
	for range 4 {
		store := s.store(Options{})
		runs.Go(func() { s.expect(store, "acme/app", "1") })
	}
	runs.Wait()
	s.expect(s.store(Options{Offline: true}), "acme/app", "1")
}

func TestAnyEntryThatIsCutShortIsAbsentOfflineAndMendedOnline(t *testing.T) {
	s := newSite(t)
	s.push("acme/app", marked("1"))
	s.expect(s.store(Options{}), "acme/app", "1")
	for _, kind := range []string{tagsKind, manifestsKind, layersKind} {
		entries, _ := filepath.Glob(filepath.Join(s.cacheDir, kind, "*"))
		if len(entries) != 1 {
			t.Fatalf("%s holds %q", kind, entries)
		}
		content, err := os.ReadFile(entries[0])
		if err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(entries[0], content[:len(content)-1], 0o666); err != nil {
			t.Fatal(err)
		}
		if _, err := s.open(t.Context(), s.store(Options{Offline: true}), "acme/app"); !errors.Is(err, ErrNotCached) {
			t.Errorf("offline, with a short entry in %s: %v", kind, err)
		}
		s.expect(s.store(Options{}), "acme/app", "1")
		s.expect(s.store(Options{Offline: true}), "acme/app", "1")
	}
}

func TestARefusalIsRememberedAndCostsOnlyItsImage(t *testing.T) {
	s := newSite(t)
	bomb := tr.Claim(maxUnpacked + 1)
	s.push("acme/bomb", marked("1"), bomb)
	s.push("acme/app", marked("1"))
	for _, options := range []Options{{}, {}, {Offline: true}} {
		store := s.store(options)
		if _, err := s.open(t.Context(), store, "acme/bomb"); !errors.Is(err, ErrTooLarge) {
			t.Errorf("got %v", err)
		}
		s.expect(store, "acme/app", "1")
	}
	if s.reads(bomb) != 1 {
		t.Errorf("the bomb was read %d times", s.reads(bomb))
	}
}

func TestTheLimitsHoldForTheSumOfAnImagesLayers(t *testing.T) {
	s := newSite(t)
	// An index says in its header how many entries its layer had.
	encoded, _ := readStored(t, marked("1"))
	byteOrder.PutUint32(encoded[8:], maxEntries/2+1)
	cache.Open(s.cacheDir).Put(layersKind, cacheKey(registry.Layer{Digest: digest.FromBytes(marked("1")).String()}), encoded)
	s.push("acme/once", marked("1"))
	s.push("acme/twice", marked("1"), marked("1"))
	store := s.store(Options{})
	s.expect(store, "acme/once", "1")
	if _, err := s.open(t.Context(), store, "acme/twice"); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestOneRepositorysFailureDoesNotSpoilASharedLayer(t *testing.T) {
	s := newSite(t)
	s.push("acme/broken", marked("1"))
	s.push("acme/app", marked("1"))
	s.intercept = func(request *http.Request) error {
		if strings.HasSuffix(request.URL.Path, "broken/blobs/"+digest.FromBytes(marked("1")).String()) {
			return errors.New("down")
		}
		return nil
	}
	store := s.store(Options{})
	if _, err := s.open(t.Context(), store, "acme/broken"); !errors.Is(err, registry.ErrUnreachable) {
		t.Errorf("got %v", err)
	}
	s.expect(store, "acme/app", "1")
}

func TestAnInterruptKeepsTheLayersAlreadyRead(t *testing.T) {
	s := newSite(t)
	first, second := marked("1"), marked("2")
	s.push("acme/first", first)
	s.push("acme/app", first, second)
	ctx, interrupt := context.WithCancel(t.Context())
	s.intercept = func(request *http.Request) error {
		if strings.HasSuffix(request.URL.Path, digest.FromBytes(second).String()) {
			interrupt()
		}
		return ctx.Err()
	}
	store := s.store(Options{})
	s.expect(store, "acme/first", "1")
	if _, err := s.open(ctx, store, "acme/app"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	s.intercept = nil
	s.expect(s.store(Options{}), "acme/app", "2")
	if s.reads(first) != 1 {
		t.Errorf("the finished layer was read %d times", s.reads(first))
	}
}

func TestMemoryHoldsOnlyTheValuesUsedLast(t *testing.T) {
	var r lru[int]
	r.put("often", 0, lruBudget/4)
	for n := range 100 {
		r.put(fmt.Sprint(n), n, lruBudget/4)
		if _, ok := r.get("often"); !ok || len(r.elements) > 4 {
			t.Fatalf("after %d: %d values, with the one in use: %v", n, len(r.elements), ok)
		}
	}
	r.put("huge", 0, 2*lruBudget)
	if _, ok := r.get("huge"); !ok || len(r.elements) != 1 {
		t.Errorf("%d values, with the huge one: %v", len(r.elements), ok)
	}
}
