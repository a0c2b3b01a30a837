package prepare_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/prepare"
)

func spaceWithBuilder(t *testing.T) *testkit.Space {
	t.Parallel()
	s := testkit.New(t)
	s.FakeBuilder()
	return s
}

// validateBuilding validates, and checks the exit status and the number of builds.
func validateBuilding(s *testkit.Space, status, builds int, flags ...string) testkit.Report {
	s.Helper()
	report := s.Validate(flags...)
	if ran := s.Builds(); report.Status != status || len(ran) != builds {
		s.Fatalf("want exit %d and %d builds, got exit %d and %q\n%s", status, builds, report.Status, ran, report.Stdout)
	}
	return report
}

// buildUsers returns a list of tasks from the dataset's one entry in built-images.json.
func buildUsers(s *testkit.Space, key string) string {
	s.Helper()
	var entries map[string]map[string]json.RawMessage
	s.Must(json.Unmarshal([]byte(s.Read("my-dataset/built-images.json")), &entries))
	if len(entries) != 1 {
		s.Fatalf("want one entry, got %d", len(entries))
	}
	var ids []string
	for _, entry := range entries {
		_ = json.Unmarshal(entry[key], &ids) // an absent list is empty
	}
	return strings.Join(ids, " ")
}

func TestSecondRunNeedsNoBuilder(t *testing.T) {
	s := spaceWithBuilder(t)
	s.Task("t", testkit.Built())
	first := validateBuilding(s, 0, 1)
	s.Env["PATH"] = ""
	for _, flags := range [][]string{nil, {"--offline"}, {"--no-build"}, {"--at", "seed"}} {
		if again := validateBuilding(s, 0, 0, flags...); again.Stdout != first.Stdout {
			t.Errorf("with %v the report differs:\n%s", flags, again.Stdout)
		}
	}
}

func TestChangedFileRebuildsOnlyItsContext(t *testing.T) {
	s := spaceWithBuilder(t)
	files := testkit.Built()
	files["task.toml"], files["tests/Dockerfile"] = "[verifier]\nenvironment_mode = \"separate\"\n", "FROM scratch\n"
	s.Task("a", files)
	s.Task("b", files)
	before := validateBuilding(s, 0, 2)
	s.Write("my-dataset/b/environment/new.txt", "1")
	after := validateBuilding(s, 0, 1)
	if !slices.Equal(after.Task("a").Images, before.Task("a").Images) || slices.Equal(after.Task("b").Images, before.Task("b").Images) {
		t.Errorf("only b's image should change:\n%s\n%s", before.Stdout, after.Stdout)
	}
	s.Write("my-dataset/a/tests/test.sh", "exit 1\n")
	validateBuilding(s, 0, 1)
}

func TestFirstSoundTaskOwnsASharedBuild(t *testing.T) {
	s := spaceWithBuilder(t)
	for _, id := range []string{"a", "b", "c", "d"} {
		files := testkit.Built()
		files[testkit.Compose] = "services: {main: {build: {args: [OWNER]}}}\n"
		files["task.toml"] = "[environment.env]\nOWNER = \"" + id + "\"\n"
		s.Task(id, files)
	}
	s.Write("my-dataset/a/task_data.json", "[]")
	s.Must(os.Chmod(filepath.Join(s.Dataset, "d/environment/Dockerfile"), 0o700))
	report := s.Validate()
	if builds := s.Builds(); len(builds) != 1 || !strings.Contains(builds[0], "OWNER=b ") {
		t.Errorf("want one build with b's settings, got %q", builds)
	}
	for id, want := range map[string]string{"a": "task-data", "b": "", "c": "", "d": "build-invalid"} {
		if got := report.Rules(id); got != want {
			t.Errorf("%s: got %q, want %q", id, got, want)
		}
	}
	if got := buildUsers(s, "tasks"); got != "b c" {
		t.Errorf("tasks: got %q", got)
	}
	validateBuilding(s, 1, 0)
}

// An audit with no record works out no context digest, and must still tell which tasks would share a build.
func TestAuditAndValidateAgreeOnSharedBuilds(t *testing.T) {
	s := spaceWithBuilder(t)
	want := map[string]bool{"first": false, "same": false, "with-cache": true, "with-file": false, "with-mode": true}
	for id := range want {
		s.Task(id, testkit.Built())
	}
	s.Write("my-dataset/with-cache/environment/__pycache__/a", "")
	s.Write("my-dataset/with-file/environment/a", "")
	s.Must(os.Chmod(filepath.Join(s.Dataset, "with-mode/environment/Dockerfile"), 0o700))
	for _, command := range []string{"dataset audit", "dataset validate", "dataset audit"} {
		report := s.Report(command)
		for id, isRefused := range want {
			if got := report.Rules(id); strings.Contains(got, "build-invalid") != isRefused {
				t.Errorf("%s: %s got %q", command, id, got)
			}
		}
	}
}

