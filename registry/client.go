// Package registry talks to OCI registries: it reads digests, configs and layers,
// and writes copies. It also keeps compose-images.json, the record that NeMo Gym reads.
//
// A Client has one host for each registry that it contacts, which holds what
// all requests to it share: the throttle, the logins and their tokens. A
// session is the requests of one call.
package registry

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"
)

const (
	// defaultJobs stays below the burst that public registries throttle.
	defaultJobs = 16
	// defaultWait outlasts the usual one-minute window of a rate limit.
	defaultWait = time.Minute
	// An answer may take as long as the wait allows, within these bounds.
	minTimeout = 3 * time.Second
	maxTimeout = 30 * time.Second
)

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
	options Options
	// mirrors is keyed by the mirrored host, or "*".
	mirrors map[string]mirror
	// direct is set for a client of the operator's own registry. See Direct.
	direct bool
	// directClient is what Direct returns. It is nil if this client is itself direct.
	directClient *Client
	manifests    manifestCache

	mutex sync.Mutex
	// hosts is keyed by scheme://host:port.
	hosts map[string]*host
}

// NewClient returns a client, or says which mirror is malformed.
func NewClient(options Options) (*Client, error) {
	options.Jobs = cmp.Or(max(options.Jobs, 0), defaultJobs)
	options.Wait = cmp.Or(options.Wait, defaultWait)
	if options.Transport == nil {
		options.Transport = newTransport(options.Jobs)
	}
	if options.Waiting == nil {
		options.Waiting = func(string) {}
	}
	mirrors, err := parseMirrors(options.Mirrors)
	if err != nil {
		return nil, err
	}
	c := &Client{options: options, mirrors: mirrors, hosts: map[string]*host{}}
	c.directClient = &Client{options: options, direct: true, hosts: map[string]*host{}}
	return c, nil
}

// Direct returns the client for a registry that the operator pushes to. It
// has the same logins, uses no mirror, and as Docker does, allows a registry
// on this machine to speak plain HTTP.
func (c *Client) Direct() *Client { return cmp.Or(c.directClient, c) }

// UsePlainHTTP makes a Direct client speak plain HTTP to a host anywhere.
func (c *Client) UsePlainHTTP(host string) {
	c.hostAt("https", host).plainHTTP.Store(new(true))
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
	s := c.newSession(ref)
	contents, access, err := runFor(ctx, s, func() (Contents, error) { return s.contents(ctx, ref, platform) })
	// Gym records the triggers only of an image that it built.
	contents.Image.Config.OnBuild = nil
	return contents.Image, access, err
}

// Contents is like Fetch, but returns all that the image consists of. It
// spends no pull quota on a pin that this client has read before.
func (c *Client) Contents(ctx context.Context, ref Reference, platform Platform) (Contents, Access, error) {
	s := c.newSession(ref)
	s.cached = true
	return runFor(ctx, s, func() (Contents, error) { return s.contents(ctx, ref, platform) })
}

// Manifest returns the verified manifest or index that ref names. It spends
// no pull quota on a pin that this client has read before.
func (c *Client) Manifest(ctx context.Context, ref Reference) (*Manifest, error) {
	s := c.newSession(ref)
	s.cached = true
	manifest, _, err := runFor(ctx, s, func() (*Manifest, error) { return s.manifest(ctx, ref.identifier()) })
	return manifest, err
}

// Digest returns the digest that ref names now. It sends a HEAD, which costs
// no pull quota, and a GET only if the registry cannot answer that.
func (c *Client) Digest(ctx context.Context, ref Reference) (string, Access, error) {
	s := c.newSession(ref)
	return runFor(ctx, s, func() (string, error) { return s.digest(ctx, ref.identifier()) })
}

// Probe is Digest with no retry.
func (c *Client) Probe(ctx context.Context, ref Reference) (string, Access, error) {
	s := c.newSession(ref)
	s.noRetry = true
	return runFor(ctx, s, func() (string, error) { return s.digest(ctx, ref.identifier()) })
}

// Remedy returns what the user can do about an error of a Client, or "" for any other error.
func Remedy(err error) string {
	f, ok := errors.AsType[*failure](err)
	switch {
	case !ok:
		return ""
	case f.remedy != "":
		return f.remedy
	case errors.Is(f, ErrNotFound):
		return "correct the name and tag, or push the image"
	case errors.Is(f, ErrPlatform):
		return "use an image that is built for the sandboxes' platform"
	}
	return "run again, which asks only for what is missing; see also --registry-wait and --registry-mirror"
}
