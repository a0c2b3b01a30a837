package lint

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/lint/script"
)

// statusRules find the rewards that do not depend on the tests' result.
type statusRules struct{ *checker }

// checkStatus reports a verifier whose tests can fail without lowering the reward.
func (c statusRules) checkStatus(verifier *code.Program) {
	if !c.checkTrapDefault(verifier.Scripts[0]) && !c.checkReplacedStatus(verifier) {
		c.checkConstantReward(verifier)
	}
}

// checkReplacedStatus reports a reward that depends on a status which is always 0, and returns whether there is one.
func (c statusRules) checkReplacedStatus(verifier *code.Program) bool {
	write := -1
	for i, call := range verifier.Calls {
		if call.LostStatus != nil && call.LostStatus.Cause != script.Errexit && (writesReward(call) || skipsReward(verifier.Calls[i:])) {
			write = i
			break
		}
	}
	if write < 0 {
		return false
	}
	deciding := verifier.Calls[write]
	status := deciding.LostStatus
	test := slices.IndexFunc(verifier.Calls[:write], func(call code.Call) bool {
		return call.Script == deciding.Script && call.Name.Pos == status.Command && call.Checks
	})
	if test < 0 {
		return false
	}
	call := verifier.Calls[test]
	if slices.ContainsFunc(verifier.Calls[test+1:], func(each code.Call) bool { return each.Script == call.Script && mayReadResults(each) }) {
		return false
	}
	var cause, fix string
	switch status.Cause {
	case script.OrTrue:
		cause, fix = "the ||", "set status=0 first, write || status=$? after the command, and decide by $status"
	case script.Echo:
		cause, fix = "what is printed", "write status=$? right after the command, and decide by $status"
	default:
		if slices.ContainsFunc(verifier.Calls[:test], func(each code.Call) bool { return maySetPipefail(each, call.Script) }) {
			return false
		}
		cause, fix = "the pipe", "put set -o pipefail before the command"
	}
	c.Add(finding.VerifierStatusLost, call.Pos(),
		"%s after %s replaces its status with 0, so its failure cannot lower the reward", cause, call.Program()).Fix("%s", fix)
	return true
}

// skipsReward reports whether the first of some calls is an exit that keeps the script from writing 1.
func skipsReward(calls []code.Call) bool {
	return calls[0].Name.Text == "exit" && calls[0].Guards.Has(script.Conditional) &&
		slices.ContainsFunc(calls[1:min(len(calls), maxJudged)], func(call code.Call) bool { return writesOne(call.Call) })
}

// housekeeping holds the programs with which a script keeps its logs and tidies up.
const housekeeping = "chmod chown cp date deactivate ls mkdir mv pkill rm sleep sync tee touch"

// mayReadResults matches the calls with which a script can learn from a log how its tests went.
func mayReadResults(call code.Call) bool {
	if call.Kind == script.Builtin || call.Kind == script.Function || call.Guards.Has(script.Overruled) {
		return false
	}
	readsFile := slices.ContainsFunc(call.Files, func(file script.File) bool { return file.Use == script.Read })
	switch program := cmp.Or(call.Module(), call.Program()); program {
	case "cat", "head", "tail":
		return readsFile && call.Guards.Has(script.Tested)
	case "cut", "sed", "sort", "tr", "uniq", "wc":
		return readsFile
	default:
		return !isListed(housekeeping, program) && !isListed("pytest unittest", program)
	}
}

// maySetPipefail reports whether a call may turn the option on for a script, where the script's own walk cannot tell.
func maySetPipefail(call code.Call, in *code.Script) bool {
	isUnseen := call.Script != in || call.Guards.Has(script.Conditional) || call.Name.Text != "set"
	return isUnseen && slices.ContainsFunc(call.Args, func(arg script.Word) bool { return arg.Text == "pipefail" })
}

// writesOne reports whether a call writes a literal reward of 1.
func writesOne(call *script.Call) bool {
	return slices.ContainsFunc(call.Files, func(file script.File) bool {
		if file.Varies {
			return false
		}
		if path.Base(file.Text) == "reward.json" {
			values, _ := readRewardJSON(file.Content)
			return values["reward"] == 1 && !strings.Contains(file.Content, script.Hole)
		}
		return path.Base(file.Text) == "reward.txt" && literalNumber(file.Content) == 1
	})
}

