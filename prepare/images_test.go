package prepare_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/internal/testing/testregistry"
	"github.com/gym-prepare/gym/registry"
)

const recordPath = "my-dataset/" + registry.RecordFile

func record(s *testkit.Space) registry.Record {
	s.Helper()
	images, err := registry.ReadRecord(s.Dataset)
	s.Must(err)
	return images
}

func expectRules(t *testing.T, report testkit.Report, want map[string]string) {
	t.Helper()
	for id, rules := range want {
		if got := report.Rules(id); got != rules || report.Task(id).ID != id {
			t.Errorf("%s: got [%s], want [%s]: %+v", id, got, rules, report.Task(id).Findings)
		}
	}
}

func TestWhichImagesAreRecorded(t *testing.T) {
	dockerfile := func(text string, more testkit.Files) testkit.Files {
		files := testkit.Files{"task.toml": "", "environment/Dockerfile": text}
		for name, text := range more {
			files[name] = text
		}
		return files
	}
	for name, c := range map[string]struct {
		files testkit.Files
		want  string
	}{
		"a plain docker_image":           {nil, ""},
		"a group":                        {testkit.Sidecar("docker.io/acme/api:1"), "acme/task:1 docker.io/acme/api:1"},
		"a main with its own image":      {testkit.Files{testkit.Compose: "services: {main: {image: acme/api:1}}"}, "acme/api:1"},
		"a group that is refused":        {testkit.Sidecar("acme/api:1", "privileged: true"), "acme/api:1 acme/task:1"},
		"a base":                         {dockerfile("FROM acme/api:1\nRUN true\n", nil), "acme/api:1"},
		"a group's base, twice":          {dockerfile("FROM acme/api:1\n", testkit.Sidecar("${MAIN_IMAGE_NAME}")), "acme/api:1 acme/api@"},
		"a pull base under an image":     {testkit.Files{"environment/Dockerfile": "FROM acme/api:1\n"}, "acme/api:1"},
		"an overlay base under an image": {testkit.Files{"environment/Dockerfile": "FROM acme/api:1\nRUN true\n"}, ""},
		"a base under a broken toml":     {dockerfile("FROM acme/api:1\n", testkit.Files{"task.toml": "="}), ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := testkit.New(t)
			s.Task("t", c.files)
			s.Validate()
			var keys []string
			for key := range record(s) {
				keys = append(keys, strings.SplitAfter(key, "@")[0])
			}
			slices.Sort(keys)
			if strings.Join(keys, " ") != c.want {
				t.Errorf("recorded %q, want %q", keys, c.want)
			}
			if _, err := os.Stat(filepath.Join(s.Dir, recordPath)); (err == nil) != (c.want != "") {
				t.Errorf("the record's file: %v", err)
			}
		})
	}
}

func TestEachImageIsReadOnceAndCostsOnlyItsTasks(t *testing.T) {
	s := testkit.New(t)
	for i := range 30 {
		s.Task(fmt.Sprint("t", i), testkit.Sidecar([]string{"acme/api:1", "docker.io/acme/api:1"}[i%2]))
	}
	for id, image := range map[string]string{"absent": "acme/api:2", "arm": "acme/arm:1", "down": "down/api:1", "private": "private/api:1"} {
		s.Task(id, testkit.Sidecar(image))
	}
	report := s.Validate()
	expectRules(t, report, map[string]string{"t0": "", "t1": "", "absent": "image-unresolved", "arm": "image-platform", "down": "image-unreachable", "private": "image-unresolved"})
	if got := s.Registry.Count("GET", "acme/api/manifests/1"); got != 1 || report.Summary.Ready != 30 || report.Summary.Unchecked != 1 {
		t.Errorf("%d reads of the shared image; %+v", got, report.Summary)
	}
}

func TestAnOldEntryIsFetchedAgainAtItsPin(t *testing.T) {
	s := testkit.New(t)
	s.Task("t", testkit.Sidecar("acme/api:1"))
	s.Validate()
	current := s.Read(recordPath)
	s.Write(recordPath, strings.ReplaceAll(current, `"record_version": 2`, `"record_version": 1`))
	s.Registry.Push("acme/api:1", testregistry.Image{Revision: "moved"})
	expectRules(t, s.Validate("--at", "seed"), map[string]string{"t": "image-record image-record"})
	expectRules(t, s.Report("dataset audit"), map[string]string{"t": "audit-record-stale audit-record-stale"})
	s.Validate()
	if s.Read(recordPath) != current {
		t.Errorf("the pin moved:\n%s", s.Read(recordPath))
	}
}

