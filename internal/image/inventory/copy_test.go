package inventory

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/gym-prepare/gym/internal/testing/testregistry"
	"github.com/gym-prepare/gym/registry"
)

var (
	amd64       = registry.Platform{OS: "linux", Arch: "amd64"}
	sharedLayer = bytes.Repeat([]byte("shared"), 10_000)
)

func layers(own string) [][]byte { return [][]byte{sharedLayer, []byte(own)} }

// bench is a source registry that mirrors all others, and a destination.
type bench struct {
	*testing.T
	source, target *testregistry.Registry
	options        registry.Options
	path           string
	flat           bool
	// fault, if set, may answer a request in place of either registry.
	fault func(*http.Request) *http.Response
	// lastDone and lastTotal are the furthest progress.
	lastDone, lastTotal atomic.Int64
}

func newBench(t *testing.T) *bench {
	b := &bench{T: t, source: testregistry.Start(), target: testregistry.Start(), path: "cache"}
	t.Cleanup(b.source.Close)
	t.Cleanup(b.target.Close)
	b.options = registry.Options{Mirrors: map[string]string{"*": b.source.URL()}, Wait: -1, Transport: b}
	return b
}

func (b *bench) RoundTrip(r *http.Request) (*http.Response, error) {
	if b.fault != nil && r.URL.Scheme == "http" {
		if response := b.fault(r); response != nil {
			return response, nil
		}
	}
	return (&http.Transport{DisableKeepAlives: true}).RoundTrip(r)
}

func respond(status int, body string) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}
}

func (b *bench) client() *registry.Client {
	client, err := registry.NewClient(b.options)
	if err != nil {
		b.Fatal(err)
	}
	return client
}

func plain(name string) Use { return Use{Task: "t", Role: Main, Name: name, Ref: parse(name)} }

func pinned(name, digest string) Use {
	return Use{Task: "group", Role: Sidecar, Name: name, Ref: parse(name), ByPin: true, Pin: parse(name).At(digest).String()}
}

func (b *bench) measure(client *registry.Client, uses ...Use) *Inventory {
	v := New()
	for _, use := range uses {
		v.Add(use)
	}
	if err := v.Measure(b.Context(), client, amd64, func(int, int) {}); err != nil {
		b.Fatal(err)
	}
	return v
}

func (b *bench) copy(uses ...Use) (*Inventory, *Copies) {
	client := b.client()
	v := b.measure(client, uses...)
	copies, err := v.Copy(b.Context(), CopyOptions{
		Source: client, Destination: Destination{Host: b.target.Host(), Path: b.path, Flat: b.flat}, Platform: amd64,
		Progress: func(done, total int64) {
			if done == total {
				b.lastDone.Store(done)
			}
			b.lastTotal.Store(total)
		},
	})
	if err != nil {
		b.Fatal(err)
	}
	return v, copies
}

// expectPull pulls a name through the rewrites, as a node would, layers and all.
func (b *bench) expectPull(copies *Copies, name, wantDigest string) {
	b.Helper()
	ref := parse(rewrite(copies.Rewrites, name))
	if ref.Host != b.target.Host() {
		b.Fatalf("%s is not sent to the destination by %v", name, copies.Rewrites)
	}
	client := b.client().Direct()
	contents, _, err := client.Contents(b.Context(), ref, amd64)
	if err != nil || contents.Digest != wantDigest {
		b.Fatalf("%s gives %s, %v; want %s", name, contents.Digest, err, wantDigest)
	}
	for _, layer := range contents.Layers {
		stream, err := client.OpenLayer(b.Context(), ref, layer)
		if err != nil {
			b.Fatal(err)
		}
		if got, _ := digest.FromReader(stream); got.String() != layer.Digest {
			b.Errorf("%s: the layer %s is damaged", name, layer.Digest)
		}
		_ = stream.Close()
	}
}

func TestAMovedTagIsTwoImagesAndASharedLayerCountsOnce(t *testing.T) {
	b := newBench(t)
	old := b.source.Push("acme/api:1", testregistry.Image{Layers: layers("old")})
	same := b.measure(b.client(), plain("acme/api:1"), pinned("docker.io/acme/api:1", old))
	if images := same.Images(); len(images) != 1 || len(images[0].Tasks()) != 2 {
		t.Fatalf("before the tag moves:\n%s", same.Table(true))
	}
	b.source.Push("acme/api:1", testregistry.Image{Layers: layers("newer"), Revision: "2"})
	moved := b.measure(b.client(), plain("acme/api:1"), pinned("acme/api:1", old))
	images := moved.Images()
	if len(images) != 2 || totalBytes(images) != images[0].Bytes()+images[1].Bytes()-int64(len(sharedLayer)) {
		t.Errorf("after it has moved:\n%s", moved.Table(true))
	}
	if reads := b.source.Count("", digest.FromBytes(sharedLayer).String()); reads != 0 {
		t.Errorf("a layer was asked for %d times", reads)
	}
}

