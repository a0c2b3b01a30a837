package build_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/digest"
	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/testing/testkit"
)

func TestName(t *testing.T) {
	for _, c := range [][3]string{
		{"", "main", "hb__0123"},
		{"reg.example/t", "main", "reg.example/t/hb__0123"},
		{"reg.example/t", "verifier", "reg.example/t/hb__0123-verifier"},
		{"", "My DB_é.1", "hb__0123-my-db_-.1"},
		{"", "Main", "hb__0123-main"},
	} {
		equal(t, c[1], build.Name(c[0], build.Key{Context: "0123", Service: c[1]}), c[2])
	}
}

// The vectors hash a folder with no Compose file, so the section is given to the planner itself.
func TestInputsDigestVectors(t *testing.T) {
	s := newSpace(t)
	dir := s.Task("demo", testkit.Files{
		"environment/Dockerfile": "FROM alpine:3.20\nCOPY . /src\n", "environment/a.txt": "1\n",
		"environment/a/b.txt": "2\n", "environment/x.pyc": "c\n", "environment/.git/HEAD": "h\n",
	})
	usualModes(s, dir)
	dataset, err := dataset.Discover(dir)
	s.Must(err)
	s.Must(dataset.ReadConfig(t.Context()))
	loaded := dataset.Load(t.Context(), dataset.Entries[0], nil)
	sources := compose.ReadSources(loaded, compose.Process{})
	under := func(key string, value *syntax.Node) *syntax.Node { return syntax.NewMap(syntax.Entry(key, value)) }
	for want, section := range map[string]*syntax.Node{
		"182b67f5c3034d315414a604a5294043149536996be07287ac726ca7fac6d6fc": syntax.NewText("."),
		"189b64e6bae1d8145db543c1777cad97e577d82f588f9d856c708096e391fab7": under("args", under("V", syntax.NewInt(1))),
	} {
		var planner build.Planner
		planner.Add(build.Request{
			Task: loaded, Dir: compose.Dir, MainWhy: "so", Services: under("main", under("build", section)),
			Variables: func(string) *compose.Interpolator { return compose.NewInterpolator(sources, compose.View{}) },
		})
		if len(planner.Builds) != 1 {
			t.Fatal(planner.Findings)
		}
		b := planner.Builds[0]
		equal(t, "digests", []string{b.Context, b.Tree, b.Inputs},
			[]string{"619c83977e2fc21611cf6e6c41931311", "9cb324966de10fb4fb03e3a8c87bab7cf5c692e9d647c3eb60da1d25f861402c", want})
	}
}

func inputsOf(s *testkit.Space, dir string, settings map[string]string) string {
	s.Helper()
	read, err := digest.ReadInputs(taskfs.Open(s.Context(), filepath.Join(s.Dataset, dir)), ".")
	s.Must(err)
	return read.Digest(settings)
}

