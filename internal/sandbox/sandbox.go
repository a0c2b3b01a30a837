// Package sandbox is what a trial needs of a place that runs containers. Each
// folder below it implements Provider, and sandboxtest holds the one suite that
// they all pass.
//
// The interface behaves as OpenSandbox does, since that is where Gym runs. A
// provider on a more lenient engine must be as strict.
package sandbox

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"time"
)

// Errors that say something about the task. Any other error of a provider is
// the fault of the engine, the cluster or the network, and never of the task.
var (
	// ErrCannotStart means that the sandbox's own image cannot run Spec.Entrypoint, as when it has no /bin/sh.
	ErrCannotStart = errors.New("the sandbox cannot start")
	// ErrBadSpec means that the provider refuses what the task asks for. The error's text says what to change.
	ErrBadSpec = errors.New("the sandbox is refused")
	// ErrUserRefused means that the sandbox does not run commands under that uid: an image with a non-root USER allows no other.
	ErrUserRefused = errors.New("the sandbox refuses to run a command as that user")
	// ErrNoDir means that a command's working directory does not exist.
	ErrNoDir = errors.New("the working directory does not exist")
)

// ErrUnsupported means that this provider can never give what was asked, such as a GPU or an external
// volume. Unlike after an outage, trying again will not help.
var ErrUnsupported = errors.New("not available on this provider")

// Errors with which Create or a Diagnoser says that a sandbox outgrew the size that its task asks for.
var (
	ErrOutOfMemory  = errors.New("the sandbox was killed for using more than its memory")
	ErrOutOfStorage = errors.New("the sandbox was ended for using more than its storage")
)

// Errors that would not occur with --trust.
var (
	// ErrUnfenced means that a task's code could not reach the network: the fence refused an address, or the
	// engine cannot be fenced and so gave it no route out. It can explain a failed download, but no other failure.
	ErrUnfenced = errors.New("the dataset is not trusted with the network")
	// ErrUntrusted means that a sandbox was denied a capability with which it could lift the fence. It can explain any failure.
	ErrUntrusted = errors.New("the dataset is not trusted")
)

// ErrPull means that an image cannot be had. The provider itself still works.
var ErrPull = errors.New("the image cannot be pulled")

// ErrKeyRefused means that the provider answers, but does not accept our API key.
var ErrKeyRefused = errors.New("the API key is refused")

// Provider makes groups of sandboxes. It is safe for concurrent use.
type Provider interface {
	// NewGroup prepares what the sandboxes of one episode share.
	NewGroup(ctx context.Context, spec GroupSpec) (Group, error)
	// Close removes all that the provider made and that is still there.
	Close(ctx context.Context) error
}

// Sized is a Provider whose sandboxes all share one machine.
type Sized interface {
	// Capacity returns what that machine has.
	Capacity(ctx context.Context) (cpus int, memoryMB int64, err error)
}

// GroupSpec describes a group.
type GroupSpec struct {
	// Task is the task's id, for labels.
	Task string
	// Volumes names the folders to make. They start empty, and are root's, with mode 755.
	Volumes []string
	// Peers is set if the group will have sandboxes that must reach each other.
	Peers bool
}

// Group is the sandboxes of one episode. It is safe for concurrent use.
type Group interface {
	// Create pulls the image if need be, starts a sandbox, and returns once it takes commands.
	Create(ctx context.Context, spec Spec) (Sandbox, error)
	// Close deletes the group's sandboxes and volumes.
	Close(ctx context.Context) error
}

// Spec describes a sandbox.
type Spec struct {
	// Role is the service's name, or "verifier".
	Role string
	// Block names the deployment's block that provides the sandbox.
	Block string
	// Image is a reference as the task or its record has it. The provider applies logins, mirrors and rewrites.
	Image string
	// PullPolicy is Compose's pull_policy, such as "always" or "never". If it is empty, the provider decides.
	PullPolicy string
	// Entrypoint keeps the sandbox alive. The image's own never runs.
	Entrypoint []string
	// Env holds NAME=value, and lies over the image's environment.
	Env    []string
	Labels map[string]string

	CPUs      float64
	MemoryMB  int64
	StorageMB int64
	GPUs      int
	GPUTypes  []string
	ShmBytes  int64
	// Capabilities is cap_add.
	Capabilities []string

	Mounts []Mount
	// Egress is nil if the sandbox may reach any host.
	Egress *Egress
	// Lifetime is how long the sandbox is needed at most.
	Lifetime time.Duration
}

