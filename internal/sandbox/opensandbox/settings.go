package opensandbox

import (
	"net/url"
	"time"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// settings is what one block of the configuration, together with the Harbor
// server's block, says about running sandboxes on OpenSandbox.
type settings struct {
	// Block is the top-level key that the settings are written under.
	Block      string
	Connection connectionSettings
	Create     createSettings
	Probe      probeSettings
	Setup      setupSettings
	Operations operationSettings
	Labels     labelSettings
	Options    requestOptions

	// Rewrites are tried in order. Logins are keyed by a prefix of the rewritten name.
	Rewrites []deployment.Rewrite
	Logins   map[string]*sdk.ImageAuth

	// StorageRoot is the shared folder on the cluster's nodes. VolumeSources maps names to paths below it.
	StorageRoot   string
	VolumeSources map[string]string
	// CapabilityProbes maps a capability to a command that passes if a sandbox has it.
	CapabilityProbes map[string]string

	// Secrets holds the values that no output may show. Each prints as its name.
	Secrets []masked.Text
}

// connectionSettings say how to reach the server.
type connectionSettings struct {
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

// retryPolicy says how often a failed request is repeated. The pause doubles from Delay up to MaxDelay.
type retryPolicy struct {
	Retries  int
	Delay    time.Duration
	MaxDelay time.Duration
}

// createSettings govern the making of a sandbox, and how long it lives.
type createSettings struct {
	Retry retryPolicy
	// ReadyTimeout is the time after which no further attempt begins, whatever retries are left.
	ReadyTimeout time.Duration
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

// probeSettings give the command that a new sandbox must pass Count times in a row, Delay apart and within Deadline.
type probeSettings struct {
	// Command is empty if there is no probe.
	Command  string
	Expected string
	Count    int
	Delay    time.Duration
	Timeout  time.Duration
	Deadline time.Duration
}

// setupSettings say what the deployment does to every sandbox.
type setupSettings struct {
	// Commands run as root, each within Timeout.
	Commands []string
	Timeout  time.Duration
	// Env lies under a sandbox's own variables.
	Env map[string]string
}

// operationSettings govern the requests to a sandbox that exists.
type operationSettings struct {
	Retry retryPolicy
	// MinPoll and MaxPoll bound the pause between two questions about a running command.
	MinPoll     time.Duration
	MaxPoll     time.Duration
	PollTimeout time.Duration
	// CloseTimeout bounds one request to delete a sandbox.
	CloseTimeout time.Duration
}

// labelSettings give the metadata of sandboxes.
type labelSettings struct {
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

// requestOptions is what the Harbor server's block puts into the request that creates a sandbox.
type requestOptions struct {
	Platform   *sdk.PlatformSpec
	Extensions map[string]string
	// Override replaces parts of the size of main and of a separate verifier.
	Override resourceOverride
	// RequestGPUType is set if the cluster can choose a node by a task's gpu_types. Kubernetes alone refuses such a pod.
	RequestGPUType bool
	// Requests is what a sandbox reserves, or nil. With RequestLimits, it reserves its limits.
	Requests      *resources
	RequestLimits bool
	// Login, if it is set, serves every image.
	Login *sdk.ImageAuth
	// Network is the policy of sandboxes that have none of their own, or nil.
	Network *sdk.NetworkPolicy
	// Volumes are mounted in every sandbox.
	Volumes []sdk.Volume
}