func TestSettingsAndArguments(t *testing.T) {
	type settings = map[string]string
	for name, c := range map[string]struct {
		keys     string
		settings settings
		options  string
	}{
		"none": {"", nil, ""},
		"types": {
			"args: {N: 1, F: 1.0, B: yes, D: 2024-01-02, E: '', U: é}",
			settings{
				"build": `{"args":{"B":true,"D":"2024-01-02","E":"","F":1.0,"N":1,"U":"\u00e9"}}`,
				"arg:N": "1", "arg:F": "1.0", "arg:B": "true", "arg:D": "2024-01-02", "arg:E": "", "arg:U": "é",
			},
			"--build-arg=N=1 --build-arg=F=1.0 --build-arg=B=true --build-arg=D=2024-01-02 --build-arg=E= --build-arg=U=é ",
		},
		"bare names": {
			"args: [FLAVOUR, ABSENT, K=a=b]",
			settings{"build": `{"args":["FLAVOUR","ABSENT","K=a=b"]}`, "arg:FLAVOUR": "slim", "arg:K": "a=b"},
			"--build-arg=FLAVOUR=slim --build-arg=K=a=b ",
		},
		"dollars": {
			`args: {P: "$$HOME-${FLAVOUR}", ABSENT: null}`,
			settings{"build": `{"args":{"ABSENT":null,"P":"$$HOME-slim"}}`, "arg:P": "$$HOME-slim"},
			"--build-arg=P=$HOME-slim ",
		},
		"a dollar in a variable's value": {
			`args: {P: "${PRICE}"}`,
			settings{"build": `{"args":{"P":"a$b$$c"}}`, "arg:P": "a$b$$c"},
			"--build-arg=P=a$b$$c ",
		},
		"the same through .env": {
			"args: [COST]",
			settings{"build": `{"args":["COST"]}`, "arg:COST": "a$b$c"},
			"--build-arg=COST=a$b$c ",
		},
		"the platform": {
			"args: [DOCKER_DEFAULT_PLATFORM]",
			settings{"build": `{"args":["DOCKER_DEFAULT_PLATFORM"]}`, "arg:DOCKER_DEFAULT_PLATFORM": "linux/amd64"},
			"--build-arg=DOCKER_DEFAULT_PLATFORM=linux/amd64 ",
		},
		"keys that reach no builder": {
			"target: one, tags: [other], cache_to: [elsewhere], network: none",
			settings{"build": `{"cache_to":["elsewhere"],"network":"none","tags":["other"],"target":"one"}`},
			"--target=one ",
		},
		"a Dockerfile outside the context": {"dockerfile: ./../other.Dockerfile", settings{"dockerfile": "other.Dockerfile"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSpace(t)
			s.Env["FLAVOUR"] = "slim"
			s.Env["PRICE"] = "a$b$$c"
			files := sidecar(c.keys)
			files["environment/other.Dockerfile"] = "FROM scratch\n"
			files["environment/.env"] = "COST=$PRICE\n"
			dir := s.Task("t", files) + "/environment/"
			ready(s, "--env-allow", "FLAVOUR,PRICE")
			want := settings{"build": "{}", "build_context": "api", "dockerfile": "api/Dockerfile"}
			maps.Copy(want, c.settings)
			equal(t, "inputs digest", imageOf(s, "-api").InputsDigest, inputsOf(s, "t/environment", want))
			equal(t, "builds", s.Builds(), []string{"bud --format=docker --http-proxy=false --isolation=chroot --platform=linux/amd64 " + c.options +
				"--tag=" + repository + "/hb__" + contextOf(s, "t/environment") + "-api --file=" + dir + want["dockerfile"] + " " + dir + "api"})
		})
	}
}

func TestVerifierIsBuiltFromTests(t *testing.T) {
	s := newSpace(t)
	dir := s.Task("t", testkit.Files{
		"task.toml":                 "[environment]\ndocker_image = \"acme/task:1\"\n[verifier.environment]\ncpus = 3\n",
		"tests/Dockerfile":          "FROM scratch\n",
		"tests/docker-compose.yaml": "services:\n  main:\n    image: ${MAIN_IMAGE_NAME}\n    build: {args: {N: '${CPUS}'}}\n",
	})
	name := repository + "/hb__" + contextOf(s, "t/tests") + "-verifier"
	equal(t, "images", ready(s).Task("t").Images, []string{"acme/task:1", name + "@" + pushedDigest})
	contains(t, strings.Join(s.Builds(), "\n"), "--build-arg=N=3 --tag="+name+" --file="+dir+"/tests/Dockerfile "+dir+"/tests")
	equal(t, "inputs digest", imageOf(s, "-verifier").InputsDigest,
		inputsOf(s, "t/tests", map[string]string{"arg:N": "3", "build": `{"args":{"N":"3"}}`, "build_context": ".", "dockerfile": "Dockerfile"}))
}

func TestVerifiersMainImageNameHasNoSuffix(t *testing.T) {
	s := newSpace(t)
	s.Task("t", testkit.Files{
		"task.toml":                 "[environment]\ndocker_image = \"acme/task:1\"\n[verifier.environment]\n",
		"tests/Dockerfile":          "FROM scratch\n",
		"tests/docker-compose.yaml": "services: {main: {build: {args: [MAIN_IMAGE_NAME]}}}\n",
	})
	ready(s)
	contains(t, s.Builds()[0], "--build-arg=MAIN_IMAGE_NAME="+repository+"/hb__"+contextOf(s, "t/tests")+" ")
}

func TestStrayLineInAnInlineDockerfile(t *testing.T) {
	s := withEngines(t, "docker")
	s.Task("t", sidecar(`dockerfile_inline: "FROM scratch\nCOPPY a b"`))
	f := only(t, s.Validate(), "t", "build-invalid")
	equal(t, "finding", []any{f.File, f.Line, f.Fix}, []any{"t/" + testkit.Compose, 3, "did you mean COPY?"})
}

