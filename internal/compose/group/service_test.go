package group_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/finding"
)

func TestKeys(t *testing.T) {
	b := setup{}.open(t)
	b.each(t, "service-unknown-key", "privileged: false", "x-note: 1", "pre_stop: []", "container_name: api", "build: null")
	b.each(t, "service-x-sandbox", "x-sandbox: {}")
	b.each(t, "service-unsupported-option", "tmpfs: []", "ulimits: {}", "sysctls: null", "security_opt: [a]")
	b.refusals(t, texts{
		"version: '3'\nx-a: 1\nname: a\nservices: {main: null}": "compose-unknown-key:1 compose-unknown-key:2",
		group("main: []", "api:", "b: text"):                    "compose-invalid:2 compose-invalid:3 compose-invalid:4",
		api("privileged: true", "restart: often", "user: a:b"):  "service-unknown-key:3 service-restart:4 service-user-group:5",
	})
	setup{files: texts{"task.toml": "artifacts = [{source = '/a', service = 'api'}, {source = '/b', service = 'main'}]\n[environment]\ndocker_image = 'acme/task'"}}.open(t).
		refusals(t, texts{api(): "", "services: {}": "compose-service-missing:1"})
}

func TestServiceFields(t *testing.T) {
	b := setup{}.open(t)
	b.each(t, "", "labels: []", "labels: null", "user: 70", `command: a 'b "' "c\""`, "entrypoint: null", "cap_add: null")
	b.each(t, "service-restart", "restart: null", "restart: Always", "restart: 'on-failure:'", "restart: $OFF", "restart: $SECRET_WORD")
	b.each(t, "service-pull-policy", "pull_policy: build", "pull_policy: every_1w", "pull_policy: every_", "pull_policy: null")
	b.each(t, "service-platform", "platform: linux", "platform: linux/arm64", "platform: a/b/c/d", "platform: linux/$SECRET_WORD")
	b.each(t, "service-user-group", "user: '0:0'", "user: $SECRET_WORD:g")
	b.each(t, "service-command", "command: []", "command: ' '", "entrypoint: []", "command: a 'b", `entrypoint: a \`, "command: [sleep, 5]", "command: 5")
	b.each(t, "service-labels", "labels: [a=b]", "labels: a", "labels: null\n    shm_size: 1m", "labels: []\n    shm_size: 1m")
	b.each(t, "service-hook", "post_start: null", "post_start: {command: a}", "post_start: [a]", "post_start: [{command: ' '}]", "post_start: [{command: 5}]",
		"post_start: [{command: a, privileged: false}]", "post_start: [{command: a, user: 'a:b'}]", "post_start: [{command: a, environment: A=1}]")
	b.refusals(t, texts{api("post_start:", "- command: ${NO:?}", "  privileged: true"): "variable-required:4 service-hook:5"})
	b.fields(t, texts{
		"restart: false": "no", "restart: yes": "always", "restart: on-failure:3": "on-failure:3",
		"pull_policy: ' Always '": "always", "pull_policy: never": "never", "pull_policy: daily": "missing", "pull_policy: every_12h": "missing",
		"platform: Linux/x86_64/v2": "linux/amd64", "command: echo $$A 'b c'": "'echo $A 'b c''", "user: '70'": "'70'",
		"post_start: [{command: [a], user: '70', environment: [A=1]}]": "[{'command':['a'],'user':70,'environment':{'A':'1'}}]",
	})
}

func TestNames(t *testing.T) {
	b := setup{}.open(t)
	label := strings.Repeat("a", 63)
	for _, name := range []string{"A.b_c-1", label, strings.Repeat(label+".", 3) + label[2:]} {
		b.refusals(t, texts{group(name + ": {IMG}"): ""})
	}
	for _, name := range []string{"_a", "a b", "é", "a_", "a-.b", "a..b", "a.", label + "a", strings.Repeat(label+".", 3) + label[1:]} {
		b.refusals(t, texts{group(name + ": {IMG}"): "service-name:2"})
	}
	b.each(t, "service-name", "networks: {default: {aliases: [$SECRET_WORD-]}}", "extra_hosts: ['a_:192.0.2.1']")
}

func TestImages(t *testing.T) {
	mainBuild := func(section string) string { return group("main: {build: " + section + "}") }
	setup{}.open(t).refusals(t, texts{
		group("api: {}", "b: {image: ''}", "c: {image: '${NO:-}'}"): "image-missing:2 image-missing:3 image-missing:4",
		mainBuild("."):                      "image-main-build:2",
		group("main: {pull_policy: build}"): "service-pull-policy:2",
	})
	pulled := setup{files: texts{"task.toml": "", "environment/Dockerfile": "FROM acme/web"}}.open(t)
	pulled.refusals(t, texts{
		mainBuild("{context: '${CONTEXT_DIR}', dockerfile: ./Dockerfile, pull: true}"): "",
		mainBuild("sub"): "image-main-build:2", mainBuild("{args: {}}"): "image-main-build:2", mainBuild("{dockerfile: [a]}"): "image-main-build:2",
	})
	pulled.values(t, group("main: {build: ./, pull_policy: build}"), texts{"services main build": "null", "services main pull_policy": "null", "services main image": "acme/web@pin"})
	setup{files: texts{"task.toml": ""}}.open(t).refusals(t, texts{mainBuild("sub"): "image-main-build:2 task-no-image:0"})
	setup{files: texts{"task.toml": "=", "environment/Dockerfile": "FROM a\nCOPY . /"}}.open(t).refusals(t, texts{group("main: {build: ., pull_policy: build}"): "task-toml:1"})
	setup{overlay: "services: {api: {build: .}}"}.open(t).refusals(t, texts{"": "image-missing:1"})
}

func TestAFieldOfTheWrongTypeIsRefused(t *testing.T) {
	b := setup{}.open(t)
	b.each(t, "service-command", "working_dir: 1", "working_dir: [a]")
	b.each(t, "deploy-unknown-key", "deploy: {restart_policy: always}", "deploy: {restart_policy: null}")
	b.each(t, "env-shape", "env_file: null", "environment: {A: [x]}", "environment: {A: {b: 1}}")
	b.each(t, "service-hook", "post_start: [{command: [true]}]", "post_start: [{command: a, user: [x]}]", "post_start: [{command: a, working_dir: yes}]")
	b.each(t, "service-size", `mem_limit: " 1"`)
	b.each(t, "service-platform", `platform: "linux /amd64"`)
	b.each(t, "port-published", "ports: [{target: 1, published: []}]")
	b.each(t, "port-protocol", "ports: [{target: 1, protocol: null}]")
	b.each(t, "health-option", "healthcheck: {interval: 0.5ns}")
	b.each(t, "compose-invalid", `command: "a\0b"`)
	b.each(t, "network-extra-hosts", `extra_hosts: ["h:fe80::1%a/b"]`)
	b.refusals(t, texts{
		group("api: {image: 1}"):     "image-reference:2",
		group("main: {image: 1}"):    "image-reference:2",
		group("main: {image: null}"): "image-missing:2",
		group(`main: {image: ""}`):   "image-missing:2",
		group("1: {IMG}"):            "service-name:2",
		group(`"1": {IMG}`):          "",
	})
}

func TestNullIsAcceptedWhereGymTakesItForAbsent(t *testing.T) {
	setup{}.open(t).each(t, "", "healthcheck: null", "depends_on: null", "working_dir: null",
		"deploy: {resources: {limits: {cpus: null, memory: null}, reservations: {gpus: null}}}")
}

func TestHooksAreNormalizedAsGymDoes(t *testing.T) {
	setup{}.open(t).fields(t, texts{
		`post_start: [{command: [a, 1], user: " 5 ", working_dir: 2}]`:           "[{'command':['a','1'],'user':5,'working_dir':'2'}]",
		`post_start: [{command: a, user: null, working_dir: "", environment: }]`: "[{'command':'a'}]",
		`post_start: [{command: a, environment: [A=1, NUMBER]}]`:                 "[{'command':'a','environment':{'A':'1','NUMBER':null}}]",
		"environment: {A: {}, B: [1]}":                                           "{'A':'{}','B':'[1]'}",
	})
}

func TestASlipInAKeyIsNamed(t *testing.T) {
	b := setup{}.open(t)
	for text, want := range (texts{
		api("health_check: {}"):                          "healthcheck",
		api("environmemt: {}"):                           "environment",
		api("healthcheck: {intervall: 1s}"):              "interval",
		api("deploy: {resources: {limit: {}}}"):          "limits",
		api("depends_on: [mian]"):                        "main",
		api("post_start: [{command: a, workingdir: b}]"): "working_dir",
		api() + "volume: {}\n":                           "volumes",
	}) {
		if !slices.ContainsFunc(b.plan(text).Findings, func(f *finding.Finding) bool { return strings.HasPrefix(f.Remedy, "did you mean "+want+"?") }) {
			t.Errorf("%s\nwant a fix that offers %s", text, want)
		}
	}
}

func TestABindThatGymWouldNotFindIsRefused(t *testing.T) {
	b := setup{files: texts{"environment/conf/c": "", "environment/d$x": "", "environment/e$.env": ""}}.open(t)
	b.each(t, "volume-source-missing", `volumes: ["./nope/../conf:/e"]`, `volumes: ["./d$$x:/e"]`, `volumes: [{type: bind, source: "./d$$x", target: /e}]`)
	b.each(t, "env-file-missing", `env_file: "d$$x"`, "env_file: nope/../conf/c")
	b.each(t, "volume-unmapped", `volumes: ["//logs:/l"]`)
	b.each(t, "", `volumes: ["./conf/../conf:/e$$"]`, `env_file: e$.env`, `env_file: {path: "d$$x", required: false}`)
}

func TestAServicesOwnNameCountsAsAnAlias(t *testing.T) {
	services := []string{"main: {networks: {default: {aliases: [c]}}}", "c: {IMG, networks: [n]}"}
	setup{}.open(t).refusals(t, texts{
		group(services...) + "networks: {n: {}}\n":                                                "",
		group(append(services, "both: {IMG, networks: [default, n]}")...) + "networks: {n: {}}\n": "network-alias-ambiguous:2",
	})
}

func TestAValueThatBreaksGymsURLSplitIsRefusedOnANonRootSidecar(t *testing.T) {
	b := setup{}.open(t)
	for value, want := range (texts{
		"postgres://u:p[w@main/x": "network-url-invalid:3", "http://[a-z]+.example": "network-url-invalid:3", "//[x]": "network-url-invalid:3",
		"http://a\u2100": "network-url-invalid:3", "http://[::1]:80/": "", "http://a/[x]": "", "[a, b]": "", "[x]": "",
	}) {
		line := fmt.Sprintf("environment: {U: %q}", value)
		b.refusals(t, texts{sidecar("nonroot", line): want, api(line): ""})
	}
}

func TestAnImagesHealthCheckNeedsATest(t *testing.T) {
	setup{}.open(t).refusals(t, texts{
		sidecar("testless"): "health-test:3",
		sidecar("testless", "healthcheck: {disable: true}"): "",
	})
}
