package episode

import (
	"time"

	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Step is one turn of the agent, and the verification that follows it.
type Step struct {
	// Name is empty for the one step of a task without [[steps]].
	Name Text
	// Instruction is the path of the step's instruction.md.
	Instruction string

	// WorkdirFiles is steps/NAME/workdir, which Gym merges into the workdir, or empty if there is none.
	WorkdirFiles string
	// Setup is the setup.sh in that folder, or empty. It runs with bash, as the agent, within AgentTimeout.
	Setup string
	// HealthCheck is [steps.healthcheck], or nil.
	HealthCheck *HealthCheck

	// AgentUser is [agent].user, else the Dockerfile's or the recorded image's. If it is empty, the image's user applies.
	AgentUser Text
	// AgentTimeout bounds the solution. The dataset's multiplier is applied.
	AgentTimeout time.Duration
	// Solution is nil if neither the step nor the task has one.
	Solution *Solution

	Verifier Verifier
	// MinReward maps a reward's key to the least value with which the episode
	// goes on to the next step. A plain number stands under RewardKey, or else "reward".
	MinReward map[string]float64
}

// CollectsArtifacts reports whether Gym downloads the artifacts. A task with one step and a shared verifier has no use for them.
func (s *Step) CollectsArtifacts() bool { return s.Verifier.Sandbox != nil || s.Name.Value != "" }

// Solution is the reference solution, which Gym's oracle runs in the place of an agent.
type Solution struct {
	// Dir is uploaded to /solution.
	Dir string
	// Script is the solve.sh in Dir. If there is none, Answer is the answer.md that Gym copies to the workdir.
	Script string
	Answer string
	// Env is [solution].env.
	Env []Variable
}

// Verifier grades a step.
type Verifier struct {
	// Dirs are uploaded to /tests, later ones over earlier ones: tests, then steps/NAME/tests.
	Dirs []string
	// Script is the test.sh that runs, or empty.
	Script string
	// Python is the verifier.py that grades if there is no Script, or empty.
	Python string
	// PythonAtRoot is set if Python is the dataset's own file. Its path then starts at the dataset's root.
	PythonAtRoot bool

	// Sandbox is nil if the verifier shares main.
	Sandbox *Sandbox
	// Network restricts a separate verifier. It is nil if the network is public.
	Network *NetworkPolicy

	// User is [verifier].user, else the user of the Dockerfile or the recorded
	// image, never the agent's. If it is empty, the image's user applies.
	User Text
	Env  []Variable
	// Timeout has the dataset's multipliers applied.
	Timeout time.Duration

	// Collect holds the hooks that run before the verifier: the task's, then the step's.
	Collect []CollectHook
	// Artifacts are copied out of the group, and into a separate verifier: the task's, then the step's.
	Artifacts []Artifact
	// Inputs names the files in /logs/verifier that survive its emptying.
	Inputs []string
	// RewardKey is dataset.toml's reward_key, or empty.
	RewardKey string
}

// NetworkPolicy lets a sandbox reach only the allowed hosts, of which there may be none.
type NetworkPolicy struct {
	AllowedHosts []string
	Pos          source.Pos
}

// CollectHook is an entry of [[verifier.collect]].
type CollectHook struct {
	Service string
	Command Command
	// User is empty if it is the service's.
	User    Text
	Timeout time.Duration
}

// Artifact is a path that Gym downloads from a sandbox.
type Artifact struct {
	Service string
	Source  Text
	// Destination is its place among the downloads, or empty for the default.
	Destination string
	// Exclude holds patterns for tar.
	Exclude []string
}
