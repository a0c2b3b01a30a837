//go:build real && buildx

package real_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/testkit"
)

// newFarm returns a site that builds on a buildkitd of its own, as the builder farm.
func newFarm(t *testing.T, required *login) *site {
	s := newSite(t, "docker", required)
	socket := filepath.Join(s.temp, "buildkitd.sock")
	s.serve("buildkitd", "--oci-worker-net=host", "--containerd-worker=false", "--config="+s.Write("buildkitd.toml", ""),
		"--root="+s.temp+"/buildkit", "--addr=unix://"+socket, "--otel-socket-path="+s.temp+"/otel.sock")
	eventually(t, "buildkitd listens", func() bool {
		_, err := os.Stat(socket)
		return err == nil
	})
	s.Env["DOCKER_CONFIG"] = filepath.Dir(s.Write(".docker/config.json", "{}"))
	s.output("docker-buildx", "create", "--name=farm", "--driver=remote", "unix://"+socket)
	s.flags = []string{"--builder=farm"}
	return s
}

func TestBuildx(t *testing.T) { testBuilder(t, newFarm) }

func TestBuildxServiceContexts(t *testing.T) {
	s := newFarm(t, nil)
	for id, line := range map[string]string{"chain": "echo lib >>/trail", "broken": "echo no lib; exit 1"} {
		s.shellTask(id, "RUN echo main >/trail", `CMD ["/bin/sh"]`)
		s.Write(filepath.Join("my-dataset", id, testkit.Compose), `services:
  app:
    build:
      additional_contexts: {base: "service:lib"}
      dockerfile_inline: |
        FROM base
        RUN test "$$(echo $$(cat /trail))" = "main lib"
        ENV FROM_APP=1
  lib:
    build:
      additional_contexts: [root=service:main]
      dockerfile_inline: |
        FROM root
        RUN `+line+`
`)
	}
	report := s.gym(1, "dataset validate")
	s.expectRules(report, map[string]string{"broken": "build-failed"})
	s.expectText(fault(report, "broken").Message, `service "lib"`)
	s.expectText(fault(report, "broken").Detail, "no lib\n")
	s.expectRecordsAsServed(4)
	s.expectText(s.Read("my-dataset/compose-images.json"), "FROM_APP=1")
}

func TestBuildxAsDockersPlugin(t *testing.T) {
	s := newFarm(t, nil)
	s.Must(os.MkdirAll(filepath.Join(s.Dir, ".docker/cli-plugins"), 0o755))
	s.Must(os.Symlink(tool(t, "docker-buildx"), filepath.Join(s.Dir, ".docker/cli-plugins/docker-buildx")))
	s.Env["PATH"] = filepath.Join(s.temp, "bin")
	s.Must(os.Mkdir(s.Env["PATH"], 0o755))
	s.Must(os.Symlink(tool(t, "docker"), filepath.Join(s.Env["PATH"], "docker")))
	s.shellTask("t", "RUN true")
	s.gym(0, "dataset validate")
	s.expectRecordsAsServed(1)
}

func TestBuildxThatDoesNotAnswer(t *testing.T) {
	s := newSite(t, "docker", nil)
	s.output("docker-buildx", "create", "--name=down", "--driver=remote", "unix://"+s.temp+"/down.sock")
	s.Task("t", testkit.Built())
	for _, builder := range []string{"down", "unknown"} {
		report := s.gym(3, "dataset validate", "--builder="+builder)
		s.expectRules(report, map[string]string{"t": "build-needed"})
		s.expectText(fault(report, "t").Message, `"`+builder+`" does not answer`)
	}
}
