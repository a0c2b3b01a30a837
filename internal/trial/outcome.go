package trial

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/finding"
)

// Kind is Gym's name for why an episode has no valid reward.
type Kind string

// The kinds of failure that score 0.
const (
	VerifierTimeout Kind = "harbor:verifier_timeout"
	MissingReward   Kind = "harbor:missing_reward"
	InvalidReward   Kind = "harbor:invalid_reward"
	StepWorkdir     Kind = "harbor:step_workdir_failed"
	StepSetup       Kind = "harbor:step_setup_failed"
	StepHealthCheck Kind = "harbor:step_healthcheck_failed"
)

// The kinds of failure that leave an episode without a score.
const (
	EntrypointFailed    Kind = "harbor:entrypoint_failed"
	VerifierError       Kind = "verifier_error"
	ProviderUnavailable Kind = "provider_unavailable"
)

// Result is the verdict on a task.
type Result struct {
	Findings finding.List
	// Outcomes holds one outcome for each episode that ran: the solution's, the untouched one, the wrong solutions' and the
	// probes'.
	Outcomes []*Outcome
	// Remembered is set if the outcomes are those of an earlier run.
	Remembered bool
}

// Passed reports whether the trial has found no error, and has left nothing unchecked.
func (r *Result) Passed() bool { return passes(r.Findings) }

func passes(findings finding.List) bool {
	return !findings.Has(finding.Error) && !findings.Has(finding.Unchecked)
}

// of returns the outcomes that have one of the roles.
func (r *Result) of(roles ...Role) []*Outcome {
	return slices.DeleteFunc(slices.Clone(r.Outcomes), func(o *Outcome) bool { return !slices.Contains(roles, o.Role) })
}

// Reward returns the lowest reward that the solution got, or the script in its place, or nil.
func (r *Result) Reward() *float64 { return lowestReward(r.of(Solution, Custom)) }

// UntouchedReward returns the reward for doing nothing, or nil.
func (r *Result) UntouchedReward() *float64 { return lowestReward(r.of(Nothing)) }

func lowestReward(outcomes []*Outcome) (lowest *float64) {
	for _, outcome := range outcomes {
		if outcome.Reward != nil && (lowest == nil || *outcome.Reward < *lowest) {
			lowest = outcome.Reward
		}
	}
	return lowest
}

// shortcut returns the last probe that got more than doing nothing does, and at least half of what the solution does, or nil.
func (r *Result) shortcut() *Outcome {
	full, untouched := cmp.Or(r.Reward(), new(1.0)), cmp.Or(r.UntouchedReward(), new(0.0))
	for _, probe := range slices.Backward(r.of(Probe)) {
		if probe.Reward != nil && *probe.Reward > *untouched && *probe.Reward >= *full/2 {
			return probe
		}
	}
	return nil
}

// Outcome is how one episode went. Its text is masked and printable. The
// exported fields are all that a passed trial needs, and are what is remembered of it.
type Outcome struct {
	// Name is "solution", "solution-2" and so on for the repeats, "untouched",
	// "wrong-FILE", "probe-NAME" or "script". It names the folder of the logs.
	Name string
	Role Role
	// Subject is the number of a repeat, the path of a script, or the name of a probe.
	Subject string
	Elapsed time.Duration
	// Reward is nil if the episode was not scored.
	Reward *float64
	// Steps holds the steps that ran.
	Steps []StepOutcome
	// Exits lists the sidecars that ended with a non-zero status.
	Exits []Exit
	// Shortcut is what a probe did.
	Shortcut *Shortcut

	agent agent
	// err is why the episode was not scored: a *fault or a *noVerdict.
	err error
	// excuse is something outside the task that would explain a failure of the episode.
	excuse *noVerdict
	// excuseForReward is an excuse that would also explain why wrong work scored: a download or a disk that was seen to fail.
	excuseForReward *noVerdict
	// acted is set once the agent's work has begun.
	acted bool
	// lackedNetwork is set if a download failed that may succeed another time, whatever came of that.
	lackedNetwork bool
	// outOfMemory is set if the provider saw a process killed for its memory.
	outOfMemory bool
	// fromSnapshot is set if the episode did not run its own RUN lines, and hasLogs if it has kept a file.
	fromSnapshot bool
	hasLogs      bool
}

// StepOutcome is how one step went.
type StepOutcome struct {
	// Solution is nil if the agent ran nothing.
	Solution *Exit
	// Reward is the score, which is 0 if there is a Kind.
	Reward float64
	// Components holds the other values of a reward.json. Summed is set if Reward is their sum.
	Components map[string]float64
	Summed     bool
	Kind       Kind
	// Problem explains Kind.
	Problem string
	// PassedOver says what went wrong on the way to the reward, and did not stop Gym.
	PassedOver []string
	// Output is the end of what the verifier printed, or else the set-up that failed.
	Output          string
	VerifierElapsed time.Duration
	// Signs holds what the verifier's output shows to be broken or missing.
	Signs []Sign

	// rewards holds all that the verifier wrote. Its keys are not clean.
	rewards map[string]float64
}

