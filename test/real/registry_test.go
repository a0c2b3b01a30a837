//go:build real

package real_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"path/filepath"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

type login struct{ user, password string }

// dockerConfig returns the login as the builders store it.
func (l *login) dockerConfig(host string) string {
	return fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte(l.user+":"+l.password)))
}

func (s *site) startRegistry() {
	s.Helper()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	s.Must(err)
	s.host = free.Addr().String()
	s.mirror = "http://" + s.host
	s.Must(free.Close())
	config := fmt.Sprintf("version: 0.1\nhttp: {addr: %q}\nstorage: {filesystem: {rootdirectory: %q}, delete: {enabled: true}}\n", s.host, s.temp+"/registry")
	if s.login != nil {
		passwords := s.Write("htpasswd", s.output("htpasswd", "-Bbn", s.login.user, s.login.password))
		config += fmt.Sprintf("auth: {htpasswd: {realm: test, path: %q}}\n", passwords)
	}
	s.serve("docker-registry", "serve", s.Write("registry.yaml", config))
	eventually(s, "the registry answers", func() bool { return answers(s.mirror + "/v2/") })
}

// access parses a full reference into the site's registry, and returns what it takes to ask for it.
func (s *site) access(reference string) (name.Reference, remote.Option) {
	s.Helper()
	ref, err := name.ParseReference(reference, name.Insecure)
	s.Must(err)
	if ref.Context().RegistryStr() != s.host {
		s.Fatalf("%s is not in the test's registry", reference)
	}
	if s.login == nil {
		return ref, remote.WithAuth(authn.Anonymous)
	}
	return ref, remote.WithAuth(&authn.Basic{Username: s.login.user, Password: s.login.password})
}

// push tags an image that has only a command, and returns its pinned name.
func (s *site) push(reference, command string) string {
	s.Helper()
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: "amd64", RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Cmd: []string{command}, Healthcheck: &v1.HealthConfig{Test: []string{"CMD", command}, Interval: 1500e6}},
	})
	s.Must(err)
	ref, auth := s.access(reference)
	s.Must(remote.Write(ref, image, auth))
	digest, err := image.Digest()
	s.Must(err)
	return ref.Context().Name() + "@" + digest.String()
}

func (s *site) deleteImage(pinned string) {
	s.Helper()
	s.Must(remote.Delete(s.access(pinned)))
}

// tagFolder is where the registry keeps a tag. It has no request that deletes a tag alone.
func (s *site) tagFolder(repository, tag string) string {
	return filepath.Join(s.temp, "registry/docker/registry/v2/repositories", repository, "_manifests/tags", tag)
}

// entry is an image as compose-images.json has it, or as its config blob does.
type entry struct {
	Image, OS, Architecture string
	ConfigDigest            string `json:"config_digest"`
	Config                  map[string]any
}

func (s *site) recorded() (entries map[string]entry) {
	s.Helper()
	s.Must(json.Unmarshal([]byte(s.Read("my-dataset/compose-images.json")), &entries))
	return entries
}

// expectRecordsAsServed compares each recorded image with the registry's, apart from the config keys in unseen.
func (s *site) expectRecordsAsServed(count int, unseen ...string) {
	s.Helper()
	entries := s.recorded()
	if len(entries) != count {
		s.Errorf("%d images are recorded, want %d", len(entries), count)
	}
	for key, got := range entries {
		image, err := remote.Image(s.access(got.Image))
		s.Must(err)
		blob, err := image.RawConfigFile()
		s.Must(err)
		digest, err := image.ConfigName()
		s.Must(err)
		var served entry
		s.Must(json.Unmarshal(blob, &served))
		want := entry{got.Image, served.OS, served.Architecture, digest.String(), map[string]any{}}
		for _, field := range []string{"Cmd", "Entrypoint", "Env", "ExposedPorts", "Healthcheck", "OnBuild", "Shell", "User", "WorkingDir"} {
			switch value := served.Config[field]; fmt.Sprint(value) {
			case "<nil>", "", "[]", "map[]":
			default:
				want.Config[field] = value
			}
		}
		for _, field := range unseen {
			delete(want.Config, field)
			delete(got.Config, field)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			s.Errorf("%s (-served +recorded):\n%s", key, diff)
		}
	}
}
