package registry

import (
	"cmp"
	_ "crypto/sha256" // registers the digest algorithms that a reference may name
	_ "crypto/sha512"
	"errors"
	"fmt"
	"strings"

	grammar "github.com/distribution/reference"

	"github.com/gym-prepare/gym/internal/lazyregexp"
)

// hubHost is where Gym reads an image that names no registry, or docker.io.
const hubHost = "registry-1.docker.io"

// maxTag is the longest tag in Docker's grammar.
const maxTag = 128

// Reference is an image reference, split as Gym splits it.
type Reference struct {
	// Host is the registry to ask: registry-1.docker.io for Docker Hub.
	Host string
	// Repository is the path on Host, with library/ for official images.
	Repository string
	// Tag and Digest are empty if they were not written.
	Tag, Digest string
}

// ParseReference splits text, and refuses it if Docker would. The error does not quote text.
func ParseReference(text string) (Reference, error) {
	var ref Reference
	var name string
	name, ref.Digest, _ = strings.Cut(text, "@")
	ref.Host, name = splitHost(name)
	ref.Repository, ref.Tag, _ = strings.Cut(name, ":")
	if ref.Host == hubHost && !strings.Contains(ref.Repository, "/") {
		ref.Repository = "library/" + ref.Repository
	}
	_, written := grammar.Parse(text)
	// The grammar takes any first segment for a host, and knows nothing of library/.
	_, asked := grammar.Parse(ref.Host + "/" + ref.Repository)
	if written != nil || asked != nil {
		return Reference{}, diagnose(text, ref)
	}
	return ref, nil
}

func splitHost(name string) (host, rest string) {
	first, rest, more := strings.Cut(name, "/")
	switch {
	case !more || !isHost(first):
		return hubHost, name
	case first == "docker.io":
		return hubHost, rest
	}
	return first, rest
}

// isHost reports whether Gym takes a name's first segment for a registry.
func isHost(segment string) bool { return strings.ContainsAny(segment, ".:") || segment == "localhost" }

// isRepository reports whether path is valid below a host.
func isRepository(path string) bool {
	_, err := grammar.WithName(hubHost + "/" + path)
	return err == nil
}

var tagPattern = lazyregexp.New(`^\w[\w.-]*$`)

func diagnose(text string, ref Reference) error {
	name, _, _ := strings.Cut(text, "@")
	switch {
	case strings.Contains(text, "://"):
		return errors.New("it starts with a scheme")
	case strings.ContainsAny(text, " \t\n"):
		return errors.New("it holds a blank")
	case ref.Repository != strings.ToLower(ref.Repository):
		return errors.New("its repository holds a capital letter")
	case strings.HasSuffix(name, ":"):
		return errors.New("its tag is empty")
	case len(ref.Tag) > maxTag:
		return fmt.Errorf("its tag is longer than %d characters", maxTag)
	case ref.Tag != "" && !tagPattern.MatchString(ref.Tag):
		return errors.New(`its tag is not letters, digits, "_", "." and "-"`)
	case name != text:
		if _, err := grammar.Parse(name); err == nil {
			return errors.New("its digest is not sha256: and 64 lower-case hex digits")
		}
	}
	return errors.New("its repository is not a valid name")
}

// Name returns the repository as pinned names spell it: without Docker Hub's
// host, unless the rest would then name another registry.
func (r Reference) Name() string {
	if r.Host != hubHost {
		return r.Host + "/" + r.Repository
	}
	if first, _, _ := strings.Cut(r.Repository, "/"); isHost(first) {
		return "docker.io/" + r.Repository
	}
	return r.Repository
}

// identifier is what to ask the registry for.
func (r Reference) identifier() string { return cmp.Or(r.Digest, r.Tag, "latest") }

// String returns one spelling for all references that name the same thing.
func (r Reference) String() string { return r.withIdentifier(r.Name()) }

func (r Reference) withIdentifier(name string) string {
	if r.Digest != "" {
		return name + "@" + r.Digest
	}
	return name + ":" + r.identifier()
}

// At returns the same repository, pinned to a digest.
func (r Reference) At(digest string) Reference {
	return Reference{Host: r.Host, Repository: r.Repository, Digest: digest}
}

// Registry returns the host as people write it: docker.io for all of Docker Hub's names.
func (r Reference) Registry() string {
	if foldHub(r.Host) == hubHost {
		return "docker.io"
	}
	return r.Host
}

// Full is like String, but always names the registry: docker.io/library/redis:7.
func (r Reference) Full() string { return r.withIdentifier(r.Registry() + "/" + r.Repository) }
