package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
)

const (
	// defaultJobs stays below the burst that public registries throttle.
	defaultJobs = 16
	// defaultWait outlasts the usual one-minute window of a rate limit.
	defaultWait = time.Minute
	// An answer may take as long as the wait allows, within these bounds.
	minTimeout, maxTimeout = 3 * time.Second, 30 * time.Second
)

// Credential is a login for the images under a prefix.
type Credential struct{ Username, Password string }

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
	mirrors map[string]*url.URL
	mutex   sync.Mutex
	hosts   map[string]*host
}

// NewClient returns a client, or says which mirror is malformed.
func NewClient(options Options) (*Client, error) {
	options.Jobs, options.Wait = cmp.Or(max(options.Jobs, 0), defaultJobs), cmp.Or(options.Wait, defaultWait)
	if options.Transport == nil {
		options.Transport = &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: options.Jobs, IdleConnTimeout: time.Minute}
	}
	if options.Waiting == nil {
		options.Waiting = func(string) {}
	}
	c := &Client{options: options, mirrors: map[string]*url.URL{}, hosts: map[string]*host{}}
	for from, to := range options.Mirrors {
		mirror, err := url.Parse(to)
		if err != nil || mirror.Scheme != "http" && mirror.Scheme != "https" || mirror.Host == "" || mirror.User != nil || mirror.Path != "" && mirror.Path != "/" {
			return nil, fmt.Errorf("the mirror of %q must be https://HOST[:PORT] or http://HOST[:PORT], with no path or login", from)
		}
		// Such a key would match no image, and the original would be read without a word.
		if from == "" || strings.Contains(from, "/") {
			return nil, fmt.Errorf(`the mirrored registry %q must be a HOST[:PORT], or "*"`, from)
		}
		if other := c.mirrors[foldHub(from)]; other != nil && !sameOrigin(other, mirror) {
			return nil, errors.New("two mirrors are given for Docker Hub, under different names")
		}
		c.mirrors[foldHub(from)] = mirror
	}
	return c, nil
}

func foldHub(host string) string {
	if host == "docker.io" || host == "index.docker.io" {
		return hubHost
	}
	return host
}

func (c *Client) hostOf(ref Reference) *host {
	base := cmp.Or(c.mirrors[foldHub(ref.Host)], c.mirrors["*"], &url.URL{Scheme: "https", Host: ref.Host})
	origin := base.Scheme + "://" + base.Host
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.hosts[origin] == nil {
		c.hosts[origin] = newHost(base, c.options)
	}
	return c.hosts[origin]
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
	contents, access, err := c.Contents(ctx, ref, platform)
	// Gym records the triggers only of an image that it built.
	contents.Image.Config.OnBuild = nil
	return contents.Image, access, err
}

// Contents is what an image consists of on one platform.
type Contents struct {
	// Image is the parsed config, with the pin (repository@digest) and the config's digest.
	Image Image
	// Digest is that of the pin: the index's for a multi-platform tag.
	Digest string
	// RawConfig is the config blob as the registry holds it.
	RawConfig []byte
	// Layers are in the order in which they are applied, the lowest first.
	Layers []Layer
}

// Contents reads the manifests and the config of ref on platform, and verifies them against their digests.
func (c *Client) Contents(ctx context.Context, ref Reference, platform Platform) (Contents, Access, error) {
	var contents Contents
	access, err := c.read(ctx, ref, func(s *session) (err error) {
		contents, err = s.contents(ctx, ref, platform.normalized())
		return err
	})
	return contents, access, err
}

// Digest returns the digest that ref names now. It sends a HEAD, which costs
// no pull quota, and a GET only if the registry cannot answer that.
func (c *Client) Digest(ctx context.Context, ref Reference) (string, Access, error) {
	var digest string
	access, err := c.read(ctx, ref, func(s *session) (err error) {
		digest, err = s.digest(ctx, ref.identifier())
		return err
	})
	return digest, access, err
}

// read runs attempt under the host's throttle, with retries and the fall-back to Docker's login.
func (c *Client) read(ctx context.Context, ref Reference, attempt func(*session) error) (Access, error) {
	h := c.hostOf(ref)
	s := newSession(h, ref.Repository, c.options.Auth)
	// cause is the failure that brought in Docker's login, while that is in use.
	var cause *failure
	err := h.throttle.run(ctx, func() error {
		err := attempt(s)
		if f, ok := errors.AsType[*failure](err); ok && (errors.Is(f, ErrDenied) || f.throttled) && c.options.DockerLogin && s.useDockerLogin(ctx) {
			cause, err = f, attempt(s)
		}
		if cause != nil && cause.throttled && errors.Is(err, ErrDenied) {
			// A stale login must not turn a rate limit into a verdict on the image.
			s.use(s.own)
			cause, err = nil, cause
		}
		return err
	})
	if ctx.Err() != nil && err != nil {
		return Access{}, ctx.Err()
	}
	accepted := !errors.Is(err, ErrDenied) && !errors.Is(err, ErrUnreachable)
	return Access{OnlyDockerLogin: cause != nil && !cause.throttled && accepted}, err
}
