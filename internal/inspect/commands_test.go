package inspect_test

import (
	"debug/elf"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/gym-prepare/gym/internal/testing/testkit"
	tr "github.com/gym-prepare/gym/internal/testing/testregistry"
)

const cannotStart = "error image-command-missing: "

func TestWhetherAProgramCanStart(t *testing.T) {
	starts := func(want string, entries ...tr.Entry) example {
		if want != "" {
			want = cannotStart + want
		}
		return example{layer: entries, api: "command: [/start]", want: want}
	}
	start := func(text string) tr.Entry { return tr.File("/start", text) }
	shop := layer{tr.Program("/opt/shop/bin/shop")}
	run(t, map[string]example{
		"absent":               starts(`"/start" does not exist`),
		"a folder":             starts("not a regular file", tr.Dir("/start")),
		"not executable":       starts("has mode 644", start("#!/bin/sh\n").WithMode(0o644)),
		"a loop":               starts("in a circle", tr.Symlink("/start", "start")),
		"no #! line":           starts("", start("exec serve\n").WithMode(0o755)),
		"CRLF":                 starts("carriage return", start("#!/bin/sh\r\n")),
		"CRLF after env":       starts("carriage return", start("#!/usr/bin/env bash\r\n")),
		"no interpreter":       starts("interpreter /bin/zsh", start("#! /bin/zsh -e\n")),
		"none on the PATH":     starts("interpreter node, which is not on the PATH", start("#!/usr/bin/env -S node --quiet\n")),
		"env with a variable":  starts("", start("#!/usr/bin/env -S A=1 bash\n")),
		"env with two words":   starts(`takes "bash -e" for one`, start("#!/usr/bin/env bash -e\n")),
		"env that splits":      starts("", start("#!/usr/bin/env -S bash -e \n")),
		"its own interpreter":  starts("", start("#!/start\n")),
		"another processor":    starts("built for aarch64", start(tr.ELF(elf.EM_AARCH64, ""))),
		"32 bits":              starts("", start(tr.ELF(elf.EM_386, ""))),
		"another libc":         starts("loader /lib/ld-musl-x86_64.so.1", start(tr.ELF(elf.EM_X86_64, "/lib/ld-musl-x86_64.so.1"))),
		"a hard link":          starts("", tr.HardLink("/start", "/usr/bin/busybox")),
		"off the PATH":         {layer: shop, api: "command: shop -p 1", want: cannotStart + "call it as /opt/shop/bin/shop"},
		"on the image's PATH":  {layer: shop, api: "command: shop", config: v1.Config{Env: []string{"PATH=/opt/shop/bin:/bin"}}},
		"on the service's":     {layer: shop, api: "command: shop, environment: {PATH: '/opt/shop/bin:/bin'}"},
		"on the hook's":        {layer: shop, api: "post_start: [{command: shop, environment: {PATH: /opt/shop/bin}}]"},
		"on the Dockerfile's":  {layer: shop, dockerfile: "ENV PATH=/opt/shop/bin:/bin", toml: "[environment.healthcheck]\ncommand = \"shop\""},
		"a PATH from the host": {layer: shop, api: "command: shop, environment: {PATH: '${HOME}'}"},
		"a PATH to expand":     {layer: shop, api: "command: shop, environment: {PATH: '/opt:$$PATH'}"},
		"a startup file":       {layer: shop, api: "command: bash -c shop", config: v1.Config{Env: []string{"BASH_ENV=/etc/activate"}}},
		"a later copy works":   {layer: layer{tr.File("/usr/local/bin/serve", "text")}, api: "command: serve"},
		"in the workdir":       {layer: shop, api: "command: ./shop, working_dir: /opt/shop/bin"},
		"not in the workdir":   {layer: shop, api: "command: ./shop", want: cannotStart + "./shop"},
		"from the GPU runtime": {api: "healthcheck: {test: [CMD, nvidia-smi]}"},
		"in root's home":       {layer: layer{tr.Program("/root/tool")}, api: "command: /root/tool, user: app", want: cannotStart + "below /root"},
		"for the user's group": {layer: layer{tr.Program("/tool").WithMode(0o750).OwnedBy(0, 1000)}, api: "command: /tool, user: '1000'"},
		"the image's own":      {config: v1.Config{Entrypoint: []string{"/gone"}}, dockerfile: "WORKDIR /", want: cannotStart + "/gone"},
		"a plain image's":      {config: v1.Config{Entrypoint: []string{"/gone"}}},

		"an uploaded file":   {api: "command: /bin/go, volumes: ['./go:/usr/bin/go']", files: files{"environment/go": "serve\n"}},
		"an uploaded folder": {api: "command: /x/y/a/go, volumes: ['./d:/x/y']", files: files{"environment/d/a/go": "serve\n"}},
		"which merges":       {api: "command: serve, volumes: ['./d:/usr']", files: files{"environment/d/bin/go": "serve\n"}},
		"but lacks it":       {api: "command: /x/run, volumes: ['./d:/x']", files: files{"environment/d/go": ""}, want: cannotStart + "/x/run"},
		"an uploaded script": {
			api: "command: /go, volumes: ['./go:/go']", files: files{"environment/go": "#!/usr/bin/env node\n"}, want: cannotStart + "node"},
		"in a volume":          {api: "command: /data/go, volumes: ['v:/data']", more: "volumes: {v: {}}"},
		"a volume on the PATH": {api: "command: go, volumes: ['v:/usr/local']", more: "volumes: {v: {}}"},
		"from environment/": {
			toml: "workdir = \"/app\"\n[environment.healthcheck]\ncommand = \"./ok.sh\"", files: files{"environment/ok.sh": "true\n"}},
		"tests/ comes later": {toml: "[environment.healthcheck]\ncommand = \"/tests/test.sh\"", want: cannotStart + "/tests/test.sh"},
	})
}

