package deployment

import (
	"net/url"
	"time"

	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// Cluster is what one block of the configuration, together with the Harbor
// server's settings, says about running sandboxes on OpenSandbox.
type Cluster struct {
	// Block is the top-level key that the settings are written under.
	Block      string
	Connection Connection
	Create     CreateSettings
	Probe      Probe
	Setup      Setup
	Operations Operations
	Labels     Labels
	Options    ProviderOptions

	// Rewrites are tried in order. Logins are keyed by a prefix of the rewritten name.
	Rewrites []Rewrite
	Logins   map[string]Login

	// StorageRoot is the shared folder on the cluster's nodes. VolumeSources maps names to paths below it.
	StorageRoot   string
	VolumeSources map[string]string
	// CapabilityProbes maps a capability to a command that passes if a sandbox has it.
	CapabilityProbes map[string]string

	// Secrets holds the values that no output may show. Each prints as its name.
	Secrets []masked.Text
}

// Connection says how to reach the server.
type Connection struct {
	// URL is the server's address with any path prefix, and without the API's version.
	URL *url.URL
	// Name is the address as a message may show it.
	Name   string
	APIKey string
	// UseServerProxy is set if commands and files go through the server, and not straight to a sandbox.
	UseServerProxy bool
	VerifyTLS      bool
	// KeepAlive is how long an idle connection is kept. Zero means a new connection for each request.
	KeepAlive      time.Duration
	RequestTimeout time.Duration
}

// Retry says how often a failed request is repeated. The pause doubles from Delay up to MaxDelay.
type Retry struct {
	Retries  int
	Delay    time.Duration
	MaxDelay time.Duration
}

// CreateSettings govern the making of a sandbox, and how long it lives.
type CreateSettings struct {
	Retry Retry
	// Patience is the time after which no further attempt begins, whatever retries are left.
	Patience time.Duration
	// Timeout bounds one attempt, and RequestTimeout the request that begins it.
	Timeout        time.Duration
	RequestTimeout time.Duration
	// PullPolicy is Always, IfNotPresent or Never.
	PullPolicy string
	// DefaultLifetime serves a sandbox that names no lifetime. LifetimeSlack is added to either.
	DefaultLifetime time.Duration
	LifetimeSlack   time.Duration
	// Lease, unless it is zero, is how long a sandbox outlives its last renewal. One is due every RenewInterval.
	Lease         time.Duration
	RenewInterval time.Duration
}

// Probe is the command that a new sandbox must pass Count times in a row, Delay apart and within Deadline.
type Probe struct {
	// Command is empty if there is no probe.
	Command  string
	Expected string
	Count    int
	Delay    time.Duration
	Timeout  time.Duration
	Deadline time.Duration
}

// Setup is what the deployment does to every sandbox.
type Setup struct {
	// Commands run as root, each within Timeout.
	Commands []string
	Timeout  time.Duration
	// Env lies under a sandbox's own variables.
	Env map[string]string
}

// Operations govern the requests to a sandbox that exists.
type Operations struct {
	Retry Retry
	// MinPoll and MaxPoll bound the pause between two questions about a running command.
	MinPoll     time.Duration
	MaxPoll     time.Duration
	PollTimeout time.Duration
	// CloseTimeout bounds one request to delete a sandbox.
	CloseTimeout time.Duration
}

// Labels are the metadata of sandboxes.
type Labels struct {
	// Prefix begins the keys that say whose sandbox it is.
	Prefix string
	// Run is the run's id, if the user chose one.
	Run string
	// All go on every sandbox, and Storage on those that mount shared storage.
	All     map[string]string
	Storage map[string]string
	// Capabilities maps a capability to the labels that ask for it.
	Capabilities map[string]map[string]string
	// ShmKey is the label that asks for a size of /dev/shm.
	ShmKey string
}

// Login opens a registry to the cluster.
type Login struct {
	Username string
	Password string
}

// ProviderOptions is the Harbor server's sandbox_provider_options.
type ProviderOptions struct {
	// OS and Arch are empty if no platform is named.
	OS         string
	Arch       string
	Extensions map[string]string
	// Requests is what a sandbox reserves, or nil. With RequestLimits, it reserves its limits.
	Requests      *Resources
	RequestLimits bool
	// Login, if it is set, serves every image.
	Login *Login
	// Network is the policy of sandboxes that have none of their own, or nil.
	Network *NetworkPolicy
	// Volumes are mounted in every sandbox.
	Volumes []Volume
}

// Resources is the size of a sandbox. A zero amount is left to the server.
type Resources struct {
	CPUs      float64
	MemoryMiB int
	DiskGiB   int
	GPUs      int
	GPUType   string
}

// NetworkPolicy says which hosts a sandbox may reach. An action is allow or deny.
type NetworkPolicy struct {
	DefaultAction string
	Egress        []NetworkRule
}

// NetworkRule is an action for one host or pattern.
type NetworkRule struct {
	Action string
	Target string
}

// Volume is a folder of a node, or a persistent volume claim, and its place in a sandbox.
type Volume struct {
	Name      string
	HostPath  string
	Claim     string
	SubPath   string
	MountPath string
	ReadOnly  bool
}
