package registry

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"golang.org/x/sync/semaphore"
)

// maxRefusals is how often in a row a login may be refused before we check whether it
// is valid at all. GitLab bans an address after 30 failed logins.
const maxRefusals = 3

// Credential is a login for the images under a prefix.
type Credential struct{ Username, Password string }

// AuthKey returns the key of auth that covers ref: the longest that is a
// prefix of host/repository, where a key with no host means Docker Hub.
func AuthKey(auth map[string]Credential, ref Reference) (key string, found bool) {
	longest := -1
	for candidate := range auth {
		prefix := withHost(candidate)
		if !strings.HasPrefix(ref.Host+"/"+ref.Repository, prefix) {
			continue
		}
		// A tie must not depend on the map's order.
		if len(prefix) > longest || len(prefix) == longest && candidate < key {
			key = candidate
			longest = len(prefix)
		}
	}
	return key, longest >= 0
}

// withHost spells out the host of a key of images.auth.
func withHost(key string) string {
	first, rest, _ := strings.Cut(key, "/")
	switch {
	case first == "docker.io":
		return hubHost + "/" + rest
	case isHost(first):
		return first + "/" + rest
	}
	return hubHost + "/" + key
}

// DockerLogin returns Docker's own login for a host, if Options.DockerLogin allows it and there is one.
func (c *Client) DockerLogin(ctx context.Context, host string) (*authn.AuthConfig, bool) {
	if !c.options.DockerLogin {
		return nil, false
	}
	docker := c.hostAt("https", host).dockerLogin(ctx)
	if docker == nil {
		return nil, false
	}
	return &docker.config, true
}

// readDockerLogin returns Docker's login for a host, or nil. A broken config or
// a missing helper is no login: public images must still be readable.
func readDockerLogin(host string) *login {
	if host == hubHost {
		host = name.DefaultRegistry
	}
	target, err := name.NewRegistry(host)
	if err != nil {
		return nil
	}
	authenticator, err := authn.DefaultKeychain.Resolve(target)
	if err != nil || authenticator == authn.Anonymous {
		return nil
	}
	config, err := authenticator.Authorization()
	if err != nil {
		return nil
	}
	return newLogin("this machine's Docker login", *config)
}

// login is one identity on one host, with the tokens that it was given.
type login struct {
	// label names the login in a message. It is empty for the anonymous one.
	label  string
	config authn.AuthConfig
	// firstUse lets one request at a time carry the login, until the host has accepted it.
	firstUse *semaphore.Weighted

	mutex sync.Mutex
	// accepted is set if the host accepted the login last time. refusals counts the refusals since it last did.
	accepted bool
	refusals int
	// rejected is set once the host has refused the login with no repository named. It is never sent again.
	rejected error
	// tokens is keyed by the scope that a session needs.
	tokens map[string]*tokenSlot
}

func newLogin(label string, config authn.AuthConfig) *login {
	return &login{label: label, config: config, firstUse: semaphore.NewWeighted(1), tokens: map[string]*tokenSlot{}}
}

func (l *login) anonymous() bool { return l.label == "" }

// present calls send, which shows the login to the host and returns a denial
// if it is refused. A host may refuse a good login for one repository, so after
// a few refusals present calls check, which shows it with no repository named.
func (l *login) present(ctx context.Context, send, check func() error) error {
	if l.anonymous() {
		return send()
	}
	release, err := l.awaitTurn(ctx)
	if err != nil {
		return err
	}
	defer release()
	err = send()
	if l.countRefusals(err) == maxRefusals {
		l.noteCheck(err, errors.Is(check(), ErrDenied))
	}
	return err
}

// awaitTurn waits while another request finds out whether the login is good, and fails if it is not.
func (l *login) awaitTurn(ctx context.Context) (release func(), err error) {
	if err := l.firstUse.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	release = func() { l.firstUse.Release(1) }
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if !l.accepted && l.rejected == nil {
		return release, nil
	}
	release()
	return func() {}, l.rejected
}

// countRefusals notes the outcome of showing the login. If that is a refusal, it returns how many came in a row.
func (l *login) countRefusals(outcome error) int {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	switch {
	case outcome == nil:
		l.accepted = true
		l.refusals = 0
	case errors.Is(outcome, ErrDenied):
		l.accepted = false
		l.refusals++
		return l.refusals
	}
	return 0
}

// noteCheck notes the outcome of present's check. A useless login fails with refusal from now on.
func (l *login) noteCheck(refusal error, useless bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.refusals = 0
	if useless {
		l.rejected = refusal
	}
}

// refusal is the failure for a host that answered the login itself with a 401.
func (l *login) refusal() *failure {
	return fail(ErrRefused, "the registry refused %s (401 Unauthorized)", l.label).
		fix("correct or renew that login, and check that it covers this repository")
}
