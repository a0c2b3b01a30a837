package compose

import (
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/schema"
	"github.com/google/go-cmp/cmp"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

func TestPortability(t *testing.T) {
	var schema Schema
	task := scene{files: texts{"environment/literal": "A='$B'\nB=1", "environment/expanded": "B=1\nA=$B"}}.task(t)
	const warned = "compose-portability:3"
	for line, want := range (texts{
		"environment: {A: 'yes', B: true, C: '1e3', D: 1}":   "",
		"environment: {A: yes}":                              warned,
		"environment: {ON: 1}":                               warned,
		"environment: {A: 1e3}":                              warned,
		"environment: {A: 0o10}":                             warned,
		"environment: {A: 1, A: 2}":                          warned,
		"working_dir: ${OFF:-{a}}":                           warned,
		"user: 1000":                                         warned,
		"restart: no":                                        "",
		"restart: false":                                     warned,
		"expose: [80, 80]":                                   "",
		"healthcheck: {interval: 5}":                         warned,
		"depends_on: {a: {}}":                                warned,
		"depends_on: {source: {condition: service_started}}": "",
		"labels: {A: [b]}":                                   warned,
		"depends_on: {-1: {}}":                               warned,
		"volumes: ['v:/c']":                                  warned,
		"volumes: [{source: aa, target: /c}]":                warned,
		"env_file: literal":                                  "",
		"env_file: expanded":                                 "compose-portability:expanded:2",
		"cpus: 1\n    deploy: {resources: {limits: {cpus: '1.0'}}}":               "",
		"cpus: 1\n    deploy: {resources: {limits: {cpus: '2'}}}":                 warned,
		"deploy: {resources: {reservations: {gpus: 1}}}":                          warned,
		"deploy: {resources: {reservations: {devices: [{capabilities: [gpu]}]}}}": warned,
		"volumes: [{type: volume, source: aa, target: /c, read_only: $OFF}]":      warned,
		"user: [\"${NO:?}\"]": "variable-required:3",
	}) {
		d, file := scene{compose: mainWith(line), env: environ.Env{"OFF": "false"}}.resolveIn(t, task, "")
		if got := places(append(d.Portability(file, &schema, d.Findings), d.Findings...)); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestSchemaNamesEveryFaultOfAField(t *testing.T) {
	d, file := scene{compose: mainWith(
		"healthcheck: {timeout: 1, test: [CMD, 1], interval: 1}", "depends_on: {a.b: {}}", "command: 5",
		"volumes: [{source: aa, z: 1, y: 1}, {type: $WORD}]",
	), env: environ.Env{"WORD": secret}}.resolve(t)
	var got []string
	for _, f := range d.Portability(file, new(Schema), nil).Sorted() {
		got = append(got, strings.TrimPrefix(f.Message, "Docker Compose would reject the file: services.main."))
	}
	if diff := cmp.Diff([]string{
		"healthcheck.timeout must be a string", "healthcheck.test.1 must be a string", "healthcheck.interval must be a string",
		"depends_on.a.b lacks 'condition'", "command must be a list or null or a string",
		"volumes.0 lacks 'type'", "volumes.0 may not have 'y'", "volumes.1.type has a value that it does not allow",
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheShapeKeepsEveryTextThatTheSchemaLimits(t *testing.T) {
	parsed, fault := syntax.ParseYAML(&source.File{Text: schema.Schema}, false)
	if fault != nil {
		t.Fatal(fault)
	}
	limited := 0
	var visit func(key string, rule *syntax.Node)
	visit = func(key string, rule *syntax.Node) {
		for _, item := range rule.Items {
			visit(key, item)
		}
		for _, pair := range rule.Pairs {
			switch pair.Key {
			case "properties", "$defs", "definitions":
				for _, property := range pair.Value.Pairs {
					visit(property.Key, property.Value)
				}
			case "enum", "const", "pattern", "format", "minLength", "maxLength":
				limited++
				if !limitsText(key) {
					t.Errorf("the schema has %s for %s", pair.Key, key)
				}
			default:
				visit(key, pair.Value)
			}
		}
	}
	visit("", parsed.Root)
	if limited == 0 {
		t.Error("found no limit in the schema")
	}
}
