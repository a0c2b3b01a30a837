package registry_test

import (
	"strings"
	"testing"

	"github.com/gym-prepare/gym/registry"
)

const hub = "registry-1.docker.io"

var someDigest, otherDigest = digestOf("some"), digestOf("other")

var validReferences = []struct {
	text, host, repository, tag, digest string
	// pinned is the repository as a pinned name spells it.
	pinned string
}{
	{"redis", hub, "library/redis", "", "", "library/redis"},
	{"redis:7", hub, "library/redis", "7", "", "library/redis"},
	{"docker.io/redis", hub, "library/redis", "", "", "library/redis"},
	{"docker.io/library/redis:7", hub, "library/redis", "7", "", "library/redis"},
	{"acme/api", hub, "acme/api", "", "", "acme/api"},
	{"docker.io/acme/api:1", hub, "acme/api", "1", "", "acme/api"},
	{"ghcr.io/acme/api:V1.0_rc-2", "ghcr.io", "acme/api", "V1.0_rc-2", "", "ghcr.io/acme/api"},
	{"index.docker.io/acme/api", "index.docker.io", "acme/api", "", "", "index.docker.io/acme/api"},
	{"localhost/api", "localhost", "api", "", "", "localhost/api"},
	{"localhost:5000", hub, "library/localhost", "5000", "", "library/localhost"},
	{"reg:5005/a/b/c:1", "reg:5005", "a/b/c", "1", "", "reg:5005/a/b/c"},
	{"[::1]:5000/api", "[::1]:5000", "api", "", "", "[::1]:5000/api"},
	{"redis@" + someDigest, hub, "library/redis", "", someDigest, "library/redis"},
	{"redis:7@" + someDigest, hub, "library/redis", "7", someDigest, "library/redis"},
	{"redis:" + strings.Repeat("t", 128), hub, "library/redis", strings.Repeat("t", 128), "", "library/redis"},
	// Without its host, this pin would name another registry.
	{"docker.io/ghcr.io/api", hub, "ghcr.io/api", "", "", "docker.io/ghcr.io/api"},
}

var invalidReferences = []struct{ text, reason string }{
	{"", "not a valid name"},
	{"https://ghcr.io/acme/api", "scheme"},
	{"redis :7", "blank"},
	{"redis:7\n", "blank"},
	{"Redis", "capital"},
	{"Acme/api", "capital"},
	{"ghcr.io/Acme/api", "capital"},
	{"redis:", "tag is empty"},
	{"redis:@" + someDigest, "tag is empty"},
	{"redis:" + strings.Repeat("t", 129), "longer than 128"},
	{"redis:-7", "tag is not"},
	{"redis:7:8", "tag is not"},
	{"redis@", "digest"},
	{"redis@sha256:abc", "digest"},
	{"redis@sha256:" + strings.Repeat("A", 64), "digest"},
	{"acme//api", "not a valid name"},
	{"acme/../api", "not a valid name"},
	{"ghcr.io/", "not a valid name"},
	{"acme/api?x=1", "not a valid name"},
	// Docker's grammar takes this for a host; Gym takes it for a part of the path.
	{"[abc]/api", "not a valid name"},
	// Too long only once it has gained library/.
	{strings.Repeat("r", 250), "not a valid name"},
}

func TestParseReferenceSplitsAsGymDoes(t *testing.T) {
	for _, test := range validReferences {
		want := registry.Reference{Host: test.host, Repository: test.repository, Tag: test.tag, Digest: test.digest}
		if got, err := registry.ParseReference(test.text); err != nil || got != want || got.Name() != test.pinned {
			t.Errorf("%q = %#v named %q, %v; want %#v named %q", test.text, got, got.Name(), err, want, test.pinned)
		}
	}
}

func TestParseReferenceSaysWhyDockerWouldRefuse(t *testing.T) {
	for _, test := range invalidReferences {
		if _, err := registry.ParseReference(test.text); err == nil || !strings.Contains(err.Error(), test.reason) {
			t.Errorf("%q: error = %v, want the words %q", test.text, err, test.reason)
		}
	}
}

func TestParseReferenceNeverQuotesWhatMayBeASecret(t *testing.T) {
	for _, text := range []string{"hunter2 x", "x://hunter2", "X/hunter2", "x:-hunter2", "x@hunter2", "hunter2//x"} {
		if _, err := registry.ParseReference(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: error = %v", text, err)
		}
	}
}

func TestStringGivesEqualReferencesOneSpelling(t *testing.T) {
	for want, spellings := range map[string][]string{
		"library/redis:latest":        {"redis", "redis:latest", "docker.io/redis", "docker.io/library/redis:latest"},
		"library/redis@" + someDigest: {"redis@" + someDigest, "redis:7@" + someDigest},
	} {
		for _, text := range spellings {
			if got := parse(text).String(); got != want {
				t.Errorf("%q is spelled %q, want %q", text, got, want)
			}
		}
	}
}

func FuzzParseReference(f *testing.F) {
	for _, test := range validReferences {
		f.Add(test.text)
	}
	for _, test := range invalidReferences {
		f.Add(test.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ref, err := registry.ParseReference(text)
		if err != nil {
			return
		}
		// The parts go into a URL unescaped.
		if strings.ContainsAny(ref.Host, "/?#@%\\ ") || strings.ContainsAny(ref.Repository+ref.Tag, "?#@%:[\\ ") || strings.Contains(ref.Repository, "..") {
			t.Errorf("%q has unsafe parts: %#v", text, ref)
		}
		// Gym reads a pinned name back, and must reach the same repository.
		for _, spelling := range []string{ref.String(), ref.Name() + "@" + someDigest} {
			if again, err := registry.ParseReference(spelling); err != nil || again.Host != ref.Host || again.Repository != ref.Repository {
				t.Errorf("%q is %#v, but %q is %#v, %v", text, ref, spelling, again, err)
			}
		}
	})
}
