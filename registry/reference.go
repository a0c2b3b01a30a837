package registry

import "github.com/gym-prepare/gym/internal/image/remote"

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
	ref, err := remote.ParseReference(text)
	return Reference(ref), err
}

// Name returns the repository as pinned names spell it: without Docker Hub's
// host, unless the rest would then name another registry.
func (r Reference) Name() string { return remote.Reference(r).Name() }

// String returns one spelling for all references that name the same thing.
func (r Reference) String() string { return remote.Reference(r).String() }

// Platform is an operating system and a processor.
type Platform struct{ OS, Arch, Variant string }

// ParsePlatform reads os/arch[/variant], and normalizes spellings such as x86_64.
func ParsePlatform(text string) (Platform, error) {
	platform, err := remote.ParsePlatform(text)
	return Platform(platform), err
}

// String returns os/arch[/variant].
func (p Platform) String() string { return remote.Platform(p).String() }
