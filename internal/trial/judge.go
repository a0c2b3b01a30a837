package trial

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// maxReportedSigns is how many broken or missing things of one verifier are reported.
const maxReportedSigns = 3

// judge turns a trial's outcomes into findings. The Log of each is relative to the task's logs.
type judge struct {
	*Result
	ep     *episode.Episode
	code   *code.Task
	folder *taskfs.Folder

	findings finding.List
	// blamed holds the episode behind each finding.
	blamed []*Outcome
	// withdrawn, if set, leaves the task unchecked. It stands for the first failure that something outside the task may have caused.
	withdrawn *finding.Finding
}

func (j *judge) run() {
	failed := j.judgeSolution()
	for _, o := range j.of(Nothing, Custom, Person) {
		if found := faultFinding(o); found != nil && !failed {
			j.add(o, found)
		}
		if o.Role == Nothing && o.Reward != nil {
			j.judgeUntouched(o)
		}
	}
	j.judgeScale()
	j.judgeWrongWork()
	j.judgeExits()
	j.judgeUnplayed()
	// An episode without a verdict is reported even if the task has an error too, since --ignore may yet remove that error.
	for _, o := range j.Outcomes {
		if reason, ok := errors.AsType[*noVerdict](o.err); ok && j.withdrawn == nil {
			j.withdrawn = reason.finding(j.ep)
			if o.hasLogs {
				j.withdrawn.Log = path.Join(o.Name, setupLog)
			}
		}
	}
	if j.withdrawn != nil {
		j.findings = append(j.findings, j.withdrawn)
	} else if !j.findings.Has(finding.Error) && len(j.of(Nothing)) > 0 && !hasSolution(j.ep) {
		note := j.findings.Add(finding.TrialNoSolution, j.ep.Pos, "the task has no solution, so only the untouched episode ran").
			Fix("add solution/solve.sh to show that a reward of 1 can be had")
		note.Log = path.Join(Untouched, stepLogs(&j.ep.Steps[0]), verifierLog)
	}
}

// judgeUnplayed leaves the task unchecked if the episode of a wrong solution or a probe failed before its agent ran,
// although the solution's and the untouched one worked. We then do not know whether that work would have scored.
func (j *judge) judgeUnplayed() {
	if slices.ContainsFunc(j.of(Solution, Nothing), func(o *Outcome) bool { return o.err != nil }) {
		return
	}
	for _, o := range j.of(Wrong, Probe) {
		if found := faultFinding(o); found != nil && !o.acted {
			j.blamed = append(j.blamed, o)
			found.Log = path.Join(o.Name, found.Log)
			j.withdraw(found, cmp.Or(o.excuse, &noVerdict{
				cause:   finding.Outage,
				message: "the episode with " + describeAgent(o.Role, o.Subject) + " did not start, though others did",
				fix:     "try again; if it recurs, look for a race in the task's start",
			}))
		}
	}
}

// add reports a finding about an episode, unless it is a failure that something outside the task may have caused.
func (j *judge) add(o *Outcome, found *finding.Finding) {
	var excuse *noVerdict
	switch {
	case found.Rule == finding.TrialUntouched || found.Rule == finding.TrialWrongSolution:
		excuse = o.excuseForReward
	case found.Severity == finding.Error || found.Rule == finding.TrialVerifier:
		excuse = o.excuse
	}
	j.addUnless(excuse, o, found)
}

// addUnless reports a finding about an episode if the excuse is nil.
func (j *judge) addUnless(excuse *noVerdict, o *Outcome, found *finding.Finding) {
	found.Log = path.Join(o.Name, found.Log)
	if excuse != nil {
		j.withdraw(found, excuse)
		return
	}
	j.findings = append(j.findings, found)
	// A probe is not rerun without its snapshot: the untouched episode got less from the same start, so that is not why it scored.
	if o.Role != Probe {
		j.blamed = append(j.blamed, o)
	}
}

// withdraw makes a finding the reason for no verdict, unless there is one already.
func (j *judge) withdraw(found *finding.Finding, excuse *noVerdict) {
	if j.withdrawn == nil {
		reason := *excuse
		reason.pos = found.Pos
		reason.message += ", and " + found.Message
		reason.output = cmp.Or(reason.output, found.Detail)
		j.withdrawn = reason.finding(j.ep)
		j.withdrawn.Log = found.Log
	}
}

