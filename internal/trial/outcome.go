package trial

import (
	"errors"
	"time"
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

// Outcome is how one episode went. Its text is masked and printable. The
// exported fields are all that a passed episode has, and are what is remembered of it.
type Outcome struct {
	// Name is "solution", "solution-2" and so on for the repeats, or "untouched". It names the folder of the logs.
	Name    string
	Elapsed time.Duration
	// Reward is nil if the episode was not scored.
	Reward *float64
	// Steps holds the steps that ran.
	Steps []StepOutcome
	// Exits lists the sidecars that ended with a non-zero status.
	Exits []Exit

	// err is why the episode was not scored: a *fault if that is the task's doing.
	err error
	// hasLogs is set if the episode has kept a file.
	hasLogs bool
}

// StepOutcome is how one step went.
type StepOutcome struct {
	// Solution is nil if none ran.
	Solution *Exit
	// Reward is the score, which is 0 if there is a Kind.
	Reward float64
	Kind   Kind
	// Problem explains Kind.
	Problem string
	// Output is the end of what the verifier printed, or else the set-up that failed.
	Output          string
	VerifierElapsed time.Duration
	// Breakage holds the lines of the verifier's output which show that its own files are broken.
	Breakage []Breakage

	// rewards holds all that the verifier wrote. Its keys are not clean.
	rewards map[string]float64
}

// Exit is how a process of the task ended.
type Exit struct {
	Service  string
	Status   int
	TimedOut bool
	// Output is the end of what it printed.
	Output string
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
