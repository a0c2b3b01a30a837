package build_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/testkit"
)

const builtFile, imagesFile = "my-dataset/built-images.json", "my-dataset/compose-images.json"

// filler fills in the placeholders of a record about the task t.
func filler(s *testkit.Space) *strings.Replacer {
	context := contextOf(s, "t/environment")
	name := repository + "/hb__" + context
	return strings.NewReplacer("CONTEXT", context, "MAIN", name+"@"+pushedDigest, "API", name+"-api@"+pushedDigest, "CONFIG", configDigest)
}

func TestRecordBytes(t *testing.T) {
	s := newSpace(t)
	s.Task("t", testkit.Built())
	s.Task("a", testkit.Built())
	ready(s)
	equal(t, builtFile, s.Read(builtFile), filler(s).Replace(`{
  "CONTEXT": {
    "image": "MAIN",
    "pushed": true,
    "services": {
      "main": {
        "image": "MAIN",
        "pushed": true,
        "tool": "buildah"
      }
    },
    "tasks": [
      "a",
      "t"
    ],
    "tool": "buildah"
  }
}
`))
	equal(t, imagesFile, s.Read(imagesFile), filler(s).Replace(`{
  "MAIN": {
    "architecture": "amd64",
    "config": {
      "Cmd": [
        "built"
      ]
    },
    "config_digest": "CONFIG",
    "image": "MAIN",
    "inputs_digest": "`+inputsOf(s, "t/environment", map[string]string{"build": "{}", "build_context": ".", "dockerfile": "Dockerfile"})+`",
    "os": "linux",
    "record_version": 2
  }
}
`))
}

func TestRecordWithoutMainHasNoImage(t *testing.T) {
	s := newSpace(t)
	s.Task("t", sidecar(""))
	ready(s)
	equal(t, builtFile, decode(s, s.Read(builtFile)), decode(s, filler(s).Replace(
		`{"CONTEXT": {"pushed": true, "tool": "buildah", "tasks": ["t"], "services": {"api": {"image": "API", "pushed": true, "tool": "buildah"}}}}`)))
}

func TestBuildKeepsTheRestOfTheRecord(t *testing.T) {
	s := newSpace(t)
	s.Task("t", sidecar(""))
	s.Write(builtFile, filler(s).Replace(`{"other": [1.0], "CONTEXT": {"image": "old", "tool": "docker", "tasks": ["z"], "later": 1}}`))
	ready(s)
	equal(t, builtFile, decode(s, s.Read(builtFile)), decode(s, filler(s).Replace(`{"other": [1.0], "CONTEXT": {
		"image": "old", "pushed": false, "tool": "docker", "tasks": ["t", "z"], "later": 1, "services": {
			"main": {"image": "old", "pushed": false, "tool": "docker"}, "api": {"image": "API", "pushed": true, "tool": "buildah"}}}}`)))
}

func TestEntryFormsThatAreReused(t *testing.T) {
	s := newSpace(t)
	s.Task("t", testkit.Built())
	ready(s)
	s.Builds()
	for entry, builds := range map[string]int{
		`{"image": "MAIN", "pushed": true, "tool": "podman"}`:                        0,
		`{"services": {"main": "MAIN"}, "pushed": true}`:                             0,
		`{"services": {"main": {"image": "MAIN"}}, "pushed": true}`:                  0,
		`{"services": {"main": {"image": "MAIN", "pushed": true}}, "pushed": false}`: 0,
		`{"services": {"main": {"image": "MAIN", "pushed": false}}, "pushed": true}`: 1,
		`{"services": {"db": "MAIN"}, "image": "MAIN", "pushed": true}`:              1,
		`{"services": {"main": null}, "pushed": true}`:                               1,
		`{"image": "API", "pushed": true}`:                                           1,
		`"MAIN"`:                                                                     1,
	} {
		written := filler(s).Replace(`{"CONTEXT": ` + entry + `}`)
		s.Write(builtFile, written)
		ready(s)
		equal(t, entry+": builds", len(s.Builds()), builds)
		equal(t, entry+": left as it was", s.Read(builtFile) == written, builds == 0)
	}
}

func TestRecordWithAnotherInputsDigestStaysUntilItIsRebuilt(t *testing.T) {
	s := newSpace(t)
	s.Task("t", testkit.Built())
	ready(s)
	s.Builds()
	current := s.Read(imagesFile)
	old := strings.ReplaceAll(current, imageOf(s, "").InputsDigest, strings.Repeat("0", 64))
	s.Write(imagesFile, old)
	only(t, s.Validate("--no-build"), "t", "build-needed")
	equal(t, "record without a build", s.Read(imagesFile), old)
	ready(s)
	equal(t, "builds", len(s.Builds()), 1)
	equal(t, "record after the build", s.Read(imagesFile), current)
}

func TestWhatMakesABuildStale(t *testing.T) {
	edit := func(old, now string) func(*testkit.Space) {
		return func(s *testkit.Space) { s.Write(imagesFile, strings.ReplaceAll(s.Read(imagesFile), old, now)) }
	}
	for name, c := range map[string]struct {
		change func(*testkit.Space)
		builds int
	}{
		"another repository":  {func(s *testkit.Space) { s.Config("builds: {repository: other.example/t}") }, 0},
		"another tool":        {func(s *testkit.Space) { s.Config("builds: {tool: podman}") }, 0},
		"an instruction":      {func(s *testkit.Space) { s.Write("my-dataset/t/instruction.md", "Other.\n") }, 0},
		"an argument's value": {func(s *testkit.Space) { s.Env["FLAVOUR"], s.Env["GYM_ENV_ALLOW"] = "slim", "FLAVOUR" }, 1},
		"a skipped name":      {func(s *testkit.Space) { s.Write("my-dataset/t/environment/.git/HEAD", "h") }, 1},
		"a mode":              {func(s *testkit.Space) { s.Must(os.Chmod(filepath.Join(s.Dataset, "t", testkit.Compose), 0o700)) }, 1},
		"another platform":    {edit("amd64", "arm64"), 1},
		"an old version":      {edit(`"record_version": 2`, `"record_version": 1`), 1},
		"no config":           {func(s *testkit.Space) { s.Write(imagesFile, "{}") }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSpace(t)
			s.Task("t", sidecar("args: [FLAVOUR]"))
			ready(s)
			s.Builds()
			c.change(s)
			ready(s)
			ready(s)
			equal(t, "builds", len(s.Builds()), c.builds)
		})
	}
}