func TestForcedTasks(t *testing.T) {
	s := spaceWithBuilder(t)
	declared := testkit.Built()
	delete(declared, "task.toml")
	s.Task("a", testkit.Built())
	for _, id := range []string{"b", "c", "d"} {
		s.Task(id, declared)
	}
	check := func(report testkit.Report, modes, forced string) {
		t.Helper()
		var got []string
		for _, task := range report.Tasks {
			got = append(got, task.Mode)
		}
		if strings.Join(got, " ") != modes || buildUsers(s, "forced_tasks") != forced {
			t.Errorf("got the modes %q and forced_tasks %q, want %q and %q", got, buildUsers(s, "forced_tasks"), modes, forced)
		}
	}
	check(validateBuilding(s, 0, 1, "+builds.force=true", "--only-tasks", "a,b"), "build build", "b")
	// An audit writes nothing, reuse extends the list, and the list outlasts the setting.
	check(s.Report("dataset audit", "+builds.force=true", "--offline"), "build build build build", "b")
	check(validateBuilding(s, 0, 0, "+builds.force=true", "--only-tasks", "c"), "build", "b c")
	check(validateBuilding(s, 0, 0), "build build build prebuilt", "b c")
	if got := buildUsers(s, "tasks"); got != "a b" {
		t.Errorf("tasks changes only with a build, but is %q", got)
	}
}

func TestRunsThatNeverBuild(t *testing.T) {
	s := spaceWithBuilder(t)
	s.Task("t", testkit.Built())
	for _, c := range []struct{ command, flags, rules string }{
		{"dataset validate", "--no-build", "build-needed"},
		{"dataset validate", "--offline", "build-needed"},
		{"dataset validate", "--at=seed", "image-record"},
		{"dataset validate", "+builds.repository=", "build-unpushed"},
		{"dataset validate", "+builds.repository= --no-build", "build-unpushed"},
		{"dataset validate", "+builds.repository=CHANGE-ME", "build-needed config-placeholder"},
		{"dataset validate", "+builds.platform=linux/arm64", "build-platform"},
		{"dataset audit", "", "build-needed"},
		{"dataset audit", "+builds.repository= --offline", "build-needed"},
	} {
		if got := s.Report(c.command, strings.Fields(c.flags)...).Rules("t"); got != c.rules || len(s.Builds()) > 0 {
			t.Errorf("%s %s: got %q, want %q and no build", c.command, c.flags, got, c.rules)
		}
	}
}

func TestServerComparesNoBuildInputs(t *testing.T) {
	s := spaceWithBuilder(t)
	files := testkit.Built()
	files[testkit.Compose] = "services: {main: {build: {args: [FLAVOUR]}}}\n"
	s.Task("t", files)
	s.Env["FLAVOUR"] = "slim"
	validateBuilding(s, 0, 1, "--env-allow", "FLAVOUR")
	delete(s.Env, "FLAVOUR")
	validateBuilding(s, 0, 0, "--at", "seed")
	if got := s.Report("dataset audit", "--offline").Rules("t"); got != "audit-record-stale build-needed" {
		t.Errorf("an audit does compare them, but got %q", got)
	}
}

func TestBuiltConfigIsChecked(t *testing.T) {
	s := spaceWithBuilder(t)
	s.Task("t", testkit.Files{
		testkit.Compose:              "services:\n  main: {depends_on: {api: {condition: service_healthy}}}\n  api: {build: ./api}\n",
		"environment/api/Dockerfile": "FROM scratch\n",
	})
	// Only the built image can tell that api has no health check.
	if report := validateBuilding(s, 3, 0, "--no-build"); report.Rules("t") != "build-needed" {
		t.Error(report.Stdout)
	}
	if report := validateBuilding(s, 1, 1); report.Task("t").Status != prepare.Skipped {
		t.Error(report.Stdout)
	}
}

func TestARecordedBuildThatCannotBeHadIsBuiltAgain(t *testing.T) {
	s := spaceWithBuilder(t)
	s.Task("t", testkit.Built())
	// Of all that the fake builder pushes, the registry has only what lies below built/.
	validateBuilding(s, 0, 1, "+builds.repository=registry.example/lost")
	expectRules(t, validateBuilding(s, 1, 0, "--no-build"), map[string]string{"t": "audit-image-gone"})
	expectRules(t, validateBuilding(s, 0, 1), map[string]string{"t": ""})
	validateBuilding(s, 0, 0, "+builds.repository=registry.example/other")

	// An outage of the user's own registry is no reason to build.
	s.Registry.Close()
	expectRules(t, validateBuilding(s, 0, 0), map[string]string{"t": "image-unverified"})
	expectRules(t, validateBuilding(s, 0, 1, "+builds.repository=registry.example/other"), map[string]string{"t": ""})
}
