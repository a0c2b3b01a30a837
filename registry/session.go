package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/google/go-containerregistry/pkg/authn"
)

// session is the requests of one call to a Client, across its retries.
type session struct {
	client *Client
	host   *host
	// repository is the path on host, which includes a mirror's prefix.
	repository string
	// mirror is its URL, or empty if the registry itself is asked.
	mirror string
	// scope is what a token must allow, and writes is set if that includes pushing.
	scope  string
	writes bool
	// followed is set for a session at the target of a redirect.
	followed bool

	// login is in use. own is the one from Options.Auth, or else the anonymous one.
	login, own       *login
	triedDockerLogin bool
	// dockerLoginCause is the failure that brought in Docker's login, while that is in use.
	dockerLoginCause *failure

	// manifests are kept by tag or digest, so that a retry spends no pull quota twice.
	manifests map[string]*Manifest
	// cached allows manifests that earlier sessions have read.
	cached bool
	// noRetry allows only one attempt.
	noRetry bool
}

func (c *Client) newSession(ref Reference) *session {
	source, _ := c.Source(ref)
	s := &session{client: c, repository: source.Repository, scope: pullScope(source.Repository), manifests: map[string]*Manifest{}}
	scheme := "https"
	if mirror, ok := c.mirrorOf(ref.Host); ok {
		scheme = mirror.scheme
		s.mirror = mirror.String()
	}
	s.useHost(c.hostAt(scheme, source.Host))
	return s
}

// useHost sends the session's requests to h, with the login that Options.Auth has for it.
func (s *session) useHost(h *host) {
	s.host = h
	s.own = h.anonymous
	auth := s.client.options.Auth
	if key, found := AuthKey(auth, s.source()); found {
		label := fmt.Sprintf("the login under %q in images.auth", key)
		s.own = h.loginNamed(label, authn.AuthConfig{Username: auth[key].Username, Password: auth[key].Password})
	}
	s.login = s.own
}

func (s *session) source() Reference {
	return Reference{Host: s.host.base.Host, Repository: s.repository}
}

// run calls attempt under the host's throttle, with retries and the fall-back to Docker's login.
func (s *session) run(ctx context.Context, attempt func() error) (Access, error) {
	if s.client.direct && s.host.speaksPlainHTTP(ctx) {
		s.useHost(s.client.hostAt("http", s.host.base.Host))
	}
	err := s.host.throttle.run(ctx, !s.noRetry, func() error { return s.tryLogins(ctx, attempt) })
	if err != nil && ctx.Err() != nil {
		return Access{}, ctx.Err()
	}
	accepted := !errors.Is(err, ErrDenied) && !errors.Is(err, ErrUnreachable)
	wasDenied := s.dockerLoginCause != nil && errors.Is(s.dockerLoginCause, ErrDenied)
	return Access{OnlyDockerLogin: wasDenied && accepted}, s.explain(err)
}

// runFor is session.run for an attempt that has a result.
func runFor[T any](ctx context.Context, s *session, attempt func() (T, error)) (result T, _ Access, _ error) {
	access, err := s.run(ctx, func() (err error) {
		result, err = attempt()
		return err
	})
	return result, access, err
}

// tryLogins calls attempt, and once more with Docker's login if another login could change the answer.
func (s *session) tryLogins(ctx context.Context, attempt func() error) error {
	err := attempt()
	f, failed := errors.AsType[*failure](err)
	if failed && (deniesLogin(f) || f.throttled || f.quotaSpent) && s.useDockerLogin(ctx) {
		s.dockerLoginCause = f
		err = attempt()
	}
	if s.dockerLoginCause == nil || !deniesLogin(err) {
		return err
	}
	// A stale Docker login must not hide the first answer, or turn a rate limit into a verdict on the image.
	first := s.dockerLoginCause
	s.login = s.own
	s.dockerLoginCause = nil
	if errors.Is(first, ErrDenied) {
		return first.reworded("%s, and this machine's Docker login did not help", first.message)
	}
	return first
}

// deniesLogin reports whether err is a denial that another login might not get.
func deniesLogin(err error) bool { return errors.Is(err, ErrDenied) && !errors.Is(err, errPolicy) }

// useDockerLogin switches to Docker's login, if there is one that was not tried.
func (s *session) useDockerLogin(ctx context.Context) bool {
	if !s.client.options.DockerLogin || s.triedDockerLogin {
		return false
	}
	s.triedDockerLogin = true
	docker := s.host.dockerLogin(ctx)
	if docker == nil {
		return false
	}
	s.login = docker
	return true
}

// explain adds to a failure what only the session knows: the mirror, and the name that a login must cover.
func (s *session) explain(err error) error {
	f, ok := errors.AsType[*failure](err)
	if !ok {
		return err
	}
	explained := f.reworded("%s", f.message)
	// Only outages and refusals name the mirror. A baseline recognises a finding by its message, so the
	// message about a missing image must be the same with any mirror.
	if s.mirror != "" && (errors.Is(f, ErrUnreachable) || errors.Is(f, ErrRefused)) {
		explained.message += " (through the mirror " + s.mirror + ")"
	}
	name := s.source().Name()
	switch {
	case f.remedy != "":
	case errors.Is(f, ErrNotFound) && s.writes:
		explained.remedy = fmt.Sprintf("create the repository %s, as some registries do not on a push", name)
	case errors.Is(f, ErrDenied) && s.writes:
		explained.remedy = fmt.Sprintf("run `docker login %s`, or add a login that may push to images.auth under %q",
			s.host.base.Host, s.host.base.Host+"/")
	case errors.Is(f, ErrDenied) && s.own.anonymous():
		explained.remedy = fmt.Sprintf("correct the name, or add a login to images.auth under %q", name)
	case errors.Is(f, ErrDenied):
		explained.remedy = fmt.Sprintf("correct the name, or let %s read it", s.own.label)
	}
	return explained
}

// request asks for a path of the repository, and reads the answer's body if it has at most limit bytes.
func (s *session) request(ctx context.Context, method, path string, limit int64) (answer, error) {
	response, err := s.open(ctx, method, path, http.Header{"Accept": {acceptedManifests}})
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return s.readRefusal(response), nil
	}
	reply, err := s.readAnswer(response, limit+1)
	if err == nil && int64(len(reply.body)) > limit {
		return answer{}, fail(ErrUnreachable, "its answer is larger than the limit of %d MiB", limit>>20).
			fix("check that the name is that of a container image")
	}
	return reply, err
}

// get returns a successful answer for a path of the repository, or fails.
func (s *session) get(ctx context.Context, path string, limit int64) (answer, error) {
	reply, err := s.request(ctx, http.MethodGet, path, limit)
	if err == nil && reply.status != http.StatusOK {
		return reply, s.judge(ctx, reply)
	}
	return reply, err
}

// open sends a request for a path of the repository, and leaves the body unread.
func (s *session) open(ctx context.Context, method, path string, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.host.base.String()+"/v2/"+s.repository+"/"+path, nil)
	if err != nil {
		return nil, fail(ErrUnreachable, "its address is not valid")
	}
	request.Header = header
	return s.do(request)
}
