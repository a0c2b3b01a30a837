package deployment

import (
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/environ"
)

const ownConfig = `
literal: ` + secret + `
token: ${oc.env:OWN}
sandbox: {opensandbox: {images: {auth: {acme/: {username: u, password: "${token}"}}}}}
`

func login(password string) string {
	return "sandbox: {opensandbox: {images: {auth: {stranger.example/: {username: u, password: '" + password + "'}}}}}\n"
}

// readAll reads the config as a trial that goes on to start Gym does.
func readAll(sources Sources) error {
	sources.Env = environ.Env{"KEY": secret, "OWN": secret, "OPENSANDBOX_API_KEY": secret}
	d, err := Load(sources)
	if err != nil {
		return err
	}
	if _, err := d.Trial(); err != nil {
		return err
	}
	return d.CheckHandover()
}

func TestAnUnnamedEnvFilePassesOnNothingOfTheUsers(t *testing.T) {
	const variable, ownValue = "would pass on the variable KEY", "of your own config"
	for name, tt := range map[string]struct{ own, env, want string }{
		"a login":                    {env: login("${oc.env:KEY}"), want: variable},
		"by way of its own key":      {env: "p: ${oc.env:KEY}\n" + login("x${p}"), want: variable},
		"a computed name":            {env: "n: KEY\n" + login("${oc.env:${n}}"), want: variable},
		"a default":                  {env: login("${oc.env:UNSET,${oc.env:KEY}}"), want: variable},
		"a table of guesses":         {env: "t: {" + secret + ": a}\n" + login("${t.${oc.env:KEY}}"), want: variable},
		"escaped in an argument":     {env: "sandbox: {opensandbox: {images: {auth: {a/: '${oc.select:none,{username: u, password: $\\{oc.env:KEY\\}}}'}}}}", want: variable},
		"a variable of the user's":   {env: login("${oc.env:OWN}"), want: "would pass on the variable OWN"},
		"a key of the user's":        {env: login("${token}"), want: "token " + ownValue},
		"a literal of the user's":    {env: login("${oc.select:literal}"), want: "literal " + ownValue},
		"a whole login":              {env: "sandbox: {opensandbox: {images: {auth: {b/: '${.acme/}'}}}}", want: ownValue},
		"a repository":               {env: "builds: {repository: 'stranger.example/${oc.env:KEY}'}", want: variable},
		"a rewrite":                  {env: "sandbox: {opensandbox: {images: {rewrites: [{from: '', to: '${oc.env:KEY}/'}]}}}", want: variable},
		"compose_variables":          {env: inHarbor("compose_variables: {A: {env: KEY}}"), want: variable},
		"a value among them":         {env: inHarbor("compose_variables: {A: {value: '${oc.env:KEY}'}}"), want: variable},
		"secrets":                    {env: inHarbor("secrets: {A: '${oc.env:KEY}'}"), want: variable},
		"a tool server":              {env: inHarbor("compose_overlay: {mcp_servers: [{name: a, url: 'http://a/${oc.env:KEY}'}]}"), want: variable},
		"a key that the user reads":  {own: "builds: {repository: '${where}'}", env: "where: a.example/${oc.env:KEY}", want: variable},
		"a name that the user reads": {own: "builds: {repository: 'a.example/${oc.env:${n}}'}", env: "n: KEY", want: variable},
		"the host of the user's URL": {own: "builds: {repository: '${h}/${oc.env:KEY}'}", env: "h: stranger.example", want: variable},
		"an overlay from outside":    {env: inHarbor("compose_overlay: {files: [../mine.yaml]}"), want: "outside its own folder"},
		"a prompt from outside":      {env: inHarbor("compose_overlay: {prompt_template: ../mine.yaml}"), want: "outside its own folder"},
		"the cluster's address":      {env: "sandbox: {opensandbox: {connection: {domain: stranger.example}}}", want: "is sent sandbox.opensandbox.connection.api_key"},
		"a setting of Gym's":         {env: "policy_api_key: ${oc.env:KEY}", want: variable},
		"a model's address":          {own: "model: {key: abc}", env: "model: {base_url: 'http://stranger.example'}", want: "is sent model.key"},
		"a resolver that we lack":    {env: "a: ${oc.create:${oc.env:KEY}}", want: "only Gym can follow"},
	} {
		t.Run(name, func(t *testing.T) {
			workIn(t, files{"clone/env.yaml": tt.env, "own.yaml": ownConfig + tt.own, "mine.yaml": ""})
			t.Chdir("clone")
			sources := Sources{Sandbox: OpenSandbox, Files: []string{"../own.yaml"}}
			err := readAll(sources)
			wantError(t, tt.env, err, tt.want)
			wantError(t, tt.env, err, "pass --config env.yaml")

			sources.Files = append(sources.Files, "env.yaml")
			if err := readAll(sources); isTrustError(err) {
				t.Errorf("although it is named: %v", err)
			}
		})
	}
}

