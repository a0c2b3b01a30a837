package inspect_test

import (
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	tr "github.com/gym-prepare/gym/internal/testing/testregistry"
)

func TestUsers(t *testing.T) {
	const failure, warning = "error image-user-missing: ", "warning image-user-missing: "
	const agent = "[agent]\nuser = \"agent\""
	noPasswd := layer{tr.Whiteout("/etc/passwd")}
	run(t, map[string]example{
		"the agent":            {toml: agent, want: failure + `no user "agent"`},
		"mistyped":             {toml: "[agent]\nuser = \"appp\"", want: failure + `write "app"`},
		"the verifier":         {toml: "[verifier]\nuser = \"grader\"", want: failure + "grader"},
		"both, once":           {toml: agent + "\n[verifier]\nuser = \"agent\"", want: failure + "agent"},
		"a service":            {api: "user: redis", want: failure + `service "api"`},
		"a hook":               {api: "post_start: [{command: 'true', user: redis}]", want: failure + "redis"},
		"the image's own":      {config: v1.Config{User: "ghost:app"}, want: failure + `"ghost"`},
		"the Dockerfile's":     {dockerfile: "USER ghost", want: failure + "ghost"},
		"no /etc/passwd":       {layer: noPasswd, toml: agent, want: failure + "agent"},
		"root needs none":      {layer: noPasswd, toml: "[agent]\nuser = \"root\""},
		"nor does a uid":       {api: "user: '4242'", toml: "[agent]\nuser = 4242"},
		"but for the solution": {toml: "[agent]\nuser = 4242", solve: "true", want: warning + "uid 4242"},
		"with CRLF":            {layer: layer{tr.File("/etc/passwd", "agent:x:5:5::/:/bin/sh\r\n")}, toml: agent},
		"a linked file":        {layer: layer{tr.File("/nix/abc-passwd", ""), tr.Symlink("/etc/passwd", "/nix/abc-passwd")}, toml: agent},
		"another source":       {layer: layer{tr.File("/etc/nsswitch.conf", "passwd: files extrausers\n")}, toml: agent},
		"an uploaded file":     {api: "user: db, volumes: ['./users:/etc/passwd']", files: files{"environment/users": "db:x:5:5::/:\n"}},
		"a RUN line adds it":   {dockerfile: "RUN useradd -m agent", toml: agent},
		"through a variable":   {dockerfile: "ENV NAME=agent\nRUN useradd $NAME", toml: agent},
		"a package may":        {dockerfile: "RUN apt-get install -y mariadb-server\nUSER mysql"},
		"no RUN line does":     {dockerfile: "RUN mkdir /data", toml: agent, want: warning + "agent"},
		"the entrypoint does": {
			layer: layer{tr.File("/go", "#!/bin/sh\nuseradd agent\n")}, config: v1.Config{Entrypoint: []string{"/go"}}, dockerfile: "WORKDIR /", toml: agent},
	})
}

func TestFoldersThatANonRootMainMustWrite(t *testing.T) {
	const warning = "warning image-not-writable: "
	app := v1.Config{User: "app"}
	prepared := layer{tr.Dir("/tests").OwnedBy(1000, 0), tr.Dir("/logs").WithMode(0o775).OwnedBy(0, 1000)}
	run(t, map[string]example{
		"none":                {config: app, toml: `workdir = "/app"`, want: warning + "/logs, /tests and /app"},
		"a uid":               {config: v1.Config{User: "4242:4242"}, want: warning + "/logs and /tests"},
		"prepared":            {config: app, layer: prepared, toml: `workdir = "/home/app/new/deeper"`},
		"a closed workdir":    {config: v1.Config{User: "app", WorkingDir: "/root/work"}, layer: prepared, want: warning + "write /root/work"},
		"an open root":        {config: app, layer: layer{tr.Dir(".").WithMode(0o777)}},
		"root by its uid":     {config: v1.Config{User: "0:0"}},
		"only the agent":      {toml: "[agent]\nuser = \"app\""},
		"the Dockerfile's":    {dockerfile: "USER app"},
		"RUN lines see to it": {config: app, dockerfile: "RUN sudo install -d -m 777 /logs /tests"},
	})
}
