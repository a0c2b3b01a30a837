package trial

import (
	"cmp"
	"math"
	"path"
	"time"

	"github.com/gym-prepare/gym/internal/episode"
)

// RecordFile is the file in OUT that holds a Record for each task that was tried.
const RecordFile = "trials.json"

// Record holds what a report leaves out of a trial because it differs from run to run.
type Record struct {
	Task string `json:"task"`
	// Remembered is set if nothing ran, and the episodes are those of an earlier pass.
	Remembered bool `json:"remembered"`
	// Network is the verifier's: public, no-network or allowlist.
	Network  string          `json:"network"`
	Episodes []EpisodeRecord `json:"episodes"`
}

// EpisodeRecord is one episode of a Record.
type EpisodeRecord struct {
	Name string `json:"name"`
	// Role is empty in a record of version 0.2.0, whose episodes are the solution's but for the one named untouched.
	Role Role `json:"role"`
	// Subject is the number of a repeat, the path of a script, or the name of a probe.
	Subject string  `json:"subject,omitempty"`
	Seconds float64 `json:"seconds"`
	// Reward and VerifierSeconds are nil if the episode was not scored.
	Reward          *float64 `json:"reward"`
	VerifierSeconds *float64 `json:"verifier_seconds"`
	// Components holds the other values of the last step's reward.json.
	Components     map[string]float64 `json:"components,omitempty"`
	SolutionFailed bool               `json:"solution_failed,omitempty"`
	Kind           Kind               `json:"failure_kind,omitempty"`
	// Failure says why the episode was not scored.
	Failure string `json:"failure,omitempty"`
	// Logs is the episode's folder in OUT. A remembered episode has none.
	Logs string `json:"logs,omitempty"`
}

// RunsSolution reports whether the episode ran the solution, or a script in its place. Gym's own validation plays only these.
func (e EpisodeRecord) RunsSolution() bool {
	return e.Role == Solution || e.Role == Custom || e.Role == "" && e.Name != Untouched
}

// Agent says what acted in the episode.
func (e EpisodeRecord) Agent() string { return describeAgent(e.Role, e.Subject) }

// NewRecord returns the record of a task's trial.
func NewRecord(ep *episode.Episode, r *Result) Record {
	record := Record{Task: ep.TaskID, Remembered: r.Remembered, Network: networkOf(ep), Episodes: []EpisodeRecord{}}
	for _, outcome := range r.Outcomes {
		entry := EpisodeRecord{
			Name:           outcome.Name,
			Role:           outcome.Role,
			Subject:        outcome.Subject,
			Seconds:        inSeconds(outcome.Elapsed),
			Reward:         outcome.Reward,
			SolutionFailed: outcome.SolutionFailed(),
			Kind:           outcome.Kind(),
			Failure:        outcome.Failure(),
		}
		if outcome.Reward != nil {
			entry.VerifierSeconds = new(inSeconds(outcome.VerifierElapsed()))
			entry.Components = outcome.Steps[len(outcome.Steps)-1].Components
		}
		if outcome.hasLogs {
			entry.Logs = path.Join(LogsDir, ep.TaskID, outcome.Name)
		}
		record.Episodes = append(record.Episodes, entry)
	}
	return record
}

func inSeconds(duration time.Duration) float64 { return math.Round(duration.Seconds()*100) / 100 }

func networkOf(ep *episode.Episode) string {
	var policy *episode.NetworkPolicy
	for _, step := range ep.Steps {
		policy = cmp.Or(step.Verifier.Network, policy)
	}
	switch {
	case policy == nil:
		return "public"
	case len(policy.AllowedHosts) == 0:
		return "no-network"
	}
	return "allowlist"
}
