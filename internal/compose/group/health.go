package group

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/registry"
)

func (g *Group) decodeHealth(s *Service, health *syntax.Node) *syntax.Node {
	retyped := func(pair syntax.Pair, value *syntax.Node, ok bool, want string) {
		if !ok {
			g.refuse(s, finding.HealthType, pair.Value.Pos,
				"has %q as healthcheck.%s, which is not %s", pair.Value, pair.Key, want).
				Fix("write %s", want)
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
	if !health.Is(syntax.Map, syntax.Null) {
		refuse(findings, s, finding.HealthOption, health.Pos, "has a healthcheck that is %s, not a mapping", health.Type()).
			Fix("write healthcheck: {test: [CMD, ...]}, or {disable: true}")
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
				refuse(findings, s, finding.HealthOption, value.Pos,
					"has %q as healthcheck.retries, which is not an integer of 1 or more", value).
					Fix("write a count such as 3")
			}
		case "interval", "timeout", "start_period", "start_interval":
			if duration, ok := readDuration(value); !ok || duration == 0 && pair.Key != "start_period" {
				refuse(findings, s, finding.HealthOption, value.Pos,
					"has %q as healthcheck.%s, which is not a positive duration", value, pair.Key).
					Fix("write a duration with its unit, such as 30s or 1m30s")
			}
		default:
			refuse(findings, s, finding.HealthOption, pair.Pos, "sets healthcheck.%s, which Gym refuses", pair.Key).
				Fix("%s", keepOnly(pair.Key, "test", "disable", "interval", "timeout", "retries", "start_period", "start_interval"))
		}
	}
}

var durationSyntax = lazyregexp.New(`^([0-9]+(\.[0-9]+)?(ns|us|ms|s|m|h))+$`)

// readDuration reads seconds as a number, or text such as 1m30s. Less than a nanosecond is zero.
func readDuration(n *syntax.Node) (time.Duration, bool) {
	if seconds, isNumber := n.Number(); isNumber {
		return episode.Seconds(seconds), seconds >= 0
	}
	if !n.Is(syntax.String) || !durationSyntax.MatchString(n.Value()) {
		return 0, false
	}
	duration, err := time.ParseDuration(n.Value())
	if err != nil { // the syntax is right, so it is too long to count
		duration = math.MaxInt64
	}
	return min(duration, episode.Seconds(math.Inf(1))), true
}

// healthCheckOf types a healthcheck, with Compose's defaults. It returns nil if there is nothing to run.
func healthCheckOf(health *syntax.Node) *episode.HealthCheck {
	if hasNoCheck(health) {
		return nil
	}
	duration := func(key string, fallback time.Duration) time.Duration {
		if written, ok := readDuration(health.Get(key)); ok {
			return written
		}
		return fallback
	}
	check := &episode.HealthCheck{
		Command:       episode.Command{Pos: health.Pos, Unknown: true},
		Interval:      duration("interval", 30*time.Second),
		Timeout:       duration("timeout", 30*time.Second),
		StartPeriod:   duration("start_period", 0),
		StartInterval: duration("start_interval", 5*time.Second),
		Retries:       3,
	}
	if retries, ok := health.Get("retries").Int(); ok {
		check.Retries = int(retries)
	}
	test := health.Get("test")
	switch words := test.Elements(); {
	case len(words) == 2 && words[0].Value() == "CMD-SHELL":
		check.Command = episode.ShellCommand(episode.TextOf(words[1]), "/bin/sh", "-c")
	case len(words) > 1 && words[0].Value() == "CMD":
		check.Command = commandOf(test.Pos, syntax.NewList(words[1:]...))
	}
	return check
}

// ImageHealthCheck returns the health check that an image's config has, placed at pos, or nil.
func ImageHealthCheck(config registry.Config, pos source.Pos) *episode.HealthCheck {
	if len(config.Healthcheck) == 0 {
		return nil
	}
	return healthCheckOf(imageHealth(config.Healthcheck, pos))
}

func checkHealthTest(findings *finding.List, s *Service, test *syntax.Node) {
	if !test.Truthy() || test.HasUnknown() {
		return
	}
	if !test.Is(syntax.List) {
		refuse(findings, s, finding.HealthTest, test.Pos,
			"has a healthcheck.test that is %s, and Gym runs only a list", test.Type()).
			Fix(`write test: [CMD-SHELL, "the command"]`)
		return
	}
	kind, words := test.Items[0].Value(), test.Items[1:]
	odd := slices.IndexFunc(words, func(word *syntax.Node) bool { return !word.Is(syntax.String) })
	switch {
	case kind == "NONE":
	case kind == "CMD" && len(words) == 0, kind == "CMD-SHELL" && len(words) != 1, kind != "CMD" && kind != "CMD-SHELL":
		refuse(findings, s, finding.HealthTest, test.Pos,
			"has a healthcheck.test that is neither CMD with arguments, CMD-SHELL with one line, nor NONE").
			Fix(`write [CMD, program, argument] or [CMD-SHELL, "one line"]`)
	case odd >= 0:
		refuse(findings, s, finding.HealthTest, words[odd].Pos,
			"has %s in healthcheck.test, and Gym takes only text", words[odd].Type()).
			Fix("put the item in quotes")
	}
}

// hasNoCheck reports whether a service with this healthcheck is sure never to become healthy.
func hasNoCheck(health *syntax.Node) bool {
	test := health.Get("test")
	return !health.HasUnknown() && (health.IsNull() || health.Is(syntax.Map)) &&
		(health.Get("disable").Truthy() || !test.Truthy() || len(test.Items) > 0 && test.Items[0].Value() == "NONE")
}
