package main

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/internal/testing/testregistry"
)

func plainImage(name string) testkit.Files {
	return testkit.Files{"task.toml": "[environment]\ndocker_image = \"" + name + "\"\n"}
}

// inspected runs a command with --inspect, and checks its exit status and the rules that begin with image-.
func inspected(s *testkit.Space, status int, rules, command string, flags ...string) {
	s.Helper()
	report := s.Report(command, append(flags, "--inspect", "--cache-dir", filepath.Join(s.Dir, "cache"))...)
	var got []string
	for rule := range strings.FieldsSeq(report.Rules("t")) {
		if strings.HasPrefix(rule, "image-") {
			got = append(got, rule)
		}
	}
	if report.Status != status || strings.Join(got, " ") != rules {
		s.Errorf("%s %q: exit %d with %q, want %d with %q\n%s", command, flags, report.Status, got, status, rules, report.Stderr)
	}
}

func TestInspectReadsTheImageThatWillRun(t *testing.T) {
	sound := [][]byte{testregistry.Tar(testregistry.Linux()...)}
	broken := append(sound, testregistry.Tar(testregistry.Whiteout("/usr/bin/bash")))
	for name, test := range map[string]struct {
		files       testkit.Files
		status      int
		afterTheTag string
	}{
		"a plain tag is followed": {plainImage("acme/moving:1"), 1, "image-tool-missing"},
		"a pin stays":             {testkit.Files{"task.toml": "", "environment/Dockerfile": "FROM acme/moving:1\n"}, 0, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := testkit.New(t)
			s.Task("t", test.files)
			s.Registry.Push("acme/moving:1", testregistry.Image{Layers: sound})
			inspected(s, 3, "image-unreachable", "dataset validate", "--offline")
			inspected(s, 0, "", "dataset validate")

			s.Registry.Push("acme/moving:1", testregistry.Image{Layers: broken})
			s.Registry.ResetCounts()
			inspected(s, 0, "", "dataset validate", "--offline")
			if requests := s.Registry.Count("", ""); requests > 0 {
				t.Errorf("%d requests while offline", requests)
			}
			inspected(s, test.status, test.afterTheTag, "dataset audit")
			inspected(s, test.status, test.afterTheTag, "dataset validate", "--offline")
			inspected(s, 0, test.afterTheTag, "dataset validate", "--ignore", "image-tool-missing")
		})
	}
}

func TestOnlyAnOutageOfInspectStopsAnEvaluation(t *testing.T) {
	for image, test := range map[string]struct {
		status  int
		skipped bool
	}{
		"acme/terabyte:1":     {0, false},
		"acme/malformed:1":    {0, false},
		"acme/without-bash:1": {0, true},
		"down/task:1":         {3, false},
	} {
		t.Run(image, func(t *testing.T) {
			s := testkit.New(t)
			s.Registry.Push("acme/malformed:1", testregistry.Image{Layers: [][]byte{testregistry.Claim(1000)}})
			s.Task("t", plainImage(image))
			s.Task("sound", plainImage("acme/with-bash:1"))
			report := s.Report("eval run", "--inspect", "--skip-unloadable")
			skipped := strings.Contains(report.Stderr, "--exclude-tasks t")
			if report.Status != test.status || skipped != test.skipped || report.Task("sound").Status != "ready" {
				t.Errorf("exit %d, left out: %v\n%s", report.Status, skipped, report.Stderr)
			}
		})
	}
}

func TestInspectDoesNotReportAnUnknownImageAgain(t *testing.T) {
	s := testkit.New(t)
	s.Task("t", plainImage("acme/absent:1"))
	inspected(s, 1, "image-unresolved", "dataset validate")
	if reads := s.Registry.Count(http.MethodGet, "blobs"); reads > 0 {
		t.Errorf("%d blobs were read", reads)
	}
}

func TestInspectUsesTheLoginAndTheDeploymentsPython(t *testing.T) {
	s := testkit.New(t)
	files := append(testregistry.Linux(), testregistry.Program("/opt/python"))
	s.Registry.Push("private/app:1", testregistry.Image{Layers: [][]byte{testregistry.Tar(files...)}})
	task := plainImage("private/app:1")
	task[testkit.Compose] = "services:\n  main: {expose: ['80']}\n" +
		"  relay: {image: 'private/app:1', command: [serve], network_mode: 'service:main'}\n"
	s.Task("t", task)
	s.Config("sandbox: {opensandbox: {images: {auth: {'" + s.Registry.Host() + "': " +
		"{username: " + testregistry.User + ", password: " + testregistry.Password + "}}}}}")
	inspected(s, 1, "image-tool-missing", "dataset validate")
	s.Config("sandbox: {opensandbox: {networking: {python_executable: /opt/python}}}")
	inspected(s, 0, "", "dataset validate")
}
