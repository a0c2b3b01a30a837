package registry

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/sync/semaphore"
)

// tokenLife is the shortest life that the token specification allows.
const tokenLife = time.Minute

// token is an answer to a host's challenge. The zero value sends nothing.
type token struct {
	// header is the value of Authorization.
	header string
	// basic is set if header is the login itself.
	basic bool
	// refusal stands in for header if the token service denied us.
	refusal error

	// request is the challenge's realm and the scope that was asked for.
	request string
	issued  time.Time
	// worked is set once the registry has accepted the token.
	worked atomic.Bool
	// secondTry is set if the token replaces one that never worked.
	secondTry bool
}

// mayHaveExpired reports whether another token could succeed where this one got a 401.
func (t *token) mayHaveExpired() bool {
	if time.Since(t.issued) > tokenLife {
		return true
	}
	return t.refusal == nil && (t.worked.Load() || !t.secondTry)
}

// tokenSlot holds the token that all sessions of one repository share. Its lock is held while one is fetched.
type tokenSlot struct {
	lock  *semaphore.Weighted
	token *token
}

func (l *login) slotFor(scope string) *tokenSlot {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.tokens[scope] == nil {
		l.tokens[scope] = &tokenSlot{lock: semaphore.NewWeighted(1)}
	}
	return l.tokens[scope]
}

// token returns the repository's token, and fetches one only if there is none
// or a new one could help. rejected is the one that just got a 401, if any.
func (s *session) token(ctx context.Context, challenge *transport.Challenge, scope string, rejected *token) (*token, error) {
	slot := s.login.slotFor(s.scope)
	if err := slot.lock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer slot.lock.Release(1)
	old := slot.token
	request := challenge.Parameters["realm"] + " " + scope
	switch {
	case old == nil:
	case rejected == nil, old != rejected && old.refusal == nil:
		return old, nil
	case old.request == request && !old.mayHaveExpired():
		return old, nil
	}
	fresh, err := s.answerChallenge(ctx, challenge, scope)
	if errors.Is(err, ErrDenied) {
		fresh = &token{refusal: err}
	} else if err != nil {
		return nil, err
	}
	fresh.request = request
	fresh.issued = time.Now()
	fresh.secondTry = old != nil && old.request == request && !old.worked.Load()
	slot.token = fresh
	return fresh, nil
}

func (s *session) answerChallenge(ctx context.Context, challenge *transport.Challenge, scope string) (*token, error) {
	config := s.login.config
	if config.RegistryToken != "" {
		return &token{header: "Bearer " + config.RegistryToken}, nil
	}
	if !strings.EqualFold(challenge.Scheme, "bearer") {
		if config.Username == "" {
			return &token{}, nil
		}
		request := http.Request{Header: http.Header{}}
		request.SetBasicAuth(config.Username, config.Password)
		return &token{header: request.Header.Get("Authorization"), basic: true}, nil
	}
	var bearer string
	err := s.login.present(ctx, func() (err error) {
		bearer, err = s.exchange(ctx, challenge, scope)
		return err
	}, func() error {
		// This is the request of `docker login`.
		_, err := s.exchange(ctx, challenge, "")
		return err
	})
	return &token{header: "Bearer " + bearer}, err
}

// exchange asks the challenge's token service for a token.
func (s *session) exchange(ctx context.Context, challenge *transport.Challenge, scope string) (string, error) {
	// The library allows a token service at a private address only if it is the registry itself. To allow
	// one that is the registry's neighbour too, we tell the library that the token service is the registry.
	trusted := s.host.base.Host
	if realm, err := url.Parse(challenge.Parameters["realm"]); err == nil && areNeighbours(s.host.base, realm) {
		trusted = realm.Host
	}
	target, err := name.NewRegistry(trusted)
	if err != nil {
		return "", fail(ErrUnreachable, "its host name is not valid")
	}
	ctx, cancel := context.WithTimeout(ctx, s.host.timeout)
	defer cancel()
	issued, err := transport.Exchange(ctx, target, authn.FromConfig(s.login.config), s.host, strings.Fields(scope), challenge)
	if err != nil {
		return "", s.tokenFailure(err)
	}
	return cmp.Or(issued.Token, issued.AccessToken), nil
}

// areNeighbours reports whether a token service is on the registry's machine, or both are in a private network.
func areNeighbours(registry, realm *url.URL) bool {
	switch {
	case realm.Hostname() == registry.Hostname():
		return true
	case isLoopback(realm):
		return isLoopback(registry)
	}
	return isPrivate(realm) && (isPrivate(registry) || isLoopback(registry))
}

func isLoopback(address *url.URL) bool {
	ip, err := netip.ParseAddr(address.Hostname())
	return address.Hostname() == "localhost" || err == nil && ip.IsLoopback()
}

func isPrivate(address *url.URL) bool {
	ip, err := netip.ParseAddr(address.Hostname())
	return err == nil && ip.IsPrivate()
}

func (s *session) tokenFailure(err error) *failure {
	if known, ok := errors.AsType[*failure](err); ok {
		return known
	}
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		status := refusal.StatusCode
		switch {
		case status == http.StatusUnauthorized && !s.login.anonymous():
			return s.login.refusal()
		case status == http.StatusUnauthorized, status == http.StatusForbidden:
			return fail(ErrDenied, "the registry answered %s", statusText(status))
		default:
			return fail(ErrUnreachable, "its token service answered %s", statusText(status))
		}
	}
	// The answer broke off in its body.
	_, broken := errors.AsType[*net.OpError](err)
	if broken || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, context.DeadlineExceeded) {
		return networkFailure(err)
	}
	// The library's message may quote the body, and so a token.
	return fail(ErrUnreachable, "its token service gave no token, or is at an address that is unsafe to send a login to").
		fix("ask the registry's operator to check the realm in its WWW-Authenticate header")
}

// parseChallenge returns how a 401 from base asks us to log in, or nil.
func parseChallenge(ctx context.Context, base *url.URL, header http.Header) *transport.Challenge {
	// The library parses challenges only during a ping, so we give it a fake ping that returns this answer.
	challenge, err := transport.Ping(ctx, name.Registry{}, unauthorized{header})
	if err != nil || challenge.Scheme == "" {
		return nil
	}
	challenge.Insecure = base.Scheme == "http"
	return challenge
}

// unauthorized is a transport that answers every request with a 401.
type unauthorized struct{ header http.Header }

func (u unauthorized) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusUnauthorized, Header: u.header, Body: http.NoBody}, nil
}
