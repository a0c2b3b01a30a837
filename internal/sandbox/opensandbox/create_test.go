package opensandbox

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gym-prepare/gym/internal/sandbox"
	standin "github.com/gym-prepare/gym/internal/testing/opensandboxtest"
)

func TestWhichCreatesAreRetried(t *testing.T) {
	for name, c := range map[string]struct {
		status        int
		code, message string
		requests      int
		kind          error
	}{
		"busy":           {503, "UNAVAILABLE", "no capacity", 11, nil},
		"throttled":      {429, "SLOW_DOWN", "too many", 11, nil},
		"invalid":        {400, "SANDBOX::INVALID_PARAMETER", "is unschedulable", 1, nil},
		"wrong key":      {401, "INVALID_API_KEY", "api_key", 1, nil},
		"Docker's pull":  {500, "DOCKER::SANDBOX_IMAGE_PULL_FAILED", "manifest unknown", 2, sandbox.ErrPull},
		"a pod's pull":   {504, "KUBERNETES::POD_READY_TIMEOUT", "Last state: Failed", 2, sandbox.ErrPull},
		"a full quota":   {403, "KUBERNETES::QUOTA_EXCEEDED", "exceeded quota", 11, nil},
		"forbidden":      {403, "FORBIDDEN", "not yours", 1, nil},
		"a pod's helper": {500, "KUBERNETES::POD_FAILED", "container execd-installer exited with code 1", 11, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, standin.Memory{})
			requests := r.fault("POST", "/v1/sandboxes", always, refuse(c.status, c.code, c.message))
			_, err := r.create(plainSpec())
			r.expectError(err, c.kind, c.message)
			r.expectCount("requests", int(requests.Load()), c.requests)
			r.expectNothingLeft()
		})
	}
}

func TestABusyClusterIsWaitedFor(t *testing.T) {
	r := newRig(t, standin.Memory{})
	r.fault("POST", "/v1/sandboxes", 10, refuse(503, "UNAVAILABLE", "no capacity"))
	r.box()
	r.expectCount("warnings", strings.Count(r.logged(), "no capacity"), 1)
}

func TestAnAbsentClusterIsNotWaitedFor(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	r := newRig(t, standin.Memory{}, providerConfig("connection: {domain: '"+gone.URL+"'}, create: {retries: 1000000000}"))
	_, err := r.create(plainSpec())
	r.expectOutage(err, "OpenSandbox at "+gone.URL+" could not create a sandbox", "connection refused")
	r.expectNothingLeft()
}

// hold returns a runtime whose first sandbox stays pending until release is called or the test ends.
func hold(t *testing.T) (runtime standin.Memory, release func()) {
	ctx, release := context.WithCancel(t.Context())
	var started atomic.Bool
	return standin.Memory{OnStart: func(*standin.Box) error {
		if started.CompareAndSwap(false, true) {
			<-ctx.Done()
		}
		return nil
	}}, release
}

func TestATimedOutCreateIsFoundAndDeleted(t *testing.T) {
	runtime, _ := hold(t)
	r := newRig(t, runtime, providerConfig("create: {request_timeout_s: 0.5}"))
	r.box()
	r.eventually("only the sandbox of the retry is left", func() bool {
		all := r.server.Sandboxes()
		return len(all) == 1 && all[0].Container != nil
	})
	r.expectNothingLeft()
}

func TestAServerThatHangsIsGivenOnlyTheReadyTimeout(t *testing.T) {
	r := newRig(t, standin.Memory{OnStart: func(*standin.Box) error {
		<-t.Context().Done()
		return nil
	}}, "harbor_environment_server: {environment_servers: {harbor: {sandbox_ready_timeout_s: 1}}}")
	requests := r.fault("POST", "/v1/sandboxes", 0, nil)
	_, err := r.create(plainSpec())
	r.expectOutage(err, "no answer came in time")
	r.eventually("the server has the request", func() bool { return requests.Load() > 0 })
	r.expectCount("requests", int(requests.Load()), 1)
}

func TestASandboxWhoseAnswerWasLostIsDeleted(t *testing.T) {
	r := newRig(t, standin.Memory{})
	r.fault("POST", "/v1/sandboxes", 2, func(_ http.ResponseWriter, request *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), request)
		panic(http.ErrAbortHandler)
	})
	r.box()
	r.expectCount("sandboxes", len(r.server.Sandboxes()), 1)
}

