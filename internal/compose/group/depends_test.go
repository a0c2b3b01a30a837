package group_test

import "testing"

func TestDependencies(t *testing.T) {
	b := setup{}.open(t)
	b.each(t, "", "depends_on: {main: {}}", "depends_on: {main: {required: $OFF, restart: false, condition: service_completed_successfully}}")
	b.each(t, "depends-unknown", "depends_on: [$SECRET_WORD]", "depends_on: {db: {condition: service_healthy}}")
	b.each(t, "depends-option", "depends_on: {main: {required: false}}", "depends_on: {main: {restart: $OFF}}", "depends_on: {main: {other: 1}}")
	b.each(t, "depends-condition", "depends_on: main", "depends_on: {main: null}", "depends_on: [{main: {}}]", "depends_on: {main: {condition: null}}")
	b.each(t, "depends-cycle", "depends_on: [api]")
	b.refusals(t, texts{
		group("a: {IMG, depends_on: [b], expose: [1]}", "b: {IMG, network_mode: 'service:a'}"):          "depends-cycle:3",
		group("a: {IMG, depends_on: [b, c]}", "b: {IMG, depends_on: [c]}", "c: {IMG}"):                  "",
		group("a: {IMG, depends_on: [b]}", "b: {IMG, depends_on: [a, c]}", "c: {IMG, depends_on: [c]}"): "depends-cycle:3 depends-cycle:4",
	})
	b.fields(t, texts{"depends_on: [main]": "{main:{condition:service_started}}"})
}

func TestWaitingForHealth(t *testing.T) {
	b := setup{}.open(t)
	const refused = "depends-no-healthcheck:2"
	for target, want := range (texts{
		"IMG": refused, "IMG, healthcheck: {test: [CMD, a]}": "", "IMG, healthcheck: {test: [NONE]}": refused, "IMG, healthcheck: {test: [CMD, a], disable: true}": refused,
		"image: acme/healthy": "", "image: acme/healthy, healthcheck: {retries: 1}": refused, "image: acme/unknown": "",
		"IMG, healthcheck: {test: a}": "health-test:3", "IMG, healthcheck: {test: '${NO:?}'}": "variable-required:3",
	}) {
		b.refusals(t, texts{group("main: {depends_on: {db: {condition: service_healthy}}}", "db: {"+target+"}"): want})
	}
}
