package build_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/internal/testing/testregistry"
)

// fakeEngine answers as podman, docker and docker-buildx do, and adds each call to calls.txt, with bars between its arguments.
// A test makes a command fail by naming it in FAIL.
const fakeEngine = `#!/bin/sh
(IFS='|'; printf '%s\n' "${0##*/}|$*") >>"$HOME/calls.txt"
[ "$1" = "$FAIL" ] && exit 1
[ "$1" = buildx ] && shift
while [ "${1#--}" != "$1" ]; do shift; done
one=sha256:$(printf %064d 1)
for word; do
	case $word in
	--metadata-file=*) printf '{"containerimage.digest": "%s"}' "$PUSHED" >"${word#*=}" ;;
	--digestfile=*) echo "$PUSHED" >"${word#*=}" ;;
	--file=*) while read -r line; do [ "$line" = "RUN false" ] && echo "ERROR: $FAILED_RUN" && exit 1; echo "$line"; done <"${word#*=}" ;;
	esac
done
case $1:$word in
inspect:*) printf "$NODES" ;;
image:*) echo '[{"Id": "'$one'", "Os": "linux", "Architecture": "'${ARCH:-amd64}'", "Config": {"Cmd": ["built"]}, "Healthcheck": {"Test": ["CMD", "ok"]}}]' ;;
esac
`

// withEngines replaces the space's builders with the named ones, and leaves builds.tool unset.
func withEngines(t *testing.T, names ...string) *testkit.Space {
	s := newSpace(t)
	s.Config("builds: {tool: ''}")
	for _, name := range names {
		if name != "buildah" {
			s.Program(name, fakeEngine)
		}
	}
	if len(names) == 0 || names[0] != "buildah" {
		s.Must(os.Remove(filepath.Join(s.Dir, "bin/buildah")))
	}
	s.Env["PATH"] = filepath.Join(s.Dir, "bin")
	s.Env["PUSHED"] = pushedDigest
	s.Env["FAILED_RUN"] = `failed to solve: process "/bin/sh -c false" did not complete successfully: exit code: 1`
	return s
}

// serveBuilt has the registry hold the images of a task, by the endings of their names, as if buildx had pushed them.
func serveBuilt(s *testkit.Space, registry *testregistry.Registry, id string, endings ...string) {
	image := testregistry.Image{Config: v1.Config{Cmd: []string{"built"}, OnBuild: []string{"RUN later"}}}
	for _, ending := range endings {
		s.Env["PUSHED"] = registry.Push("built/hb__"+contextOf(s, id+"/environment")+ending+":latest", image)
	}
}

func TestBuildxImageIsReadFromItsRegistryIfTheMirrorLacksIt(t *testing.T) {
	s := withEngines(t, "docker")
	target := testkit.StartRegistry(t)
	s.Config("builds: {repository: '" + target.Host() + "/built'}")
	s.Task("t", testkit.Built())
	contains(t, only(t, s.Validate(), "t", "build-needed").Message, "cannot be read back")
	serveBuilt(s, target, "t", "")
	ready(s)
	equal(t, "triggers", imageOf(s, "").Config.OnBuild, []string{"RUN later"})
}

// calls returns the calls of the fake engines that hold part.
func calls(s *testkit.Space, part string) (found []string) {
	text, _ := os.ReadFile(filepath.Join(s.Dir, "calls.txt"))
	for line := range strings.Lines(string(text)) {
		if strings.Contains(line, part) {
			found = append(found, strings.TrimSuffix(line, "\n"))
		}
	}
	return found
}

