package opensandbox

import (
	"testing"
	"time"

	"github.com/gym-prepare/gym/internal/sandbox"
	standin "github.com/gym-prepare/gym/internal/testing/opensandboxtest"
)

func TestWhyAPodDoesNotStart(t *testing.T) {
	for name, c := range map[string]struct {
		start func(*standin.Box) error
		kind  error
		words string
	}{
		"no pull":  {func(*standin.Box) error { return standin.ErrPull }, sandbox.ErrPull, "no node could pull the image"},
		"no shell": {func(box *standin.Box) error { box.End(127); return nil }, sandbox.ErrCannotStart, "code 127"},
		"no room":  {func(box *standin.Box) error { box.KillForMemory(); return nil }, sandbox.ErrOutOfMemory, "OOMKilled"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, standin.Memory{OnStart: c.start})
			r.server.ActAsKubernetes()
			_, err := r.create(plainSpec())
			r.expectError(err, c.kind, c.words)
			r.expectNothingLeft()
		})
	}
}

func TestASizeThatTheDeploymentChoseIsNotTheTasksFault(t *testing.T) {
	kill := func(box *standin.Box) error { box.KillForMemory(); return nil }
	r := newRig(t, standin.Memory{OnStart: kill}, harborConfig("sandbox_resources_override: {memory_mib: 8}"))
	r.server.ActAsKubernetes()
	spec := plainSpec()
	spec.MemoryMB = 2048
	_, err := r.create(spec)
	r.expectError(err, sandbox.ErrUnsupported, "sandbox_resources_override")
}

func TestDiagnose(t *testing.T) {
	r := newRig(t, standin.Memory{})
	r.server.ActAsKubernetes()
	spec := plainSpec()
	spec.MemoryMB = 2048
	diagnose := func(end func(*standin.Box)) error {
		box, err := r.create(spec)
		r.must(err)
		defer func() { r.must(box.Delete(t.Context())) }()
		end(r.server.Sandboxes()[0].Container.(*standin.Box))
		return box.(sandbox.Diagnoser).Diagnose(t.Context())
	}
	r.must(diagnose(func(*standin.Box) {}))
	r.expectError(diagnose((*standin.Box).KillForMemory), sandbox.ErrOutOfMemory)
	r.expectOutage(diagnose(func(box *standin.Box) { box.End(137) }), "the sandbox has stopped")
	r.provider = r.newProvider(harborConfig("sandbox_resources_override: {memory_mib: 1024}"))
	r.expectError(diagnose((*standin.Box).KillForMemory), sandbox.ErrUnsupported, "sandbox_resources_override")
}

func TestALifetimeStaysBelowTheServersCap(t *testing.T) {
	for _, limit := range []int{86_400, 7200} {
		r := newRig(t, standin.Memory{})
		r.server.CapLifetime(limit)
		requests := r.fault("POST", "/v1/sandboxes", 0, nil)
		spec := plainSpec()
		spec.Lifetime = 100 * time.Hour
		for range 3 {
			_, err := r.create(spec)
			r.must(err)
		}
		r.expectCount("the lifetime", r.server.Sandboxes()[0].Request.Timeout, limit)
		if requests.Load() > 4 {
			t.Errorf("a cap of %d took %d requests to learn", limit, requests.Load()-3)
		}
	}
}

func TestALabelThatTheServerRefusesIsTheTasksFault(t *testing.T) {
	r := newRig(t, standin.Memory{})
	spec := plainSpec()
	for _, key := range []string{"my team", "a/b/c", "Example.com/a", "a.-b/c", "opensandbox.io/id", "_a"} {
		spec.Labels = map[string]string{"com.example.tier": "a", key: "b"}
		_, err := r.create(spec)
		r.expectError(err, sandbox.ErrBadSpec, key)
	}
}
