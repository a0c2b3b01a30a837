package hub

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/gym-prepare/gym/internal/lazyregexp"
)

const referencePrefix = "harbor:"

var (
	plainName          = lazyregexp.New(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
	bareDigest         = lazyregexp.New(`^[0-9a-f]{64}$`)
	unsafeInFolderName = lazyregexp.New(`[^A-Za-z0-9._-]`)
)

// isReference reports whether a target has the form harbor:NAME, and so is no path.
func isReference(target string) bool { return strings.HasPrefix(target, referencePrefix) }

// reference names a dataset. Two spellings of one dataset and version are equal.
type reference struct {
	// org is empty for a dataset of the registry, and set for one of the package store.
	org, name string
	// version is a tag or sha256:HEX in the store. In the registry it may be empty.
	version string
}

func parseReference(target string) (reference, error) {
	name, version, _ := strings.Cut(strings.TrimPrefix(target, referencePrefix), "@")
	ref := reference{name: name, version: version}
	org, inOrg, inStore := strings.Cut(name, "/")
	if inStore {
		ref = reference{org: org, name: inOrg, version: cmp.Or(version, "latest")}
	}
	if inStore && bareDigest.MatchString(version) {
		ref.version = "sha256:" + version
	}
	soundVersion := version == "" || plainName.MatchString(version) || strings.HasPrefix(version, "sha256:")
	if !isReference(target) || !plainName.MatchString(ref.name) || inStore && !plainName.MatchString(org) || !soundVersion {
		return reference{}, fmt.Errorf("%q is not a hub reference; write harbor:ORG/NAME or harbor:NAME, with @VERSION if you like", target)
	}
	return ref, nil
}

func (r reference) inStore() bool { return r.org != "" }

// digest returns the hash that a store reference names, or "" for a tag.
func (r reference) digest() string {
	if hex, found := strings.CutPrefix(r.version, "sha256:"); found && bareDigest.MatchString(hex) {
		return hex
	}
	return ""
}

// String returns the reference as a manifest records it.
func (r reference) String() string {
	text := r.name
	if r.inStore() {
		text = r.org + "/" + text
	}
	if r.version != "" {
		text += "@" + r.version
	}
	return referencePrefix + text
}

// source returns the name that a manifest gives the store or the registry.
func (r reference) source() string {
	if r.inStore() {
		return storeSource
	}
	return registrySource
}

// folderName returns Gym's name for the dataset's folder. A registry reference must have its version by now.
func (r reference) folderName() string {
	switch {
	case r.version == "" || r.inStore() && r.version == "latest":
		return r.name
	case r.inStore() && r.digest() != "":
		return r.name + "-" + r.digest()[:12]
	}
	return r.name + "-" + unsafeInFolderName.ReplaceAllString(r.version, "-")
}

// wasFetchedAs reports whether a manifest records this reference. One without a version matches any version.
func (r reference) wasFetchedAs(m *manifest) bool {
	if m == nil || m.Source != r.source() {
		return false
	}
	return m.Ref == r.String() || r.version == "" && strings.HasPrefix(m.Ref, r.String()+"@")
}