// checkTrapDefault reports a trap that pays 1 if test.sh ends early, and returns whether there is one.
func (c statusRules) checkTrapDefault(file *code.Script) bool {
	calls := file.EarlyExit
	var write *script.Call
	for i := range calls {
		call := &calls[i]
		if write == nil && (call.Name.Text == "exit" || call.Name.Text == "return") {
			return false
		}
		if !writesReward(code.Call{Call: call}) {
			continue
		}
		ifNoneIsThere := i > 0 && slices.ContainsFunc(calls[i-1].Args, func(arg script.Word) bool { return namesReward(arg.Text) })
		if write != nil || !writesOne(call) || call.Guards.Has(script.Conditional) && !ifNoneIsThere {
			return false
		}
		write = call
	}
	if write != nil {
		c.Add(finding.VerifierStatusLost, file.At(write.Name.Pos), "this trap writes a reward of 1 if the script ends early, as a failed command can make it").
			Fix("start from 0, and set 1 only after the tests have passed")
	}
	return write != nil
}

// checkConstantReward reports a test.sh that runs tests, and leaves a reward of 1 on every path.
func (c statusRules) checkConstantReward(verifier *code.Program) {
	first := slices.IndexFunc(verifier.Calls, func(call code.Call) bool { return call.Checks })
	if first < 0 || verifier.Partial {
		return
	}
	var writes []code.Call
	for _, call := range verifier.Calls[first:] {
		mayEnd := isListed("exit return", call.Name.Text) && call.Guards.Has(script.Conditional) ||
			call.Kind == script.Dynamic || call.Kind == script.External && verifier.Defines(call.Name.Text)
		if mayEnd || call.Guards.Has(script.Trapped) {
			return
		}
		if writesReward(call) {
			if !writesOne(call.Call) {
				return
			}
			writes = append(writes, call)
		}
	}
	write, isSure := sureWrite(writes)
	if len(writes) == 0 {
		write, isSure = c.unchangedDefault(verifier, first)
	} else if isSure && mayStopOnFailure(verifier, first) {
		return
	}
	if isSure && write.Script == verifier.Scripts[0] && !writesRewardJSON(verifier, write) {
		c.Add(finding.VerifierStatusLost, write.Pos(), "the reward is 1 whether or not %s fails", verifier.Calls[first].Program()).
			Fix("write 1 only if the tests pass, and 0 otherwise")
	}
}

// sureWrite returns the last of some writes, and whether one of them runs on every path.
func sureWrite(writes []code.Call) (code.Call, bool) {
	if len(writes) == 0 {
		return code.Call{}, false
	}
	last := writes[len(writes)-1]
	return last, !last.Guards.Has(script.Conditional) || len(writes) == 2 && last.Guards.Has(script.Otherwise)
}

// unchangedDefault returns a write of 1 before the first test, if nothing else in the verifier could write a reward.
func (c statusRules) unchangedDefault(verifier *code.Program, first int) (code.Call, bool) {
	i := slices.IndexFunc(verifier.Calls[:first], writesReward)
	if i < 0 || !writesOne(verifier.Calls[i].Call) || verifier.Calls[i].Guards.Has(script.Conditional) {
		return code.Call{}, false
	}
	mayReplaceIt := func(call code.Call) bool {
		return mayWriteReward(call) || !isKnown(verifier, call) || call.Program() == "rm"
	}
	return verifier.Calls[i], !slices.ContainsFunc(verifier.Calls[i+1:], mayReplaceIt) && !c.filesNameReward(verifier)
}

// mayStopOnFailure reports whether set -e can end a verifier between its first test and its reward.
func mayStopOnFailure(verifier *code.Program, first int) bool {
	setsErrexit := func(call code.Call) bool {
		return call.Name.Text == "set" && slices.ContainsFunc(call.Args, func(arg script.Word) bool {
			return arg.Text == "errexit" || arg.HasHole() || strings.HasPrefix(arg.Text, "-") && strings.Contains(arg.Text, "e")
		})
	}
	mayFail := func(call code.Call) bool {
		isTest := call.Checks || mayReadResults(call) || isListed("[ false test", call.Name.Text)
		return isTest && !call.Guards.Has(script.Overruled) && call.Script == verifier.Scripts[0]
	}
	// [[ ]] and (( )) can fail too, but are not recorded as calls, so the text is searched for them.
	text := verifier.Scripts[0].Text.Value
	hasOtherTest := strings.Contains(text, "[[ ") || strings.Contains(text, "((")
	return slices.ContainsFunc(verifier.Calls, setsErrexit) && (hasOtherTest || slices.ContainsFunc(verifier.Calls[first:], mayFail))
}

// writesRewardJSON reports whether other code may write the reward.json that outranks a call's reward.txt.
func writesRewardJSON(verifier *code.Program, call code.Call) bool {
	return !slices.ContainsFunc(call.Files, func(file script.File) bool { return file.Text == rewardJSON }) &&
		verifier.Mentions("reward.json")
}
