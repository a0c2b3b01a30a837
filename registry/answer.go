package registry

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/lazyregexp"
)

// maxRefusal bounds what is read of an answer that holds only an error.
const maxRefusal = 64 << 10

// answer is a response whose body has been read.
type answer struct {
	status int
	header http.Header
	body   []byte
	// origin is the scheme and host that gave the answer, and redirected is set if they are not those that we asked.
	origin     *url.URL
	redirected bool
}

// readAnswer reads up to limit bytes of a response, within the host's timeout in all.
func (s *session) readAnswer(response *http.Response, limit int64) (answer, error) {
	origin := &url.URL{Scheme: response.Request.URL.Scheme, Host: response.Request.URL.Host}
	a := answer{status: response.StatusCode, header: response.Header, origin: origin, redirected: !sameOrigin(origin, s.host.base)}
	deadline := time.AfterFunc(s.host.timeout, func() { _ = response.Body.Close() })
	var err error
	a.body, err = io.ReadAll(io.LimitReader(response.Body, limit))
	if !deadline.Stop() {
		err = context.DeadlineExceeded
	}
	if err != nil {
		return a, networkFailure(err)
	}
	return a, nil
}

func (s *session) readRefusal(response *http.Response) answer {
	a, _ := s.readAnswer(response, maxRefusal) // the status says enough if the body breaks off
	return a
}

// judge says what an unsuccessful answer means. Only a registry's own answer is a
// verdict on the image: a proxy or a storage service may give any status in an outage.
func (s *session) judge(ctx context.Context, a answer) *failure {
	if !s.isFromRegistry(ctx, a) {
		return notRegistryFailure(a)
	}
	answered := "the registry answered " + statusText(a.status)
	switch a.status {
	case http.StatusNotFound, http.StatusGone:
		return fail(ErrNotFound, "%s", answered)
	case http.StatusUnauthorized, http.StatusForbidden:
		return fail(ErrDenied, "%s", answered)
	}
	if a.status < http.StatusBadRequest || a.status >= http.StatusInternalServerError {
		return fail(ErrUnreachable, "%s", answered)
	}
	code := a.errorCode()
	if code != "" {
		answered += " (" + code + ")"
	}
	// Distribution says this of a blob or a manifest that another client is storing at the same moment.
	if s.writes && code == "DIGEST_INVALID" {
		busy := fail(ErrUnreachable, "%s", answered)
		busy.transient = true
		return busy
	}
	return fail(errPolicy, "%s, which is a refusal and no outage", answered).
		fix("ask the registry's operator which policy refuses it, or use another name")
}

// isFromRegistry reports whether it was a registry that gave an answer.
func (s *session) isFromRegistry(ctx context.Context, a answer) bool {
	switch {
	case a.isChallenge():
		// A web server that checks logins for a registry sends its own page with the challenge.
		return true
	case isPage(a.header, a.body):
		return false
	case a.errorCode() != "", a.header.Get("Docker-Distribution-Api-Version") != "":
		return true
	}
	// The answer to a HEAD has no body, and some registries send no header that marks them, so ask for /v2/ instead.
	root := s.ping(ctx, a.origin, "")
	return root.isChallenge() || root.status == http.StatusOK && !isPage(root.header, root.body)
}

func (a answer) isChallenge() bool {
	return a.status == http.StatusUnauthorized && a.header.Get("WWW-Authenticate") != ""
}

// ping asks for /v2/, which every registry answers with 200 or a challenge. The status is 0 if there is no answer.
func (s *session) ping(ctx context.Context, origin *url.URL, authorization string) answer {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, origin.String()+"/v2/", nil)
	if err != nil {
		return answer{}
	}
	response, err := s.send(request, authorization)
	if err != nil {
		return answer{}
	}
	defer response.Body.Close()
	return s.readRefusal(response)
}

// isPage reports whether a body is HTML or XML, in which no registry answers.
func isPage(header http.Header, body []byte) bool {
	contentType := header.Get("Content-Type")
	return strings.Contains(contentType, "html") || strings.Contains(contentType, "xml") ||
		bytes.HasPrefix(bytes.TrimSpace(body), []byte("<"))
}

var errorCodePattern = lazyregexp.New(`^[A-Z_]{1,40}$`)

// errorCode returns the code of an error in the registry API's format, such as MANIFEST_UNKNOWN, or "".
func (a answer) errorCode() string {
	var parsed struct{ Errors []struct{ Code string } }
	if json.Unmarshal(a.body, &parsed) != nil || len(parsed.Errors) == 0 || !errorCodePattern.MatchString(parsed.Errors[0].Code) {
		return ""
	}
	return parsed.Errors[0].Code
}

// notRegistryFailure is for an answer from something that is not a registry.
func notRegistryFailure(a answer) *failure {
	if a.redirected {
		return fail(ErrUnreachable, "after a redirect, a server that is not a registry answered %s", statusText(a.status)).
			fix("check that this machine may reach the registry's storage, and run again")
	}
	return fail(ErrUnreachable, "a proxy or web server answered %s in place of a registry", statusText(a.status)).
		fix("check the registry's host name, --registry-mirror and HTTPS_PROXY; if they are right, the registry is down")
}
