package group_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

func FuzzPlan(f *testing.F) {
	for _, seed := range []string{
		mounting("'vv:/a:ro', './f:/f', '/logs/$SECRET_WORD:/l', {type: bind, source: /srv/data, target: /$SECRET_WORD}"),
		sidecar("nonroot", "environment: [A=http://main/$SECRET_WORD, SECRET_WORD, $SECRET_WORD=1]", "env_file: f", "post_start: [{command: a, user: '1'}]"),
		api("ports: ['0:80/tcp', {target: 1}]", "expose: [1]", "extra_hosts: [$SECRET_WORD=::1]", "healthcheck: {test: [CMD, a], retries: '1', interval: 1s}"),
		api(device("count: 1"), "shm_size: 1m", "labels: {a: b}", "cap_add: [NET_ADMIN]", "platform: linux/amd64", "restart: no", "pull_policy: daily"),
		group("main: &m {network_mode: 'service:a', depends_on: {a: {condition: service_healthy}}}", "a: {image: acme/healthy, networks: {n: {aliases: [x]}}, expose: [1]}", "b: {<<: *m, IMG}") + "networks: {n: {}}",
		group("api: {build: {context: ., args: [A]}, command: [a, 1], depends_on: [$SECRET_WORD]}"),
	} {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	files := texts{"environment/f": "A=" + secret, "environment/l": "-> f"}
	benches := map[bool]bench{
		false: setup{files: files}.open(f),
		true:  setup{files: files, overlay: api("environment: [B=1]", "labels: [c=d]", "depends_on: []", "networks: [default]", "ports: [80]", "volumes: ['./f:/a']", "user: !reset")}.open(f),
	}
	f.Fuzz(func(t *testing.T, text string, overlaid bool) {
		// An escape can spell the secret too.
		mayShow := strings.Contains(text, secret) || strings.Contains(text, `\`)
		file, err := source.Decode("", []byte(text))
		if err != nil || text == "" {
			return
		}
		planned := benches[overlaid].plan(file.Text)
		for _, f := range planned.Findings {
			if f.Remedy == "" || f.Pos.File == nil || f.Pos.File.Name == compose.FileName && f.Pos.Line > strings.Count(file.Text, "\n")+1 || !mayShow && strings.Contains(f.Line(), secret) {
				t.Errorf("has no fix or no place, or shows a value: %v", f)
			}
		}
		if again := benches[overlaid].plan(file.Text); !slices.EqualFunc(planned.Findings, again.Findings, func(a, b *finding.Finding) bool { return a.Line() == b.Line() }) {
			t.Errorf("findings %v, and then %v", planned.Findings, again.Findings)
		}
		if planned.Findings.Has(finding.Error) {
			return
		}
		node := planned.Plan.Node()
		if shown := node.JSON(false); !json.Valid(shown) || node.Any(func(n *syntax.Node) bool { return n.Is(syntax.Unknown) }) || !mayShow && strings.Contains(string(shown), secret) {
			t.Errorf("the plan of a sound task is incomplete, or shows a value: %s", shown)
		}
	})
}