func TestRefreshFollowsABaseUnderBothKeys(t *testing.T) {
	s := testkit.New(t)
	s.Task("t", testkit.Files{"task.toml": "", "environment/Dockerfile": "FROM acme/api:1\n", testkit.Compose: "services: {}"})
	s.Task("untagged", testkit.Files{testkit.Compose: "services: {}"})
	s.Validate()
	before := record(s)
	moved := "acme/api@" + s.Registry.Push("acme/api:1", testregistry.Image{Revision: "moved"})
	s.Registry.Delete("acme/task:1")
	report := s.Validate("--refresh")
	expectRules(t, report, map[string]string{"t": "", "untagged": "audit-tag-gone"})
	after := record(s)
	if len(report.Pins) != 1 || report.Pins[0].Old != before["acme/api:1"].Pinned || report.Pins[0].New != moved {
		t.Errorf("pins %+v", report.Pins)
	}
	if after["acme/api:1"].Pinned != moved || after[moved].Pinned != moved || len(after) != len(before)+1 || after["acme/task:1"].Pinned != before["acme/task:1"].Pinned {
		t.Errorf("record %+v", after)
	}
}

func TestAuditingManyImagesMakesNoManifestGet(t *testing.T) {
	s := testkit.New(t)
	for task := range 10 {
		compose := "services:\n"
		for i := range 10 {
			image := fmt.Sprintf("many/i%d-%d:1", task, i)
			s.Registry.Push(image, testregistry.Image{Revision: image})
			compose += fmt.Sprintf("  s%d: {image: %q, command: [run]}\n", i, image)
		}
		s.Task(fmt.Sprint("t", task), testkit.Files{testkit.Compose: compose})
	}
	s.Validate()
	s.Registry.ResetCounts()
	report := s.Report("dataset audit", "--strict")
	if gets, heads := s.Registry.Count("GET", ""), s.Registry.Count("HEAD", ""); report.Status != 0 || gets != 0 || heads != 101 {
		t.Errorf("exit %d with %d GETs and %d HEADs", report.Status, gets, heads)
	}
}

func TestAuditTellsAnOutageFromDrift(t *testing.T) {
	s := testkit.New(t)
	s.Task("group", testkit.Sidecar("acme/api:1"))
	s.Task("plain", nil)
	s.Validate()
	s.Registry.Close()
	report := s.Report("dataset audit")
	expectRules(t, report, map[string]string{"group": "image-unreachable image-unreachable", "plain": "image-unverified"})
	if report.Status != 3 {
		t.Errorf("exit %d, want 3", report.Status)
	}
	expectRules(t, s.Validate(), map[string]string{"group": "image-unverified image-unverified", "plain": "image-unverified"})
}

func TestEachRecordedPinIsAskedAboutOnce(t *testing.T) {
	s := testkit.New(t)
	s.Task("a", testkit.Sidecar("acme/api:1"))
	s.Task("b", testkit.Sidecar("docker.io/acme/api:1"))
	s.Task("denied", testkit.Files{"task.toml": "[environment]\ndocker_image = \"private/task:1\"\n"})
	s.Validate()
	s.Registry.Delete(record(s)["acme/api:1"].Pinned)
	s.Registry.ResetCounts()
	expectRules(t, s.Validate(), map[string]string{"a": "audit-image-gone", "b": "audit-image-gone", "denied": "image-unreachable"})
	if heads, gets := s.Registry.Count("HEAD", "acme/"), s.Registry.Count("GET", "acme/"); heads != 2 || gets != 0 {
		t.Errorf("%d HEADs and %d GETs for two pins", heads, gets)
	}
	expectRules(t, s.Validate("--offline"), map[string]string{"a": ""})
}

