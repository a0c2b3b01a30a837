package build

import (
	"testing"

	"github.com/gym-prepare/gym/internal/syntax/masked"
)

func closingOf(output string) outputTail {
	log := buildLog{redactor: &masked.Redactor{}}
	_, _ = log.Write([]byte(output))
	log.flush()
	return log.closing
}

// The errors without a comment are those of buildah 1.28, with shorter names.
func TestWhomBuildahBlames(t *testing.T) {
	const pull = "Error: creating build container: initializing source docker://r/a:1: reading manifest 1 in r/a: "
	for _, c := range []struct {
		output string
		status int
		task   bool
	}{
		{`Error: building at STEP "RUN exit 3": exit status 3`, 3, true},
		{`Error: building at STEP "RUN exit 125": exit status 125`, 125, true},
		{`Error: building at STEP "RUN exit 3": exit status 3` + "\nlevel=error msg=\"write: broken pipe\"", 125, true},
		{`Error: building at STEP "COPY no* /x": copier: stat: ["/no*"]: no such file or directory`, 125, true},
		{`Error: building at STEP "RUN true": determining run uid: user: unknown user error looking up user "nobody"`, 125, true},
		{`Error: building at STEP "ADD http://r/a /x": reading "http://r/a": invalid response status 404`, 125, true},
		{"Error: parsing main Dockerfile: /c/Dockerfile: ENV must have two arguments", 125, true},
		{"Error: building: no stages to build", 125, true},
		{"Error: creating build container: repository name must be lowercase", 125, true},
		{"Error: COPY --from=typo: no stage or image found with that name", 125, true},
		{pull + "manifest unknown", 125, true},
		{pull + "unauthorized", 125, true},
		// What a RUN line prints is not the builder's word, even with no line end before the builder's own.
		{pull + "503\n" + `no space left on deviceError: building at STEP "RUN a": exit status 1`, 1, true},
		{"Error: pinging container registry: 503 Service Unavailable", 1, true},

		{pull + "received unexpected HTTP status: 503 Service Unavailable", 125, false},
		{pull + "toomanyrequests: slow", 125, false},
		{pull + "StatusCode: 404, <html>\n<body>Not Found</body>\n</html>\n", 125, false},
		{"Error: COPY --from=r/a:1: no stage or image found with that name", 125, false},
		{`Error: building at STEP "ADD http://r/a /x": reading "http://r/a": invalid response status 503`, 125, false},
		// A full disk, a login that has expired, and what we have never seen.
		{`Error: building at STEP "COPY a /": write /s/a: no space left on device`, 125, false},
		{"Error: committing container for step {}: processing tar file(no space left on device): exit status 1", 1, false},
		{pull + "invalid username/password: unauthorized", 125, false},
		{"Error: something new", 125, false},
		{"", 125, false},
	} {
		if got := containersBlameTask(c.status, closingOf(c.output)); got != c.task {
			t.Errorf("%q with status %d: blames the task: %v", c.output, c.status, got)
		}
	}
}

// These are the errors of buildx 0.39, with shorter names.
func TestWhomBuildxBlames(t *testing.T) {
	const solve = "ERROR: failed to build: failed to solve: "
	const pull = solve + "r/a:1: failed to resolve source metadata for r/a:1: "
	for output, task := range map[string]bool{
		solve + `process "/bin/sh -c echo connection refused; false" did not complete successfully: exit code: 1`: true,
		solve + `process "/bin/sh -c true" did not complete successfully: unable to find user nobody`:             true,
		"#5 0.1 ERROR: no space left on device\n" + solve + "invalid stage index 7":                               true,

		solve + `target stage "zz" could not be found`:                  true,
		solve + "failed to load cache key: invalid response status 404": true,
		pull + "r/a:1: not found":                                       true,

		pull + "unexpected status from HEAD request to http://r/v2/a/manifests/1: 503 Service Unavailable": false,
		pull + "unexpected status from HEAD request to http://r/v2/a/manifests/1: 429 Too Many Requests":   false,
		solve + "failed to push r/a: unexpected status from HEAD request: 401 Unauthorized":                false,
		solve + "failed to load cache key: invalid response status 503":                                    false,

		"ERROR: failed to build: failed to receive status: rpc error: code = Unavailable desc = error reading from server: EOF": false,
		"#5 0.1 " + solve + "did not complete successfully: exit code: 1":                                                       false,
	} {
		if got := buildxBlamesTask(closingOf(output)); got != task {
			t.Errorf("%q: blames the task: %v", output, got)
		}
	}
}
