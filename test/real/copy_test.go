//go:build real

package real_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/opencontainers/go-digest"

	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/internal/testing/testregistry"
)

// copySite has its originals in the in-process registry, and copies them to Distribution with Basic auth.
type copySite struct {
	*site
	// pulls maps each name that the cluster pulls to its digest.
	pulls map[string]string
	// shared is the digest of a layer that all images have, and last that of one which only the smallest has.
	shared, last string
}

func fileLayer(name string, size int) []byte {
	var text strings.Builder
	for i := 0; text.Len() < size; i++ {
		text.WriteString(digest.FromString(fmt.Sprint(name, i)).Encoded())
	}
	return testregistry.Gzip(testregistry.Tar(testregistry.File(name, text.String())))
}

func newCopySite(t *testing.T) *copySite {
	s := &copySite{site: newSite(t, "docker", &login{"robot", "pa55-w0rd"}), pulls: map[string]string{}}
	s.mirror = s.Registry.URL()
	s.Env["DOCKER_CONFIG"] = s.Dir + "/docker"
	s.Write("docker/config.json", s.login.dockerConfig(s.host))
	shared := fileLayer("shared", 1<<20)
	s.shared = digest.FromBytes(shared).String()
	push := func(name string, index bool, size int) string {
		own := fileLayer(name, size)
		s.last = digest.FromBytes(own).String()
		config := v1.Config{Cmd: []string{"serve"}}
		return s.Registry.Push(name, testregistry.Image{Index: index, Config: config, Layers: [][]byte{shared, own}})
	}
	task := push("acme/task:1", false, 400_000)
	redis := push("library/redis:7", true, 300_000)
	s.pulls["acme/task:1"] = task
	s.pulls["acme/task@"+task] = task
	s.pulls["library/redis@"+redis] = redis
	s.pulls["alpine:3.22"] = push("library/alpine:3.22", true, 200_000)
	s.Task("plain", nil)
	group := testkit.Sidecar("redis:7", "volumes: ['data:/data']")
	group[testkit.Compose] += "volumes: {data: {}}\n"
	s.Task("group", group)
	s.gym(0, "dataset validate")
	s.Registry.ResetCounts()
	return s
}

func (s *copySite) copyFlag() string { return "--copy-to=" + s.host + "/cache" }

// rewritten returns what the cluster pulls for a name, under the rules that a copy printed.
func rewritten(tb testing.TB, copied testkit.Report, name string) string {
	tb.Helper()
	var printed struct{ Rewrites []struct{ From, To string } }
	if err := json.Unmarshal([]byte(copied.Stdout), &printed); err != nil {
		tb.Fatal(err)
	}
	for _, rule := range printed.Rewrites {
		if rest, ok := strings.CutPrefix(name, rule.From); ok {
			return rule.To + rest
		}
	}
	return name
}

// expectCopies reads every byte of each copy with another client.
func (s *copySite) expectCopies(copied testkit.Report) {
	s.Helper()
	for name, want := range s.pulls {
		found, err := remote.Get(s.access(rewritten(s, copied, name)))
		s.Must(err)
		if found.Digest.String() != want {
			s.Errorf("the copy of %s is %s, want %s", name, found.Digest, want)
		}
		image, err := found.Image()
		s.Must(err)
		layers, err := image.Layers()
		s.Must(err)
		for _, layer := range layers {
			stream, err := layer.Compressed() // it fails at its end unless it matches its digest
			s.Must(err)
			_, err = io.Copy(io.Discard, stream)
			s.Must(errors.Join(err, stream.Close()))
		}
	}
}

func TestCopyToDistribution(t *testing.T) {
	s := newCopySite(t)
	s.Write("docker/config.json", (&login{"robot", "wrong"}).dockerConfig(s.host))
	s.expectText(s.gym(3, "dataset images", s.copyFlag()).Stderr, "could not be pushed", "docker login "+s.host)

	s.Write("docker/config.json", s.login.dockerConfig(s.host))
	s.Registry.Push("library/redis:7", testregistry.Image{Revision: "the tag moves, and the cluster still pulls the pin"})
	s.expectCopies(s.gym(0, "dataset images", s.copyFlag()))
	if reads := s.Registry.Count("GET", s.shared); reads != 1 {
		t.Errorf("the shared layer was read %d times, want one upload and then mounts", reads)
	}

	// A new image finds the shared layer in the copies of the earlier run.
	s.Task("later", testkit.Files{"task.toml": "[environment]\ndocker_image = 'ghcr.io/acme/task:1'\n"})
	s.pulls["ghcr.io/acme/task:1"] = s.pulls["acme/task:1"]
	s.Registry.ResetCounts()
	s.expectCopies(s.gym(0, "dataset images", s.copyFlag()))
	if reads := s.Registry.Count("GET", s.shared) + s.Registry.Count("GET", s.last); reads != 0 {
		t.Errorf("a second copy read %d layers", reads)
	}
}

