//go:build real

package real_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/testkit"
)

func TestBuildFence(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	makeWorld(t)
	tool(t, "slirp4netns")
	for _, builder := range []string{"buildah", "podman"} {
		t.Run(builder, func(t *testing.T) { testBuildFence(newSite(t, builder, nil)) })
		t.Run(builder+" without slirp4netns", func(t *testing.T) { testNoRouteOut(newSite(t, builder, nil)) })
	}
}

// buildOutput builds a task with the lines, and returns the report and the build's log.
func (s *site) buildOutput(status int, lines []string, flags ...string) (testkit.Report, string) {
	s.Helper()
	s.removeRecords()
	s.Must(os.RemoveAll(s.Out))
	// The first line keeps podman's cache from answering.
	s.shellTask("t", append([]string{fmt.Sprintf("ENV FLAGS=%q", flags)}, lines...)...)
	report := s.gym(status, "dataset validate", append(flags, "--out", s.Out)...)
	logs, _ := filepath.Glob(filepath.Join(s.Out, "builds/*.log"))
	if len(logs) != 1 {
		s.Fatalf("want one log, got %q", logs)
	}
	return report, s.Read(strings.TrimPrefix(logs[0], s.Dir))
}

func testBuildFence(s *site) {
	t := s.TB.(*testing.T)
	s.Env["HTTPS_PROXY"] = "http://me:password@" + lanMachine + ":8099"
	report, log := s.buildOutput(0, []string{
		"RUN ! env | grep -i _proxy",
		"RUN test $(( 0x$(awk '/^CapBnd/ {print $2}' /proc/self/status) >> 12 & 3 )) = 0", // neither NET_ADMIN nor NET_RAW
		"RUN ! wget -qO- " + s.mirror + "/v2/",
		"ADD http://" + publicSite + ":8099/index.html /page",
		"RUN " + tour(),
	})
	expectReached(t, log, "name public")
	s.expectText(report.Stderr, "builds reach public addresses only")

	private := []string{"ADD http://" + lanMachine + ":8099/index.html /page"}
	report, _ = s.buildOutput(3, private)
	s.expectText(fault(report, "t").Fix, "--trust")

	_, log = s.buildOutput(0, append(private, "RUN "+tour()), "--trust")
	expectReached(t, log, everywhere)
}

func testNoRouteOut(s *site) {
	broken := s.Write("bin/slirp4netns", "#!/bin/sh\nexit 1\n")
	s.Must(os.Chmod(broken, 0o755))
	s.Env["PATH"] = filepath.Dir(broken) + ":" + s.Env["PATH"]
	report, log := s.buildOutput(3, []string{"RUN " + tour(), "RUN wget -qO- http://packages.example:8099/"})
	expectReached(s.TB.(*testing.T), log, "")
	s.expectText(report.Stderr, "builds have no route out")
	s.expectText(fault(report, "t").Message+fault(report, "t").Fix, "no route out", "--trust")
}