func TestOnlyAProgramThatACommandNeedsIsJudged(t *testing.T) {
	apk := layer{tr.Program("/bin/apk")}
	checks := func(line, missing string) example {
		e := example{layer: apk, api: `healthcheck: {test: [CMD-SHELL, "` + line + `"]}`}
		if missing != "" {
			e.want = cannotStart + `"` + missing + `"`
		}
		return e
	}
	const curl = "healthcheck: {test: [CMD, curl]}"
	entrypoint := func(name string, padding int, lastLine, want string) example {
		text := "#!/bin/sh\n" + strings.Repeat("\n", padding) + lastLine + "\n"
		return example{layer: layer{tr.File(name, text)}, api: "command: " + name + ", " + curl, want: want}
	}
	run(t, map[string]example{
		"or exit":            checks("curl -f http://localhost/ || exit 1", "curl"),
		"and":                checks("sleep 1 && wget x && jq .", "jq"),
		"or a bare exit":     checks("curl x || exit", "curl"),
		"or its own status":  checks("curl x || exit $$?", "curl"),
		"into grep":          checks("redis-cli ping | grep -q PONG", "redis-cli"),
		"with its errors":    checks("curl x 2>&1 | grep -q found", ""),
		"wrapped":            checks("timeout 5 env A=1 curl 'it is'", "curl"),
		"with a secret":      checks("curl -H ${SECRET_TOKEN} x", "curl"),
		"named by a secret":  checks("${SECRET_TOKEN} x", ""),
		"a fallback":         checks("curl x || wget x", ""),
		"not the last":       checks("curl x; true", ""),
		"early in a pipe":    checks("curl x | grep -v down", ""),
		"in a branch":        checks("if command -v curl; then curl x; fi", ""),
		"builtins":           checks("cd /tmp && test -f x && kill -0 1 && : && echo", ""),
		"a variable":         checks("$$CHECK x", ""),
		"a home folder":      checks("~/bin/check", ""),
		"its own PATH":       checks("PATH=/opt:$$PATH curl x", ""),
		"a sourced file":     checks(". /etc/profile && curl x", ""),
		"a login shell":      checks("bash -lc 'conda list'", ""),
		"installed first":    checks("apk add curl && curl x", ""),
		"linked first":       checks("ln -s busybox /bin/nc && nc -z x", ""),
		"made first":         checks("serve --generate && /app/out", ""),
		"made by the server": checks("/tmp/check.sh", ""),
		"never made":         checks("/app/check.sh", "/app/check.sh"),

		"after a server":     {api: "command: sh -c 'serve; cleanup'"},
		"even with set -e":   {api: "command: sh -ec 'serve; cleanup'"},
		"after a step":       {api: "command: sh -c 'serve --init && node'", want: cannotStart + `"node"`},
		"beside a server":    {api: "command: sh -c 'serve & node'", want: cannotStart + `"node"`},
		"after a brief one":  {api: "command: sh -c 'mkdir /a; wget x; node'", want: cannotStart + `"node"`},
		"a check has to end": checks("serve --ping; curl x", "curl"),

		"sh -c as words":   {api: "command: [sh, -c, 'cd /tmp && exec node app.js']", want: cannotStart + `"node"`},
		"through an init":  {layer: layer{tr.Program("/bin/tini")}, api: "command: tini -- node", want: cannotStart + `"node"`},
		"an init's flag":   {layer: layer{tr.Program("/bin/dumb-init")}, api: "command: dumb-init --rewrite 15:3 -- serve"},
		"a hook":           {api: "post_start: [{command: [psql]}]", want: cannotStart + "post_start hook"},
		"a collect hook":   {toml: "[[verifier.collect]]\ncommand = \"pg_dump\"", want: "warning image-command-missing: collect hook"},
		"the task's check": {toml: "[environment.healthcheck]\ncommand = \"curl x\"", want: cannotStart + "health check of the task"},
		"made executable":  {layer: layer{tr.File("/a/go", "")}, api: "command: sh -c 'chmod +x /a/* && /a/go'"},
		"after RUN lines":  {dockerfile: "RUN true", toml: "[environment.healthcheck]\ncommand = \"curl x\""},
		"which are only main's": {
			dockerfile: "RUN true", files: files{testkit.Compose: "services: {api: {image: IMAGE, " + curl + "}}"}, want: cannotStart + "curl"},

		"the command installs it": {layer: apk, api: "command: sh -c 'apk add curl && serve', " + curl},
		"a hook does":             {layer: apk, api: "post_start: [{command: apk add curl}], " + curl},
		"an uploaded script does": {api: "command: sh /go, volumes: ['./go:/go'], " + curl, files: files{"environment/go": "#!/bin/sh\napk add curl\n"}},
		"one without #! does":     {api: "command: sh /go, volumes: ['./go:/go'], " + curl, files: files{"environment/go": "apk add curl\n"}},
		"the entrypoint does":     {layer: layer{tr.File("/go", "#!/bin/sh\napt-get install -y curl\n")}, api: "command: /go, " + curl},
		"a script that it runs does": {
			layer: layer{tr.File("/go", "#!/bin/sh\nsh /setup.sh\n"), tr.File("/setup.sh", "/go\napk add curl\n")}, api: "command: /go, " + curl},
		"a long entrypoint does":     entrypoint("/go", 20<<10, "apk add curl", ""),
		"a long one does not":        entrypoint("/go", 20<<10, "serve", cannotStart+"curl"),
		"one too long to read may":   entrypoint("/go", 40<<10, "serve", ""),
		"so may one far from /":      entrypoint("/opt/a/b/c/go", 0, "serve", ""),
		"one among the packages":     entrypoint("/usr/bin/entrypoint", 0, "apk add curl", ""),
		"a package's script may not": entrypoint("/usr/bin/mysqld_safe", 0, "serve", cannotStart+"curl"),
		"the entrypoint does not": {
			layer: layer{tr.File("/go", "#!/bin/sh\nmkdir /data\nexec \"$@\"\n")}, api: "command: /go serve, " + curl, want: cannotStart + "curl"},
	})
}