func TestChoiceOfBuilder(t *testing.T) {
	const all, local = "buildah podman docker", "+builds.repository="
	for name, c := range map[string]struct{ engines, flags, fail, nodes, tool, needed string }{
		"buildah first":           {engines: all, tool: "buildah"},
		"then podman":             {engines: "podman docker", tool: "podman"},
		"then docker":             {engines: "docker", tool: "docker"},
		"the plugin alone":        {engines: "docker-buildx", tool: "docker"},
		"the plugin beside":       {engines: "docker docker-buildx", fail: "buildx", tool: "docker"},
		"as configured":           {engines: all, flags: "+builds.tool=podman", tool: "podman"},
		"a named builder":         {engines: all, flags: "--builder=farm", tool: "docker"},
		"no repository":           {engines: all, flags: local, tool: "docker"},
		"a farm with a node down": {engines: "docker", nodes: `Error: down\nStatus:  running\n`, tool: "docker"},
		"none":                    {needed: "neither buildah nor podman"},
		"not the configured one":  {engines: "docker", flags: "+builds.tool=podman", needed: "podman is not on PATH"},
		"nowhere to push":         {engines: all, flags: local + " +builds.tool=buildah", needed: "builds.repository is not set"},
		"no plugin":               {engines: "docker", fail: "buildx", needed: "no buildx plugin"},
		"no engine":               {engines: "docker", flags: local, fail: "version", needed: "no Docker engine"},
		"no engine for a farm":    {engines: "docker-buildx", flags: local + " --builder=farm", needed: "no Docker engine"},
		"a farm that is down":     {engines: all, flags: "--builder=farm", nodes: `Error: down\n`, needed: `"farm" does not answer (down)`},
		"builds off":              {engines: all, flags: "+builds.enabled=false", needed: "builds are off"},
	} {
		t.Run(name, func(t *testing.T) {
			s := withEngines(t, strings.Fields(c.engines)...)
			s.Sandbox, s.Configs = "", s.Configs[1:] // a provider that pulls would refuse a local image first
			s.Env["FAIL"], s.Env["NODES"] = c.fail, c.nodes
			s.Task("t", testkit.Built())
			if c.needed != "" {
				f := only(t, s.Validate(strings.Fields(c.flags)...), "t", "build-needed")
				contains(t, f.Message, c.needed)
				equal(t, "is an outage", f.Cause == "outage", name != "builds off")
				return
			}
			readBack := c.tool == "docker" && c.flags != local
			if readBack {
				serveBuilt(s, s.Registry, "t", "")
			}
			ready(s, strings.Fields(c.flags)...)
			contains(t, s.Read(builtFile), `"tool": "`+c.tool+`"`)
			image, name := imageOf(s, ""), "hb__"+contextOf(s, "t/environment")
			if c.flags != local {
				name = repository + "/" + name + "@" + s.Env["PUSHED"]
			}
			equal(t, "image", []string{image.Pinned, image.Config.Cmd[0]}, []string{name, "built"})
			equal(t, "config digest is the builder's", image.ConfigDigest == configDigest, !readBack)
			ready(s, append(strings.Fields(c.flags), "--no-build")...)
		})
	}
}

func TestPodman(t *testing.T) {
	s := withEngines(t, "podman")
	s.Task("t", testkit.Built())
	s.Env["ARCH"] = "arm64"
	contains(t, only(t, s.Validate(), "t", "build-failed").Message, "linux/arm64, not linux/amd64")
	equal(t, "pushes", len(calls(s, "|push|")), 0)
	s.Env["ARCH"], s.Env["FAIL"] = "", "push"
	contains(t, only(t, s.Validate(), "t", "build-needed").Fix, "logged in")
	delete(s.Env, "FAIL")
	ready(s)
	equal(t, "health check", decode(s, string(imageOf(s, "").Config.Healthcheck["Test"])), any([]any{"CMD", "ok"}))
}

func TestTaskTextNeverBecomesAFlag(t *testing.T) {
	s := withEngines(t, "podman")
	dir := s.Task("t", testkit.Files{
		testkit.Compose:          `services: {api: {build: {context: "--volume", dockerfile: "-", target: "--privileged", args: {"--A": "b c; $$(d) --e"}}}}`,
		"environment/--volume/-": "FROM scratch\n",
	}) + "/environment/--volume"
	ready(s)
	equal(t, "build", calls(s, "|build|"), []string{"podman|build|--format=docker|--http-proxy=false|--platform=linux/amd64|--build-arg=--A=b c; $(d) --e|--target=--privileged|--tag=" +
		repository + "/hb__" + contextOf(s, "t/environment") + "-api|--file=" + dir + "/-|" + dir})
}