func TestEveryPullFindsItsCopy(t *testing.T) {
	b := newBench(t)
	old := b.source.Push("library/redis:7", testregistry.Image{Index: true, Layers: layers("old")})
	moved := b.source.Push("library/redis:7", testregistry.Image{Index: true, Layers: layers("new"), Revision: "2"})
	latest := b.source.Push("acme/api:latest", testregistry.Image{Layers: layers("api")})
	b.source.Push("acme/base:1", testregistry.Image{Layers: [][]byte{[]byte("base")}})
	base := plain("acme/base:1")
	base.Role = Base
	unrecorded := plain("ghcr.io/acme/api")
	unrecorded.ByPin = true
	uses := []Use{plain("redis:7"), pinned("redis:7", old), plain("acme/api"), unrecorded, base}

	v, copies := b.copy(uses...)
	if problems := v.Problems(); problems != nil || copies.Copied != 4 || len(v.Gaps(true)) != 1 {
		t.Fatalf("copied %d, with the problems %v and the gaps %q", copies.Copied, problems, v.Gaps(true))
	}
	if reads := b.source.Count("GET", digest.FromBytes(sharedLayer).String()); reads != 1 {
		t.Errorf("the shared layer was read %d times", reads)
	}
	if b.target.Count("", "acme/base") != 0 || b.lastDone.Load() == 0 {
		t.Errorf("the base was copied, or progress never reached its total of %d", b.lastTotal.Load())
	}
	b.expectPull(copies, "redis:7", moved)
	b.expectPull(copies, "library/redis@"+old, old)
	b.expectPull(copies, "acme/api", latest)
	b.expectPull(copies, "ghcr.io/acme/api@"+latest, latest)

	b.target.ResetCounts()
	if _, again := b.copy(uses...); again.Present != 4 || again.Bytes != 0 || b.target.Count("PUT", "") != 0 {
		t.Errorf("a second copy did more than look: %+v", again)
	}
}

func TestOtherPlatformsAreCopiedOnlyIfTheRegistryInsists(t *testing.T) {
	for name, test := range map[string]struct {
		lenient  bool
		children int
	}{"strict": {false, 3}, "lenient": {true, 1}} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.source.Push("library/redis:7", testregistry.Image{Index: true, Layers: layers("redis")})
			b.fault = func(r *http.Request) *http.Response {
				if test.lenient && r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/manifests/7") {
					return respond(http.StatusCreated, "")
				}
				return nil
			}
			v, _ := b.copy(plain("redis:7"))
			if pushed := b.target.Count("PUT", "/manifests/sha256:"); v.Problems() != nil || pushed != test.children {
				t.Errorf("%d entries were pushed, want %d; problems: %v", pushed, test.children, v.Problems())
			}
		})
	}
}

func TestAFailureCostsOnlyItsImageAndIsBlamedOnTheRightSide(t *testing.T) {
	own := digest.FromString("bad").String()
	for _, test := range []struct {
		name, method, part string
		status             int
		body               string
		missing            bool
		message            string
	}{
		{"no such image", "GET", "/v2/acme/bad/manifests/", 404, `{"errors": [{"code": "MANIFEST_UNKNOWN"}]}`, true, "cannot be pulled"},
		{"a missing layer", "GET", own, 404, `{"errors": [{"code": "BLOB_UNKNOWN"}]}`, true, "not its layer"},
		{"a damaged layer", "GET", own, 200, "BAD", false, "does not match its digest"},
		{"no such repository at the destination", "PUT", "/cache/docker.io/acme/bad/", 404, `{"errors": [{"code": "NAME_UNKNOWN"}]}`, false, "could not be pushed"},
		{"an outage at the destination", "HEAD", "/cache/docker.io/acme/bad/", 503, "", false, "could not be pushed"},
	} {
		t.Run(test.name, func(t *testing.T) {
			b := newBench(t)
			// The larger image comes first, so the shared layer is uploaded to its repository.
			b.source.Push("acme/bad:1", testregistry.Image{Layers: layers("bad"), Revision: strings.Repeat("large", 10)})
			good := b.source.Push("acme/good:1", testregistry.Image{Layers: layers("good")})
			b.fault = func(r *http.Request) *http.Response {
				if r.Method == test.method && strings.Contains(r.URL.Path, test.part) {
					return respond(test.status, test.body)
				}
				return nil
			}
			v, copies := b.copy(plain("acme/bad:1"), plain("acme/good:1"))
			b.expectPull(copies, "acme/good:1", good)
			problems := v.Problems()
			if len(problems) != 1 || problems[0].Missing != test.missing || !strings.Contains(problems[0].Message, test.message) {
				t.Errorf("problems = %+v", problems)
			}
			if got := rewrite(copies.Rewrites, "acme/bad:1"); got != "acme/bad:1" {
				t.Errorf("the image that failed is sent to %s", got)
			}
		})
	}
}