// maxPassedOver bounds what a finding says of things that Gym passed over. The log has them all.
const maxPassedOver = 3

// passOver notes a problem that does not stop Gym. Gym writes it only to its own log, where an author would never look.
func (s *StepOutcome) passOver(log *journal, problem string) {
	log.warn(problem)
	if len(s.PassedOver) < maxPassedOver {
		s.PassedOver = append(s.PassedOver, problem)
	}
}

// score reads a reward file into the step's reward and its components. The text of an error is meant to follow the file's name.
func (s *StepOutcome) score(name string, content []byte, key string, clean cleaner) error {
	rewards, err := parseReward(name, content)
	if err != nil {
		return err
	}
	if name == rewardText && key != "" {
		rewards[key] = rewards[rewardKey]
	}
	if s.Reward, err = pickReward(rewards, key); err != nil {
		return err
	}
	s.rewards = rewards
	if name == rewardText || len(rewards) == 1 {
		return nil
	}
	_, hasKey := rewards[cmp.Or(key, rewardKey)]
	s.Summed = !hasKey
	s.Components = map[string]float64{}
	for _, name := range slices.Sorted(maps.Keys(rewards)) {
		if name != cmp.Or(key, rewardKey) && len(s.Components) < maxComponents {
			s.Components[clip(clean.line(name), 40)] = rewards[name]
		}
	}
	return nil
}

// explainedReward formats the step's reward with the other values of its reward.json, if it has any.
func (s *StepOutcome) explainedReward() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(s.Components)) {
		parts = append(parts, name+" "+number(s.Components[name]))
	}
	if len(parts) == maxComponents {
		parts = append(parts, "...")
	}
	switch {
	case len(parts) == 0:
		return number(s.Reward)
	case s.Summed:
		return fmt.Sprintf("%s (the sum of %s)", number(s.Reward), strings.Join(parts, ", "))
	}
	return fmt.Sprintf("%s (with %s)", number(s.Reward), strings.Join(parts, ", "))
}

// Exit is how a process of the task ended.
type Exit struct {
	// Service is set for a sidecar's process.
	Service  string
	Status   int
	TimedOut bool
	// Output is the end of what it printed.
	Output string
	// Problem completes "the solution ..." if Gym could not run it, and Fix is then what to do.
	Problem string
	Fix     string
}

// Title is the heading under which a person is shown the episode.
func (o *Outcome) Title() string {
	switch o.Role {
	case Nothing:
		return "Doing nothing"
	case Person:
		return "Starting the task"
	}
	return "With " + describeAgent(o.Role, o.Subject)
}

// mayCountAgainst reports whether a scored episode went in a way that could give the task a finding.
func (o *Outcome) mayCountAgainst() bool {
	switch {
	case o.Reward == nil || o.Role == Probe || o.Role == Custom || o.Role == Person:
		return false
	case o.Role == Solution:
		return !o.Passed()
	case o.Role == Wrong:
		return *o.Reward >= 1
	}
	return *o.Reward >= 1 || slices.ContainsFunc(o.Steps, func(step StepOutcome) bool { return step.Kind != "" || len(step.Signs) > 0 })
}

// Passed reports whether Gym would call the episode solved.
func (o *Outcome) Passed() bool {
	return o.Reward != nil && *o.Reward >= 1 && !o.SolutionFailed()
}

// SolutionFailed reports whether the solution of the last step that ran one failed, which is all that Gym looks at.
func (o *Outcome) SolutionFailed() bool {
	_, exit := o.lastSolution()
	return exit != nil && (exit.Status != 0 || exit.TimedOut)
}

func (o *Outcome) lastSolution() (step int, exit *Exit) {
	for i := len(o.Steps) - 1; i >= 0; i-- {
		if o.Steps[i].Solution != nil {
			return i, o.Steps[i].Solution
		}
	}
	return 0, nil
}

// Kind returns Gym's name for what went wrong. It is empty for a valid reward, and for an episode that did not start.
func (o *Outcome) Kind() Kind {
	if f, ok := errors.AsType[*fault](o.err); ok {
		return f.kind
	}
	switch {
	case len(o.Steps) == 0:
		return ""
	case o.err != nil:
		return ProviderUnavailable
	}
	return o.Steps[len(o.Steps)-1].Kind
}

// Failure says why the episode was not scored, or is empty if it was.
func (o *Outcome) Failure() string {
	if o.err == nil {
		return ""
	}
	return o.err.Error()
}

// VerifierElapsed returns the time that the verifiers of all steps took.
func (o *Outcome) VerifierElapsed() time.Duration {
	var total time.Duration
	for _, step := range o.Steps {
		total += step.VerifierElapsed
	}
	return total
}
