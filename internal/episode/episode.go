// Package episode describes what Gym does in one episode of a task: which
// sandboxes it starts, what it runs in them, and how it gets a reward.
//
// An Episode is plain data. Package plan builds one for every task whose
// task.toml can be read, and the lint, inspect and trial stages read it. Each
// part knows the place in a file that it came from. A part that cannot be
// worked out is marked Unknown, and rules pass over it.
//
// Paths of the task's own files are relative to the task's folder.
package episode

import (
	"slices"
	"time"

	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Main is the name of the agent's sandbox.
const Main = "main"

// The folders that Gym fills or reads in a sandbox.
const (
	TestsDir        = "/tests"
	SolutionDir     = "/solution"
	LogsDir         = "/logs"
	AgentLogsDir    = "/logs/agent"
	VerifierLogsDir = "/logs/verifier"
	ArtifactsDir    = "/logs/artifacts"
)

// DefaultPath is the PATH of an image that sets none.
const DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Episode is one run of a task, from its first sandbox to its reward.
type Episode struct {
	// TaskID is the name of the task's folder.
	TaskID string
	// Pos is the task's task.toml.
	Pos source.Pos

	// Grouped is set if Gym starts the sandboxes as a Compose group. Otherwise there is only main.
	Grouped bool
	// Sandboxes holds main and its sidecars, in the order of the Compose file. It always has main.
	Sandboxes []*Sandbox
	// GroupUnknown is set if the Compose file is too broken to say which
	// services it has. Sandboxes then holds main alone, without the file's settings.
	GroupUnknown bool
	// UnsetVariable is where the group needs a variable that is not set, without which Gym would not start it. It may be nil.
	UnsetVariable *source.Pos

	// RunLines are the RUN lines of a Dockerfile in overlay mode, which Gym
	// replays in main before any service starts. They share RunTimeout.
	RunLines   []RunLine
	RunTimeout time.Duration
	// RunDirs are that Dockerfile's WORKDIR lines, whose folders Gym makes between the RUN lines.
	RunDirs []RunDir
	// RunHides names the variables of the Dockerfile's ENV lines and of [environment].env. Main is created with their
	// final values, which a RUN line does not see: it has those of its own Env, else the base image's, else none.
	RunHides []string

	// Workdir is where the solution and a shared verifier run: [environment].workdir,
	// else the Dockerfile's. If it is empty, Gym asks main with pwd.
	Workdir Text
	// AgentUser is [agent].user, else the Dockerfile's or the recorded image's. A step may name another.
	AgentUser Text
	// UploadsEnvironment is set if Gym copies environment/ into the workdir, as
	// it does for a docker_image with neither a Dockerfile nor a Compose file.
	UploadsEnvironment bool
	// HealthCheck is [environment.healthcheck], or nil. It runs in main once all has started.
	HealthCheck *HealthCheck
	// HealthCheckUser runs it: main's user in the Compose file, else the Dockerfile's or the recorded image's.
	HealthCheckUser Text
	// ToolServers are the MCP servers of the task and of the job's overlay.
	ToolServers []ToolServer
	// SkillsDir is [environment].skills_dir.
	SkillsDir Text

	// Steps holds the task's [[steps]]. A task without any has one step, whose Name is empty.
	Steps []Step
	// FinalStepDecides is set if the reward is the last step's. Otherwise it is the mean of the steps that ran.
	FinalStepDecides bool
}

// Sandbox returns the sandbox of that name, or nil.
func (e *Episode) Sandbox(name string) *Sandbox {
	for _, sandbox := range e.Sandboxes {
		if sandbox.Name == name {
			return sandbox
		}
	}
	return nil
}

// Main returns the agent's sandbox.
func (e *Episode) Main() *Sandbox { return e.Sandbox(Main) }

// AllSandboxes returns the group's sandboxes, then those of the separate verifiers, each once.
func (e *Episode) AllSandboxes() []*Sandbox {
	all := slices.Clone(e.Sandboxes)
	seen := map[*Sandbox]bool{}
	for _, step := range e.Steps {
		if separate := step.Verifier.Sandbox; separate != nil && !seen[separate] {
			seen[separate] = true
			all = append(all, separate)
		}
	}
	return all
}

// RunLine is a Dockerfile's RUN line, with the settings that apply at its place in the file.
type RunLine struct {
	// Command has a Script for the shell form, and only Argv for the JSON form.
	Command Command
	// Env holds the file's ENV values so far, expanded. They lie over the base image's.
	Env []Variable
	// Workdir and User are the Dockerfile's, else the base image's. Empty means / and root.
	Workdir Text
	User    Text
}

// RunDir is a folder that a WORKDIR line makes if it is missing, and gives to the user in effect there.
type RunDir struct {
	Path Text
	User Text
	// Before counts the RUN lines that come before it.
	Before int
}

// ToolServer is an MCP server that the agent is given.
type ToolServer struct {
	Name string
	// Transport is sse, streamable-http or stdio.
	Transport string
	// URL is set for the first two transports, and Command for stdio.
	URL     Text
	Command Command
}