func TestARecordThatContradictsItsImage(t *testing.T) {
	s := testkit.New(t)
	s.Task("t", testkit.Sidecar("acme/api:1"))
	s.Validate()
	honest := s.Read(recordPath)
	s.Write(recordPath, strings.ReplaceAll(honest, `"serve"`, `"other"`))
	if rules := s.Validate("--inspect").Rules("t"); !strings.Contains(rules, "audit-record-stale") || s.Read(recordPath) == honest {
		t.Errorf("want a warning, and the record left alone; got %q", rules)
	}
	expectRules(t, s.Validate("--refresh"), map[string]string{"t": ""})
	if s.Read(recordPath) != honest {
		t.Errorf("the record is not mended:\n%s", s.Read(recordPath))
	}
}

func TestNoSecretReachesARegistryOrAReport(t *testing.T) {
	s := testkit.New(t)
	s.Env["API_TOKEN"] = "s3cr3t"
	toml := "[environment]\ndocker_image = \"acme/task:1\"\nenv = {TAG = \"${API_TOKEN}\"}\n"
	s.Task("direct", testkit.Sidecar("acme/api:${API_TOKEN}"))
	s.Task("by-toml", testkit.Files{"task.toml": toml, testkit.Compose: "services: {api: {image: 'acme/api:${TAG}'}}"})
	s.Task("by-dotenv", testkit.Files{"environment/.env": "A=$API_TOKEN\nB=x$A\n", testkit.Compose: "services: {api: {image: 'acme/api:${B}'}}"})
	s.Task("by-test", testkit.Sidecar("acme/api:${API_TOKEN:+1}"))
	refused := map[string]string{"direct": "variable-secret-in-image", "by-toml": "variable-secret-in-image", "by-dotenv": "variable-secret-in-image", "by-test": "variable-secret-in-image"}
	report := s.Validate("-v")
	expectRules(t, report, refused)

	s.Harbor(fmt.Sprintf("compose_overlay: {files: [%q]}", s.Write("overlay.yaml", "services: {api: {image: 'acme/api:${TAG:-1}'}}")))
	overlaid := s.Validate("--only-tasks", "by-toml", "--ignore", "overlay-name-collision")
	expectRules(t, overlaid, map[string]string{"by-toml": "variable-secret-in-image"})
	if said := report.Stdout + report.Stderr + overlaid.Stdout + s.Read(recordPath); strings.Contains(said, "s3cr3t") || s.Registry.Count("", "s3cr3t") > 0 {
		t.Errorf("the secret leaked:\n%s", said)
	}
	expectRules(t, s.Validate("--env-allow", "API_TOKEN", "--only-tasks", "by-test", "--ignore", "overlay-name-collision"), map[string]string{"by-test": ""})
}

func TestAnEntryOfAnotherShapeKeepsItsPin(t *testing.T) {
	s := testkit.New(t)
	s.Task("t", testkit.Files{testkit.Compose: "services: {}"})
	pin := s.Validate().Tasks[0].Images[1] // after the name as written
	old := `{"acme/task:1": {"image": "` + pin + `", "record_version": "1"}}`
	s.Write(recordPath, old)
	s.Registry.Push("acme/task:1", testregistry.Image{Revision: "moved"})
	s.Validate()
	if record(s)["acme/task:1"].Pinned != pin {
		t.Errorf("the pin moved:\n%s", s.Read(recordPath))
	}
	s.Write(recordPath, old)
	s.Registry.Delete(pin)
	expectRules(t, s.Report("dataset audit"), map[string]string{"t": "audit-image-gone audit-record-stale"})
	if fix := s.Validate().Tasks[0].Findings[0].Fix; !strings.Contains(fix, "--refresh") {
		t.Errorf("the fix is %q", fix)
	}
	expectRules(t, s.Validate("--refresh"), map[string]string{"t": ""})
}

func TestAPlaceholderLoginIsReported(t *testing.T) {
	s := testkit.New(t)
	s.Task("t", nil)
	for password, want := range map[string]string{"CHANGE-ME": "config-placeholder", "<password>": "config-placeholder", "a<b>c": ""} {
		s.Config(fmt.Sprintf("sandbox: {opensandbox: {images: {auth: {acme/: {username: robot, password: %q}}}}}", password))
		expectRules(t, s.Validate(), map[string]string{"t": want})
	}
}
