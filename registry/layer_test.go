package registry_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gym-prepare/gym/registry"
)

const layerBody = "0123456789"

var layer = registry.Layer{Digest: digestOf(layerBody), Size: int64(len(layerBody)), MediaType: "application/vnd.oci.image.layer.v1.tar"}

func servingRanges(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(body))
	}
}

// breakingAfter promises the whole layer, and hangs up after count bytes.
func breakingAfter(count int) http.HandlerFunc {
	return answering(200, layerBody[:count], "Content-Length", fmt.Sprint(len(layerBody)))
}

func readLayer(ctx context.Context, client *registry.Client) (string, error) {
	stream, err := client.OpenLayer(ctx, parse("acme/api:1"), layer)
	if err != nil {
		return "", err
	}
	defer stream.Close()
	body, err := io.ReadAll(stream)
	return string(body), err
}

func TestContentsHoldTheConfigAndTheLayers(t *testing.T) {
	manifest := fmt.Sprintf(`{"schemaVersion": 2, "config": {"digest": %q}, "layers": [{"digest": %q, "size": 10, "mediaType": %q}]}`,
		digestOf(amd64Config), layer.Digest, layer.MediaType)
	client := clientInMemory(t, holding(manifest, amd64Config).ServeHTTP, registry.Options{})
	got, _, err := client.Contents(t.Context(), parse("acme/api:1"), amd64)
	if err != nil {
		t.Fatal(err)
	}
	if got.Digest != digestOf(manifest) || string(got.RawConfig) != amd64Config || !slices.Equal(got.Layers, []registry.Layer{layer}) {
		t.Errorf("contents = %+v", got)
	}
}

func TestALayerArrivesWholeOrFails(t *testing.T) {
	whole := answering(200, layerBody)
	for _, test := range []struct {
		name    string
		handler http.HandlerFunc
		ranges  []string
		kind    error
		message string
	}{
		{"at once", whole, []string{""}, nil, ""},
		{"after a 503", inTurn(answering(503, ""), whole), []string{"", ""}, nil, ""},
		{"resumed", inTurn(breakingAfter(4), servingRanges(layerBody)), []string{"", "bytes=4-"}, nil, ""},
		{"resumed where Range is ignored", inTurn(breakingAfter(4), breakingAfter(2), breakingAfter(7), whole),
			[]string{"", "bytes=4-", "bytes=4-", "bytes=7-"}, nil, ""},
		{"longer than promised", answering(200, layerBody+"more"), []string{""}, nil, ""},
		{"labelled as gzip", answering(200, layerBody, "Content-Encoding", "gzip"), []string{""}, nil, ""},
		{"never further", breakingAfter(4), []string{"", "bytes=4-", "bytes=4-", "bytes=4-"}, registry.ErrUnreachable, "keeps breaking off"},
		{"shorter than promised", servingRanges("0123"), []string{"", "bytes=4-"}, registry.ErrUnreachable, "shorter"},
		{"another range", inTurn(breakingAfter(4), answering(206, "23456789", "Content-Range", "bytes 2-9/10")),
			[]string{"", "bytes=4-"}, registry.ErrUnreachable, "another part"},
		{"missing", answering(404, `{"errors": [{"code": "BLOB_UNKNOWN"}]}`), []string{""}, registry.ErrNotFound, "not its layer"},
	} {
		t.Run(test.name, func(t *testing.T) {
			var ranges journal[string]
			url := serve(t, bearer(goodToken, noting(&ranges, func(r *http.Request) string { return r.Header.Get("Range") }, test.handler)))
			got, err := readLayer(t.Context(), clientOf(t, url, registry.Options{}))
			wantError(t, err, test.kind, test.message)
			if err == nil && got != layerBody {
				t.Errorf("read %q", got)
			}
			if !slices.Equal(ranges.all(), test.ranges) {
				t.Errorf("asked for the ranges %q, want %q", ranges.all(), test.ranges)
			}
		})
	}
}

// dripping is a transport that sends the layer's bytes at the given gaps, and then nothing.
type dripping struct {
	gaps     []time.Duration
	requests *journal[string]
}

func (d dripping) RoundTrip(r *http.Request) (*http.Response, error) {
	if d.requests.add(r.Header.Get("Range")) > 1 {
		return inMemory(servingRanges(layerBody)).RoundTrip(r)
	}
	reader, writer := io.Pipe()
	go func() {
		for i, gap := range d.gaps {
			time.Sleep(gap)
			_, _ = writer.Write([]byte{layerBody[i]})
		}
		<-r.Context().Done()
		_ = writer.CloseWithError(r.Context().Err())
	}()
	return &http.Response{StatusCode: http.StatusOK, Body: reader}, nil
}

func TestALayerMayBeSlowButNotStall(t *testing.T) {
	for name, test := range map[string]struct {
		gaps   []time.Duration
		pause  time.Duration
		ranges []string
	}{
		"a slow server":   {gaps: slices.Repeat([]time.Duration{20 * time.Second}, 10), ranges: []string{""}},
		"a slow consumer": {gaps: make([]time.Duration, 10), pause: time.Hour, ranges: []string{""}},
		"a stall":         {gaps: make([]time.Duration, 3), ranges: []string{"", "bytes=3-"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var ranges journal[string]
				client := newClient(t, registry.Options{Transport: dripping{test.gaps, &ranges}})
				stream, err := client.OpenLayer(t.Context(), parse("acme/api:1"), layer)
				if err != nil {
					t.Fatal(err)
				}
				defer stream.Close()
				time.Sleep(test.pause)
				got, err := io.ReadAll(stream)
				if err != nil || string(got) != layerBody || !slices.Equal(ranges.all(), test.ranges) {
					t.Errorf("read %q, %v, with the ranges %q", got, err, ranges.all())
				}
			})
		})
	}
}

func TestContentsOfAFetchedPinSpendNoMoreQuota(t *testing.T) {
	var manifests atomic.Int32
	index := indexFor("linux/amd64").ServeHTTP
	client := clientInMemory(t, on("/manifests/", counting(&manifests, index), index), registry.Options{})
	image, _, err := client.Fetch(t.Context(), parse("acme/api:1"), amd64)
	if err != nil {
		t.Fatal(err)
	}
	if _, _, err := client.Contents(t.Context(), parse(image.Pinned), amd64); err != nil || manifests.Load() != 2 {
		t.Errorf("%d manifests were read, with the error %v; want the index and its child once", manifests.Load(), err)
	}
}