// Mount puts a volume into a sandbox. Nothing is copied into it from the image.
type Mount struct {
	// Volume is one of GroupSpec.Volumes or, if External is set, a key of volume_sources.
	Volume   string
	External bool
	Target   string
	ReadOnly bool
}

// Egress lets a sandbox reach only the allowed hosts, of which there may be none.
type Egress struct {
	AllowedHosts []string
}

// Sandbox is a running container. It is safe for concurrent use.
type Sandbox interface {
	// Address returns the IP address at which the group's other sandboxes reach it.
	Address(ctx context.Context) (string, error)
	// Start begins a command, and does not wait for it. It never sends one twice.
	Start(ctx context.Context, command Command) (Process, error)
	// Upload writes a regular file, and makes the folders above it, as the image's user.
	// The error is fs.ErrPermission if that user cannot write there.
	Upload(ctx context.Context, path string, mode fs.FileMode, content io.Reader, size int64) error
	// Download reads a regular file. The error is fs.ErrNotExist if there is none.
	Download(ctx context.Context, path string) (io.ReadCloser, error)
	// Delete ends the sandbox and all that runs in it. Deleting it again is no error.
	Delete(ctx context.Context) error
}

// Command is shell text to run in a sandbox, with bash if the image has it and else with sh.
type Command struct {
	Script string
	// UID is nil for the image's user.
	UID *int
	// Dir is empty for the image's working directory.
	Dir string
	// Env holds NAME=value, and lies over the sandbox's environment.
	Env []string
	// Timeout kills the command. Zero means none.
	Timeout time.Duration
	// KeepChildren lets the processes that the command leaves behind live on.
	// Otherwise those in its process group die when it ends.
	KeepChildren bool
}

// Process is a command that has started.
type Process interface {
	// Wait returns once the command has ended. If ctx ends first, the command runs on until its sandbox is deleted.
	Wait(ctx context.Context) (Result, error)
}

// MaxOutput bounds Result.Output. A command whose whole output matters writes it to a file.
const MaxOutput = 64 << 10

// StatusKilled is a shell's status for a command that SIGKILL has ended.
const StatusKilled = 128 + 9

// Result is how a command ended.
type Result struct {
	Status   int
	TimedOut bool
	// Output is the end of standard output and standard error, merged.
	Output []byte
}

// Diagnoser is a Sandbox that can tell what lies behind a failure in it.
type Diagnoser interface {
	// Diagnose is called after a failure, and before Delete. It returns nil if it knows of no cause.
	// ErrOutOfMemory and ErrOutOfStorage are the task's fault. ErrUnsupported is a limit of this machine, such as
	// less memory than the task asks for. ErrUnfenced and ErrUntrusted name --trust. Any other error is an outage.
	Diagnose(ctx context.Context) error
}

// Snapshotter is a Sandbox whose files can become an image.
type Snapshotter interface {
	// Snapshot returns a value for Spec.Image, which holds until the provider is closed. The image
	// keeps Spec.Env, and the sandbox runs on. The error is ErrUnsupported if a volume would be lost.
	Snapshot(ctx context.Context) (image string, err error)
}

// Interactive is a Sandbox that can attach a command to the user's terminal.
type Interactive interface {
	// Attach runs a command until it ends, and returns its status.
	Attach(ctx context.Context, command Command, terminal Terminal) (int, error)
}

// Terminal is the user's end of an interactive command.
type Terminal struct {
	In  io.Reader
	Out io.Writer
	// Sizes gives the window's size, at first and whenever it changes. It is nil if In is not a terminal.
	Sizes <-chan WindowSize
}

// FollowSize calls resize with each size of the window, until ctx ends or Sizes is closed.
func (t Terminal) FollowSize(ctx context.Context, resize func(WindowSize)) {
	for {
		select {
		case <-ctx.Done():
			return
		case size, open := <-t.Sizes:
			if !open {
				return
			}
			resize(size)
		}
	}
}

// WindowSize counts characters.
type WindowSize struct {
	Columns int
	Rows    int
}