// stallLastLayer has the source send the start of one layer and no more, until the flag is cleared.
func (s *copySite) stallLastLayer() (stalling, stalled *atomic.Bool) {
	stalling = new(atomic.Bool)
	stalled = new(atomic.Bool)
	stalling.Store(true)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.Registry.Host()})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !stalling.Load() || !strings.HasSuffix(r.URL.Path, s.last) {
			proxy.ServeHTTP(w, r)
			return
		}
		_, _ = w.Write(make([]byte, 50_000))
		_ = http.NewResponseController(w).Flush()
		stalled.Store(true)
		<-r.Context().Done()
	}))
	s.Cleanup(server.Close)
	s.mirror = server.URL
	return stalling, stalled
}

func TestCopyResumes(t *testing.T) {
	for signal, status := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGKILL: -1} {
		t.Run(signal.String(), func(t *testing.T) {
			s := newCopySite(t)
			stalling, stalled := s.stallLastLayer()
			process, wait := s.start("dataset images", s.copyFlag(), "--registry-wait=1m")
			eventually(s, "one image is copied and another is under way", func() bool {
				_, err := os.Stat(s.tagFolder("cache/docker.io/acme/task", "1"))
				return err == nil && stalled.Load()
			})
			s.Must(process.Signal(signal))
			if ended := wait(); ended.Status != status || ended.Stdout != "" {
				t.Fatalf("exit %d, with the output %q", ended.Status, ended.Stdout)
			}
			stalling.Store(false)
			s.expectCopies(s.gym(0, "dataset images", s.copyFlag()))
			if reads := s.Registry.Count("GET", s.shared); reads != 1 {
				t.Errorf("the two runs read the shared layer %d times", reads)
			}
		})
	}
}

func TestTwoCopiesAtOnce(t *testing.T) {
	s := newCopySite(t)
	_, first := s.start("dataset images", s.copyFlag(), "--registry-wait=1m")
	_, second := s.start("dataset images", s.copyFlag(), "--registry-wait=1m")
	for _, copied := range []testkit.Report{first(), second()} {
		if copied.Status != 0 {
			t.Fatalf("exit %d: %s", copied.Status, copied.Stderr)
		}
		s.expectCopies(copied)
	}
}

func TestATrialPullsOnlyTheCopies(t *testing.T) {
	c := startCluster(t)
	c.GivePeerAddresses(true)
	s := c.space(t)
	copies := testregistry.Start()
	t.Cleanup(copies.Close)
	// The group is pulled by its pins and needs the helper. The other task is pulled by its tag.
	s.Task("group", rewardedIf("[ -s answer ]", "wget -qO answer http://api:8080/", testkit.Files{testkit.Compose: clusterGroup}))
	s.Task("single", rewardedIf("[ -e answer ]", "touch answer", nil))
	s.Validate(c.settings()...)
	copied := s.Run(s.Args("dataset images", s.Dataset, "--copy-to="+copies.Host()+"/cache")...)
	if copied.Status != 0 {
		t.Fatalf("exit %d: %s", copied.Status, copied.Stderr)
	}
	s.Config(copied.Stdout)
	s.Registry.ResetCounts()
	copies.ResetCounts()

	report := s.Validate(c.flags()...)
	for _, id := range []string{"group", "single"} {
		trial := report.Task(id).Trial
		if trial == nil || trial.Reward == nil || *trial.Reward != 1 {
			t.Errorf("%s did not pass:\n%s%s", id, report.Stderr, report.Stdout)
		}
	}
	if reads := s.Registry.Count("GET", "/manifests/") + s.Registry.Count("GET", "/blobs/"); reads != 0 {
		t.Errorf("the originals were read %d times", reads)
	}
	for _, repository := range []string{"acme/task", "library/alpine"} {
		if copies.Count("GET", "/cache/docker.io/"+repository+"/manifests/") == 0 {
			t.Errorf("the copy of %s was not pulled", repository)
		}
	}
}
