package registry

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/gym-prepare/gym/internal/lazyregexp"
)

const (
	// maxTokens bounds the tokens that one request tries, while other requests renew them too.
	maxTokens = 5
	// commitTimeout is how long a registry may take to store what it was sent. A large layer may be moved within its storage.
	commitTimeout = 5 * time.Minute
)

// do sends a request with the session's login, and answers the challenges that it draws.
func (s *session) do(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	current, err := s.guessToken(ctx)
	if err != nil {
		return nil, err
	}
	for tried := 1; ; tried++ {
		response, err := s.sendWith(request, current)
		if err != nil {
			return nil, err
		}
		redirected := !sameOrigin(response.Request.URL, s.host.base)
		if response.StatusCode != http.StatusUnauthorized || redirected {
			current.worked.Store(true)
			return s.followChallenge(ctx, response)
		}
		challenge := parseChallenge(ctx, s.host.base, response.Header)
		if challenge == nil || tried == maxTokens {
			return response, nil
		}
		s.host.challenge.Store(challenge)
		next, err := s.token(ctx, challenge, s.scopeFor(challenge), current)
		if err == nil {
			err = next.refusal
		}
		if err == nil && next.header == current.header {
			return response, nil
		}
		_ = response.Body.Close()
		if err != nil {
			return nil, err
		}
		current = next
	}
}

// guessToken gets a token before the first request if the host has asked for one earlier, which saves a round trip.
func (s *session) guessToken(ctx context.Context) (*token, error) {
	challenge := s.host.challenge.Load()
	if challenge == nil {
		return &token{}, nil
	}
	guess, err := s.token(ctx, challenge, s.scope, nil)
	if f, ok := errors.AsType[*failure](err); ok && !f.transient {
		// The challenge came from another repository. This one may need no login, so try without.
		return &token{}, nil
	}
	return guess, err
}

// scopeFor returns the scope to ask for. A proxying registry may know a repository under another name than its path.
func (s *session) scopeFor(challenge *transport.Challenge) string {
	named := challenge.Parameters["scope"]
	if s.writes && named != "" {
		// The challenge names what this one request needs, and the token must serve the next ones too.
		return named + " " + s.scope
	}
	return cmp.Or(named, s.scope)
}

// sendWith sends a request with a token. With basic authentication the token is the login itself, so
// it goes through login.present, which keeps a wrong login from being sent over and over.
func (s *session) sendWith(request *http.Request, t *token) (*http.Response, error) {
	if !t.basic {
		return s.send(request, t.header)
	}
	var response *http.Response
	err := s.login.present(request.Context(), func() (err error) {
		response, err = s.sendBasic(request, t.header) //nolint:bodyclose // it is returned below
		return err
	}, func() error {
		// This is the request of `docker login`.
		if s.ping(request.Context(), s.host.base, t.header).status == http.StatusUnauthorized {
			return s.login.refusal()
		}
		return nil
	})
	if errors.Is(err, ErrRefused) {
		// The repository may be open, although the host refuses this login.
		return s.sendBasic(request, "")
	}
	return response, err
}

func (s *session) sendBasic(request *http.Request, authorization string) (*http.Response, error) {
	response, err := s.send(request, authorization)
	if err == nil && response.StatusCode == http.StatusUnauthorized && sameOrigin(response.Request.URL, s.host.base) {
		_ = response.Body.Close()
		return nil, s.login.refusal()
	}
	return response, err
}

// send sends a copy of request under a watchdog, and follows redirects. Only the host itself gets authorization.
func (s *session) send(request *http.Request, authorization string) (*http.Response, error) {
	watch := newWatchdog(request.Context(), s.host.timeout)
	request = request.Clone(watch.ctx)
	if authorization != "" && sameOrigin(request.URL, s.host.base) {
		request.Header.Set("Authorization", authorization)
	}
	if request.GetBody != nil {
		body, err := request.GetBody()
		if err != nil {
			watch.end()
			return nil, err
		}
		request.Body = outgoingBody{body, watch}
	}
	if s.writes && request.Method != http.MethodHead {
		watch.allow(commitTimeout)
	}
	// The host's RoundTrip bounds redirects.
	client := http.Client{Transport: s.host, CheckRedirect: func(*http.Request, []*http.Request) error { return nil }}
	response, err := client.Do(request)
	if err != nil {
		defer watch.end()
		return nil, networkFailure(watch.explain(err))
	}
	watch.pause()
	response.Body = incomingBody{response.Body, watch}
	return response, nil
}

var repositoryPath = lazyregexp.New(`^/v2/(.+)/(?:manifests|blobs)/[^/]+$`)

// followChallenge answers the 401 of a registry that we were redirected to, and
// passes any other response through. Our logins are not for that host, so it is asked anonymously.
func (s *session) followChallenge(ctx context.Context, response *http.Response) (*http.Response, error) {
	if response.StatusCode != http.StatusUnauthorized || s.followed || s.writes {
		return response, nil
	}
	request := response.Request.Clone(ctx)
	path := repositoryPath.FindStringSubmatch(request.URL.Path)
	other := s.client.hostAt(request.URL.Scheme, request.URL.Host)
	challenge := parseChallenge(ctx, other.base, response.Header)
	if path == nil || challenge == nil {
		return response, nil
	}
	_ = response.Body.Close()
	other.challenge.Store(challenge)
	request.Response = nil
	redirected := &session{client: s.client, host: other, scope: pullScope(path[1]), login: other.anonymous, followed: true}
	return redirected.do(request)
}

func pullScope(repository string) string { return "repository:" + repository + ":pull" }
