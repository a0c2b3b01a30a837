package lint

import (
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/lint/script"
)

// The files from which Gym takes the reward.
const (
	rewardText = episode.VerifierLogsDir + "/reward.txt"
	rewardJSON = episode.VerifierLogsDir + "/reward.json"
)

// rewardRules judge how a verifier's script comes to its reward.
type rewardRules struct{ *checker }

// checkReward applies the rules on how a test.sh gets to its reward.
func (c rewardRules) checkReward(s step) {
	verifier := &s.code.Verifier
	if len(verifier.Scripts) == 0 {
		return
	}
	noRewardRules(c).checkNoReward(s)
	c.checkErrexit(verifier)
	statusRules(c).checkStatus(verifier)
	literalRules(c).checkLiterals(s)
}

// writesReward reports whether a call is seen to write a reward file, or is given one that it does not read.
func writesReward(call code.Call) bool {
	isReward := func(text string) bool {
		return strings.Contains(text, rewardText) || strings.Contains(text, rewardJSON)
	}
	for _, file := range call.Files {
		if strings.Contains(file.Text, "reward.") && mayBeReward(call, file) {
			return file.Use.Writes()
		}
	}
	if call.Kind != script.External || onlyHandlesNames(call) {
		return false
	}
	return isReward(call.Input) || slices.ContainsFunc(call.Args, func(arg script.Word) bool { return isReward(arg.Text) })
}

// onlyHandlesNames reports whether a call puts no content into the files that it is given.
func onlyHandlesNames(call code.Call) bool {
	switch call.Program() {
	case "chmod", "chown", "dirname", "ls", "mkdir", "rm", "stat":
		return true
	}
	return false
}

func (c rewardRules) checkErrexit(verifier *code.Program) {
	i := slices.IndexFunc(verifier.Calls, func(call code.Call) bool {
		return call.LostStatus != nil && call.LostStatus.Cause == script.Errexit && writesReward(call)
	})
	if i < 0 {
		return
	}
	deciding := verifier.Calls[i]
	for j, call := range verifier.Calls {
		isDefault := j < i && call.Name.Text != "" && writesReward(call) && !leadsToExit(verifier.Calls[j:i])
		isLastResort := call.Guards.Has(script.Trapped) && mayWriteReward(call)
		// A script that runs this one can see it fail, and one that this one sources can turn the option off.
		isCaller := j > i && call.Script != deciding.Script && writesReward(call)
		isRelaxed := j < i && call.Script != deciding.Script && call.Name.Text == "set" && strings.HasPrefix(firstArg(call), "+e")
		if isDefault || isLastResort || isCaller || isRelaxed {
			return
		}
	}
	status := deciding.LostStatus
	c.Add(finding.VerifierErrexit, deciding.Script.At(status.Command),
		"under set -e, a failure of this command ends %s before line %d reads its status, so no reward is written",
		path.Base(deciding.Script.Path), status.Read.Line).
		Fix("put set +e before the command")
}

// leadsToExit reports whether the first of some calls is in a branch that leaves the script.
func leadsToExit(calls []code.Call) bool {
	for _, call := range calls[:min(len(calls), maxJudged)] {
		if !call.Guards.Has(script.Conditional) {
			return false
		}
		if call.Name.Text == "exit" || call.Name.Text == "return" {
			return true
		}
	}
	return false
}

func firstArg(call code.Call) string {
	if len(call.Args) == 0 {
		return ""
	}
	return call.Args[0].Text
}
