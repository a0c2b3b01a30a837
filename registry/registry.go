// Package registry reads image digests and configs from OCI registries, and
// keeps them in compose-images.json, the record that NeMo Gym reads.
package registry

import (
	"context"
	"net/http"
	"time"

	"github.com/gym-prepare/gym/internal/image/remote"
)

// The kinds of failure. Every error of a Client wraps one, unless its context ended.
var (
	// ErrNotFound means that the registry has no usable image of that name.
	ErrNotFound = remote.ErrNotFound
	// ErrDenied means that the registry refused us, which may also hide a missing repository.
	ErrDenied = remote.ErrDenied
	// ErrPlatform means that the image exists, but not for the wanted platform.
	ErrPlatform = remote.ErrPlatform
	// ErrUnreachable means that there was no trustworthy answer.
	ErrUnreachable = remote.ErrUnreachable
)

// Credential is a login for the images under a prefix.
type Credential struct{ Username, Password string }

// AuthKey returns the key of auth that covers ref: the longest that is a
// prefix of host/repository, where a key with no host means Docker Hub.
func AuthKey(auth map[string]Credential, ref Reference) (key string, found bool) {
	return remote.AuthKey(remoteAuth(auth), remote.Reference(ref))
}

func remoteAuth(auth map[string]Credential) map[string]remote.Credential {
	converted := make(map[string]remote.Credential, len(auth))
	for prefix, credential := range auth {
		converted[prefix] = remote.Credential(credential)
	}
	return converted
}

// Options configure a Client. The zero value reads public images.
type Options struct {
	// Auth holds credentials by prefix, as Gym's images.auth does. They are
	// matched against the host that is contacted, which may be a mirror.
	Auth map[string]Credential
	// DockerLogin allows Docker's config and credential helpers, after a denial or a 429.
	DockerLogin bool
	// Mirrors maps a registry's host, or "*", to the http:// or https:// URL to read instead.
	Mirrors map[string]string
	// Jobs is the number of images read from one host at once; it shrinks on a 429. Default: 16.
	Jobs int
	// Wait bounds the time that one image spends on retries. Default: a minute; negative: none.
	Wait time.Duration
	// Transport carries the requests. Default: one that honours the proxy variables.
	Transport http.RoundTripper
	// Waiting, if set, is told when a registry makes the client wait. Several hosts may call it at once.
	Waiting func(message string)
}

// Client reads images. It is safe for concurrent use.
type Client struct {
	remote *remote.Client
}

// NewClient returns a client, or says which mirror is malformed.
func NewClient(options Options) (*Client, error) {
	client, err := remote.NewClient(remote.Options{
		Auth:        remoteAuth(options.Auth),
		DockerLogin: options.DockerLogin,
		Mirrors:     options.Mirrors,
		Jobs:        options.Jobs,
		Wait:        options.Wait,
		Transport:   options.Transport,
		Waiting:     options.Waiting,
	})
	if err != nil {
		return nil, err
	}
	return &Client{remote: client}, nil
}

// Access says how an image could be read.
type Access struct {
	// OnlyDockerLogin is set if the registry denied Options.Auth, or an
	// anonymous request, and accepted Docker's own login.
	OnlyDockerLogin bool
}

// Fetch returns the record entry for ref on platform. Every manifest and the
// config are verified against their digests.
func (c *Client) Fetch(ctx context.Context, ref Reference, platform Platform) (Image, Access, error) {
	image, access, err := c.remote.Fetch(ctx, remote.Reference(ref), remote.Platform(platform))
	return publicImage(image), Access{OnlyDockerLogin: access.OnlyDockerLogin}, err
}

// Digest returns the digest that ref names now. It sends a HEAD, which costs
// no pull quota, and a GET only if the registry cannot answer that.
func (c *Client) Digest(ctx context.Context, ref Reference) (string, Access, error) {
	digest, access, err := c.remote.Digest(ctx, remote.Reference(ref))
	return digest, Access{OnlyDockerLogin: access.OnlyDockerLogin}, err
}
