package lint

import (
	"encoding/json"
	"maps"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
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

// checkReward reports a test.sh that writes no reward, skips it on failure, or writes one that Gym cannot read.
func (c *checker) checkReward(s step) {
	verifier := &s.code.Verifier
	if len(verifier.Scripts) == 0 {
		return
	}
	c.checkNoReward(s)
	c.checkErrexit(verifier)
	c.checkShape(verifier)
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

func (c *checker) checkErrexit(verifier *code.Program) {
	i := slices.IndexFunc(verifier.Calls, func(call code.Call) bool { return call.LostStatus != nil && writesReward(call) })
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

func (c *checker) checkShape(verifier *code.Program) {
	// Gym ignores reward.txt if there is a reward.json.
	textIsIgnored := slices.ContainsFunc(verifier.Scripts, func(s *code.Script) bool {
		return strings.Contains(s.Text.Value, rewardJSON)
	})
	var found finding.List
	for i, call := range verifier.Calls {
		for file := range call.AbsFiles() {
			if file.Text != rewardText && file.Text != rewardJSON {
				continue
			}
			switch {
			case file.Use == script.Append && call.Program() != "touch", call.Program() == "sed" && file.Use == script.Read:
				// The file is put together in parts, or from a template.
				return
			case strings.TrimSpace(file.Content) == "":
			case !call.Guards.Has(script.Conditional) && isReplaced(file.Text, verifier.Calls[i+1:]):
			case file.Text == rewardJSON:
				if fault := jsonFault(file.Content); fault != "" {
					found.Add(finding.VerifierRewardShape, call.Pos(), "Gym cannot read this reward.json: %s", fault).
						Fix(`write an object of numbers, such as {"reward": 1}, and put anything else in another file`)
				}
			case !mayBeNumber(file.Content) && !textIsIgnored:
				shown := call.Script.Show(strings.TrimSpace(file.Content))
				found.Add(finding.VerifierRewardShape, call.Pos(), "reward.txt gets %q, which is not a number", shown).
					Fix("write one number, such as 1 or 0")
			}
			break
		}
	}
	c.List = append(c.List, found...)
}

// isReplaced reports whether later calls write a file again: one for sure, or two as the branches of a decision.
func isReplaced(name string, later []code.Call) bool {
	writes := 0
	for _, call := range later {
		for file := range call.AbsFiles() {
			if file.Text != name || file.Use != script.Write {
				continue
			}
			writes++
			if writes == 2 || !call.Guards.Has(script.Conditional) {
				return true
			}
		}
	}
	return false
}

// mayBeNumber reports whether Python's float could read a text as a finite number, whatever its Holes hold.
func mayBeNumber(text string) bool {
	text = strings.TrimSpace(text)
	if strings.Contains(text, script.Hole) {
		return strings.Trim(text, script.Hole+"0123456789.+-eE_ \n") == ""
	}
	number, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	return err == nil && !math.IsInf(number, 0) && !math.IsNaN(number) && !strings.ContainsAny(text, "xX")
}

// jsonFault says why a text is no reward, or returns "". A Hole counts as a number.
func jsonFault(text string) string {
	hasHole := strings.Contains(text, script.Hole)
	var value any
	if json.Unmarshal([]byte(strings.ReplaceAll(text, script.Hole, "1")), &value) != nil {
		if hasHole {
			return ""
		}
		return "it is not JSON"
	}
	object, isObject := value.(map[string]any)
	switch {
	case !isObject && hasHole:
		return ""
	case !isObject:
		return "it is not an object"
	case len(object) == 0:
		return "it is empty"
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		switch object[key].(type) {
		case float64, bool:
		default:
			return display.Sprintf("%q is not a number", key)
		}
	}
	return ""
}