func TestRefusedBuildsNeverStart(t *testing.T) {
	const unsafe, invalid, secret = "image-build-unsafe", "build-invalid", "variable-secret-in-image"
	s := newSpace(t)
	s.Env["API_TOKEN"] = "hunter2-value"
	with := func(files testkit.Files, name, text string) testkit.Files {
		files[name] = text
		return files
	}
	context := func(path string) testkit.Files {
		return with(sidecar(""), testkit.Compose, "services:\n  api:\n    build: '"+path+"'\n")
	}
	cases := map[string]struct {
		files testkit.Files
		rule  string
	}{
		"secrets":         {sidecar("secrets: [a]"), unsafe},
		"ssh":             {sidecar("ssh: [default]"), unsafe},
		"extra-hosts":     {sidecar("extra_hosts: ['a=127.0.0.1']"), unsafe},
		"entitlements":    {sidecar("entitlements: [network.host]"), unsafe},
		"privileged":      {sidecar("privileged: true"), unsafe},
		"network":         {sidecar("network: host"), unsafe},
		"equal-keys":      {sidecar("args: {1: a, true: b}"), "build-invalid compose-portability"},
		"infinity":        {sidecar("args: {A: .inf}"), "build-invalid"},
		"empty-ssh":       {sidecar("ssh: []"), unsafe},
		"unprivileged":    {sidecar("privileged: false"), unsafe},
		"stray-line":      {sidecar("", "RUN a", "&& b"), "build-invalid"},
		"list-argument":   {sidecar("args: {A: [1]}"), "build-invalid"},
		"cache-login":     {sidecar("cache_from: ['type=s3,secret_access_key=x']"), unsafe},
		"other-context":   {sidecar("additional_contexts: {up: ..}"), unsafe},
		"remote":          {context("https://git.example/a.git"), unsafe},
		"home":            {context("~/a"), unsafe},
		"above":           {context("../tests"), unsafe},
		"absolute":        {context(s.Dir), unsafe},
		"file-above":      {sidecar("dockerfile: ../../instruction.md"), unsafe},
		"file-linked":     {sidecar("dockerfile: link"), unsafe},
		"no-context":      {context("./absent"), invalid},
		"no-file":         {sidecar("dockerfile: absent"), invalid},
		"no-source":       {sidecar("", "COPY absent /"), invalid},
		"inline-buildah":  {sidecar("dockerfile_inline: FROM scratch"), invalid},
		"nameless-arg":    {sidecar("args: {'a=b': c}"), invalid},
		"secret-value":    {sidecar("args: {A: '${API_TOKEN}'}"), secret},
		"secret-bare":     {sidecar("args: [API_TOKEN]"), secret},
		"secret-path":     {context("./${API_TOKEN}"), secret},
		"secret-dotenv":   {with(sidecar("args: [A]"), "environment/.env", "A=${API_TOKEN}\n"), secret},
		"secret-task-env": {with(sidecar("args: [A]"), "task.toml", "[environment]\ndocker_image = \"acme/task:1\"\nenv = {A = \"${API_TOKEN}\"}\n"), secret},
		"compose-name":    {with(testkit.Built(), "environment/compose.yaml", "services: {}\n"), "compose-file-name"},
		"main-name":       {with(testkit.Built(), testkit.Compose, "services: {main: {image: acme/api:1}}\n"), "image-main-name"},
		"doomed":          {with(testkit.Built(), "task_data.json", "[]"), "task-data"},
	}
	for id, c := range cases {
		s.Task(id, c.files)
	}
	s.Task("clash", with(sidecar(""), testkit.Compose, "services: {api: {build: ./api}, API: {build: ./api}}\n"))
	s.Must(os.Symlink("Dockerfile", filepath.Join(s.Dataset, "file-linked/environment/api/link")))
	report := s.Validate()
	for id, c := range cases {
		equal(t, id, report.Rules(id), c.rule)
	}
	contains(t, report.Rules("clash"), invalid)
	equal(t, "builds", len(s.Builds()), 0)
	if strings.Contains(report.Stdout+report.Stderr, "hunter2") {
		t.Error("the report holds the secret")
	}
	ready(s, "--only-tasks", "secret-bare", "--env-allow", "API_*")
	contains(t, strings.Join(s.Builds(), "\n"), "--build-arg=API_TOKEN=hunter2-value")
}

func TestComposeEnvFilesIsRefused(t *testing.T) {
	s := newSpace(t)
	s.Env["COMPOSE_ENV_FILES"] = "other.env"
	s.Task("t", testkit.Built())
	contains(t, only(t, s.Validate(), "t", "build-invalid").Message, "COMPOSE_ENV_FILES")
}