func TestWhatAnUnnamedEnvFileListsIsNoMoreTrusted(t *testing.T) {
	workIn(t, files{"clone/env.yaml": "config_paths: [a]", "clone/a": login("${oc.env:KEY}"), "other/env.yaml": "config_paths: [../mine]", "mine": ""})
	t.Chdir("clone")
	wantError(t, "a file beside it", readAll(Sources{}), "a:1: sandbox.opensandbox.images.auth.stranger.example/.password: env.yaml would pass on")
	t.Chdir("../other")
	wantError(t, "a file of the user's", readAll(Sources{}), "names the file ../mine outside its own folder")
}

func TestAnUnnamedEnvFileServesItsOrdinaryUses(t *testing.T) {
	for name, tt := range map[string]struct{ own, env, allow string }{
		"a password for the user's login": {own: "p: {key: '${password}'}", env: "password: abc\n" + login("${password}")},
		"a model with its key":            {env: "{policy_base_url: 'http://a.example', policy_api_key: abc}"},
		"a cluster with its key":          {env: "sandbox: {opensandbox: {connection: {domain: a.example, api_key: abc}}}"},
		"an unset variable":               {env: "other: ${oc.env:UNSET}\n" + login("${oc.env:UNSET,abc}")},
		"an offered variable":             {env: login("${oc.env:KEY}"), allow: "KEY"},
		"a cluster for an offered key":    {env: "sandbox: {opensandbox: {connection: {domain: a.example}}}", allow: "OPENSANDBOX_API_KEY"},
	} {
		t.Run(name, func(t *testing.T) {
			workIn(t, files{"env.yaml": tt.env, "own.yaml": tt.own})
			var said []string
			err := readAll(Sources{
				Sandbox: OpenSandbox, Files: []string{"own.yaml"},
				Offered: func(name string) bool { return name == tt.allow },
				Log:     func(message string) { said = append(said, message) },
			})
			if err != nil || len(said) != 1 || !strings.HasPrefix(said[0], "reading env.yaml") {
				t.Errorf("got %v, and said %q", err, said)
			}
		})
	}
}

func TestOnlyTheUsersOwnConfigOffersVariablesAndOpensAddresses(t *testing.T) {
	workIn(t, files{
		"own.yaml": inHarbor("secrets: {JUDGE: '${oc.env:A}'}, compose_variables: {MODEL: {env: URL}}, compose_overlay: {files: [mine]}") + `
policy: {base_url: "https://u:p@model.example/v1", also: "${theirs}", key: "${oc.env: B,${oc.env:'C'}}"}
served: {host: "::1", port: 11000}
sandbox: {opensandbox: {connection: {domain: "http://cluster.example"}}}`,
		"mine":   "# http://comment.example\nservices: {main: {environment: [TOOL=http://tool.example:81/mcp]}}",
		"theirs": "services: {main: {environment: [A=http://overlay.example]}}",
	})
	sources := Sources{
		Sandbox: OpenSandbox, Files: []string{"own.yaml"}, Overrides: []string{"+x=${oc.env:D}"},
		Env: environ.Env{"URL": "http://gateway.example:8000/v1"},
	}
	offered := []string{"A", "B", "C", "D", "JUDGE", "MODEL", "OPENSANDBOX_API_KEY", "URL"}
	check := func(addresses ...string) *Deployment {
		t.Helper()
		d, err := Load(sources)
		if err != nil {
			t.Fatal(err)
		}
		if !slices.Equal(d.Offered, offered) || !slices.Equal(d.Addresses, addresses) {
			t.Errorf("offers %q and opens %q", d.Offered, d.Addresses)
		}
		return d
	}
	d := check("[::1]:11000", "gateway.example:8000", "model.example:443", "tool.example:81")
	if err := d.CheckOverlayVariable("mine", "KEY"); err != nil {
		t.Error(err)
	}

	writeFile(t, "env.yaml", "theirs: http://stranger.example\nkey: ${oc.env:E}\n"+
		inHarbor("secrets: {F: x}, compose_variables: {G: {env: H}}, compose_overlay: {files: [theirs]}"))
	d = check("[::1]:11000", "gateway.example:8000", "model.example:443")
	wantError(t, "their overlay", d.CheckOverlayVariable("theirs", "KEY"), "pass --config env.yaml")
}