func TestADestinationsTokenServiceGetsTheLogin(t *testing.T) {
	b := newBench(t)
	b.path = "private"
	want := b.source.Push("acme/api:1", testregistry.Image{Layers: layers("api")})
	v, _ := b.copy(plain("acme/api:1"))
	if problems := v.Problems(); len(problems) != 1 || !strings.Contains(problems[0].Remedy, "docker login "+b.target.Host()) {
		t.Errorf("with no login: %+v", problems)
	}
	b.options.Auth = map[string]registry.Credential{b.target.Host(): {Username: testregistry.User, Password: testregistry.Password}}
	_, copies := b.copy(plain("acme/api:1"))
	b.expectPull(copies, "acme/api:1", want)
}

func TestAnImageInTheDestinationIsLeftAlone(t *testing.T) {
	b := newBench(t)
	b.source.Push("cache/built:1", testregistry.Image{})
	v, copies := b.copy(plain(b.target.Host() + "/cache/built:1"))
	if v.Problems() != nil || len(copies.Rewrites) != 0 || b.target.Count("", "") != 0 {
		t.Errorf("problems %v, rewrites %v", v.Problems(), copies.Rewrites)
	}
}

func TestAnEarlierCopyKeepsATag(t *testing.T) {
	b := newBench(t)
	old := b.source.Push("acme/api:1", testregistry.Image{Index: true, Layers: layers("old")})
	b.copy(plain("acme/api:1"))
	moved := b.source.Push("acme/api:1", testregistry.Image{Layers: layers("new"), Revision: "2"})

	// The tag stays where it is unless the earlier copy is safe.
	for _, failing := range []string{"HEAD /manifests/1", "PUT /manifests/pin-"} {
		method, part, _ := strings.Cut(failing, " ")
		b.fault = func(r *http.Request) *http.Response {
			if r.Method == method && r.URL.Host == b.target.Host() && strings.Contains(r.URL.Path, part) {
				return respond(http.StatusServiceUnavailable, "")
			}
			return nil
		}
		b.target.ResetCounts()
		if v, _ := b.copy(plain("acme/api:1")); len(v.Problems()) != 1 || b.target.Count("PUT", "/manifests/1") != 0 {
			t.Errorf("with no answer to %s, the tag was moved, or nothing was said: %+v", failing, v.Problems())
		}
	}

	b.fault = nil
	_, copies := b.copy(plain("acme/api:1"))
	b.expectPull(copies, "acme/api:1", moved)
	b.expectPull(copies, "acme/api:"+pinTag(old), old)
	if !strings.Contains(copies.Summary(), "1 tag moved") {
		t.Error(copies.Summary())
	}
}

func TestFlatNamesFitARegistryThatLimitsNesting(t *testing.T) {
	b := newBench(t)
	b.path = "group/project"
	want := b.source.Push("library/redis:7", testregistry.Image{Layers: layers("redis")})
	b.fault = func(r *http.Request) *http.Response {
		if strings.HasPrefix(r.URL.Path, "/v2/group/project/docker.io/library/") {
			return respond(http.StatusForbidden, `{"errors": [{"code": "DENIED"}]}`)
		}
		return nil
	}
	v, _ := b.copy(plain("redis:7"))
	if problems := v.Problems(); len(problems) != 1 || !strings.Contains(problems[0].Remedy, "--copy-flat") {
		t.Errorf("with nested names: %+v", problems)
	}
	b.flat = true
	_, copies := b.copy(plain("redis:7"))
	b.expectPull(copies, "redis:7", want)
}
