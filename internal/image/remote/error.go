package remote

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"syscall"
	"time"
)

// The kinds of failure. Every error of a Client wraps one, unless its context ended.
var (
	// ErrNotFound means that the registry has no usable image of that name.
	ErrNotFound = errors.New("image not found")
	// ErrDenied means that the registry refused us, which may also hide a missing repository.
	ErrDenied = errors.New("access denied")
	// ErrPlatform means that the image exists, but not for the wanted platform.
	ErrPlatform = errors.New("no image for the platform")
	// ErrUnreachable means that there was no trustworthy answer.
	ErrUnreachable = errors.New("registry unreachable")
)

// failure is an error in our own words: a registry's body may hold anything,
// and the network's errors hold port numbers that differ between equal runs.
type failure struct {
	kind    error
	message string
	// transient failures are retried. throttled ones are a 429, silent ones got no answer at all.
	transient, throttled, silent bool
	retryAfter                   time.Duration
}

func (f *failure) Error() string { return f.message }
func (f *failure) Unwrap() error { return f.kind }

func fail(kind error, format string, args ...any) *failure {
	return &failure{kind: kind, message: fmt.Sprintf(format, args...)}
}

func statusFailure(status int, header http.Header) *failure {
	f := fail(ErrUnreachable, "the registry answered %d %s", status, http.StatusText(status))
	switch {
	case status == http.StatusNotFound:
		f.kind = ErrNotFound
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		f.kind = ErrDenied
	case status == http.StatusTooManyRequests, status == http.StatusRequestTimeout, status >= http.StatusInternalServerError:
		f.transient, f.throttled = true, status == http.StatusTooManyRequests
		f.retryAfter = parseRetryAfter(header.Get("Retry-After"))
	}
	return f
}

// parseRetryAfter reads either form of the header: seconds, or a date.
func parseRetryAfter(value string) time.Duration {
	// Out of range, seconds is the largest that fits, which outlasts any wait.
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return max(time.Until(date), 0)
	}
	return 0
}

func networkFailure(err error) *failure {
	if known, ok := errors.AsType[*failure](err); ok {
		return known
	}
	f := &failure{kind: ErrUnreachable, message: "the connection failed", transient: true, silent: true}
	dns, isDNS := errors.AsType[*net.DNSError](err)
	certificate, isCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	notTLS, isNotTLS := errors.AsType[tls.RecordHeaderError](err)
	netErr, isNet := errors.AsType[net.Error](err)
	switch {
	case isDNS:
		f.message, f.transient = "the host name "+dns.Name+" does not resolve", !dns.IsNotFound
	case isCertificate:
		f.message, f.transient = "its certificate is not trusted: "+certificate.Err.Error(), false
	case isNotTLS && string(notTLS.RecordHeader[:]) == "HTTP/":
		f.message, f.transient = "it speaks plain HTTP, and Gym needs HTTPS", false
	case errors.Is(err, context.DeadlineExceeded), isNet && netErr.Timeout():
		f.message = "the request timed out"
	case errors.Is(err, syscall.ECONNREFUSED):
		f.message = "the connection was refused"
	case errors.Is(err, syscall.ECONNRESET), errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		f.message = "the connection was closed before the answer was complete"
	}
	return f
}
