package opensandbox

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/gym-prepare/gym/internal/sandbox"
	standin "github.com/gym-prepare/gym/internal/testing/opensandboxtest"
	"github.com/gym-prepare/gym/internal/testing/opensandboxtest/execd"
)

// ending returns a runtime in which every command but the probe has the outcome.
func ending(outcome standin.Outcome) standin.Memory {
	return standin.Memory{OnCommand: func(*standin.Box, execd.Command) standin.Outcome { return outcome }}
}

func TestACommandThatMayHaveStartedIsNeverSentTwice(t *testing.T) {
	for name, lose := range map[string]func(http.ResponseWriter, *http.Request){
		"hang-up": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"gateway": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) },
		"busy":    func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		"empty":   func(http.ResponseWriter, *http.Request) {},
		"redirect": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, r.URL.Path, http.StatusTemporaryRedirect)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, standin.Memory{}, providerConfig("operations: {command_retries: 3}"))
			box := r.box()
			r.fault("POST", "/command", 1, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
				next.ServeHTTP(httptest.NewRecorder(), request)
				lose(w, request)
			})
			_, err := r.run(box, sandbox.Command{Script: "charge the card"})
			r.expectOutage(err, "could not start a command")
			r.expectCount("runs", r.runs("charge the card"), 1)
		})
	}
}

func TestACommandIsFollowedIfItsIDGotThrough(t *testing.T) {
	r := newRig(t, ending(standin.Outcome{Status: 3, Output: "done"}))
	box := r.box()
	r.fault("POST", "/command", 1, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		whole := httptest.NewRecorder()
		next.ServeHTTP(whole, request)
		firstEvent, _, _ := strings.Cut(whole.Body.String(), "\n\n")
		_, _ = io.WriteString(w, firstEvent+"\n\n")
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	})
	result, err := r.run(box, sandbox.Command{Script: "work"})
	if err != nil || result.Status != 3 || string(result.Output) != "done" {
		t.Errorf("got %+v, %v", result, err)
	}
	r.expectCount("runs", r.runs("work"), 1)
}

func TestFollowingACommandOutlastsHiccups(t *testing.T) {
	r := newRig(t, ending(standin.Outcome{Status: 3, Output: "done"}))
	box := r.box()
	for path, hiccup := range map[string]standin.Interceptor{
		"/command/status/": refuse(404, codeInvalidRequest, "command not found"),
		"/command/status":  refuse(502, "GENERAL::UNKNOWN_ERROR", "bad gateway"),
		"/logs":            refuse(504, "TIMEOUT", "gateway timeout"),
	} {
		r.fault("GET", path, 3, hiccup)
		result, err := r.run(box, sandbox.Command{Script: "work"})
		if err != nil || result.Status != 3 || string(result.Output) != "done" {
			t.Errorf("%s: got %+v, %v", path, result, err)
		}
	}
}

func TestALostSandboxIsNamedAndNotWaitedFor(t *testing.T) {
	r := newRig(t, ending(standin.Outcome{Takes: time.Hour}), providerConfig("operations: {retries: 1000000000}"))
	box := r.box()
	process, err := box.Start(t.Context(), sandbox.Command{Script: "work"})
	r.must(err)
	r.server.Sandboxes()[0].Container.(*standin.Box).End(137)
	_, err = process.Wait(t.Context())
	r.expectOutage(err, "exited with code 137")

	// The server's 404 must not pass for a verifier that wrote no reward.
	r.must(r.server.Expire(time.Now().Add(24 * time.Hour)))
	_, err = box.Download(t.Context(), "/logs/verifier/reward.txt")
	r.expectOutage(err, "not found")
}

func TestDeletingASandboxEndsAWait(t *testing.T) {
	r := newRig(t, ending(standin.Outcome{Takes: time.Hour}), providerConfig("probe: {command: null}, "+
		"operations: {background_poll_initial_s: 3600, background_poll_interval_s: 3600}"))
	box := r.box()
	process, err := box.Start(t.Context(), sandbox.Command{Script: "serve"})
	r.must(err)
	polls := r.fault("GET", "/status/", 0, nil)
	ended := make(chan error)
	go func() {
		_, err := process.Wait(t.Context())
		ended <- err
	}()
	r.eventually("the command is polled", func() bool { return polls.Load() > 0 })
	r.must(box.Delete(t.Context()))
	r.expectOutage(<-ended, "deleted")
}

func TestOnlyTheTimeoutsKillIsATimeout(t *testing.T) {
	r := newRig(t, standin.Memory{OnCommand: func(_ *standin.Box, command execd.Command) standin.Outcome {
		if command.Script == "slow" {
			return standin.Outcome{Takes: time.Hour}
		}
		return standin.Outcome{Status: sandbox.StatusKilled}
	}})
	box := r.box()
	for script, timeout := range map[string]time.Duration{"slow": 20 * time.Millisecond, "out of memory": time.Hour} {
		result, err := r.run(box, sandbox.Command{Script: script, Timeout: timeout})
		if err != nil || result.Status != sandbox.StatusKilled || result.TimedOut != (script == "slow") {
			t.Errorf("%s: got %+v, %v", script, result, err)
		}
	}
}

