//go:build real

package real_test

import (
	"testing"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/sandbox/opensandbox"
	"github.com/gym-prepare/gym/internal/testing/opensandboxtest"
	"github.com/gym-prepare/gym/internal/testing/sandboxtest"
)

// cluster is a stand-in for OpenSandbox, on a podman of its own.
type cluster struct {
	*opensandboxtest.Server
	engine  *sandboxtest.Engine
	runtime *opensandboxtest.Podman
}

func startCluster(t *testing.T) *cluster {
	engine := sandboxtest.StartEngine(t)
	sandboxtest.Push(t, engine.Registry, "library/alpine:3.22", sandboxtest.Variant{Without: []string{"bash"}})
	runtime := opensandboxtest.StartPodman(t, engine)
	return &cluster{Server: opensandboxtest.Start(t, runtime), engine: engine, runtime: runtime}
}

// settings returns overrides that name the cluster's storage, and spare the tests Gym's pauses.
func (c *cluster) settings() []string {
	return []string{
		"+sandbox.opensandbox.shared_storage.host_path=" + c.runtime.Storage,
		"+sandbox.opensandbox.create.retry_delay_s=0.01",
		"+sandbox.opensandbox.probe.stable_delay_s=0",
	}
}

func TestClusterConformance(t *testing.T) {
	c := startCluster(t)
	config, err := deployment.Load(deployment.Sources{Sandbox: "opensandbox", Env: c.Env(), Overrides: c.settings()})
	if err != nil {
		t.Fatal(err)
	}
	newProvider := func(t *testing.T) sandbox.Provider {
		provider, err := opensandbox.New(config, nil)
		if err != nil {
			t.Fatal(err)
		}
		return provider
	}
	sandboxtest.Suite{New: newProvider, Leftovers: c.runtime.Leftovers, Block: "sandbox"}.Run(t)
}
