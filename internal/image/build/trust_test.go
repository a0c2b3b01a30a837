package build_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/internal/testing/testregistry"
)

// A test's own process cannot start a builder behind the fence, so these see what a machine without namespaces does.
// test/real holds the fence itself.

func on(base string) testkit.Files {
	return testkit.Files{"task.toml": "", "environment/Dockerfile": "ARG BASE=" + base + "\nFROM $BASE\nEXPOSE 1\n"}
}

func TestABuilderThatCannotIsolateRunsNoCode(t *testing.T) {
	s := newSpace(t)
	delete(s.Env, "GYM_TRUST")
	s.Registry.Push("acme/trigger:1", testregistry.Image{Config: v1.Config{OnBuild: []string{"RUN true"}}})
	s.Task("copies", on("ghcr.io/acme/api:1"))
	s.Task("runs", testkit.Built("RUN true"))
	s.Task("triggered", on("acme/trigger:1"))
	report := s.Validate()
	contains(t, report.Stderr, "nothing with a RUN line is built")
	for id, line := range map[string]int{"runs": 3, "triggered": 2} {
		f := only(t, report, id, "build-needed")
		contains(t, f.Message+f.Fix, "cannot be isolated", "--trust", "trusted-folders")
		equal(t, id, f.Line, line)
	}
	builds := s.Builds()
	if len(builds) != 1 || strings.Contains(builds[0], "chroot") {
		t.Fatalf("want one build, and no chroot; got %q", builds)
	}
	contains(t, builds[0], "--network=none", "--build-context=ghcr.io/acme/api:1=docker-image://ghcr.io/acme/api@sha256:")
	equal(t, "exit status", s.Report("eval run", "--skip-unloadable").Status, 3)
	ready(s, "--trust")
}

func TestABuilderThatCannotBeFencedGetsNoRouteOut(t *testing.T) {
	s := withEngines(t, "docker")
	delete(s.Env, "GYM_TRUST")
	s.Env["FAILED_RUN"] += "\ncurl: (6) Could not resolve host: packages.example"
	s.Task("t", testkit.Built("RUN false"))
	report := s.Validate()
	contains(t, report.Stderr, "builds have no route out")
	f := only(t, report, "t", "build-needed")
	contains(t, f.Message+f.Fix, "no route out", "--trust")
	s.Validate("--trust")
	s.Validate("--builder=farm")
	equal(t, "builds, and those with no network", []int{len(calls(s, "|build|")), len(calls(s, "|--network=none|"))}, []int{3, 1})
}

func TestAProxyIsPassedOnlyIfTrustedAndOffered(t *testing.T) {
	s := withEngines(t, "podman")
	s.Env["HTTPS_PROXY"] = "http://me:password@proxy.example"
	s.Task("t", testkit.Built("RUN false"))
	s.Validate()
	delete(s.Env, "GYM_TRUST")
	s.Validate("--env-allow=HTTPS_PROXY")
	equal(t, "builds with the proxy", len(calls(s, "proxy.example")), 0)
	s.Validate("--env-allow=HTTPS_PROXY", "--trust")
	equal(t, "builds with the proxy", len(calls(s, "proxy.example")), 1)
}

func TestWhatGetsRoundAContainerWithNoNetwork(t *testing.T) {
	for line, escapes := range map[string]bool{
		"RUN curl https://packages.example":            false,
		"RUN --network=none true":                      false,
		"ADD data.tar /":                               false,
		"COPY --from=acme/api:1 /a /a":                 false,
		"RUN --mount=type=cache,target=/a true":        false,
		"ADD https://packages.example/a /":             true,
		"add --chmod=644 \\\n  git@git.example:a /":    true,
		`ADD ["a", "https://packages.example/a", "/"]`: true,
		"ADD $SOURCE /":                                true,
		"ONBUILD ADD https://packages.example/a /":     true,
		"RUN --network=host true":                      true,
		"RUN --security=insecure true":                 true,
		"COPY --from=oci-archive:/tmp/a.tar /a /a":     true,
		"RUN --mount=from=dir:/tmp/a,target=/a true":   true,
	} {
		if got := build.Escape("FROM scratch\n" + line); (got != "") != escapes {
			t.Errorf("%q: %q", line, got)
		}
	}
}

func TestBuildahsStoreIsPrivateAndKept(t *testing.T) {
	s := newSpace(t)
	temp := filepath.Join(s.Dir, "temp")
	s.Env["TMPDIR"] = temp
	open := filepath.Join(temp, "gym-buildah-0")
	s.Must(os.MkdirAll(open, 0o777))
	s.Must(os.Chmod(open, 0o777))
	s.Must(os.Symlink(t.TempDir(), open+"0"))
	s.Task("t", testkit.Built(`RUN echo "$TMPDIR" >>"$HOME/stores"; exit 1`))
	s.Validate()
	s.Validate()
	stores := strings.Fields(s.Read("stores"))
	info, err := os.Lstat(stores[0])
	s.Must(err)
	if info.Mode() != os.ModeDir|0o700 || stores[1] != stores[0] || filepath.Dir(stores[0]) != temp {
		t.Errorf("the stores are %q, with the mode %v", stores, info.Mode())
	}
}
