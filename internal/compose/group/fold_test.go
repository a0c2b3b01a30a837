package group_test

import "testing"

func TestFolding(t *testing.T) {
	b := setup{}.open(t)
	for text, want := range (texts{
		sidecar("web"):                  "{image:acme/web@pin,entrypoint:[/entry],command:[web],working_dir:/srv,user:root,expose:[80/tcp]}",
		sidecar("api", "entrypoint: e"): "{image:acme/api@pin,entrypoint:e,command:[],expose:[]}",
		sidecar("web", "entrypoint: null", "command: null", "working_dir: /w", "user: u", "expose: [80, 80/tcp, 80]"): "{image:acme/web@pin,entrypoint:[/entry],command:[web],working_dir:/w,user:u,expose:[80,80/tcp]}",
		sidecar("healthy"): "{image:acme/healthy@pin,entrypoint:[],command:[db],expose:[],healthcheck:{test:[CMD,ok],interval:30.0s,timeout:1.5s,retries:3}}",
		sidecar("healthy", "healthcheck: {retries: 1}"): "{image:acme/healthy@pin,entrypoint:[],command:[db],healthcheck:{retries:1},expose:[]}",
	}) {
		b.values(t, text, texts{"services api": want, "services main": "{image:acme/task@pin,entrypoint:[],command:[sh,-c,sleep infinity],expose:[]}"})
	}
	b.values(t, group("main: {image: acme/web, command: null}"), texts{"services main command": "[web]", "services main user": "null"})
	b.refusals(t, texts{sidecar("bare"): "service-command:2", sidecar("unknown", "command: []"): "", sidecar("web", "command: []"): "", group("main: {entrypoint: []}"): ""})
}

func TestDockerfileTaskUnderAnOverlay(t *testing.T) {
	files := texts{"task.toml": "", "environment/Dockerfile": "FROM acme/web\nRUN true\nWORKDIR /srv/app\nUSER app"}
	for overlay, dir := range (texts{"{}": "/srv/app", "{working_dir: null}": "/srv/app", "{working_dir: /w}": "/w"}) {
		setup{files: files, overlay: group("main: " + overlay)}.open(t).
			values(t, "", texts{"services main entrypoint": "[/entry]", "services main working_dir": dir, "services main user": "null"})
	}
}

func TestServersVariablesDecideItsRules(t *testing.T) {
	b := setup{config: harbor("compose_variables: {WHO: {value: 'a:b'}, SIZE: {value: 1k}}")}.open(t)
	b.each(t, "service-user-group", "user: ${WHO:-a}")
	b.each(t, "variable-unset", "mem_limit: $UNSET")
	b.fields(t, texts{"mem_limit: $SIZE": "1024"})
}
