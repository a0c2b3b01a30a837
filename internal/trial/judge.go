package trial

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// judge turns the outcomes into findings. If cutOff is set, the task needs a network that it did not have.
func (r *Result) judge(ep *episode.Episode, cutOff bool) {
	failure := r.failure(ep)
	if failure != nil {
		r.Findings = append(r.Findings, failure)
	}
	if r.Untouched != nil && r.Untouched.Reward != nil {
		r.judgeUntouched(ep)
	}
	r.judgeExits(ep)
	if cutOff {
		r.excuse(ep)
	}
	if r.Findings.Has(finding.Error) || r.Findings.Has(finding.Unchecked) {
		return
	}
	for _, outcome := range r.Outcomes() {
		if outcome.err != nil {
			r.addUnavailable(ep, outcome.err)
			return
		}
	}
	if len(r.Solved) == 0 {
		r.Findings.Add(finding.TrialNoSolution, ep.Pos, "the task has no solution, so only the untouched episode ran").
			Fix("add solution/solve.sh to show that a reward of 1 can be had")
	}
}

// failure returns the error that the outcomes amount to, or nil.
func (r *Result) failure(ep *episode.Episode) *finding.Finding {
	var first *finding.Finding
	passes := 0
	for _, outcome := range r.Solved {
		if outcome.Passed() {
			passes++
		}
		first = cmp.Or(first, solutionFailure(ep, outcome))
	}
	if first != nil && passes > 0 {
		return finding.New(finding.TrialFlaky, first.Pos, "the solution passed %d of %d runs; in another, %s",
			passes, len(r.Solved), display.Whole(first.Message)).
			Quoting(lines(first.Detail)).
			Fix("look for a race, such as a service without a health check, or for a dependence on chance or the time")
	}
	if first == nil && r.Untouched != nil {
		return startFailure(r.Untouched)
	}
	return first
}

func startFailure(outcome *Outcome) *finding.Finding {
	f, ok := errors.AsType[*fault](outcome.err)
	if !ok {
		return nil
	}
	found := finding.New(finding.TrialStart, f.pos, "%s", display.Whole(f.message)).
		Quoting(lines(f.output)).
		Fix("%s", display.Whole(f.fix))
	if f.service != episode.Main {
		found.For(f.service)
	}
	return found
}

func solutionFailure(ep *episode.Episode, outcome *Outcome) *finding.Finding {
	switch {
	case outcome.err != nil:
		return startFailure(outcome)
	case outcome.SolutionFailed():
		i, exit := outcome.lastSolution()
		step := ep.Steps[i]
		pos := taskFile(ep, solutionFile(step.Solution))
		if exit.TimedOut {
			budget := seconds(step.AgentTimeout)
			return finding.New(finding.TrialSolution, pos, "the solution%s ran out of its %s", ofStep(step), budget).
				Quoting(lines(exit.Output)).
				Fix("make it end sooner, or raise [agent].timeout_sec")
		}
		fix := "correct the solution, or what it relies on in the environment"
		if exit.Status == killed {
			fix = "it was killed, most likely for want of memory; raise [environment].memory_mb"
		}
		return finding.New(finding.TrialSolution, pos, "the solution%s exited with status %d", ofStep(step), exit.Status).
			Quoting(lines(exit.Output)).
			Fix("%s", fix)
	case outcome.Passed():
		return nil
	}
	// The step that ended the episode is to blame, and else the first that fell short.
	i := len(outcome.Steps) - 1
	if outcome.Steps[i].Kind == "" && !ep.FinalStepDecides {
		i = max(slices.IndexFunc(outcome.Steps, func(step StepOutcome) bool { return step.Reward < 1 }), 0)
	}
	step := ep.Steps[i]
	result := outcome.Steps[i]
	if result.Kind != "" {
		return finding.New(finding.TrialReward, verifierPos(ep, step.Verifier), "after the solution%s, %s",
			ofStep(step), display.Whole(result.Problem)).
			Quoting(lines(result.Output)).
			Fix("%s", rewardFix(result.Kind))
	}
	message := fmt.Sprintf("the solution gets a reward of %g", *outcome.Reward)
	if step.Name.Value != "" {
		message += display.Sprintf(", with %g in step %s", result.Reward, step.Name)
	}
	if result.Solution != nil && result.Solution.Status != 0 {
		message += fmt.Sprintf(", where it exited with status %d", result.Solution.Status)
	}
	return finding.New(finding.TrialReward, verifierPos(ep, step.Verifier), "%s", display.Whole(message)).
		Quoting(lines(result.Output)).
		Fix("make the solution and the verifier agree; Gym wants a reward of at least 1")
}

func ofStep(step episode.Step) string {
	if step.Name.Value == "" {
		return ""
	}
	return " of step " + step.Name.String()
}

func lines(output string) []string { return strings.Split(output, "\n") }

func rewardFix(kind Kind) string {
	switch kind {
	case VerifierTimeout:
		return "make the verifier end sooner, or raise its timeout_sec"
	case MissingReward:
		return "write a number to /logs/verifier/reward.txt on every path, when the tests fail too"
	case InvalidReward:
		return "write one number to reward.txt, or an object of numbers to reward.json"
	}
	return "make the step's set-up succeed after the solution of the step before"
}

