package docker

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/registry"
)

func localized(text string) (string, error) {
	file, err := parseDockerfile(text, map[string]string{"TAG": "3"}, registry.Platform{OS: "linux", Arch: "amd64"})
	if err != nil {
		return "", err
	}
	return file.withBases(func(reference string) (string, error) { return "held/" + reference, nil })
}

var dockerfiles = map[string]string{
	"\ufeffFROM a:1\r\nRUN true\r\n":                    "FROM held/a:1\nRUN true\r\n",
	"# syntax=docker/dockerfile:1\nfrom a":              "#\nFROM held/a",
	"FROM --platform=$BUILDPLATFORM \\\n  a as b\nRUN":  "FROM held/a as b\n\nRUN",
	"ARG TAG=1 N=\"a\"\nFROM ${N}:$TAG-$TARGETARCH":     "ARG TAG=1 N=\"a\"\nFROM held/a:3-amd64",
	"FROM a AS A\nFROM a\nFROM scratch":                 "FROM held/a AS A\nFROM a\nFROM scratch",
	"FROM scratch AS b\nCOPY --from=0 --from=b x y":     "FROM scratch AS b\nCOPY --from=0 --from=b x y",
	"FROM scratch\nCOPY --from=uv:1 /uv /uv":            "FROM scratch\nCOPY --from=held/uv:1 /uv /uv",
	"FROM scratch\nRUN --mount=from=a,target=/a \\\n a": "FROM scratch\nRUN --mount=from=held/a,target=/a \\\n a",
	"FROM scratch\nRUN --mount=type=secret,id=a b":      "FROM scratch\nRUN  b",
	"FROM scratch\nRUN --mount=type=ssh,required b":     "FROM scratch\nRUN --mount=type=ssh,required b",
	"FROM scratch\nRUN <<END\nFROM a\nEND":              "FROM scratch\nRUN <<END\nFROM a\nEND",
}

func TestBasesAreReplaced(t *testing.T) {
	for text, want := range dockerfiles {
		if got, err := localized(text); got != want || err != nil {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
	if _, err := localized("FROM a\nRUN --network=host true"); !errors.Is(err, build.ErrEngineUnavailable) {
		t.Errorf("a line that asks for the host's network gave %v", err)
	}
	// Podman would read this as a file of the host.
	if got, err := localized("FROM oci-archive:/tmp/image.tar"); err == nil {
		t.Errorf("a base that is no reference gave %q", got)
	}
}

func FuzzDockerfile(f *testing.F) {
	for text := range dockerfiles {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := localized(text); err == nil && strings.Count(got, "\n") != strings.Count(text, "\n") {
			t.Errorf("the lines have moved: %q", got)
		}
	})
}

func TestPackContext(t *testing.T) {
	outside := t.TempDir()
	dir := t.TempDir()
	writeFile(t, outside+"/secret", "secret")
	writeFile(t, dir+"/.dockerignore", "\ufeff# logs\r\n**/*.log\r\ndata\r\n!data/kept\r\n")
	for _, name := range []string{"app/main.py", "app/run.log", "data/kept", "data/dropped"} {
		writeFile(t, dir+"/"+name, "text")
	}
	for _, err := range []error{os.Symlink(outside, dir+"/link"), syscall.Mkfifo(dir+"/pipe", 0o644)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	request := build.EngineRequest{ContextDir: dir, DockerfilePath: dir + "/Dockerfile"}
	expect := func(want ...string) {
		t.Helper()
		var packed bytes.Buffer
		if err := packContext(&packed, request, "FROM a"); err != nil {
			t.Fatal(err)
		}
		var names []string
		archive := tar.NewReader(&packed)
		for header, err := archive.Next(); err == nil; header, err = archive.Next() {
			names = append(names, header.Name)
		}
		if diff := cmp.Diff(append(want, "Dockerfile"), names); diff != "" {
			t.Error(diff)
		}
	}
	expect("app", "app/main.py", "data/kept", "link")

	own := dir + "/Dockerfile.dockerignore"
	writeFile(t, own, "*\n!link\n")
	expect("link")

	for _, err := range []error{os.Remove(own), os.Symlink(outside+"/secret", own)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := packContext(&bytes.Buffer{}, request, "FROM a"); err == nil {
		t.Error("an ignore file outside the context was read")
	}
}
