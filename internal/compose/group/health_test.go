package group_test

import "testing"

func TestHealth(t *testing.T) {
	b := setup{}.open(t)
	for rule, settings := range map[string][]string{
		"":            {"test: [NONE, 5]", "test: []", "test: ''", "test: a, disable: 'TRUE'", "test: [CMD, a, b]", "interval: 0.5, timeout: 1h0.5m1ns, start_period: 0, start_interval: 1us"},
		"health-type": {"disable: 'no'", "retries: '-1'", "retries: $SECRET_WORD"},
		"health-test": {"test: a", "test: NONE", "test: [CMD]", "test: [CMD-SHELL, a, b]", "test: [CMD, 5]", "test: [curl, a]", "test: a, disable: $OFF"},
		"health-option": {
			"disable: true, other: 1", "retries: 0", "retries: '0'", "retries: 1.0", "interval: '30'", "interval: 1d", "interval: 0s",
			"timeout: 0", "timeout: null", "start_period: -1", "start_interval: 0.0ms", "interval: true",
		},
	} {
		for _, setting := range settings {
			b.each(t, rule, "healthcheck: {"+setting+"}")
		}
	}
	b.each(t, "health-option", "healthcheck: [CMD, a]")
	b.fields(t, texts{"healthcheck: {disable: 'False', retries: '3'}": "{'disable':false,'retries':3}"})
}