func (r *Result) judgeUntouched(ep *episode.Episode) {
	if reward := *r.Untouched.Reward; reward >= 1 {
		r.Findings.Add(finding.TrialUntouched, verifierPos(ep, ep.Steps[0].Verifier), "doing nothing gets a reward of %g", reward).
			Fix("make the verifier test for something that only the agent's work brings about")
	}
	for i, result := range r.Untouched.Steps {
		verifier := ep.Steps[i].Verifier
		broken := r.lastingBreakage(i)
		for _, b := range broken {
			r.Findings.Add(finding.TrialVerifier, breakagePos(ep, verifier, b),
				"the verifier is broken at /tests/%s, line %d: %s", b.File, b.Line, b.Message).
				Fix("correct that line, or install what it runs")
		}
		// A later step's set-up may well need the work of the steps before it.
		wroteNone := result.Kind == MissingReward || result.Kind == InvalidReward || result.Kind == VerifierTimeout
		if wroteNone && len(broken) == 0 && !r.solutionAlsoHad(i, result.Kind) {
			r.Findings.Add(finding.TrialVerifier, verifierPos(ep, verifier),
				"when nothing is done, %s", display.Whole(result.Problem)).
				Quoting(lines(result.Output)).
				Fix("%s", rewardFix(result.Kind))
		}
	}
}

// solutionAlsoHad reports whether an error says already that a step's verifier fails in that way.
func (r *Result) solutionAlsoHad(step int, kind Kind) bool {
	return slices.ContainsFunc(r.Solved, func(o *Outcome) bool {
		return step < len(o.Steps) && o.Steps[step].Kind == kind && !o.Passed() && !o.SolutionFailed()
	})
}

// lastingBreakage returns what is broken in a step's untouched verifier, less
// what a passing solution mends: a command may be the agent's to install.
func (r *Result) lastingBreakage(step int) []Breakage {
	return slices.DeleteFunc(slices.Clone(r.Untouched.Steps[step].Breakage), func(b Breakage) bool {
		return slices.ContainsFunc(r.Solved, func(o *Outcome) bool {
			return o.Passed() && step < len(o.Steps) && !slices.Contains(o.Steps[step].Breakage, b)
		})
	})
}

// breakagePos points at the line if the file is known to be the task's.
func breakagePos(ep *episode.Episode, verifier episode.Verifier, b Breakage) source.Pos {
	pos := verifierPos(ep, verifier)
	if b.File == path.Base(cmp.Or(verifier.Script, verifier.Python)) {
		pos.Line = b.Line
	}
	return pos
}

func (r *Result) judgeExits(ep *episode.Episode) {
	reported := map[string]bool{}
	for _, outcome := range r.Outcomes() {
		if outcome.err != nil {
			continue
		}
		for _, exit := range outcome.Exits {
			def := ep.Sandbox(exit.Service)
			if def == nil || reported[exit.Service] {
				continue
			}
			reported[exit.Service] = true
			r.Findings.Add(finding.TrialServiceExited, def.Pos, "service %q exited with status %d, and nothing noticed",
				exit.Service, exit.Status).
				Quoting(lines(exit.Output)).
				For(exit.Service).
				Fix("correct its command, and give it a health check so that Gym stops if it is down")
		}
	}
}

// excuse withdraws what the want of a network may have caused.
func (r *Result) excuse(ep *episode.Episode) {
	mayBeCaused := func(f *finding.Finding) bool { return f.Severity == finding.Error || f.Rule == finding.TrialVerifier }
	i := slices.IndexFunc(r.Findings, mayBeCaused)
	if i < 0 {
		return
	}
	cause := &unjudgeable{
		pos:     r.Findings[i].Pos,
		message: "the task's scripts download, which --offline prevents, and " + r.Findings[i].Message,
		fix:     "try it without --offline",
		output:  r.Findings[i].Detail,
	}
	r.Findings = slices.DeleteFunc(r.Findings, mayBeCaused)
	r.addUnavailable(ep, cause)
}

func (r *Result) addUnavailable(ep *episode.Episode, err error) {
	pos := ep.Pos
	fix := "see to the engine or the cluster, and try again; the task need not change"
	var output string
	reason, explained := errors.AsType[*unjudgeable](err)
	switch {
	case explained:
		fix = reason.fix
		output = reason.output
		if reason.pos.File != nil {
			pos = reason.pos
		}
	case errors.Is(err, sandbox.ErrUnsupported):
		fix = "try the task where that can be had"
	case errors.Is(err, sandbox.ErrKeyRefused):
		fix = "give the cluster's API key in that setting, which by default reads OPENSANDBOX_API_KEY"
	case errors.Is(err, sandbox.ErrPull):
		fix = "check the image's name and your login, or try again once its registry answers"
	case isUnjudgeable(err):
		fix = "please report this as a bug"
	}
	cause := finding.Outage
	if isUnjudgeable(err) {
		cause = finding.Unjudgeable
	}
	r.Findings.Add(finding.TrialUnavailable, pos, "the trial gave no verdict: %s", display.Whole(err.Error())).
		Because(cause).
		Quoting(lines(output)).
		Fix("%s", display.Whole(fix))
}

// taskFile returns the place of one of the task's files.
func taskFile(ep *episode.Episode, rel string) source.Pos {
	return source.In(path.Join(path.Dir(ep.Pos.File.Name), rel))
}
