package lint

import (
	"iter"
	"strconv"
	"strings"
)

// address is the host and port of a URL.
type address struct {
	// offset is where the URL starts in its text.
	offset int
	scheme string
	host   string
	// port is 0 if the URL has none.
	port int
}

// isNetworkScheme rules out the URLs whose host is no machine, such as s3://bucket.
func isNetworkScheme(scheme string) bool {
	base, _, _ := strings.Cut(scheme, "+")
	switch base {
	case "http", "https", "ws", "wss", "grpc", "tcp", "ftp", "smtp", "ldap", "postgres", "postgresql", "mysql", "mariadb",
		"mongodb", "redis", "rediss", "amqp", "amqps", "nats", "mqtt", "bolt", "neo4j", "clickhouse":
		return true
	}
	return false
}

const (
	letters     = "abcdefghijklmnopqrstuvwxyz"
	hostLetters = letters + "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
)

// addresses returns the URLs in a text whose scheme, host and port are all plain.
func addresses(text string) iter.Seq[address] {
	return func(yield func(address) bool) {
		done := 0
		for range maxPaths {
			separator := strings.Index(text[done:], "://")
			if separator < 0 {
				return
			}
			end := done + separator
			start := done + len(strings.TrimRight(text[done:end], letters+"0123456789+"))
			done = end + len("://")
			url, ok := parseAuthority(text[done:])
			url.offset = start
			url.scheme = text[start:end]
			if ok && isNetworkScheme(url.scheme) && !yield(url) {
				return
			}
		}
	}
}

// parseAuthority reads the host and port at the start of a text.
func parseAuthority(text string) (address, bool) {
	if end := strings.IndexAny(text, "/ \t\n\"'`"); end >= 0 {
		text = text[:end]
	}
	text = text[strings.LastIndexByte(text, '@')+1:]
	rest := strings.TrimLeft(text, hostLetters)
	url := address{host: strings.TrimRight(text[:len(text)-len(rest)], ".")}
	if digits, hasPort := strings.CutPrefix(rest, ":"); hasPort {
		rest = strings.TrimLeft(digits, "0123456789")
		port, err := strconv.Atoi(digits[:len(digits)-len(rest)])
		if err != nil {
			return url, false
		}
		url.port = port
	}
	// An upper-case host is a placeholder, and a variable may follow the start of a name.
	isWhole := rest == "" || strings.ContainsAny(rest[:1], ".,;)]>?#*|")
	return url, isWhole && url.host != "" && url.host == strings.ToLower(url.host)
}
