package trial

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

const (
	rewardJSON = "reward.json"
	rewardText = "reward.txt"
	// rewardKey is the key of the score, and the one that a plain number gets.
	rewardKey = "reward"
	// maxReward bounds a reward file.
	maxReward = 1 << 20
	// maxComponents bounds the keys of a reward.json that are shown.
	maxComponents = 12
)

func totalReward(steps []StepOutcome, finalDecides bool) float64 {
	if finalDecides {
		return steps[len(steps)-1].Reward
	}
	var sum float64
	for _, step := range steps {
		sum += step.Reward
	}
	return sum / float64(len(steps))
}

// parseReward reads a reward file as Gym does. The text of an error is meant to follow the file's name.
func parseReward(name string, content []byte) (map[string]float64, error) {
	text := strings.TrimSpace(string(content))
	switch {
	case len(content) > maxReward:
		return nil, errors.New("is larger than 1 MiB")
	case text == "":
		return nil, errors.New("is empty")
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return nil, source.ErrNotText
	case strings.HasPrefix(text, source.BOM):
		return nil, errors.New("starts with a byte-order mark (BOM)")
	case name == rewardJSON:
		return parseRewardObject(content)
	}
	number, ok := parsePythonFloat(text)
	if !ok {
		return nil, errors.New("is not one finite number")
	}
	return map[string]float64{rewardKey: number}, nil
}

// pythonFloat is what Python's float() takes, but for infinities, NaN and digits outside ASCII.
var pythonFloat = lazyregexp.New(`^[+-]?(\d(_?\d)*(\.(\d(_?\d)*)?)?|\.\d(_?\d)*)([eE][+-]?\d(_?\d)*)?$`)

func parsePythonFloat(text string) (float64, bool) {
	if !pythonFloat.MatchString(text) {
		return 0, false
	}
	number, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	return number, err == nil
}

func parseRewardObject(content []byte) (map[string]float64, error) {
	if !json.Valid(content) {
		return nil, errors.New("is not valid JSON")
	}
	var object map[string]json.RawMessage
	if json.Unmarshal(content, &object) != nil || len(object) == 0 {
		return nil, errors.New("is not a JSON object with at least one key")
	}
	rewards := make(map[string]float64, len(object))
	for key, value := range object {
		switch string(value) {
		case "true":
			rewards[key] = 1
		case "false":
			rewards[key] = 0
		default:
			number, ok := parsePythonFloat(string(value))
			if !ok {
				return nil, errors.New("has a value that is neither a finite number nor a boolean")
			}
			rewards[key] = number
		}
	}
	return rewards, nil
}

// pickReward picks the reward: that of the dataset's key if it has one, else "reward", else the sum of all.
func pickReward(rewards map[string]float64, key string) (float64, error) {
	if key != "" {
		reward, ok := rewards[key]
		if !ok {
			return 0, fmt.Errorf("lacks the dataset's reward_key %q", key)
		}
		return reward, nil
	}
	if reward, ok := rewards[rewardKey]; ok {
		return reward, nil
	}
	// Python's sum() compensates for rounding, so that ten rewards of 0.1 make 1.
	var sum, lost float64
	for _, name := range slices.Sorted(maps.Keys(rewards)) {
		next := sum + rewards[name]
		if math.Abs(sum) >= math.Abs(rewards[name]) {
			lost += (sum - next) + rewards[name]
		} else {
			lost += (rewards[name] - next) + sum
		}
		sum = next
	}
	sum += lost
	if math.IsInf(sum, 0) || math.IsNaN(sum) {
		return 0, errors.New("has values whose sum is not finite")
	}
	return sum, nil
}

// meets reports whether a step's rewards reach its min_reward. They do not if they lack one of its keys.
func meets(rewards, least map[string]float64) bool {
	for key, want := range least {
		got, ok := rewards[key]
		if !ok || got < want {
			return false
		}
	}
	return true
}
