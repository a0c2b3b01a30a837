package download_test

import (
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/download"
)

const withoutNetwork = `curl: (6) Could not resolve host: packages.example
curl: (7) Failed to connect to packages.example port 443 after 3 ms: Couldn't connect to server
curl: (28) Connection timed out after 10001 milliseconds
curl: (22) The requested URL returned error: 503
curl: (22) The requested URL returned error: 429 Too Many Requests
wget: unable to resolve host address ‘packages.example’
Connecting to packages.example (packages.example)|203.0.113.9|:443... failed: Connection refused.
2026-01-02 03:04:05 ERROR 502: Bad Gateway.
wget: bad address 'packages.example'
wget: can't connect to remote host (203.0.113.9): Connection refused
wget: can't connect to remote host (192.168.77.10): No route to host
wget: can't connect to remote host (192.168.77.10): Network is unreachable
wget: server returned error: HTTP/1.1 500 Internal Server Error
wget: download timed out
W: Failed to fetch http://deb.example/debian/dists/stable/InRelease  Temporary failure resolving 'deb.example'
Could not resolve 'deb.example'
Could not connect to deb.example:80 (203.0.113.9), connection timed out
E: Failed to fetch http://deb.example/pool/a.deb  503  Service Unavailable [IP: 203.0.113.9 80]
WARNING: fetching https://apk.example/v3.20/main: temporary error (try again later)
WARNING: updating and opening https://apk.example/v3.20/main: DNS lookup error
WARNING: Retrying (Retry(total=4)) after connection broken by 'NewConnectionError('<HTTPSConnection object at 0x7f>: Failed to establish a new connection: [Errno -3] Temporary failure in name resolution')': /simple/a/
pip._vendor.urllib3.exceptions.ReadTimeoutError: HTTPSConnectionPool(host='files.example', port=443): Read timed out.
ERROR: Could not install packages due to an OSError: (Caused by ResponseError('too many 503 error responses'))
Caused by: dns error: failed to lookup address information: Try again
Caused by: HTTP status server error (503 Service Unavailable) for url (https://index.example/simple/a/)
npm error request to https://npm.example/a failed, reason: getaddrinfo EAI_AGAIN npm.example
npm ERR! network request to https://npm.example/a failed, reason: connect ETIMEDOUT 203.0.113.9:443
npm error code E503
fatal: unable to access 'https://git.example/a.git/': Could not resolve host: git.example
fatal: unable to access 'https://git.example/a.git/': The requested URL returned error: 500
ssh: Could not resolve hostname git.example: Name or service not known
go: a.example/b@v1.0.0: Get "https://proxy.example/b.mod": dial tcp: lookup proxy.example on 127.0.0.1:53: read udp 127.0.0.1:4->127.0.0.1:53: read: connection refused
go: a.example/b@v1.0.0: Get "https://proxy.example/b.mod": dial tcp 203.0.113.9:443: i/o timeout
go: a.example/b@v1.0.0: reading https://proxy.example/b.mod: 429 Too Many Requests
warning: spurious network error (3 tries remaining): [6] Couldn't resolve host name (Could not resolve host: index.example)
urllib.error.URLError: <urlopen error [Errno -3] Try again>
urllib.error.URLError: <urlopen error timed out>
TimeoutError: [Errno 110] Connection timed out
Exception in thread "main" java.net.UnknownHostException: services.example
curl: (35) Recv failure: Connection reset by peer
curl: (56) Recv failure: Connection reset by peer
npm error code ECONNRESET
Could not reach host index.example. Check your network connection and try again.
error: expected 200 from https://index.example/a, got 503
E   ConnectionError: HTTPSConnectionPool(host='judge.example', port=443): Failed to establish a new connection
CondaHTTPError: HTTP 000 CONNECTION FAILED for url <https://conda.example/linux-64/repodata.json>`

const otherFailures = `curl: (22) The requested URL returned error: 404
wget: server returned error: HTTP/1.1 403 Forbidden
E: Unable to locate package nosuch
E: Failed to fetch http://deb.example/pool/a.deb  404  Not Found [IP: 203.0.113.9 80]
ERROR: No matching distribution found for nosuch
npm error 404 Not Found - GET https://npm.example/nosuch - Not found
fatal: repository 'https://git.example/nosuch.git/' not found
ERROR: unable to select packages:
curl: (7) Failed to connect to localhost port 8080 after 0 ms: Couldn't connect to server
curl: (7) Failed to connect to api port 80: Connection refused
curl: (6) Could not resolve host: apii
wget: bad address 'api:8080'
wget: can't connect to remote host (127.0.0.1): Connection refused
wget: can't connect to remote host (10.89.0.3): Connection refused
Connecting to api (api)|10.89.0.3|:80... failed: Connection refused.
ConnectionError: HTTPConnectionPool(host='api', port=80): Failed to establish a new connection: [Errno 111] Connection refused
Error: connect ECONNREFUSED 10.89.0.3:5432
Get "http://api:80/": dial tcp: lookup api on 10.89.0.1:53: no such host
psql: error: connection to server on socket "/tmp/.s.PGSQL.5432" failed: Connection refused
sudo: unable to resolve host 3f2a9c: Name or service not known
Could not resolve dependencies for project a:b:jar:1
AssertionError: assert 503 == 200
AssertionError: expected 200, got 500
AssertionError: https://shop.example/a said 503 Service Unavailable
Expected 5000 rows, got 500 rows
expected HTTP 429 after 5 calls
E   urllib.error.HTTPError: HTTP Error 503: Service Unavailable
FAILED test_a.py::test_limit - 429 Too Many Requests
wget: can't connect to remote host: Connection refused
psql: error: could not translate host name "dbb" to address: Name or service not known
java.net.UnknownHostException: dbb
error: 500 rows are missing
FAILED test_retry.py::test_timeout - took 504 ms`

func TestALineThatShowsNoNetworkIsReturned(t *testing.T) {
	for line := range strings.SplitSeq(withoutNetwork, "\n") {
		if got := download.Failure("fetching\r\n  " + line + "\r\nE: Unable to locate package a\r\n"); got != line {
			t.Errorf("%s: got %q", line, got)
		}
	}
}

func TestOtherFailuresAreTheTasks(t *testing.T) {
	for line := range strings.SplitSeq(otherFailures, "\n") {
		if download.Failure(line) != "" {
			t.Errorf("taken for want of a network: %s", line)
		}
	}
}

func TestAProgramThatIsNotKnownToDownloadMustNameAHostOfOthers(t *testing.T) {
	source := download.Source{OwnHosts: []string{"api.shop.example"}}
	for line, counts := range map[string]bool{
		"curl: (6) Could not resolve host: packages.example":                   true,
		"wget: can't connect to remote host (203.0.113.9): Connection refused": true,
		"curl: (7) Failed to connect to api.shop.example port 80":              false,
		"curl: (22) The requested URL returned error: 503":                     false,
		"socket.gaierror: [Errno -2] Name or service not known":                false,
	} {
		if got := source.Failure(line) != ""; got != counts {
			t.Errorf("%s: counts is %t", line, got)
		}
	}
}