func TestDockerfileWithATellingNameIsCopied(t *testing.T) {
	for _, name := range []string{"Dockerfile.in", "one,two", `a"b`} {
		t.Run(name, func(t *testing.T) {
			s := withEngines(t, "podman")
			files := sidecar("dockerfile: '" + name + "'")
			files["environment/api/"+name] = "FROM scratch AS mine\n"
			s.Task("t", files)
			ready(s)
			equal(t, "files of the dataset", len(calls(s, "--file="+s.Dataset)), 0)
			contains(t, s.Read(logOf(s, "t", "-api")), "AS mine")
		})
	}
}

// chain returns a task in which app draws on lib, and lib on main.
func chain(libLine string) testkit.Files {
	files := testkit.Built()
	files[testkit.Compose] = `services:
  app: {build: {dockerfile_inline: "FROM base\n", additional_contexts: {base: "service:lib"}}}
  lib: {build: {dockerfile_inline: "FROM root\n` + libLine + `\n", additional_contexts: ["root=service:main"]}}
`
	return files
}

func TestServiceContexts(t *testing.T) {
	s := withEngines(t, "buildah", "docker")
	s.Task("t", chain(""))
	serveBuilt(s, s.Registry, "t", "", "-lib", "-app")
	ready(s, "--builder=farm", "--build-jobs=1")
	name, builds := repository+"/hb__"+contextOf(s, "t/environment"), calls(s, "docker|buildx|--builder=farm|build|")
	if len(builds) != 3 {
		t.Fatal(builds)
	}
	contains(t, builds[0], "|--push|", "|--tag="+name+"|")
	contains(t, builds[1], "|--build-context=root=docker-image://"+name+"@"+s.Env["PUSHED"]+"|", "|--tag="+name+"-lib|")
	contains(t, builds[2], "|--build-context=base=docker-image://"+name+"-lib@"+s.Env["PUSHED"]+"|", "|--tag="+name+"-app|")
	equal(t, "inputs digest", imageOf(s, "-app").InputsDigest, inputsOf(s, "t/environment", map[string]string{
		"build": `{"additional_contexts":{"base":"service:lib"},"dockerfile_inline":"FROM base\n"}`, "build_context": ".", "dockerfile": "Dockerfile",
		"dep:lib": imageOf(s, "-lib").InputsDigest,
	}))
}

func TestServiceContextsThatCannotBeBuilt(t *testing.T) {
	s := withEngines(t, "docker")
	s.Task("failed", chain("RUN false"))
	serveBuilt(s, s.Registry, "failed", "")
	s.Task("circle", sidecar("additional_contexts: {me: 'service:api'}"))
	s.Task("unknown", sidecar("additional_contexts: {db: 'service:db'}"))
	s.Task("pulled", sidecar("additional_contexts: {base: 'service:main'}"))
	report := s.Validate("--build-jobs=1")
	equal(t, "service", only(t, report, "failed", "build-failed").Service, "lib")
	contains(t, only(t, report, "circle", "build-invalid").Message, "api -> api")
	contains(t, only(t, report, "unknown", "build-invalid").Message, "names no service")
	contains(t, only(t, report, "pulled", "build-needed").Message, "not built itself")
	equal(t, "builds", len(calls(s, "|build|")), 2)
}

func TestAnAliasDoesNotTakeAShortNameFromDockerHub(t *testing.T) {
	s := newSpace(t)
	s.Write(".config/containers/registries.conf.d/names.conf", "[aliases]\naway = 'other.example/away'\nhome = 'docker.io/library/home'\n")
	s.Task("t", testkit.Files{"task.toml": "", "environment/Dockerfile": "FROM away:1\nCOPY --from=home a /\nCOPY --from=plain a /\n"})
	s.Validate()
	contains(t, s.Builds()[0], "=false --build-context=away:1=docker-image://docker.io/library/away:1 --isolation")
}
