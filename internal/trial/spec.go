package trial

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/sandbox"
)

// This file works out from an episode what to ask of the provider.

// What keeps a sandbox alive, in a group and alone.
var (
	serviceKeepAlive = []string{"/bin/sh", "-c", "while :; do sleep 3600; done"}
	loneKeepAlive    = []string{"tail", "-f", "/dev/null"}
)

// cpuHints are the variables through which Gym tells programs how many CPUs they have.
var cpuHints = []string{
	"OMP_THREAD_LIMIT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS",
	"BLIS_NUM_THREADS", "NUMBA_NUM_THREADS", "RAYON_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "PYTHON_CPU_COUNT",
	"LOKY_MAX_CPU_COUNT", "POLARS_MAX_THREADS", "PYTEST_XDIST_AUTO_NUM_WORKERS", "DJANGO_TEST_PROCESSES",
	"GOMAXPROCS", "CARGO_BUILD_JOBS", "RUST_TEST_THREADS", "UV_THREADPOOL_SIZE", "CMAKE_BUILD_PARALLEL_LEVEL",
}

// specOf describes one of an episode's sandboxes. overrideCPUs is the deployment's number for all of them, or 0.
func specOf(ep *episode.Episode, def *episode.Sandbox, overrideCPUs float64) sandbox.Spec {
	spec := sandbox.Spec{
		Role:       def.Name,
		Block:      def.Block,
		Image:      def.Image.Reference.Value,
		PullPolicy: def.PullPolicy,
		Entrypoint: loneKeepAlive,
		Labels:     def.Labels,
		CPUs:       cmp.Or(max(def.Size.CPUs.Value, 0), episode.DefaultCPUs),
		MemoryMB:   memoryMB(def),
		StorageMB:  int64(def.Size.StorageMB.Value),
		GPUs:       int(def.Size.GPUs.Value),
		GPUTypes:   def.Size.GPUTypes,
		ShmBytes:   def.ShmBytes,
	}
	inGroup := ep.Grouped && slices.Contains(ep.Sandboxes, def)
	if inGroup {
		spec.Entrypoint = serviceKeepAlive
	}
	if def.Image.Local {
		spec.PullPolicy = "never"
	}
	var hints []episode.Variable
	if cpus := cmp.Or(overrideCPUs, def.Size.CPUs.Value); cpus > 0 && (!inGroup || def == ep.Main()) {
		for _, name := range cpuHints {
			hints = append(hints, variable(name, strconv.Itoa(max(int(cpus), 1))))
		}
	}
	spec.Env = assignments(hints, def.Env)
	for _, capability := range def.Capabilities {
		spec.Capabilities = append(spec.Capabilities, capability.Value)
	}
	for _, mount := range def.Mounts {
		spec.Mounts = append(spec.Mounts, sandbox.Mount{
			Volume: mount.Volume.Value, External: mount.External, Target: mount.Target.Value, ReadOnly: mount.ReadOnly,
		})
	}
	return spec
}

func memoryMB(def *episode.Sandbox) int64 {
	if def.Size.MemoryMB.Value <= 0 {
		return episode.DefaultMemoryMB
	}
	return int64(math.Ceil(def.Size.MemoryMB.Value))
}

// volumeNames lists the volumes that are made for the episode.
func volumeNames(ep *episode.Episode) []string {
	var names []string
	for _, def := range ep.Sandboxes {
		for _, mount := range def.Mounts {
			if !mount.External {
				names = append(names, mount.Volume.Value)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// dependencyOrder returns the sandboxes in the file's order, but with each after those that it waits for.
func dependencyOrder(ep *episode.Episode) []*episode.Sandbox {
	var order []*episode.Sandbox
	unvisited := map[string]*episode.Sandbox{}
	for _, def := range ep.Sandboxes {
		unvisited[def.Name] = def
	}
	var visit func(name string)
	visit = func(name string) {
		def, ok := unvisited[name]
		if !ok {
			return
		}
		delete(unvisited, name)
		for _, dependency := range def.DependsOn {
			visit(dependency.Service)
		}
		visit(def.RelayTo.Value)
		order = append(order, def)
	}
	for _, def := range ep.Sandboxes {
		visit(def.Name)
	}
	return order
}

// timeLimit is what Gym allows for all that follows the start of an episode.
func timeLimit(ep *episode.Episode, readyTimeout time.Duration) time.Duration {
	// The sum is in seconds, since a task's budgets can overflow a Duration.
	total := (5 * time.Minute).Seconds()
	for _, step := range ep.Steps {
		parts := []time.Duration{step.AgentTimeout, step.Verifier.Timeout, verifierGrace}
		if step.Setup != "" {
			parts = append(parts, step.AgentTimeout)
		}
		if step.HealthCheck != nil {
			parts = append(parts, readyTimeout)
		}
		if step.Verifier.Sandbox != nil {
			parts = append(parts, readyTimeout)
		}
		for _, hook := range step.Verifier.Collect {
			parts = append(parts, hook.Timeout, collectGrace)
		}
		for _, part := range parts {
			total += part.Seconds()
		}
	}
	return episode.Seconds(total)
}
