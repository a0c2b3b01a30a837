// Package download tells from a program's output that a download failed for want of a network.
// That says nothing about the task, unlike a 404 or a package that does not exist.
package download

import (
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/lazyregexp"
)

// noNetwork matches what the usual tools say when a name does not resolve, no connection is made, or a server is in trouble.
var noNetwork = lazyregexp.New(`(?i)` + strings.Join([]string{
	// A name does not resolve.
	`(could not|couldn't|unable to|failed to) resolve (host|proxy|')`,
	`temporary failure (in name resolution|resolving)`,
	`name or service not known|name does not resolve|no address associated with hostname`,
	`bad address '|dns (lookup )?error|dns: transient error|getaddrinfo (eai_again|enotfound)|dial (tcp|udp): lookup `,
	`\[errno -3\] try again|unknownhostexception|could not reach host`,
	// No connection is made, or it breaks.
	`urlopen error timed out|\[errno 110\] connection timed out|curl: \((35|56)\).*connection reset|npm (err!|error) .*econnreset`,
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
	`(returned error:|http error|\berror|http/[\d.]+|\bhttp|too many|server error \(|client error \(|https?://.*, got) ?(429|50[0234])(:| [a-z]|$)`,
	`\b(429 +too many requests|502 +bad gateway|503 +service (temporarily )?unavailable|504 +gateway time-?out)`,
	`(fetch|reading) https?://\S+ +500 +internal server error|npm (err!|error) code e(429|50[0234])\b`,
}, "|"))

// ownService matches a line about the sandbox itself or a service of its group, whose failures are the task's.
var ownService = lazyregexp.New(`(?i)` + strings.Join([]string{
	`\b(localhost|127\.0\.0\.1|0\.0\.0\.0)\b|\[::1\]|^sudo: `,
	// A service's name has no dot.
	`https?://[\w-]+(:\d+)?([/\s'"]|$)`,
	`(resolve host:|host address|bad address|failed to resolve|(tcp|udp): lookup|enotfound|eai_again|host=|host name|unknownhostexception:)` +
		` ?['‘"]?[\w-]+(:\d+)?(['’":;]|\s|$)`,
	`remote host: connection refused`,
	`connect(ing)? to [\w-]+(:\d+| port| \()`,
	// Only the group's own addresses are both private and within reach.
	`\b(10\.\d+|172\.(1[6-9]|2\d|3[01])|192\.168)\.\d+\.\d+\b.*refused|econnrefused (10|172|192\.168)\.`,
}, "|"))

// askedResolver is Go's mention of the name server, whose address is often a local one.
var askedResolver = lazyregexp.New(` on \S+:53: .*`)

var (
	// assertion matches a test's own verdict, which may quote anything.
	assertion = lazyregexp.New(`AssertionError|^(E\s+|>\s*)?assert\b`)
	// testReport matches other lines of a test's report. An error that they pass on counts only if it names its host.
	testReport = lazyregexp.New(`^(E\s|FAIL)|\b[Ee]xpected\b`)
	// linePrefix is the name of the program or the exception with which a line begins. It may look like a host's name.
	linePrefix = lazyregexp.New(`^(E\s+)?\S+: `)
	// host matches an address, or a name with a dot.
	host = lazyregexp.New(`(?:^|[\s'"‘(=@]|//)((?:[a-z0-9-]+\.)+[a-z]{2,}|\d+(?:\.\d+){3})(?:['"’:/),\s]|\.?$|\. )`)
)

// clues is a quick filter before noNetwork, which is slow. Every line that noNetwork matches holds one of these.
var clues = []string{
	"resol", "known", "address", "dns", "getaddrinfo", "lookup", "reach", "route", "curl: ", "conn", "time", "try again", "network",
	"429", "500", "502", "503", "504",
}

// maxLine is how much of a line is looked at.
const maxLine = 2048

// Source says what is known of the program that printed some output.
type Source struct {
	// Downloads is set if it is known to download. Otherwise a line counts only if it names a host.
	Downloads bool
	// OwnHosts are the names of the task's own services.
	OwnHosts []string
}

// Failure is Source.Failure for a program whose job is to download, such as a builder.
func Failure(output string) string { return Source{Downloads: true}.Failure(output) }

// Failure returns the first line of output that shows a download failing for want of a network, or "".
func (s Source) Failure(output string) string {
	for line := range strings.Lines(output) {
		if line = strings.TrimSpace(line); s.showsFailure(line[:min(len(line), maxLine)]) {
			return line
		}
	}
	return ""
}

func (s Source) showsFailure(line string) bool {
	lower := strings.ToLower(line)
	if !slices.ContainsFunc(clues, func(clue string) bool { return strings.Contains(lower, clue) }) || !noNetwork.MatchString(line) {
		return false
	}
	line = askedResolver.ReplaceAllString(line, "")
	if ownService.MatchString(line) || assertion.MatchString(line) {
		return false
	}
	hosts := host.FindAllStringSubmatch(linePrefix.ReplaceAllString(line, ""), -1)
	if len(hosts) == 0 {
		return s.Downloads && !testReport.MatchString(line)
	}
	return !slices.ContainsFunc(hosts, func(match []string) bool { return slices.Contains(s.OwnHosts, match[1]) })
}
