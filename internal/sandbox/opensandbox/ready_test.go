package opensandbox

import (
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gym-prepare/gym/internal/sandbox"
	standin "github.com/gym-prepare/gym/internal/testing/opensandboxtest"
	"github.com/gym-prepare/gym/internal/testing/opensandboxtest/execd"
)

func TestReadinessOutlastsADaemonThatIsSlowToListen(t *testing.T) {
	r := newRig(t, standin.Memory{})
	r.fault("GET", "/ping", 20, refuse(502, "GENERAL::UNKNOWN_ERROR", "Could not connect"))
	r.box()
	r.expectCount("sandboxes", len(r.server.Sandboxes()), 1)
}

func TestASandboxThatCannotBeReachedIsGivenUpOn(t *testing.T) {
	var attempts atomic.Int64
	runtime := standin.Memory{OnStart: func(*standin.Box) error {
		attempts.Add(1)
		return nil
	}}
	r := newRig(t, runtime, providerConfig("probe: {deadline_s: 0.05}, connection: {use_server_proxy: false}"))
	r.fault("GET", "/ping", always, func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
	_, err := r.create(plainSpec())
	r.expectOutage(err, "did not become ready", "use_server_proxy")
	r.expectCount("attempts", int(attempts.Load()), 2)
	r.expectNothingLeft()
}

func TestAProbeThatNeverPassesIsAnOutage(t *testing.T) {
	r := newRig(t, standin.Memory{}, providerConfig("probe: {expected_stdout: other, deadline_s: 0.05}, create: {retries: 1}"))
	_, err := r.create(plainSpec())
	r.expectOutage(err, "did not become ready")
	r.expectNothingLeft()
}

func TestSetupCommands(t *testing.T) {
	var asRoot, asUser atomic.Int64
	runtime := standin.Memory{OnCommand: func(box *standin.Box, command execd.Command) standin.Outcome {
		switch {
		case command.UID == nil:
			asUser.Add(1)
		case box.Request.Image.URI == "acme/nonroot:1":
			return standin.Outcome{Refusal: errors.New("fork/exec /bin/sh: operation not permitted")}
		case *command.UID == 0:
			asRoot.Add(1)
		}
		if box.Request.Image.URI == "acme/broken:1" && command.Script == "second" {
			return standin.Outcome{Status: 4, Output: "no such mirror\n"}
		}
		return standin.Outcome{}
	}}
	r := newRig(t, runtime, providerConfig("setup: {commands: [first, second]}"))
	spec := plainSpec()
	for _, spec.Image = range []string{"acme/task:1", "acme/nonroot:1"} {
		_, err := r.create(spec)
		r.must(err)
	}
	r.expectCount("commands as root", int(asRoot.Load()), 2)
	r.expectCount("commands as the image's user", int(asUser.Load()), 2)

	spec.Image = "acme/broken:1"
	_, err := r.create(spec)
	r.expectOutage(err, "command 2 of sandbox.opensandbox.setup.commands failed: status 4, no such mirror")
	r.expectCount("commands as root, with none retried", int(asRoot.Load()), 4)
	r.expectNothingLeft()
}

func TestACapabilityThatTheClusterWithholds(t *testing.T) {
	runtime := standin.Memory{OnCommand: func(*standin.Box, execd.Command) standin.Outcome {
		return standin.Outcome{Status: 2, Output: "Operation not permitted"}
	}}
	r := newRig(t, runtime, providerConfig("runtime_requirements: {capability_probes: {NET_ADMIN: ip link}}"))
	spec := plainSpec()
	spec.Capabilities = []string{"NET_ADMIN"}
	_, err := r.create(spec)
	r.expectError(err, sandbox.ErrUnsupported, "NET_ADMIN", "Operation not permitted")
	r.expectNothingLeft()
}

func TestALeaseIsRenewed(t *testing.T) {
	r := newRig(t, standin.Memory{}, providerConfig("create: {renew_ttl_s: 120, renew_interval_s: 0.2}"))
	r.box()
	first := r.server.Sandboxes()[0]
	r.expectCount("the first lifetime", first.Request.Timeout, 120)
	r.eventually("the lease is renewed", func() bool { return r.server.Sandboxes()[0].Expires.After(first.Expires) })
	if left := time.Until(r.server.Sandboxes()[0].Expires); left > 2*time.Minute {
		t.Errorf("the sandbox would outlive us by %s", left)
	}
	r.expectNothingLeft()
}

func TestVolumesAreMadeOnceAndRemoved(t *testing.T) {
	r := newRig(t, standin.Memory{})
	group := r.group("data", "../../etc")
	spec := plainSpec()
	spec.Mounts = []sandbox.Mount{{Volume: "../../etc", Target: "/data"}}
	for range 2 {
		_, err := group.Create(t.Context(), spec)
		r.must(err)
	}
	paths := map[string]int{}
	for _, made := range r.server.Sandboxes() {
		paths[made.Request.Image.URI+" "+made.Request.Volumes[0].SubPath]++
	}
	if len(paths) != 2 || paths["alpine:3.22 "] != 1 {
		t.Errorf("the sandboxes and their mounts are %v", paths)
	}
	r.expectCount("commands that make volumes", r.runs("mkdir -p compose-"), 1)
	r.expectNothingLeft()
	r.expectCount("commands that remove them", r.runs("rm -rf compose-"), 1)
}

func TestTheHelpersFaultIsNotTheTasks(t *testing.T) {
	r := newRig(t, standin.Memory{OnStart: func(box *standin.Box) error {
		box.End(1)
		return nil
	}})
	spec := plainSpec()
	spec.Mounts = []sandbox.Mount{{Volume: "data", Target: "/data"}}
	_, err := r.group("data").Create(t.Context(), spec)
	r.expectOutage(err, "alpine:3.22")
}