// judgeSolution reports the first run of the solution that failed, and returns whether any did.
func (j *judge) judgeSolution() (failed bool) {
	runs := j.of(Solution)
	passed := len(slices.DeleteFunc(slices.Clone(runs), func(o *Outcome) bool { return !o.Passed() }))
	for _, o := range runs {
		found := cmp.Or(faultFinding(o), j.solutionFailure(o))
		if found == nil {
			continue
		}
		if passed > 0 && o.excuse == nil {
			flaky := finding.New(finding.TrialFlaky, found.Pos, "the solution passed %d of %d runs; in another, %s",
				passed, len(runs), display.Whole(found.Message)).
				Fix("look for a race, such as a service without a health check, or for a dependence on chance or the time")
			flaky.Detail, flaky.Log = found.Detail, found.Log
			found = flaky
		}
		j.add(o, found)
		failed = true
		if o.excuse == nil {
			break
		}
	}
	return failed
}

// faultFinding returns the finding for an episode that the task kept from a score, or nil.
func faultFinding(o *Outcome) *finding.Finding {
	f, ok := errors.AsType[*fault](o.err)
	if !ok {
		return nil
	}
	found := finding.New(f.rule, f.pos, "%s", display.Whole(f.message)).Quoting(lines(f.output)).Fix("%s", display.Whole(f.fix))
	found.Log = f.log
	if f.service != episode.Main {
		found.For(f.service)
	}
	return found
}

// solutionFailure returns why a scored run of the solution did not pass, or nil.
func (j *judge) solutionFailure(o *Outcome) *finding.Finding {
	switch {
	case o.Reward == nil || o.Passed():
		return nil
	case o.SolutionFailed():
		return j.failedExit(o)
	}
	// The step that ended the episode is to blame, and else the first that fell short.
	i := len(o.Steps) - 1
	if o.Steps[i].Kind == "" && !j.ep.FinalStepDecides {
		i = max(slices.IndexFunc(o.Steps, func(step StepOutcome) bool { return step.Reward < 1 }), 0)
	}
	result := o.Steps[i]
	message := "the solution gets a reward of " + j.reward(o, i)
	fix := "make the solution and the verifier agree; Gym wants a reward of at least 1"
	if result.Kind != "" {
		message = "after the solution" + ofStep(j.ep.Steps[i]) + ", " + result.Problem
		fix = rewardFix(result.Kind)
	} else if result.Solution != nil && result.Solution.Status != 0 {
		message += fmt.Sprintf(", where it exited with status %d", result.Solution.Status)
	}
	if o.outOfMemory {
		fix = "a process was killed for want of memory; raise memory_mb"
	}
	return j.aboutVerifier(finding.TrialReward, o, i, strings.Join(append([]string{message}, result.PassedOver...), "; ")).Fix("%s", fix)
}

func (j *judge) failedExit(o *Outcome) *finding.Finding {
	i, exit := o.lastSolution()
	step := &j.ep.Steps[i]
	problem := fmt.Sprintf("exited with status %d", exit.Status)
	fix := "correct the solution, or what it relies on in the environment"
	log := path.Join(stepLogs(step), solutionLog[1:])
	switch {
	case exit.Problem != "":
		problem, fix, log = exit.Problem, exit.Fix, setupLog
	case exit.TimedOut:
		problem, fix = "ran out of its "+seconds(step.AgentTimeout), "make it end sooner, or raise [agent].timeout_sec"
	case o.outOfMemory:
		fix = "a process was killed for want of memory; raise [environment].memory_mb"
	case exit.Status == sandbox.StatusKilled:
		fix = "it was killed, most likely for want of memory; raise [environment].memory_mb"
	}
	found := finding.New(finding.TrialSolution, taskFile(j.ep, solutionFile(step.Solution)), "the solution%s %s", ofStep(*step), display.Whole(problem))
	found.Log = log
	return found.Quoting(lines(exit.Output)).Fix("%s", fix)
}

// aboutVerifier returns a finding that points at a step's verifier, and quotes what that printed in an episode.
func (j *judge) aboutVerifier(rule *finding.Rule, o *Outcome, step int, message string) *finding.Finding {
	found := finding.New(rule, verifierPos(j.ep, j.ep.Steps[step].Verifier), "%s", display.Whole(message)).Quoting(lines(o.Steps[step].Output))
	found.Log = path.Join(stepLogs(&j.ep.Steps[step]), verifierLog[1:])
	if kind := o.Steps[step].Kind; kind == StepWorkdir || kind == StepSetup || kind == StepHealthCheck {
		found.Log = setupLog
	}
	return found
}

// reward formats an episode's reward for a message. For a task with named steps, it adds the reward of the given step.
func (j *judge) reward(o *Outcome, step int) string {
	explained := o.Steps[step].explainedReward()
	if name := j.ep.Steps[step].Name; name.Value != "" {
		return display.Sprintf("%s, with %s in step %s", number(*o.Reward), display.Whole(explained), name)
	}
	return explained
}

