package inventory

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/registry"
)

// Destination is the place for copies: a registry, and a path in it.
type Destination struct {
	Host string
	// Path may be empty.
	Path      string
	PlainHTTP bool
	// Flat gives each copy a name of one level below Path.
	Flat bool
}

// ParseDestination reads [http://]HOST[:PORT][/PATH].
func ParseDestination(text string) (Destination, error) {
	text, plain := strings.CutPrefix(strings.TrimPrefix(text, "https://"), "http://")
	host, below, _ := strings.Cut(strings.TrimRight(text, "/"), "/")
	// The text is not quoted, since a malformed one may hold a login.
	sample, err := registry.ParseReference(strings.TrimRight(text, "/") + "/a/b")
	if err != nil || sample.Tag != "" || sample.Digest != "" {
		return Destination{}, errors.New("--copy-to takes HOST[:PORT][/PATH] with a lower-case path, such as registry.example/cache")
	}
	if sample.Registry() == "docker.io" {
		return Destination{}, fmt.Errorf("--copy-to must start with a registry's host other than Docker Hub's, such as registry.example/cache, "+
			"and %q does not", text)
	}
	return Destination{Host: host, Path: below, PlainHTTP: plain}, nil
}

func (d Destination) String() string { return path.Join(d.Host, d.Path) }

// holds reports whether an image is in the destination already, and so needs no copy.
func (d Destination) holds(ref registry.Reference) bool {
	return strings.HasPrefix(ref.Host+"/"+ref.Repository, d.String()+"/")
}

// repositoryFor returns where a repository is copied to. The source's registry is
// part of the name, so two sources never share one.
func (d Destination) repositoryFor(source registry.Reference) registry.Reference {
	name := hostSegment(source.Registry()) + "/" + source.Repository
	if d.Flat {
		name = flatten(name)
	}
	return registry.Reference{Host: d.Host, Repository: path.Join(d.Path, name)}
}

// flatSeparator stands for "/" in a flat name.
const flatSeparator = "__"

// flatten turns a nested name into a single path component. A name that already holds the separator could collide with
// another, so it is hashed.
func flatten(name string) string {
	if strings.Contains(name, flatSeparator) {
		return fmt.Sprintf("sha256-%x", sha256.Sum256([]byte(name)))
	}
	return strings.ReplaceAll(name, "/", flatSeparator)
}

var ordinaryHost = lazyregexp.New(`^[a-z0-9.:-]+$`)

// hostSegment spells a host as a segment of a repository's path. No host name holds "_", so different hosts stay different.
func hostSegment(host string) string {
	host = strings.ToLower(host)
	if !ordinaryHost.MatchString(host) {
		return "ipv6__" + hex.EncodeToString([]byte(host))
	}
	return strings.ReplaceAll(host, ":", "_")
}

// pinTag returns the tag of a copy that is pulled by digest, or whose own tag has moved on. Registries delete untagged manifests.
func pinTag(digest string) string {
	const maxDigits = 64
	_, digits, _ := strings.Cut(digest, ":")
	return "pin-" + digits[:min(len(digits), maxDigits)]
}
