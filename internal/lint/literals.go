package lint

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/lint/python"
	"github.com/gym-prepare/gym/internal/lint/script"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// literalReward is text that a verifier is seen to leave in a reward's file.
type literalReward struct {
	// file is rewardText or rewardJSON.
	file string
	// content has a Hole for each part that is not known.
	content string
	pos     func() source.Pos
}

// literalRules judge the rewards that a verifier spells out.
type literalRules struct{ *checker }

// checkLiterals reports the rewards that Gym cannot read, or that are on another scale than 0 to 1.
func (c literalRules) checkLiterals(s step) {
	verifier := &s.code.Verifier
	scaleIsReported := false
	for _, reward := range literalRewards(verifier) {
		var scale, fix string
		switch {
		case reward.file == rewardJSON:
			values, fault := readRewardJSON(reward.content)
			if fault != "" {
				c.Add(finding.VerifierRewardShape, reward.pos(), "Gym cannot read this reward.json: %s", fault).
					Fix(`write an object of numbers, such as {"reward": 1}, and put anything else in another file`)
			}
			scale, fix = scaleFault(values, s.Verifier.RewardKey)
		case mayBeNumber(reward.content) && !exceedsOne(reward.content):
		case verifier.Mentions("reward.json"):
			// Gym ignores reward.txt if there is a reward.json.
		case exceedsOne(reward.content):
			scale, fix = "reward.txt gets "+reward.content+", which is above 1", fixScale
		default:
			c.Add(finding.VerifierRewardShape, reward.pos(),
				"reward.txt gets %q, which is not a number", script.Word{Text: reward.content}).
				Fix("write one number, such as 1 or 0")
		}
		if scale != "" && !scaleIsReported {
			scaleIsReported = true
			c.Add(finding.VerifierRewardScale, reward.pos(), "%s", scale).Fix("%s", fix)
		}
	}
}

const fixScale = "write a number from 0 to 1; Gym takes 1 or more for a pass"

// literalRewards returns what a verifier's scripts and Python write, unless it is a plain 0 or 1 or later code replaces it.
func literalRewards(verifier *code.Program) []literalReward {
	var rewards []literalReward
	add := func(file, content string, mayBeLast bool, later []code.Call, pos func() source.Pos) {
		content = strings.TrimSpace(content)
		isOrdinary := file == rewardText && (content == "0" || content == "1")
		if content != "" && !isOrdinary && len(rewards) < maxJudged && (mayBeLast || !isReplaced(file, later)) {
			rewards = append(rewards, literalReward{file: file, content: content, pos: pos})
		}
	}
	addPython := func(file *python.File, call int, printsReward bool, at func(python.Pos) source.Pos) {
		for _, reward := range file.Rewards {
			name := episode.VerifierLogsDir + "/" + reward.File
			if reward.File == python.Stdout {
				if !printsReward {
					continue
				}
				name = rewardJSON
			}
			add(name, reward.Content, false, verifier.Calls[call+1:], func() source.Pos { return at(reward.Pos) })
		}
	}
	for i := range verifier.Calls {
		call := &verifier.Calls[i]
		if call.Inline != nil {
			addPython(call.Inline, i, printsTo(*call, rewardJSON), func(python.Pos) source.Pos { return call.Pos() })
		}
		file, isUsed := rewardFile(call)
		if !isUsed {
			continue
		}
		isEdit := file.Use == script.Read && (call.Program() == "sed" || call.Program() == "mv")
		if isEdit || file.Use == script.Append && call.Program() != "touch" {
			// The file is put together in parts, made from a template, or moved away.
			return nil
		}
		add(file.Text, file.Content, call.Guards.Has(script.Conditional), verifier.Calls[i+1:], call.Pos)
	}
	for _, file := range verifier.Python {
		printsReward := !file.Imported && file.Call >= 0 && printsTo(verifier.Calls[file.Call], rewardJSON)
		addPython(file.File, file.Call, printsReward, file.At)
	}
	return rewards
}

// rewardFile returns a call's use of reward.txt or reward.json, if it has one.
func rewardFile(call *code.Call) (script.File, bool) {
	for file := range call.AbsFiles() {
		if file.Text == rewardText || file.Text == rewardJSON {
			return file, true
		}
	}
	return script.File{}, false
}

// printsTo reports whether a call of Python has its output sent to a file.
func printsTo(call code.Call, name string) bool {
	return call.IsPython() && slices.ContainsFunc(call.Files, func(file script.File) bool { return file.Use == script.Write && file.Text == name })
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

// literalNumber returns the number that a text is, or 0.
func literalNumber(text string) float64 {
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsInf(number, 0) {
		return 0
	}
	return number
}

func exceedsOne(text string) bool { return literalNumber(text) > 1 }

// readRewardJSON returns the values of a reward.json, or says why it is none. It does neither if Holes leave that open.
// A value that is a Hole is taken for 1, the most that a score should be.
func readRewardJSON(text string) (values map[string]float64, fault string) {
	hasHole := strings.Contains(text, script.Hole)
	var value any
	isJSON := json.Unmarshal([]byte(fillHoles.Replace(text)), &value) == nil
	object, isObject := value.(map[string]any)
	switch {
	case !isObject && hasHole:
		return nil, ""
	case !isJSON:
		return nil, "it is not JSON"
	case !isObject:
		return nil, "it is not an object"
	case len(object) == 0:
		return nil, "it is empty"
	}
	values = map[string]float64{}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		switch value := object[key].(type) {
		case float64:
			values[key] = value
		case bool:
			values[key] = 0
			if value {
				values[key] = 1
			}
		default:
			return nil, display.Sprintf("%q is not a number", key)
		}
	}
	return values, ""
}

var fillHoles = strings.NewReplacer(script.Hole+"."+script.Hole, "1", script.Hole, "1")

// countName matches the keys under which a verifier reports how many of something there are.
var countName = lazyregexp.New(`(?i)(^|_)(count|num|n|tests|lines)(_|$)`)

// scaleFault says how the values of a reward.json can give a reward above 1, and what to do. It may return nothing.
func scaleFault(values map[string]float64, rewardKey string) (fault, fix string) {
	key := cmp.Or(rewardKey, "reward")
	if value, isNamed := values[key]; isNamed || rewardKey != "" {
		if value > 1 {
			return display.Sprintf("%q in reward.json is %s, which is above 1", key, number(value)), fixScale
		}
		return "", ""
	}
	keys := slices.Sorted(maps.Keys(values))
	sum := 0.0
	for _, key := range keys {
		sum += values[key]
	}
	const rounding = 1e-6
	if sum <= 1+rounding && (sum == 0 || !slices.ContainsFunc(keys, countName.MatchString)) {
		return "", ""
	}
	const shownKeys = 4
	if len(keys) > shownKeys {
		keys = append(keys[:shownKeys], "...")
	}
	return `reward.json has no key "reward", so the reward is ` + strings.Join(keys, " + ") + ", which can be above 1",
		`add a key "reward" with the score from 0 to 1; Gym then only records the others`
}
