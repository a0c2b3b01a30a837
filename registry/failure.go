package registry

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// The kinds of failure. Every error of a Client wraps one, unless its context ended.
var (
	// ErrNotFound means that the registry has no usable image of that name.
	ErrNotFound = errors.New("image not found")
	// ErrDenied means that the registry refused us, which may also hide a missing repository.
	ErrDenied = errors.New("access denied")
	// ErrRefused is an ErrDenied whose cause is known: our login, or a policy of the registry.
	ErrRefused = fmt.Errorf("%w for a known cause", ErrDenied)
	// ErrPlatform means that the image exists, but not for the wanted platform.
	ErrPlatform = errors.New("no image for the platform")
	// ErrUnreachable means that there was no trustworthy answer.
	ErrUnreachable = errors.New("registry unreachable")

	errPolicy    = fmt.Errorf("%w, whatever the login", ErrRefused)
	errPlainHTTP = fmt.Errorf("%w: it does not speak TLS", ErrUnreachable)
	errHungUp    = fmt.Errorf("%w: it hung up", ErrUnreachable)
)

// failure is an error in our own words: a registry's body may hold anything,
// and the network's errors hold port numbers that differ between equal runs.
type failure struct {
	kind    error
	message string
	// remedy is empty if the usual one for the kind applies.
	remedy string
	// transient failures are retried.
	transient bool
	// silent is set if there was no answer at all.
	silent bool
	// throttled is set for a 429 that is worth waiting out, and quotaSpent for one that is not.
	throttled, quotaSpent bool
	retryAfter            time.Duration
}

func (f *failure) Error() string { return f.message }
func (f *failure) Unwrap() error { return f.kind }

func fail(kind error, format string, args ...any) *failure {
	return &failure{kind: kind, message: fmt.Sprintf(format, args...)}
}

func (f *failure) fix(remedy string) *failure {
	f.remedy = remedy
	return f
}

// reworded returns a copy with another message, since several images may share one failure.
func (f *failure) reworded(format string, args ...any) *failure {
	other := *f
	other.message = fmt.Sprintf(format, args...)
	return &other
}

func statusText(status int) string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", status, http.StatusText(status)))
}

// outage returns the failure for a response that says nothing about any image,
// whoever sent it, or else nil. wait is the longest that we may wait.
func outage(response *http.Response, wait time.Duration) *failure {
	status := response.StatusCode
	switch {
	case status == http.StatusProxyAuthRequired:
		return proxyFailure(status)
	case status == http.StatusForbidden && isPage(response.Header, nil) && response.Request.Response == nil:
		// This is how a firewall blocks a host, be it the registry or its token service.
		return notRegistryFailure(answer{status: status})
	case status == http.StatusNotImplemented:
		return nil // some registries decline a HEAD in this way
	case status != http.StatusTooManyRequests && status != http.StatusRequestTimeout && status < http.StatusInternalServerError:
		return nil
	}
	f := fail(ErrUnreachable, "the registry answered %s", statusText(status))
	f.transient = true
	f.throttled = status == http.StatusTooManyRequests
	f.retryAfter = parseRetryAfter(response.Header.Get("Retry-After"))
	renewedSoon := f.retryAfter > 0 && f.retryAfter <= wait
	if f.throttled && !renewedSoon && spentQuotaWindow(response.Header) > max(wait, defaultWait) {
		f = fail(ErrUnreachable, "the registry's pull quota is spent (%s)", statusText(status)).
			fix("add a login to images.auth, which has a quota of its own, or use --registry-mirror, or run again in some hours")
		f.quotaSpent = true
	}
	return f
}

// spentQuotaWindow reads Docker Hub's "RateLimit-Remaining: 0;w=21600". It returns 0 unless the quota is spent.
func spentQuotaWindow(header http.Header) time.Duration {
	seconds, spent := strings.CutPrefix(strings.ReplaceAll(header.Get("RateLimit-Remaining"), " ", ""), "0;w=")
	if !spent {
		return 0
	}
	return parseRetryAfter(seconds)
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

// proxyFailure is for a proxy that would not pass our request on.
func proxyFailure(status int) *failure {
	f := fail(ErrUnreachable, "the proxy answered %s", statusText(status))
	switch {
	case status == http.StatusProxyAuthRequired:
		return f.fix("put the proxy's login in HTTPS_PROXY, as http://USER:PASSWORD@HOST:PORT, or list the registry in NO_PROXY")
	case status < http.StatusInternalServerError:
		return f.fix("have the proxy in HTTPS_PROXY allow the registry, or list the registry in NO_PROXY")
	}
	f.transient = true
	f.silent = true
	return f.fix("check the registry's host name and the proxy in HTTPS_PROXY, and run again")
}

// networkFailure is for a request that got no complete answer.
func networkFailure(err error) *failure {
	if known, ok := errors.AsType[*failure](err); ok {
		return known
	}
	f := &failure{kind: ErrUnreachable, message: "the connection failed", transient: true, silent: true}
	dns, isDNS := errors.AsType[*net.DNSError](err)
	certificate, isCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, isNotTLS := errors.AsType[tls.RecordHeaderError](err)
	netErr, isNet := errors.AsType[net.Error](err)
	switch {
	case isDNS:
		f.message = "the host name " + dns.Name + " does not resolve"
		f.remedy = "check the host name, and this machine's DNS or HTTPS_PROXY"
		f.transient = !dns.IsNotFound
	case isCertificate:
		describeCertificate(f, certificate.Err)
	case isNotTLS:
		f.kind = errPlainHTTP
		f.message = "it speaks plain HTTP, and Gym needs HTTPS"
		f.remedy = "serve it over HTTPS, or read it with --registry-mirror HOST=http://HOST"
		f.transient = false
	case errors.Is(err, context.DeadlineExceeded), isNet && netErr.Timeout():
		f.message = "the request timed out"
	case errors.Is(err, syscall.ECONNREFUSED):
		f.message = "the connection was refused"
	case errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE), errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		f.kind = errHungUp
		f.message = "the connection was closed before the answer was complete"
	}
	if operation, ok := errors.AsType[*net.OpError](err); ok && operation.Op == "proxyconnect" {
		f.kind = ErrUnreachable
		f.message = "the proxy cannot be reached: " + f.message
		f.remedy = "check HTTPS_PROXY and HTTP_PROXY, or list the registry in NO_PROXY"
	}
	return f
}

// describeCertificate words a certificate's fault. The library's own message may hold the time of day, which differs between runs.
func describeCertificate(f *failure, err error) {
	f.transient = false
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	_, wrongName := errors.AsType[x509.HostnameError](err)
	switch {
	case wrongName:
		f.message = "its certificate is for another host name"
		f.remedy = "use the name that the certificate is for, or have the registry's operator issue one for this name"
	case isInvalid && invalid.Reason == x509.Expired:
		f.message = "its certificate has expired, or is not valid yet"
		f.remedy = "check this machine's clock, or have the registry's operator renew it"
	default:
		f.message = "its certificate is not trusted on this machine"
		f.remedy = "set SSL_CERT_FILE to a PEM file that holds the certificate of its authority, or of your proxy's"
	}
}
