package remote

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// AuthKey returns the key of auth that covers ref: the longest that is a
// prefix of host/repository, where a key with no host means Docker Hub.
func AuthKey(auth map[string]Credential, ref Reference) (key string, found bool) {
	longest := -1
	for candidate := range auth {
		first, rest, _ := strings.Cut(candidate, "/")
		prefix := hubHost + "/" + candidate
		if first == "docker.io" {
			prefix = hubHost + "/" + rest
		} else if isHost(first) {
			prefix = first + "/" + rest
		}
		if strings.HasPrefix(ref.Host+"/"+ref.Repository, prefix) && (len(prefix) > longest || len(prefix) == longest && candidate < key) {
			key, longest = candidate, len(prefix)
		}
	}
	return key, longest >= 0
}

// dockerLogin returns Docker's login for a host, or nil. A broken config or a
// missing helper is no login: public images must still be readable.
func dockerLogin(host string) authn.Authenticator {
	if host == hubHost {
		host = name.DefaultRegistry
	}
	target, err := name.NewRegistry(host)
	if err != nil {
		return nil
	}
	login, err := authn.DefaultKeychain.Resolve(target)
	if err != nil || login == authn.Anonymous {
		return nil
	}
	return login
}

// replay answers any request with a response that is already at hand.
type replay struct{ header http.Header }

func (r replay) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusUnauthorized, Header: r.header, Body: http.NoBody}, nil
}

// learnChallenge notes how a 401 asks us to log in, so that later images need
// not ask. The library parses challenges only in a ping, hence the replay.
func (h *host) learnChallenge(ctx context.Context, header http.Header) *transport.Challenge {
	challenge, err := transport.Ping(ctx, name.Registry{}, replay{header})
	if err != nil || challenge.Scheme == "" {
		return nil
	}
	challenge.Insecure = h.base.Scheme == "http"
	h.challenge.Store(challenge)
	return challenge
}

// authorize returns the Authorization header that answers challenge. An empty
// scope is the usual one for reading the repository.
func (s *session) authorize(ctx context.Context, challenge *transport.Challenge, scope string) (string, error) {
	login, err := authn.Authorization(ctx, s.login)
	switch {
	case err != nil:
		return "", fail(ErrDenied, "the login cannot be read")
	case login.RegistryToken != "":
		return "Bearer " + login.RegistryToken, nil
	case !strings.EqualFold(challenge.Scheme, "bearer"):
		request := http.Request{Header: http.Header{}}
		if login.Username != "" {
			request.SetBasicAuth(login.Username, login.Password)
		}
		return request.Header.Get("Authorization"), nil
	}
	target, err := name.NewRegistry(s.host.base.Host)
	if err != nil {
		return "", fail(ErrUnreachable, "its host name is not valid")
	}
	ctx, cancel := context.WithTimeout(ctx, s.host.timeout)
	defer cancel()
	scopes := strings.Fields(cmp.Or(scope, "repository:"+s.repository+":pull"))
	token, err := transport.Exchange(ctx, target, s.login, s.host, scopes, challenge)
	if err != nil {
		return "", tokenFailure(err)
	}
	if token.Token != "" {
		return "Bearer " + token.Token, nil
	}
	return "Bearer " + token.AccessToken, nil
}

func tokenFailure(err error) *failure {
	if known, ok := errors.AsType[*failure](err); ok {
		return known
	}
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		if f := statusFailure(refusal.StatusCode, nil); errors.Is(f, ErrDenied) {
			return f
		}
		return fail(ErrUnreachable, "its token service answered %d %s", refusal.StatusCode, http.StatusText(refusal.StatusCode))
	}
	// The answer broke off in its body.
	if _, broken := errors.AsType[*net.OpError](err); broken || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, context.DeadlineExceeded) {
		return networkFailure(err)
	}
	// The library's message may quote the body, and so a token.
	return fail(ErrUnreachable, "its token service gave no token, or is at an address that is unsafe to send a login to")
}