// bestStep returns the step that explains why an episode scored.
func (j *judge) bestStep(o *Outcome) int {
	best := len(o.Steps) - 1
	for i, step := range o.Steps {
		if !j.ep.FinalStepDecides && step.Reward > o.Steps[best].Reward {
			best = i
		}
	}
	return best
}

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

func (j *judge) judgeUntouched(o *Outcome) {
	best := j.bestStep(o)
	message := "doing nothing gets a reward of " + j.reward(o, best)
	switch {
	case *o.Reward >= 1:
		j.add(o, j.aboutVerifier(finding.TrialUntouched, o, best, message).
			Fix("make the verifier test for something that only the agent's work brings about"))
	case *o.Reward > 0:
		j.add(o, j.aboutVerifier(finding.TrialPartialCredit, o, best, message).
			Fix("pay nothing for tests that pass from the start; let their failure take the reward away"))
	}
	for i, result := range o.Steps {
		explained := j.judgeSigns(o, i)
		// A later step's set-up may well need the work of the steps before it.
		wroteNone := result.Kind == MissingReward || result.Kind == InvalidReward || result.Kind == VerifierTimeout
		if wroteNone && !explained && !j.solutionAlsoHad(i, result.Kind) {
			j.add(o, j.aboutVerifier(finding.TrialVerifier, o, i, "when nothing is done, "+result.Problem).Fix("%s", rewardFix(result.Kind)))
		}
	}
}

// solutionAlsoHad reports whether a step's verifier failed in the same way after the solution, which is reported already.
func (j *judge) solutionAlsoHad(step int, kind Kind) bool {
	return slices.ContainsFunc(j.of(Solution), func(o *Outcome) bool {
		return step < len(o.Steps) && o.Steps[step].Kind == kind && !o.Passed() && !o.SolutionFailed()
	})
}

// judgeSigns reports what the verifier's output in the untouched episode shows to be broken or missing, and returns whether it
// found any. It reports nothing if a run of the solution passed or got no verdict. It skips a sign that is gone after the solution.
func (j *judge) judgeSigns(o *Outcome, step int) (found bool) {
	runs := j.of(Solution)
	if slices.ContainsFunc(runs, func(run *Outcome) bool { return run.Passed() || run.Reward == nil }) {
		return false
	}
	excused := slices.ContainsFunc(runs, func(run *Outcome) bool { return run.excuse != nil })
	reported := 0
	for _, sign := range o.Steps[step].Signs {
		mended := slices.ContainsFunc(runs, func(run *Outcome) bool { return step < len(run.Steps) && !slices.Contains(run.Steps[step].Signs, sign) })
		if mended || excused && sign.Lacks != "" || reported == maxReportedSigns {
			continue
		}
		switch about := j.aboutSign(o, step, sign); {
		case about == nil:
			continue
		case sign.Lacks == "":
			j.addUnless(nil, o, about) // nothing that this machine lacks keeps code from parsing
		default:
			j.add(o, about)
		}
		reported++
	}
	return reported > 0
}

// testFile matches the names of files in /tests that are code whichever way the verifier starts them.
var testFile = lazyregexp.New(`^(test\.sh|verifier\.py|conftest\.py|test_\w+\.py)$`)

// aboutSign returns the finding for a sign, or nil if it may be about the agent's work or the task's material.
func (j *judge) aboutSign(o *Outcome, step int, sign Sign) *finding.Finding {
	program := &j.code.Steps[step].Verifier
	isOwnCode := testFile.MatchString(sign.File) ||
		slices.ContainsFunc(program.Scripts, func(s *code.Script) bool { return strings.HasSuffix(s.Path, "tests/"+sign.File) }) ||
		slices.ContainsFunc(program.Python, func(p *code.Python) bool { return p.SandboxPath == path.Join(episode.TestsDir, sign.File) })
	startsPython := sign.Lacks == lacksCommand && len(program.Python) > 0 && slices.Contains([]string{"python", "python3", "uv", "uvx"}, sign.Name)
	rule := finding.TrialVerifier
	if o.Steps[step].Reward <= 0 && (sign.Lacks == "" || startsPython || slices.Contains(testRunners, sign.Name)) {
		rule = finding.TrialVerifierBroken
	}
	var found *finding.Finding
	switch {
	case sign.Lacks == "" && isOwnCode:
		message := display.Sprintf("the verifier does not parse at /tests/%s, line %d: %s", sign.File, sign.Line, sign.Message)
		found = j.aboutVerifier(rule, o, step, message).Fix("correct that line; until then no work can score")
	case sign.Lacks != "" && !j.instructionNames(step, sign.Name):
		message := display.Sprintf("the verifier lacks the %s %s, which the instruction does not name", sign.Lacks, sign.Name)
		found = j.aboutVerifier(rule, o, step, message).Fix("put it in the image or in tests/, or ask for it in the instruction")
	default:
		return nil
	}
	if verifier := j.ep.Steps[step].Verifier; sign.File == path.Base(cmp.Or(verifier.Script, verifier.Python)) {
		found.Pos.Line = sign.Line
	}
	return found
}

