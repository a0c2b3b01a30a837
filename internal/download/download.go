// Package download tells from a program's output that a download failed for want of a network.
// That says nothing about the task, unlike a 404 or a package that does not exist.
package download

import (
	"regexp"
	"strings"
)

// noNetwork matches what the usual tools say when a name does not resolve, no connection is made, or a server is in trouble.
var noNetwork = regexp.MustCompile(`(?i)` + strings.Join([]string{
	// A name does not resolve.
	`(could not|couldn't|unable to|failed to) resolve (host|proxy|')`,
	`temporary failure (in name resolution|resolving)`,
	`name or service not known|name does not resolve|no address associated with hostname`,
	`bad address '|dns (lookup )?error|dns: transient error|getaddrinfo (eai_again|enotfound)|dial (tcp|udp): lookup `,
	// No connection is made, or it breaks.
	`network (is )?unreachable|no route to host|host is unreachable`,
	`curl: \((5|6|7|28)\)|failed to connect to \S+ port|couldn't connect to server`,
	`can't connect to remote host|wget: download timed out|\.\.\. failed: connection (refused|timed out)`,
	`(could not|unable to) connect to \S+:(\d+|https?)\b|cannot initiate the connection to`,
	`temporary error \(try again later\)|network error \(check internet connection`,
	`failed to establish a new connection|(connect|read)timeouterror|tcp connect error|caused by: operation timed out`,
	`(connect|reason:|request to \S+ failed,) e(connrefused|timedout|netunreach|hostunreach)`,
	`dial tcp \S+ (connect: connection|i/o timeout)|tls handshake timeout`,
	`spurious network error|http 000 connection failed`,
	// A server answers with 429 or a 5xx.
	`(returned error:|http error|\berror|http/[\d.]+|\bhttp|too many|server error \(|client error \(|, got) ?(429|50[0234])(:| [a-z]|$)`,
	`\b(429 +too many requests|502 +bad gateway|503 +service (temporarily )?unavailable|504 +gateway time-?out)`,
	`(fetch|reading) https?://\S+ +500 +internal server error|npm (err!|error) code e(429|50[0234])\b`,
}, "|"))

// ownService matches a line about the sandbox itself or a service of its group, whose failures are the task's.
var ownService = regexp.MustCompile(`(?i)` + strings.Join([]string{
	`\b(localhost|127\.0\.0\.1|0\.0\.0\.0)\b|\[::1\]|^sudo: `,
	// A service's name has no dot.
	`https?://[\w-]+(:\d+)?([/\s'"]|$)`,
	`(resolve host:|host address|bad address|failed to resolve|(tcp|udp): lookup|enotfound|eai_again|host=) ?['‘]?[\w-]+(:\d+)?(['’:;]|\s|$)`,
	`connect(ing)? to [\w-]+(:\d+| port| \()`,
	// Only the group's own addresses are both private and within reach.
	`\b(10\.\d+|172\.(1[6-9]|2\d|3[01])|192\.168)\.\d+\.\d+\b.*refused|econnrefused (10|172|192\.168)\.`,
}, "|"))

// askedResolver is Go's mention of the name server, whose address is often a local one.
var askedResolver = regexp.MustCompile(` on \S+:53: .*`)

// Failure returns the first line of a program's output that shows a download failing for want of a network, or "".
func Failure(output string) string {
	for line := range strings.Lines(output) {
		line = strings.TrimSpace(line)
		if noNetwork.MatchString(line) && !ownService.MatchString(askedResolver.ReplaceAllString(line, "")) {
			return line
		}
	}
	return ""
}
