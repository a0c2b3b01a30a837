package dataset

import (
	"math"
	"time"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/mcp"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Settings is a task.toml, with the dataset's overrides and multipliers applied.
// A value that was refused reads as absent.
type Settings struct {
	// Name is [task].name, under which Harbor publishes the task. Gym does not use it.
	Name        string
	Environment Environment
	Agent       Agent
	Verifier    Verifier
	SolutionEnv []syntax.Pair
	Artifacts   []episode.Artifact
	Steps       []Step
	// FinalStepDecides is multi_step_reward_strategy = "final".
	FinalStepDecides bool

	// Users lists every user that an agent or a verifier runs as.
	Users []*syntax.Node
	// Services lists every Compose service that an artifact or a collect hook names.
	Services []*syntax.Node

	// unscaled is the size of [environment] before the dataset's multiplier.
	unscaled episode.Size
}

// Environment is an [environment] table.
type Environment struct {
	// Image is docker_image, or nil.
	Image *syntax.Node
	// ImageRefused is set if docker_image is there, but is not text.
	ImageRefused bool
	Size         episode.Size
	Workdir      episode.Text
	SkillsDir    episode.Text
	BuildTimeout time.Duration
	Env          []syntax.Pair
	MCPServers   []mcp.Server
	HealthCheck  *episode.HealthCheck

	network network
}

// Agent is an [agent] table. A step's has the task's values where it sets none.
type Agent struct {
	User    episode.Text
	Timeout time.Duration
}

// Verifier is a [verifier] table. A step's has the task's mode and user where it sets none.
type Verifier struct {
	// Pos is the table that makes the verifier separate, or else the [verifier] table.
	Pos      source.Pos
	Separate bool
	// Environment is the verifier's own table, or nil.
	Environment *Environment
	User        episode.Text
	Env         []syntax.Pair
	Timeout     time.Duration
	Collect     []episode.CollectHook

	// Only the task's own table has the rest.
	Inputs    []string
	RewardKey *syntax.Node
	network   network
}

// Step is an entry of [[steps]].
type Step struct {
	// Name is nil if it was refused.
	Name        *syntax.Node
	Agent       Agent
	Verifier    Verifier
	Artifacts   []episode.Artifact
	HealthCheck *episode.HealthCheck
	// MinReward has the key "" for a plain number.
	MinReward map[string]float64
}

// usesTaskVerifierEnvironment reports whether the step's verifier runs in the task's [verifier.environment], if there is one.
func (s Step) usesTaskVerifierEnvironment() bool {
	return s.Verifier.Separate && s.Verifier.Environment == nil
}

// EnvironmentOf returns the table that describes a separate verifier's sandbox.
func (s *Settings) EnvironmentOf(verifier Verifier) *Environment {
	switch {
	case verifier.Environment != nil:
		return verifier.Environment
	case s.Verifier.Environment != nil:
		return s.Verifier.Environment
	}
	return &s.Environment
}

// multipliers is [gym.defaults] of dataset.toml.
type multipliers struct {
	resources float64
	timeouts  float64
	// verifierTimeouts applies on top of timeouts.
	verifierTimeouts float64
}

func (m multipliers) apply(s *Settings) {
	s.unscaled = s.Environment.Size
	m.scaleSize(&s.Environment.Size)
	if s.Verifier.Environment != nil {
		m.scaleSize(&s.Verifier.Environment.Size)
	}
	m.scaleTimeouts(&s.Agent, &s.Verifier)
	for i := range s.Steps {
		m.scaleTimeouts(&s.Steps[i].Agent, &s.Steps[i].Verifier)
	}
}

func (m multipliers) scaleSize(size *episode.Size) {
	for _, amount := range []*episode.Amount{&size.CPUs, &size.MemoryMB, &size.StorageMB} {
		amount.Value = math.Ceil(amount.Value * m.resources)
	}
}

func (m multipliers) scaleTimeouts(agent *Agent, verifier *Verifier) {
	agent.Timeout = episode.Seconds(agent.Timeout.Seconds() * m.timeouts)
	verifier.Timeout = episode.Seconds(verifier.Timeout.Seconds() * m.timeouts * m.verifierTimeouts)
}