// instructionNames reports whether the agent was told of a program, module or file by the time of a step, and so may be meant to supply it.
func (j *judge) instructionNames(step int, name string) bool {
	word := regexp.MustCompile(`(?i)(^|[^a-z0-9])` + regexp.QuoteMeta(path.Base(name)) + `($|[^a-z0-9])`)
	return slices.ContainsFunc(j.ep.Steps[:step+1], func(s episode.Step) bool {
		instruction, err := j.folder.Content(s.Instruction)
		return err != nil || word.MatchString(instruction)
	})
}

// judgeScale reports the first reward above 1.
func (j *judge) judgeScale() {
	const rounding = 1e-9
	for _, o := range j.of(Solution, Nothing) {
		for i, step := range o.Steps {
			if step.Reward <= 1+rounding || o.Reward == nil {
				continue
			}
			who, fix := "the solution", "write a reward from 0 to 1; Gym takes 1 for a pass, so less than full marks would pass too"
			if o.Role == Nothing {
				who = "doing nothing"
			}
			if step.Summed {
				fix = `give reward.json a key "reward", from 0 to 1; without one Gym adds up all its values`
			}
			j.add(o, j.aboutVerifier(finding.VerifierRewardScale, o, i, who+" gets a reward of "+j.reward(o, i)+", which is above 1").Fix("%s", fix))
			return
		}
	}
}

// judgeWrongWork reports the wrong solutions that passed, and the probe that scored.
func (j *judge) judgeWrongWork() {
	for _, o := range j.of(Wrong) {
		if o.Reward != nil && *o.Reward >= 1 {
			best := j.bestStep(o)
			found := j.aboutVerifier(finding.TrialWrongSolution, o, best, "the wrong solution "+o.Subject+" gets a reward of "+j.reward(o, best))
			found.Pos = taskFile(j.ep, o.Subject)
			j.add(o, found.Fix("make the verifier test for what this script gets wrong"))
		}
	}
	if o := j.shortcut(); o != nil {
		best := j.bestStep(o)
		j.add(o, j.aboutVerifier(finding.TrialShortcut, o, best, o.Shortcut.Did+" gets a reward of "+j.reward(o, best)).
			Quoting(o.Shortcut.Commands).
			Fix("%s", display.Whole(o.Shortcut.Fix)))
	}
}

func (j *judge) judgeExits() {
	reported := map[string]bool{}
	for _, o := range j.of(Solution, Nothing) {
		for _, exit := range o.Exits {
			def := j.ep.Sandbox(exit.Service)
			if o.err != nil || def == nil || reported[exit.Service] {
				continue
			}
			reported[exit.Service] = true
			found := finding.New(finding.TrialServiceExited, def.Pos, "service %q exited with status %d, and nothing noticed", exit.Service, exit.Status).
				Quoting(lines(exit.Output)).
				For(exit.Service).
				Fix("correct its command, and give it a health check so that Gym stops if it is down")
			found.Log = serviceLog(exit.Service)
			j.add(o, found)
		}
	}
}

func ofStep(step episode.Step) string {
	if step.Name.Value == "" {
		return ""
	}
	return " of step " + step.Name.String()
}

func lines(output string) []string { return strings.Split(output, "\n") }

func number(value float64) string { return strconv.FormatFloat(value, 'g', -1, 64) }

// seconds formats a duration in seconds, the unit of the task's own files.
func seconds(duration time.Duration) string { return number(duration.Seconds()) + " s" }

// taskFile returns the place of one of the task's files.
func taskFile(ep *episode.Episode, rel string) source.Pos {
	return source.In(path.Join(path.Dir(ep.Pos.File.Name), rel))
}

// verifierPos returns the file that grades.
func verifierPos(ep *episode.Episode, verifier episode.Verifier) source.Pos {
	switch {
	case verifier.Script != "":
		return taskFile(ep, verifier.Script)
	case verifier.PythonAtRoot:
		return source.In(verifier.Python)
	case verifier.Python != "":
		return taskFile(ep, verifier.Python)
	}
	return ep.Pos
}
