package opensandbox

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/sandbox"
)

// The codes with which execd itself refuses a request. Any other comes from the server, or from a proxy on the way.
const (
	codeInvalidRequest = "INVALID_REQUEST_BODY"
	codeFileNotFound   = "FILE_NOT_FOUND"
	codeRuntimeError   = "RUNTIME_ERROR"
)

// answerOf returns the failed answer that err holds. Its StatusCode is 0 if there was no answer.
func answerOf(err error) *sdk.APIError {
	if answer, ok := errors.AsType[*sdk.APIError](err); ok {
		return answer
	}
	return &sdk.APIError{}
}

// neverSent reports whether a request failed before there was a connection to send it on.
func neverSent(err error) bool {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return true
	}
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && (failure.Op == "dial" || failure.Op == "proxyconnect")
}

// transient reports whether the same request may succeed later.
func transient(err error) bool {
	answer := answerOf(err)
	switch answer.StatusCode {
	case 0:
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		_, network := errors.AsType[net.Error](err)
		return (network || errors.Is(err, io.ErrUnexpectedEOF)) && !untrusted && !errors.Is(err, errRedirected)
	case http.StatusForbidden:
		return answer.Response.Code == codeQuotaExceeded
	case http.StatusInternalServerError:
		return answer.Response.Code != codeRuntimeError
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooEarly, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}

// failure is the error that this package gives its callers. Its text is safe to print. It unwraps only to its kind, such as
// an error of package sandbox, so that the timeout of one of our requests is never taken for the end of the caller's context.
type failure struct {
	text string
	kind error
}

func (f *failure) Error() string { return f.text }
func (f *failure) Unwrap() error { return f.kind }

// maxMessage bounds what is quoted of an answer, which may be a proxy's whole page.
const maxMessage = 400

// fail returns an error of a kind, which may be nil. The text may quote the server or a sandbox.
func (s *server) fail(kind error, format string, args ...any) error {
	text := s.redactor.Redact(fmt.Sprintf(format, args...))
	text = strings.Join(strings.Fields(text), " ")
	if len(text) > maxMessage {
		text = strings.ToValidUTF8(text[:maxMessage], "") + "..."
	}
	return &failure{text: display.Printable(text), kind: kind}
}

// explain turns the error of a request into one for the caller. Doing is like "upload /tmp/file".
func (s *server) explain(ctx context.Context, doing string, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if _, explained := errors.AsType[*failure](err); explained {
		return err
	}
	var kind error
	if answerOf(err).StatusCode == http.StatusUnauthorized {
		kind = sandbox.ErrKeyRefused
	}
	return s.fail(kind, "OpenSandbox at %s could not %s: %s", s.settings.Connection.Name, doing, s.describe(err))
}

// describe returns an error's text without the addresses and request ids that differ from run to run.
func (s *server) describe(err error) string {
	if answer := answerOf(err); answer.StatusCode != 0 {
		if answer.StatusCode == http.StatusUnauthorized {
			return fmt.Sprintf("HTTP 401; check %s.opensandbox.connection.api_key", s.settings.Block)
		}
		if podTimedOut(err) {
			return strings.TrimSpace("the pod did not start in time. " + lastState.FindString(answer.Response.Message))
		}
		return fmt.Sprintf("HTTP %d, %s", answer.StatusCode, cmp.Or(messageOf(answer), answer.Response.Code))
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return "its name does not resolve: " + lookup.Err
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return failed.Err.Error()
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "no answer came in time"
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return "the connection was closed before the answer"
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err.Error()
	}
	return err.Error()
}

// messageOf returns an answer's message. A request that does not fit the API's
// schema is sent back with the complaint, environment and all, so only the complaint is kept.
func messageOf(answer *sdk.APIError) string {
	var invalid struct {
		Detail []struct {
			Place   []any  `json:"loc"`
			Message string `json:"msg"`
		}
	}
	if json.Unmarshal([]byte(answer.Response.Message), &invalid) != nil || len(invalid.Detail) == 0 {
		return answer.Response.Message
	}
	return fmt.Sprint(invalid.Detail[0].Place, " ", invalid.Detail[0].Message)
}
