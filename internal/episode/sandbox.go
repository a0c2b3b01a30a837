package episode

import (
	"math"

	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Sandbox is one container of an episode: main, a sidecar, or a separate verifier.
type Sandbox struct {
	// Name is the service's name, or "verifier".
	Name string
	// Pos is the service's key, or the table of task.toml that asks for the sandbox.
	Pos   source.Pos
	Image Image
	Size  Size
	// Block names the deployment's block that provides the sandbox: "sandbox", or the one for GPU work.
	Block string

	// Env is what the task adds to its image's environment, lowest priority
	// first: Dockerfile ENV lines, Compose's environment, then the env table.
	Env []Variable
	// User runs Process, the hooks and the health check. If it is empty, the image's user does.
	User Text
	// Workdir is where those run. If it is empty, the image's applies.
	Workdir Text

	// Process is what Gym launches once all sandboxes exist: a service's
	// entrypoint and command, or a lone sandbox's recorded ENTRYPOINT. It has
	// no Argv if there is nothing to launch.
	Process Command
	// Hooks are the post_start commands, which run in order once Process has started.
	Hooks []Hook
	// HealthCheck is Compose's or the recorded image's, or nil.
	HealthCheck *HealthCheck
	// DependsOn is what must happen before Process is launched.
	DependsOn []Dependency

	// Mounts, Uploads and LogLinks are the three things that a service's volumes become.
	Mounts   []Mount
	Uploads  []Upload
	LogLinks []LogLink

	// Ports are the TCP ports that the service or its image declares, sorted.
	Ports []int
	// PortsUnknown is set if the sandbox may declare ports that are not listed here.
	PortsUnknown bool
	// Hosts lists the names under which the service reaches itself and its peers.
	Hosts []Host
	// ExtraHosts maps further names to fixed addresses.
	ExtraHosts []ExtraHost
	// NonRoot marks a sidecar whose image's user cannot edit /etc/hosts. Gym
	// writes no names there, and puts a peer's address into each of ResolvedURLs instead.
	NonRoot      bool
	ResolvedURLs []ResolvedURL
	// RelayTo is the service that network_mode names, or empty. Its Ports are relayed to this sandbox's loopback.
	RelayTo Text

	// Capabilities is cap_add.
	Capabilities []Text
	// ShmBytes is shm_size, or 0.
	ShmBytes int64
	// Labels are the service's labels.
	Labels map[string]string
	// PullPolicy is always, never, missing or empty.
	PullPolicy string
}

// Image is what a sandbox is created from.
type Image struct {
	// Reference is what the provider pulls: the pin if Gym records one, else
	// the name as written. It is Unknown for an image that is not built yet, or
	// whose name is faulty. A name whose record could not be read stays as written.
	Reference Text
	// Built is set if the image is built from the task. Local is set if that
	// build was not pushed, and so exists only in this machine's engine.
	Built bool
	Local bool
	// Unavailable is set if the image could not be had. A finding of the task says why.
	Unavailable bool
	// Config is what Gym has on record. It is nil for a plain docker_image,
	// which gets no record, and if the record could not be had.
	Config *ImageConfig
}

// ImageConfig is the part of an image's configuration that is not already folded into its Sandbox.
type ImageConfig struct {
	// Digest identifies the image's content.
	Digest string
	// Env holds NAME=value.
	Env     []string
	User    string
	Workdir string
}

// The size of a sandbox that asks for none.
const (
	DefaultCPUs     = 1
	DefaultMemoryMB = 2048
)

// Size is what a sandbox asks for. A zero amount is one that it leaves to the provider.
type Size struct {
	CPUs      Amount
	MemoryMB  Amount
	StorageMB Amount
	GPUs      Amount
	GPUTypes  []string
}

// Resources is what sandboxes take of a cluster.
type Resources struct {
	Sandboxes int
	CPUs      float64
	MemoryMB  float64
	StorageMB float64
	GPUs      float64
}

// ResourcesOf adds up sandboxes, with Gym's defaults for those that ask for no size.
func ResourcesOf(sandboxes ...*Sandbox) Resources {
	total := Resources{Sandboxes: len(sandboxes)}
	for _, sandbox := range sandboxes {
		total.CPUs += sandbox.Size.CPUs.or(DefaultCPUs)
		total.MemoryMB += sandbox.Size.MemoryMB.or(DefaultMemoryMB)
		total.StorageMB += sandbox.Size.StorageMB.or(0)
		total.GPUs += sandbox.Size.GPUs.or(0)
	}
	// Kubernetes counts thousandths of a CPU. Rounding to them makes 0.1 and 0.2 add up to 0.3.
	total.CPUs = math.Round(total.CPUs*1000) / 1000
	return total
}

// maxAmount keeps a sum of absurd amounts finite, and exact as an integer.
const maxAmount = 1e12

// or returns a positive amount, and else the fallback.
func (a Amount) or(fallback float64) float64 {
	if a.Value > 0 {
		return min(a.Value, maxAmount)
	}
	return fallback
}

// Amount is a number, and where it was written. Pos has no File if it was not.
type Amount struct {
	Value float64
	Pos   source.Pos
}

// Hook is a post_start command.
type Hook struct {
	Command Command
	// User and Workdir are empty if they are the service's.
	User    Text
	Workdir Text
	Env     []Variable
}

// Condition is what a dependency waits for.
type Condition string

// The conditions of depends_on. network_mode waits as Started does.
const (
	Started   Condition = "service_started"
	Healthy   Condition = "service_healthy"
	Completed Condition = "service_completed_successfully"
)

// Dependency is a service that another waits for.
type Dependency struct {
	Service   string
	Condition Condition
	Pos       source.Pos
}

// Mount is a folder of shared storage in a sandbox.
type Mount struct {
	// Volume names the folder. Unless External is set, it is made for the episode and removed with it.
	Volume Text
	// External marks an external volume or a bind from outside the task. Volume is then its key in volume_sources.
	External bool
	Target   Text
	ReadOnly bool
	// NoCopy keeps Gym from filling an empty volume with what the image has at Target.
	NoCopy bool
}

// IsFilled reports whether Gym copies into the volume, while it is empty, what the image has at Target.
func (m Mount) IsFilled() bool { return !m.External && !m.NoCopy }

// Upload is a file or folder of the task that Gym copies into a sandbox before its Process starts.
type Upload struct {
	// Source is a clean path in the task, with its links resolved.
	Source Text
	Target Text
}

// LogLink is a bind of /logs or a path below it. Gym makes Source, and makes a different Target a link to it.
type LogLink struct {
	Source Text
	Target Text
}

// Host is a name that stands for a service: its own, or an alias.
type Host struct {
	Name    string
	Service string
}

// ExtraHost is an entry of extra_hosts.
type ExtraHost struct {
	Name    Text
	Address Text
}

// ResolvedURL is a variable that holds one URL, whose host is a service's name.
type ResolvedURL struct {
	Variable string
	Service  string
}