func TestWhatOnlyBashCanDo(t *testing.T) {
	check := func(line string) string { return "healthcheck: {test: [CMD-SHELL, '" + line + "']}" }
	const probe = "echo > /dev/tcp/localhost/80"
	run(t, map[string]example{
		"a socket":        {api: check(probe + " || exit 1"), want: cannotStart + "needs /dev/tcp"},
		"opened by exec":  {api: check("exec 3<>/dev/tcp/localhost/80 && cat <&3"), want: cannotStart + "needs /dev/tcp"},
		"only redirected": {api: check("</dev/tcp/localhost/80"), want: cannotStart + "needs /dev/tcp"},
		"a test":          {api: check("[[ -f /ready ]]"), want: cannotStart + "needs [["},
		"source":          {api: "command: [sh, -c, 'source /env && serve']", want: cannotStart + "needs source"},

		"given to bash":    {api: check(`timeout 1 bash -c "` + probe + `"`)},
		"run by bash":      {api: "healthcheck: {test: [CMD, bash, -c, '" + probe + "']}"},
		"with a fallback":  {api: check(probe + " || wget -q localhost")},
		"sh is bash":       {api: check(probe), layer: layer{tr.Symlink("/usr/bin/sh", "bash")}},
		"busybox has [[":   {api: check("[[ -f /ready ]]"), layer: layer{tr.Symlink("/usr/bin/[[", "busybox")}},
		"Gym prefers bash": {toml: "[environment.healthcheck]\ncommand = '" + probe + "'"},
	})
}
