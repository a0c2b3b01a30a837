//go:build real

package real_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/prepare"
)

// countManifestReads sends gym's reads through a proxy, which counts those of manifests.
func (s *site) countManifestReads() (gets, heads *atomic.Int64) {
	gets, heads = new(atomic.Int64), new(atomic.Int64)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.host})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isManifest := strings.Contains(r.URL.Path, "/manifests/"); isManifest && r.Method == http.MethodHead {
			heads.Add(1)
		} else if isManifest {
			gets.Add(1)
		}
		proxy.ServeHTTP(w, r)
	}))
	s.Cleanup(server.Close)
	s.mirror = server.URL
	return gets, heads
}

func TestAuditDrift(t *testing.T) {
	s := newSite(t, "buildah", nil)
	tag := func(id string) string { return s.host + "/acme/" + id + ":1" }
	pins := map[string]string{}
	for _, id := range []string{"same", "moved", "untagged", "deleted"} {
		pins[id] = s.push(tag(id), id)
		s.Task(id, s.sidecar(tag(id)))
	}
	s.push(s.host+"/acme/task:1", "task")
	s.Task("built", testkit.Built("COPY Dockerfile /"))
	s.Task("built-gone", testkit.Built("COPY Dockerfile /other"))
	validated := s.gym(0, "dataset validate")
	s.expectRules(s.gym(0, "dataset audit"), nil)

	moved := s.push(tag("moved"), "newer")
	s.Must(os.RemoveAll(s.tagFolder("acme/untagged", "1")))
	s.deleteImage(pins["deleted"])
	s.deleteImage(validated.Task("built-gone").Images[0])
	records := func() string {
		return s.Read("my-dataset/compose-images.json") + s.Read("my-dataset/built-images.json")
	}
	before := records()
	gets, heads := s.countManifestReads()
	drift := map[string]string{"moved": "audit-tag-moved", "untagged": "audit-tag-gone", "deleted": "audit-image-gone", "built-gone": "audit-image-gone"}
	report := s.gym(1, "dataset audit")
	s.expectRules(report, drift)
	for _, pin := range []string{pins["moved"], moved} {
		s.expectText(fault(report, "moved").Message, pin[strings.IndexByte(pin, '@')+1:])
	}
	if gets.Load() != 0 || heads.Load() == 0 {
		t.Errorf("the audit read manifests with %d GETs and %d HEADs, want only HEADs", gets.Load(), heads.Load())
	}
	s.expectRules(s.gym(1, "dataset validate", "--no-build"), map[string]string{"deleted": "audit-image-gone", "built-gone": "audit-image-gone"})
	if records() != before {
		t.Error("a record changed without --refresh")
	}

	refreshed := s.gym(1, "dataset validate", "--refresh")
	if want := []prepare.Pin{{Reference: tag("moved"), Old: pins["moved"], New: moved}}; !slices.Equal(refreshed.Pins, want) {
		t.Errorf("--refresh changed %v, want %v", refreshed.Pins, want)
	}
	if entries := s.recorded(); entries[tag("moved")].Image != moved || entries[tag("untagged")].Image != pins["untagged"] {
		t.Errorf("after --refresh the record holds %v", entries)
	}
	delete(drift, "moved")
	delete(drift, "built-gone") // it has been built again
	s.expectRules(s.gym(1, "dataset audit"), drift)
}
