package group

import (
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax"
)

// This file reads a variable's value as Gym does when it looks for a peer's URL, which is with Python's urlsplit.

var urlStart = lazyregexp.New(`^[\x00-\x20]*([A-Za-z][A-Za-z0-9+.-]*:)?//([^/?#]*)`)

// splitURL returns a value's scheme, which may be empty, and what lies between its "//" and its path.
// Gym passes over a value that has a comma or a blank, as that is not one URL.
func splitURL(value string) (scheme, authority string) {
	if !strings.Contains(value, "//") || strings.Contains(value, ",") || strings.ContainsFunc(value, syntax.IsSpace) {
		return "", ""
	}
	match := urlStart.FindStringSubmatch(value)
	if match == nil {
		return "", ""
	}
	return match[1], match[2]
}

// withoutLogin returns the host and port of an authority.
func withoutLogin(authority string) string {
	return authority[strings.LastIndexByte(authority, '@')+1:]
}

// urlHost returns the lower-case host of a value that is one URL with a valid port, else "".
func urlHost(value string) string {
	scheme, authority := splitURL(value)
	host, port, _ := strings.Cut(withoutLogin(authority), ":")
	if _, err := strconv.ParseUint(port, 10, 16); scheme == "" || err != nil && port != "" {
		return ""
	}
	return strings.ToLower(host)
}

var (
	bracketedHost = lazyregexp.New(`^\[([^\]]*)\](:.*)?$`)
	futureAddress = lazyregexp.New(`^v[0-9A-Fa-f]+\..+$`)
)

// breaksURLSplit reports whether urlsplit raises an error on a value. It does for brackets around anything
// but an IPv6 host, and for a character that becomes a URL's punctuation when it is normalized.
func breaksURLSplit(value string) bool {
	_, authority := splitURL(value)
	for _, r := range authority {
		if r >= utf8.RuneSelf && strings.ContainsAny(norm.NFKC.String(string(r)), "/?#@:") {
			return true
		}
	}
	if !strings.ContainsAny(authority, "[]") {
		return false
	}
	match := bracketedHost.FindStringSubmatch(withoutLogin(authority))
	if match == nil {
		return true
	}
	address, err := netip.ParseAddr(match[1])
	return (err != nil || !address.Is6()) && !futureAddress.MatchString(match[1])
}
