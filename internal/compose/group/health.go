package group

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
)

func (g *Group) decodeHealth(s *Service, health *syntax.Node) *syntax.Node {
	retyped := func(pair syntax.Pair, value *syntax.Node, ok bool, want string) {
		if !ok {
			g.refuse(s, finding.HealthType, pair.Value.Pos, "has %q as healthcheck.%s, which is not %s", pair.Value, pair.Key, want).Fix("write %s", want)
			value = &syntax.Node{}
		}
		pair.Value = value.From(pair.Value)
		health = health.With(pair)
	}
	if pair := health.Pair("disable"); pair.Value.Is(syntax.String) {
		text := strings.ToLower(strings.TrimSpace(pair.Value.Value()))
		retyped(pair, syntax.NewBool(text == "true"), text == "true" || text == "false", "true or false")
	}
	if pair := health.Pair("retries"); pair.Value.Is(syntax.String) {
		count, ok := digits(syntax.NewText(strings.TrimSpace(pair.Value.Value())))
		retyped(pair, syntax.NewInt(count), ok, "a whole number")
	}
	checkHealth(&g.Findings, s, health)
	return health
}

func checkHealth(findings *finding.List, s *Service, health *syntax.Node) {
	if !health.Is(syntax.Map) {
		refuse(findings, s, finding.HealthOption, health.Pos, "has a healthcheck that is %s, not a mapping", health.Type()).Fix("write healthcheck: {test: [CMD, ...]}, or {disable: true}")
	}
	for _, pair := range health.Pairs {
		if pair.Value.Is(syntax.Unknown) {
			continue
		}
		switch value := pair.Value; pair.Key {
		case "disable":
		case "test":
			if !health.Get("disable").Truthy() {
				checkHealthTest(findings, s, value)
			}
		case "retries":
			if count, _ := value.Int(); count < 1 {
				refuse(findings, s, finding.HealthOption, value.Pos, "has %q as healthcheck.retries, which is not an integer of 1 or more", value).Fix("write a count such as 3")
			}
		case "interval", "timeout", "start_period", "start_interval":
			if positive, ok := readDuration(value); !ok || !positive && pair.Key != "start_period" {
				refuse(findings, s, finding.HealthOption, value.Pos, "has %q as healthcheck.%s, which is not a positive duration", value, pair.Key).Fix("write a duration with its unit, such as 30s or 1m30s")
			}
		default:
			refuse(findings, s, finding.HealthOption, pair.Pos, "sets healthcheck.%s, which Gym refuses", pair.Key).
				Fix("keep only test, disable, interval, timeout, retries, start_period and start_interval")
		}
	}
}

var duration = regexp.MustCompile(`^([0-9]+(\.[0-9]+)?(ns|us|ms|s|m|h))+$`)

func readDuration(n *syntax.Node) (positive, ok bool) {
	if seconds, isNumber := n.Number(); isNumber {
		return seconds > 0, seconds >= 0
	}
	return strings.ContainsAny(n.Value(), "123456789"), n.Is(syntax.String) && duration.MatchString(n.Value())
}

func checkHealthTest(findings *finding.List, s *Service, test *syntax.Node) {
	if !test.Truthy() || test.HasUnknown() {
		return
	}
	if !test.Is(syntax.List) {
		refuse(findings, s, finding.HealthTest, test.Pos, "has a healthcheck.test that is %s, and Gym runs only a list", test.Type()).Fix(`write test: [CMD-SHELL, "the command"]`)
		return
	}
	kind, words := test.Items[0].Value(), test.Items[1:]
	odd := slices.IndexFunc(words, func(word *syntax.Node) bool { return !word.Is(syntax.String) })
	switch {
	case kind == "NONE":
	case kind == "CMD" && len(words) == 0, kind == "CMD-SHELL" && len(words) != 1, kind != "CMD" && kind != "CMD-SHELL":
		refuse(findings, s, finding.HealthTest, test.Pos, "has a healthcheck.test that is neither CMD with arguments, CMD-SHELL with one line, nor NONE").
			Fix(`write [CMD, program, argument] or [CMD-SHELL, "one line"]`)
	case odd >= 0:
		refuse(findings, s, finding.HealthTest, words[odd].Pos, "has %s in healthcheck.test, and Gym takes only text", words[odd].Type()).Fix("put the item in quotes")
	}
}

// hasNoCheck reports whether a service with this healthcheck is sure never to become healthy.
func hasNoCheck(health *syntax.Node) bool {
	test := health.Get("test")
	return !health.HasUnknown() && (health == nil || health.Is(syntax.Map)) &&
		(health.Get("disable").Truthy() || !test.Truthy() || len(test.Items) > 0 && test.Items[0].Value() == "NONE")
}
