package compose

import (
	"fmt"
	"strings"
	"testing"
)

func TestMergeOfAField(t *testing.T) {
	examples := map[string]example{}
	for _, c := range [][3]string{
		{"user: a", "user: b", "{user:b}"},
		{"user: a", "user: null", "{user:a}"},
		{"expose: 1", "expose: [2]", "{expose:[2]}"},
		{"command: [a]", "command: [b]", "{command:[b]}"},
		{"entrypoint: [a]", "entrypoint: null", "{entrypoint:null}"},
		{"healthcheck: {test: [CMD, a], retries: 1}", "healthcheck: {test: [NONE], retries: null}", "{healthcheck:{test:[NONE],retries:1}}"},
		{"environment: [A=1, B=1, C=1]", "environment: {B: 2, C: null, D: 2}", "{environment:{A:1,B:2,D:2}}"},
		{"environment: {A: 1, B: 1}", "environment: [B]", "{environment:{A:1}}"},
		{"environment: {A: 1}", "environment: null", "{environment:{A:1}}"},
		{"environment: [A=1, B=1]", "environment: {A: !reset 2}", "{environment:{B:1}}"},
		{"environment: [A=1]", "environment: !override [B=2]", "{environment:{B:2}}"},
		{"labels: [a=1, b]", "labels: {a: 2}", "{labels:{a:2,b:}}"},
		{"extra_hosts: ['a:::1', 'b:1.1.1.1']", "extra_hosts: [b=2.2.2.2]", "{extra_hosts:{a:::1,b:2.2.2.2}}"},
		{"depends_on: [a, b]", "depends_on: {b: {condition: c}}", "{depends_on:{a:{condition:service_started},b:{condition:c}}}"},
		{"networks: {a: {aliases: [x]}}", "networks: [a, b]", "{networks:{a:{aliases:[x]},b:null}}"},
		{"volumes: ['a:/1', 'a:/2']", "volumes: [{source: b, target: /1}, 'b:/3']", "{volumes:[{source:b,target:/1},a:/2,b:/3]}"},
		{"ports: [80, '1:80']", "ports: [{target: 80, protocol: tcp}, 80/udp]", "{ports:[{target:80,protocol:tcp},1:80,80/udp]}"},
		{"ports: [80]", "ports: [80/TCP]", "{ports:[80,80/TCP]}"},
		{"expose: [80, 81]", "expose: ['80', 80/tcp]", "{expose:[80,81,80/tcp]}"},
		{"cap_add: [A, B]", "cap_add: [C, A]", "{cap_add:[A,B,C]}"},
		{"post_start: [{command: a}]", "post_start: [{command: a}]", "{post_start:[{command:a},{command:a}]}"},
		{"env_file: absent", "env_file: {path: ./absent, required: false}", "{environment:{}}"},
		{"ports: [80]", "ports: !reset ['${NO:?}']", "{}"},
		{"ports: [80]", "ports: !override [81]", "{ports:[81]}"},
		{"user: a", "deploy: {replicas: !reset 1}", "{user:a,deploy:{}}"},
	} {
		examples[c[0]+" and "+c[1]] = example{scene{compose: mainWith(c[0]), overlays: []string{mainWith(c[1])}}, c[2], ""}
	}
	run(t, examples)
}

func TestOverlayFiles(t *testing.T) {
	over := func(compose string, overlays ...string) scene { return scene{compose: compose, overlays: overlays} }
	const sidecar = "services: {db: {image: a}}"
	run(t, map[string]example{
		"no Compose file":    {over("", "", "x-a: '${NO:?}'\n"+mainWith("user: a"), mainWith("user: b")), "{user:b}", ""},
		"adds the services":  {over("name: a", mainWith("user: a")), "{user:a}", ""},
		"bad YAML":           {over("name: a", "a: "+secret+": b"), "", "overlay-file:overlay1:1"},
		"not a mapping":      {over(sidecar, "- a"), "", "overlay-file:overlay1:1"},
		"no services left":   {over(sidecar, "services: !reset {}"), "", "overlay-file:overlay1:1"},
		"keyed scalar":       {over(mainWith("environment: [A=1]"), mainWith("environment: A="+secret)), "", "overlay-file:overlay1:3"},
		"keyed list of maps": {over(mainWith("depends_on:", "- db: {}"), mainWith("depends_on: [a]")), "", "overlay-file:4"},
		"reset is not read":  {over(sidecar, "services: {db: !reset {env_file: 5}}"), "", ""},
		"collision":          {over(sidecar, sidecar), "", "overlay-name-collision:overlay1:1"},
		"null and main":      {over("services: {main: {}, db: {}}", "services: {main: {user: a}, db: null}"), "", ""},
		"already replaced":   {over(sidecar, "services: {db: !override {}}", sidecar), "", ""},
		"between overlays":   {over("", sidecar, sidecar), "", ""},
	})
}

func TestMergedKeyKeepsItsWritersPlace(t *testing.T) {
	d, _ := scene{compose: mainWith("kept: 1", "replaced: 1"), overlays: []string{mainWith("replaced: 2", "kept: null")}}.resolve(t)
	main := d.Root.Get("services", Main)
	if kept, replaced := main.Pair("kept").Pos, main.Pair("replaced").Pos; kept.File.Deployment || kept.Line != 3 || !replaced.File.Deployment || replaced.Line != 3 {
		t.Errorf("the keys are at %s and %s", kept, replaced)
	}
}

func TestShapeOfTheFile(t *testing.T) {
	many := func(count int) string {
		var text strings.Builder
		for i := range count {
			fmt.Fprintf(&text, "  s%d: {}\n", i)
		}
		return "services:\n" + text.String()
	}
	examples := map[string]example{}
	for text, findings := range (texts{
		"services: {}": "", "services: {main: null}": "", many(1000): "", many(1001): "input-limit:1",
		"- a": "compose-invalid:1", "name: a": "compose-invalid:1", "name: a\nservices:": "compose-invalid:2", "services: [a]": "compose-invalid:1",
		"services: !override {}": "compose-invalid:1", "services: {}\n---\nname: a": "compose-invalid:2", "services: ${NO:?}": "variable-required:1",
	}) {
		examples[fmt.Sprintf("%.30s %d", text, len(text))] = example{scene: scene{compose: text}, findings: findings}
	}
	run(t, examples)
}

func TestManyOverlayFilesMergeInOrderAndLeaveEachOtherAlone(t *testing.T) {
	overlays := []string{
		mainWith("environment: {A: 1, B: 1}", "expose: [1]"),
		mainWith("environment: {A: !reset null, C: 2}", "expose: [2, 1]"),
		mainWith("environment: [B=3]", "expose: [3]"),
	}
	s := scene{compose: mainWith("environment: [Z=0]", "expose: [9]"), overlays: overlays}
	d, file := s.resolve(t)
	const want = `{"environment":{"Z":"0","B":"3","C":"2"},"expose":[9,1,2,3]}`
	if got := string(d.Root.Get("services", Main).JSON(false)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if own := string(file.Root.Get("services", Main).JSON(false)); own != `{"environment":["Z=0"],"expose":[9]}` {
		t.Errorf("the merge changed the task's own file to %s", own)
	}
}
