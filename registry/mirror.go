package registry

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"
)

// mirror is a registry that is read in place of another.
type mirror struct {
	scheme, host string
	// prefix stands before every repository, as the project of a pull-through cache does. It may be empty.
	prefix string
}

func (m mirror) String() string { return m.scheme + "://" + path.Join(m.host, m.prefix) }

func parseMirrors(written map[string]string) (map[string]mirror, error) {
	mirrors := map[string]mirror{}
	for from, to := range written {
		parsed, ok := parseMirror(to)
		if !ok {
			return nil, fmt.Errorf("the mirror of %q must be https://HOST[:PORT][/PATH] or the same with http://, "+
				"with a lower-case path and no login", from)
		}
		// Such a key would match no image, and the original would be read without a word.
		if from == "" || strings.Contains(from, "/") {
			return nil, fmt.Errorf(`the mirrored registry %q must be a HOST[:PORT], or "*"`, from)
		}
		if other, ok := mirrors[foldHub(from)]; ok && other != parsed {
			return nil, errors.New("two mirrors are given for Docker Hub, under different names")
		}
		mirrors[foldHub(from)] = parsed
	}
	return mirrors, nil
}

func parseMirror(text string) (mirror, bool) {
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" {
		return mirror{}, false
	}
	if address.Host == "" || address.User != nil || address.RawQuery != "" || address.Fragment != "" {
		return mirror{}, false
	}
	// containerd's settings spell the path with the API's /v2 in front, and people copy it from there.
	prefix := strings.Trim(strings.TrimPrefix(address.Path+"/", "/v2/"), "/")
	return mirror{scheme: address.Scheme, host: address.Host, prefix: prefix}, prefix == "" || isRepository(prefix)
}

func foldHub(host string) string {
	if host == "docker.io" || host == "index.docker.io" {
		return hubHost
	}
	return host
}

// mirrorOf returns the mirror that serves a registry, if there is one.
func (c *Client) mirrorOf(host string) (mirror, bool) {
	if named, ok := c.mirrors[foldHub(host)]; ok {
		return named, true
	}
	fallback, ok := c.mirrors["*"]
	return fallback, ok
}

// Source returns the name under which ref is read, which is its mirror's if it has
// one, and the login of Options.Auth for that name. It is for a program that pulls by itself.
func (c *Client) Source(ref Reference) (Reference, Credential) {
	if mirror, ok := c.mirrorOf(ref.Host); ok {
		ref.Host = mirror.host
		ref.Repository = path.Join(mirror.prefix, ref.Repository)
	}
	if key, found := AuthKey(c.options.Auth, ref); found {
		return ref, c.options.Auth[key]
	}
	return ref, Credential{}
}
