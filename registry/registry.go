// Package registry reads image digests and configs from OCI registries, and
// keeps them in compose-images.json, the record that NeMo Gym reads.
package registry

import (
	"context"

	"github.com/gym-prepare/gym/internal/image/remote"
)

// RecordFile is the record's name in a dataset's root.
const RecordFile = remote.RecordFile

// The kinds of failure. Every error of a Client wraps one, unless its context ended.
var (
	ErrNotFound    = remote.ErrNotFound
	ErrDenied      = remote.ErrDenied
	ErrPlatform    = remote.ErrPlatform
	ErrUnreachable = remote.ErrUnreachable
)

// The client, and what it reads.
type (
	Access     = remote.Access
	Client     = remote.Client
	Config     = remote.Config
	Credential = remote.Credential
	Image      = remote.Image
	Options    = remote.Options
	Platform   = remote.Platform
	Record     = remote.Record
	Reference  = remote.Reference
	Update     = remote.Update
)

// NewClient returns a client, or says which mirror is malformed.
func NewClient(options Options) (*Client, error) { return remote.NewClient(options) }

// NewImage returns the current entry for an image's config blob, or for anything of that shape.
func NewImage(pinned, configDigest string, blob []byte) (Image, error) {
	return remote.NewImage(pinned, configDigest, blob)
}

// ParsePlatform reads os/arch[/variant], and normalizes spellings such as x86_64.
func ParsePlatform(text string) (Platform, error) { return remote.ParsePlatform(text) }

// ParseReference splits text, and refuses it if Docker would. The error does not quote text.
func ParseReference(text string) (Reference, error) { return remote.ParseReference(text) }

// AuthKey returns the key of auth that covers ref.
func AuthKey(auth map[string]Credential, ref Reference) (key string, found bool) {
	return remote.AuthKey(auth, ref)
}

// ReadRecord returns the record of the dataset at root, which is empty if it has none.
func ReadRecord(root string) (Record, error) { return remote.ReadRecord(root) }

// UpdateRecord merges update into the record at root, under Gym's lock and atomically.
func UpdateRecord(ctx context.Context, root string, update Update) error {
	return remote.UpdateRecord(ctx, root, update)
}
