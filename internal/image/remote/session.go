package remote

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/google/go-containerregistry/pkg/authn"
)

// session is the requests for one image, across its retries.
type session struct {
	host       *host
	repository string
	// login is in use; own is the one from Options.Auth, or anonymous.
	login, own       authn.Authenticator
	triedDockerLogin bool
	authorization    string
	// guessed is set once the host's known challenge was answered for this login.
	guessed bool
	// manifests are kept so that a retry spends no pull quota twice.
	manifests map[string]manifest
}

func newSession(h *host, repository string, auth map[string]Credential) *session {
	s := &session{host: h, repository: repository, own: authn.Anonymous, manifests: map[string]manifest{}}
	if key, found := AuthKey(auth, Reference{Host: h.base.Host, Repository: repository}); found {
		s.own = &authn.Basic{Username: auth[key].Username, Password: auth[key].Password}
	}
	s.use(s.own)
	return s
}

func (s *session) use(login authn.Authenticator) {
	s.login, s.authorization, s.guessed = login, "", false
}

// useDockerLogin switches to Docker's login, if there is one that was not tried.
func (s *session) useDockerLogin(ctx context.Context) bool {
	if s.triedDockerLogin {
		return false
	}
	s.triedDockerLogin = true
	login := s.host.login(ctx)
	if login != nil {
		s.use(login)
	}
	return login != nil
}

type answer struct {
	status int
	header http.Header
	body   []byte
	// stream is the unread body of a layer, which the receiver must close.
	stream io.ReadCloser
	// redirected is set if another host, port or scheme gave the answer.
	redirected bool
}

// request asks for a path of the repository, and reads up to limit bytes of the answer.
func (s *session) request(ctx context.Context, method, path string, limit int64) (answer, error) {
	return s.loggedIn(ctx, func() (answer, error) { return s.send(ctx, method, path, limit) })
}

// loggedIn calls send. It logs in first if the host is known to want that, and once more on a 401, since tokens expire.
func (s *session) loggedIn(ctx context.Context, send func() (answer, error)) (reply answer, err error) {
	if challenge := s.host.challenge.Load(); challenge != nil && s.authorization == "" && !s.guessed {
		// The challenge was another repository's, so a refusal is no verdict: this one may be open.
		s.authorization, err = s.authorize(ctx, challenge, "")
		if f, ok := errors.AsType[*failure](err); ok && f.transient {
			return answer{}, err
		}
		s.guessed = true
	}
	for renewed := false; ; {
		reply, err = send()
		if err != nil || reply.status != http.StatusUnauthorized || reply.redirected || renewed {
			return reply, err
		}
		challenge, previous := s.host.learnChallenge(ctx, reply.header), s.authorization
		if challenge == nil {
			return reply, nil
		}
		if s.authorization, err = s.authorize(ctx, challenge, challenge.Parameters["scope"]); err != nil || s.authorization == previous {
			return reply, err
		}
		renewed = previous != ""
	}
}

func (s *session) send(ctx context.Context, method, path string, limit int64) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, s.host.timeout)
	defer cancel()
	reply, err := s.open(ctx, method, path, http.Header{"Accept": {acceptedManifests}})
	if err != nil {
		return answer{}, err
	}
	defer reply.stream.Close()
	reply.body, err = io.ReadAll(io.LimitReader(reply.stream, limit+1))
	if reply.status == http.StatusOK && err != nil {
		return answer{}, networkFailure(err)
	}
	if reply.status == http.StatusOK && int64(len(reply.body)) > limit {
		return answer{}, fail(ErrUnreachable, "its answer is larger than the limit of %d MiB", limit>>20)
	}
	return reply, nil
}

// open sends one request, and leaves the answer's body unread.
func (s *session) open(ctx context.Context, method, path string, header http.Header) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.host.base.String()+"/v2/"+s.repository+"/"+path, nil)
	if err != nil {
		return answer{}, fail(ErrUnreachable, "its address is not valid")
	}
	request.Header = header
	if s.authorization != "" {
		request.Header.Set("Authorization", s.authorization)
	}
	// The host's RoundTrip bounds redirects.
	client := http.Client{Transport: s.host, CheckRedirect: func(*http.Request, []*http.Request) error { return nil }}
	response, err := client.Do(request)
	if err != nil {
		return answer{}, networkFailure(err)
	}
	redirected := !sameOrigin(response.Request.URL, request.URL)
	return answer{status: response.StatusCode, header: response.Header, stream: response.Body, redirected: redirected}, nil
}
