package lint

import (
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/lint/script"
)

// checkStatus reports a verifier whose tests can fail without lowering the reward.
func (c *checker) checkStatus(verifier *code.Program) {
	if !c.checkTrapDefault(verifier.Scripts[0]) && !c.checkReplacedStatus(verifier) {
		c.checkConstantReward(verifier)
	}
}

// checkReplacedStatus reports a reward that depends on a status which is always 0, and returns whether there is one.
func (c *checker) checkReplacedStatus(verifier *code.Program) bool {
	write := slices.IndexFunc(verifier.Calls, func(call code.Call) bool {
		return call.LostStatus != nil && call.LostStatus.Cause != script.Errexit && writesReward(call)
	})
	if write < 0 {
		return false
	}
	deciding := verifier.Calls[write]
	status := deciding.LostStatus
	test := slices.IndexFunc(verifier.Calls[:write], func(call code.Call) bool {
		return call.Script == deciding.Script && call.Name.Pos == status.Command && call.Checks
	})
	if test < 0 || slices.ContainsFunc(verifier.Calls[test+1:], mayReadResults) {
		return false
	}
	call := verifier.Calls[test]
	switch {
	case status.Cause == script.OrTrue:
		c.Add(finding.VerifierStatusLost, call.Pos(),
			"the || after %s replaces its status with 0, so its failure cannot lower the reward", call.Program()).
			Fix("set status=0 first, write || status=$? after the command, and decide by $status")
	case slices.ContainsFunc(verifier.Calls[:test], func(each code.Call) bool { return maySetPipefail(each, call.Script) }):
		return false
	default:
		c.Add(finding.VerifierStatusLost, call.Pos(),
			"the pipe after %s replaces its status with 0, so its failure cannot lower the reward", call.Program()).
			Fix("put set -o pipefail before the command")
	}
	return true
}

// mayReadResults matches the calls with which a script can learn from a log how its tests went.
func mayReadResults(call code.Call) bool {
	isOnlyShown := call.Guards.Has(script.Overruled) || isListed("cat chmod cp head ls mkdir mv rm tail tee", call.Program())
	isRunner := call.Checks && call.Program() != "grep" && !call.IsPython() || call.Module() == "pytest"
	return call.Kind != script.Builtin && call.Kind != script.Function && !isOnlyShown && !isRunner
}

// maySetPipefail reports whether a call may turn the option on for a script, where the script's own walk cannot tell.
func maySetPipefail(call code.Call, in *code.Script) bool {
	isUnseen := call.Script != in || call.Guards.Has(script.Conditional) || call.Name.Text != "set"
	return isUnseen && slices.ContainsFunc(call.Args, func(arg script.Word) bool { return arg.Text == "pipefail" })
}

// writesOne reports whether a call writes a literal reward of 1.
func writesOne(call *script.Call) bool {
	return slices.ContainsFunc(call.Files, func(file script.File) bool {
		if path.Base(file.Text) == "reward.json" {
			values, _ := readRewardJSON(file.Content)
			return values["reward"] == 1 && !strings.Contains(file.Content, script.Hole)
		}
		return path.Base(file.Text) == "reward.txt" && literalNumber(file.Content) == 1
	})
}

// checkTrapDefault reports a trap that pays 1 if test.sh ends early, and returns whether there is one.
func (c *checker) checkTrapDefault(file *code.Script) bool {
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

// checkConstantReward reports a test.sh that runs tests, and then writes 1 on every path.
func (c *checker) checkConstantReward(verifier *code.Program) {
	// Only the writes after the first test count, since they replace a default.
	first := slices.IndexFunc(verifier.Calls, func(call code.Call) bool { return call.Checks })
	if first < 0 || verifier.Partial {
		return
	}
	writes := 0
	var last code.Call
	for _, call := range verifier.Calls[first:] {
		isWrite := writesReward(call)
		endsEarly := isListed("exit return", call.Name.Text) && call.Guards.Has(script.Conditional)
		if isWrite && !writesOne(call.Call) || endsEarly || call.Guards.Has(script.Trapped) {
			return
		}
		if isWrite {
			writes++
			last = call
		}
	}
	isSure := !last.Guards.Has(script.Conditional) || writes == 2 && last.Guards.Has(script.Otherwise)
	if last.Script != verifier.Scripts[0] || !isSure || mayStopOnFailure(verifier) || writesRewardJSON(verifier, last) {
		return
	}
	c.Add(finding.VerifierStatusLost, last.Pos(), "the reward is 1 whether or not %s fails", verifier.Calls[first].Program()).
		Fix("write 1 only if the tests pass, and 0 otherwise")
}

// mayStopOnFailure reports whether set -e can end a verifier before its reward: it is on, and not every test is overruled.
func mayStopOnFailure(verifier *code.Program) bool {
	setsErrexit := func(call code.Call) bool {
		return call.Name.Text == "set" && slices.ContainsFunc(call.Args, func(arg script.Word) bool {
			return arg.Text == "errexit" || arg.HasHole() || strings.HasPrefix(arg.Text, "-") && strings.Contains(arg.Text, "e")
		})
	}
	mayFail := func(call code.Call) bool {
		isTest := call.Checks || isListed("[ test", call.Name.Text) && !call.Guards.Has(script.Tested)
		return isTest && !call.Guards.Has(script.Overruled) && call.Script == verifier.Scripts[0]
	}
	return slices.ContainsFunc(verifier.Calls, setsErrexit) && slices.ContainsFunc(verifier.Calls, mayFail)
}

// writesRewardJSON reports whether other code may write the reward.json that outranks a call's reward.txt.
func writesRewardJSON(verifier *code.Program, call code.Call) bool {
	return !slices.ContainsFunc(call.Files, func(file script.File) bool { return file.Text == rewardJSON }) &&
		verifier.Mentions("reward.json")
}
