package inspect_test

import (
	"debug/elf"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	tr "github.com/gym-prepare/gym/internal/testing/testregistry"
)

func TestToolsThatGymNeeds(t *testing.T) {
	const failure, warning = "error image-tool-missing: ", "warning image-tool-missing: "
	const separate = otherMain + "[verifier.environment]\ndocker_image = \"IMAGE\"\n"
	sidecarOnly := files{"task.toml": otherMain}
	verifierPy := files{"tests/verifier.py": "def verify():\n    return 1\n"}
	run(t, map[string]example{
		"a sound group":       {api: "healthcheck: {test: [CMD, wget, x]}", solve: "true", toml: "[agent]\nuser = \"app\""},
		"all in one finding":  {layer: without("bash", "tar", "find"), want: failure + "lacks bash, tar and find,"},
		"a sidecar's are few": {layer: without("bash", "tar", "find", "su", "env"), api: "user: root", files: sidecarOnly},
		"main's sleep, once":  {layer: without("sleep"), api: "command: [sleep, '9']", want: failure + "sleep\n" + failure + "sleep"},
		"a dangling shell":    {layer: without("dash"), want: failure + "/bin/sh (it is a link to /usr/bin/dash, which does not exist)"},
		"distroless": {
			layer: layer{tr.Opaque("/usr/bin"), tr.Program("/usr/bin/serve")}, api: "user: root", files: sidecarOnly,
			want: failure + "/bin/sh, sleep, mkdir, chmod, touch, cat, tail and dirname"},
		"a bare busybox": {
			layer: layer{tr.Opaque("/usr/bin"), tr.Program("/usr/bin/busybox"), tr.Symlink("/usr/bin/sh", "busybox")},
			api:   "command: [httpd]", files: sidecarOnly},
		"bash without its loader": {
			layer: layer{tr.File("/usr/bin/bash", tr.ELF(elf.EM_X86_64, "/lib/ld-musl.so"))}, want: failure + "bash (it needs the loader /lib/ld-musl.so"},
		"a PATH without the basics": {api: "environment: {PATH: /opt}, command: [/bin/serve]", want: failure + "keep the system's folders"},
		"an uploaded tool": {
			layer: without("stat"), api: "shm_size: 1g, volumes: ['./stat:/bin/stat']", files: files{"environment/stat": "#!/bin/sh\n"}},

		"a RUN line names it":        {layer: without("bash"), dockerfile: "RUN apk add bash"},
		"or its package":             {layer: without("timeout", "find"), dockerfile: "RUN apk add coreutils findutils"},
		"no RUN line names it":       {layer: without("bash"), dockerfile: "RUN apk add curl", want: warning + "bash"},
		"RUN lines need a shell":     {layer: without("sh"), dockerfile: "RUN ln -s dash /bin/sh", want: failure + "/bin/sh"},
		"main's command installs it": {layer: append(without("find"), tr.Program("/bin/apk")), api: "user: root", more: "  main: {command: sh -c 'apk add findutils && sleep 9'}"},

		"but too late for some": {
			layer: append(without("mkdir"), tr.Program("/bin/apk")), api: "command: sh -c 'apk add coreutils && serve'", files: sidecarOnly,
			want: failure + "mkdir"},

		"unneeded ones":       {layer: without("su", "chown", "getent", "cut", "id", "env", "base64", "stat", "ls", "cp", "ln", "date")},
		"a named agent":       {layer: without("su", "chown"), toml: "[agent]\nuser = \"app\"", want: failure + "su (for a named user) and chown"},
		"a numeric agent":     {layer: without("getent", "id"), toml: "[agent]\nuser = 1000", want: failure + "lacks getent (for a numeric user),"},
		"with a solution":     {layer: without("id", "env"), toml: "[agent]\nuser = 1000", solve: "true", want: failure + "env (for the solution) and id"},
		"a written answer":    {layer: without("base64"), files: files{"solution/answer.md": "42"}, want: failure + "base64"},
		"a sidecar's user":    {layer: without("su"), api: "user: app", want: failure + `service "api" lacks su`},
		"its image's user":    {layer: without("su"), config: v1.Config{User: "app"}, api: "command: [serve]", files: sidecarOnly},
		"shared memory":       {layer: without("stat"), api: "shm_size: 1g", want: failure + "stat (for shm_size)"},
		"a named volume":      {layer: without("cp"), api: "volumes: ['v:/data']", more: "volumes: {v: {}}", want: failure + "cp (for a named volume)"},
		"a bind of the logs":  {layer: without("ln"), api: "user: root", more: "  main: {volumes: ['/logs/agent:/out']}", want: failure + "ln"},
		"a relay":             {api: "network_mode: 'service:db'", more: "  db: {image: IMAGE, expose: ['1']}", want: failure + "python3 (for network_mode)"},
		"a separate verifier": {layer: without("bash", "find"), files: files{"task.toml": separate}, want: failure + "the verifier lacks bash,"},
		"a sidecar's artifacts": {
			layer: without("tar"), api: "user: root", want: "warning image-tool-missing: tar (for artifacts)",
			files: files{"task.toml": "artifacts = [{source = \"/out\", service = \"api\"}]\n" + otherMain + "[verifier]\nenvironment_mode = \"separate\"\n"}},

		"verifier.py without Python": {files: verifierPy, want: failure + "python3 (for verifier.py)"},
		"verifier.py with python":    {files: verifierPy, layer: layer{tr.Program("/bin/python")}},
		"verifier.py on 3.6": {
			files: verifierPy, layer: layer{tr.Program("/bin/python3.6"), tr.Symlink("/bin/python3", "python3.6")}, want: failure + "3.8 or newer"},
		"verifier.py on 3.10": {files: verifierPy, layer: layer{tr.Program("/bin/python3.10"), tr.Symlink("/bin/python3", "python3.10")}},
	})
}