// interrupt cancels a create once the server is at work on it.
func (r *rig) interrupt(atWork func() bool) {
	r.Helper()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	done := make(chan error)
	group := r.group()
	go func() {
		_, err := group.Create(ctx, plainSpec())
		done <- err
	}()
	r.eventually("the server has the request", atWork)
	cancel()
	r.expectError(<-done, context.Canceled)
}

func TestClosingDeletesAPendingSandbox(t *testing.T) {
	runtime, _ := hold(t)
	r := newRig(t, runtime)
	r.interrupt(func() bool { return len(r.server.Sandboxes()) == 1 })
	r.expectNothingLeft()
}

func TestASandboxThatNobodyWaitsForIsDeletedAtOnce(t *testing.T) {
	runtime, release := hold(t)
	r := newRig(t, runtime)
	r.interrupt(func() bool { return len(r.server.Sandboxes()) == 1 })
	release()
	r.eventually("it is deleted", func() bool { return len(r.server.Sandboxes()) == 0 })
}

// The Docker runtime lists no sandbox while it pulls the image.
func TestClosingWaitsForASandboxThatCannotBeListedYet(t *testing.T) {
	r := newRig(t, standin.Memory{})
	var asked, made atomic.Bool
	listed := make(chan struct{}, 100)
	r.server.Intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if request.Method == http.MethodPost {
			asked.Store(true)
			<-listed
			made.Store(true)
		}
		next.ServeHTTP(w, request)
		if request.Method == http.MethodGet {
			listed <- struct{}{}
		}
	})
	r.interrupt(asked.Load)
	r.expectNothingLeft()
	if !made.Load() {
		t.Error("the provider closed before the sandbox was made")
	}
}

func TestClosingSparesOtherProcessesOfTheSameRun(t *testing.T) {
	sameRun := providerConfig("attribution: {run: shared}, create: {retries: 0}")
	r := newRig(t, standin.Memory{}, sameRun)
	r.box()
	r.provider = r.newProvider(sameRun)
	// This server also ignores the filter.
	r.server.Intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if request.Method == http.MethodPost {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		request.URL.RawQuery = "page=1&pageSize=100"
		next.ServeHTTP(w, request)
	})
	_, err := r.create(plainSpec())
	r.expectOutage(err, "HTTP 502")
	r.must(r.provider.Close(t.Context()))
	r.expectCount("sandboxes of the other process", len(r.server.Sandboxes()), 1)
}

func TestClosingFindsMoreThanAPageOfLostSandboxes(t *testing.T) {
	r := newRig(t, standin.Memory{}, providerConfig("create: {retries: 120}"))
	r.fault("POST", "/v1/sandboxes", always, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), request)
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	_, err := r.create(plainSpec())
	r.expectOutage(err)
	r.expectCount("lost sandboxes", len(r.server.Sandboxes()), 121)
	r.expectNothingLeft()
}

func TestClosingSaysWhatItCouldNotDelete(t *testing.T) {
	r := newRig(t, standin.Memory{})
	r.box()
	r.fault("DELETE", "", always, refuse(503, "UNAVAILABLE", "down"))
	r.expectOutage(r.provider.Close(t.Context()), "could not delete", "nemo-gym.nvidia.com/run="+r.provider.id, "lifetime")
	r.must(r.server.Expire(time.Now().Add(time.Hour + 16*time.Minute)))
	r.expectCount("sandboxes after their lifetime", len(r.server.Sandboxes()), 0)
}

func TestASandboxThatEndsAtOnce(t *testing.T) {
	for status, want := range map[int]struct {
		kind     error
		attempts int
	}{1: {sandbox.ErrCannotStart, 1}, 127: {sandbox.ErrCannotStart, 1}, 137: {nil, 11}} {
		var attempts atomic.Int64
		r := newRig(t, standin.Memory{OnStart: func(box *standin.Box) error {
			attempts.Add(1)
			box.End(status)
			return nil
		}})
		_, err := r.create(plainSpec())
		r.expectError(err, want.kind)
		r.expectCount("attempts", int(attempts.Load()), want.attempts)
		r.expectNothingLeft()
	}
}

// The real server answers so on podman.
func TestAnExitedSandboxThatCannotBeDeletedIsNoError(t *testing.T) {
	r := newRig(t, standin.Memory{})
	box := r.box()
	requests := r.fault("DELETE", "", always, refuse(500, "DOCKER::SANDBOX_DELETE_FAILED", "can only kill running containers"))
	r.expectOutage(box.Delete(t.Context()), "could not delete")
	r.server.Sandboxes()[0].Container.(*standin.Box).End(1)
	requests.Store(0)
	r.must(box.Delete(t.Context()))
	r.expectCount("requests", int(requests.Load()), 1)
}