func TestOnlyTheEndOfALongOutputIsKept(t *testing.T) {
	output := strings.Repeat("0123456789\n", 1<<20) + "the end"
	r := newRig(t, ending(standin.Outcome{Output: output}))
	result, err := r.run(r.box(), sandbox.Command{Script: "chatter"})
	r.must(err)
	if string(result.Output) != output[len(output)-sandbox.MaxOutput:] || cap(result.Output) > 4*sandbox.MaxOutput {
		t.Errorf("got %d bytes in a buffer of %d", len(result.Output), cap(result.Output))
	}
}

func TestPollingBacksOff(t *testing.T) {
	operations := operationSettings{MinPoll: 25 * time.Millisecond, MaxPoll: 30 * time.Second}
	for takes, mostPolls := range map[time.Duration]int{time.Second: 25, time.Minute: 60, time.Hour: 190} {
		var waited time.Duration
		polls := 0
		for ; waited < takes; polls++ {
			waited += pollPause(operations, waited)
		}
		if polls > mostPolls || waited > takes+takes/8 || waited > takes+operations.MaxPoll {
			t.Errorf("a command of %s is seen to end after %s and %d polls", takes, waited, polls)
		}
	}
}

func TestTransfers(t *testing.T) {
	r := newRig(t, standin.Memory{})
	box := r.box()
	large := bytes.Repeat([]byte("large"), maxHeld)
	partlyRead := bytes.NewReader(append([]byte("skipped"), large...))
	_, _ = partlyRead.Seek(int64(len("skipped")), io.SeekStart)
	for name, c := range map[string]struct {
		content io.Reader
		want    []byte
		faults  int64
	}{
		"a file":         {partlyRead, large, 2},
		"a small stream": {bytes.NewBufferString("small"), []byte("small"), 2},
		"a large stream": {bytes.NewBuffer(large), large, 0},
	} {
		r.fault("POST", "/upload", c.faults, func(w http.ResponseWriter, request *http.Request, _ http.Handler) {
			_, _ = io.Copy(io.Discard, request.Body)
			w.WriteHeader(http.StatusBadGateway)
		})
		r.must(box.Upload(t.Context(), "/tmp/file", 0o644, c.content, int64(len(c.want))))
		r.fault("GET", "/download", 2, refuse(503, "UNAVAILABLE", "busy"))
		file, err := box.Download(t.Context(), "/tmp/file")
		r.must(err)
		got, err := io.ReadAll(file)
		r.must(errors.Join(err, file.Close()))
		if !bytes.Equal(got, c.want) {
			t.Errorf("%s came back as %d bytes of %d", name, len(got), len(c.want))
		}
	}

	_, err := box.Download(t.Context(), "/absent")
	r.expectError(err, fs.ErrNotExist)
	_, err = box.Download(t.Context(), "/app/Outer$Inner.class")
	r.expectError(err, sandbox.ErrUnsupported, "variable")
	requests := r.fault("POST", "/upload", always, refuse(500, codeRuntimeError, "open /etc/x: permission denied"))
	r.expectError(box.Upload(t.Context(), "/etc/x", 0o644, strings.NewReader("x"), 1), fs.ErrPermission)
	r.expectCount("refused uploads", int(requests.Load()), 1)
}

const routingTable = `Main:
  +-- 0.0.0.0/0 3 0 5
     |-- 10.88.0.0
        /16 link UNICAST
     |-- 127.0.0.1
        /32 host LOCAL
     |-- 10.88.0.9
        /32 host LOCAL
`

func TestAddress(t *testing.T) {
	r := newRig(t, ending(standin.Outcome{Status: 127, Output: routingTable + "sh: hostname: not found\n"}))
	box := r.box()
	for _, c := range []struct {
		fromServer bool
		want       string
	}{{true, standin.MemoryAddress}, {false, "10.88.0.9"}} {
		r.server.GivePeerAddresses(c.fromServer)
		address, err := box.Address(t.Context())
		if err != nil || address != c.want || r.provider.LacksPeerAddresses() == c.fromServer {
			t.Errorf("got %s, %v and a warning %t; want %s", address, err, r.provider.LacksPeerAddresses(), c.want)
		}
	}
	if address, ok := ownAddress("cat: can't open '/proc/net/fib_trie'\n10.1.2.3 fe80::1\n"); !ok || address.String() != "10.1.2.3" {
		t.Errorf("hostname's answer gives %s", address)
	}
}

func TestWhichEndpointsGymTakesForAPeer(t *testing.T) {
	for endpoint, want := range map[string]bool{
		"10.1.2.3:44772":              true,
		"http://10.1.2.3:44772/":      true,
		"[fd00::1]:44772":             true,
		"127.0.0.1:44772":             false,
		"0.0.0.0:44772":               false,
		"10.1.2.3:50123":              false,
		"10.1.2.3:44772/proxy/44772":  false,
		"abc.sandboxes.example:44772": false,
	} {
		if _, got := peerAddress(&sdk.Endpoint{Endpoint: endpoint}); got != want {
			t.Errorf("%s: %t", endpoint, got)
		}
	}
	if _, ok := peerAddress(&sdk.Endpoint{Endpoint: "10.1.2.3:44772", Headers: map[string]string{"Route": "abc"}}); ok {
		t.Error("an endpoint that needs a header passes")
	}
}
