package group_test

import (
	"strings"
	"testing"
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
