package build_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gym-prepare/gym/digest"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/prepare"
	"github.com/gym-prepare/gym/registry"
)

const repository = "registry.example/built"

// The digests that the fake builders give every image's config and manifest.
var configDigest, pushedDigest = "sha256:" + strings.Repeat("0", 63) + "1", "sha256:" + strings.Repeat("0", 63) + "2"

// newSpace has the fake buildah, and nothing else, on its PATH.
func newSpace(t *testing.T) *testkit.Space {
	t.Parallel()
	s := testkit.New(t)
	s.FakeBuilder()
	s.Env["PATH"] = filepath.Join(s.Dir, "bin")
	return s
}

// sidecar returns a task that builds the service api, with further keys in its build section.
func sidecar(keys string, lines ...string) testkit.Files {
	return testkit.Files{
		testkit.Compose:              "services:\n  api:\n    build: {context: ./api, " + keys + "}\n",
		"environment/api/Dockerfile": "FROM scratch\n" + strings.Join(append(lines, ""), "\n"),
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// ready validates the dataset, and fails unless every task is ready.
func ready(s *testkit.Space, flags ...string) testkit.Report {
	s.Helper()
	report := s.Validate(flags...)
	if report.Status != 0 {
		s.Fatalf("exit %d: %s", report.Status, report.Stdout)
	}
	return report
}

// only returns a task's one finding other than notes, which must be of the rule.
func only(t testing.TB, report testkit.Report, id, rule string) prepare.Finding {
	t.Helper()
	findings := slices.DeleteFunc(slices.Clone(report.Task(id).Findings), func(f prepare.Finding) bool { return f.Severity == finding.Note })
	if len(findings) != 1 || findings[0].Rule != rule {
		t.Fatalf("task %s: want only %s, got %+v", id, rule, findings)
	}
	return findings[0]
}

func contextOf(s *testkit.Space, dir string) string {
	s.Helper()
	sum, err := digest.Context(taskfs.Open(s.Context(), s.Dataset), dir)
	s.Must(err)
	return sum
}

// imageOf returns the record of the one image whose name ends as given.
func imageOf(s *testkit.Space, ending string) registry.Image {
	s.Helper()
	images, err := registry.ReadRecord(s.Dataset)
	s.Must(err)
	for key, image := range images {
		if name, _, _ := strings.Cut(key, "@"); strings.HasSuffix(name, ending) {
			return image
		}
	}
	s.Fatalf("no recorded image ends in %s: %v", ending, images)
	return registry.Image{}
}

func decode(s *testkit.Space, text string) (value any) {
	s.Helper()
	s.Must(json.Unmarshal([]byte(text), &value))
	return value
}

// usualModes undoes the umask below dir, since modes count in an inputs digest.
func usualModes(s *testkit.Space, dir string) {
	s.Must(filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err != nil {
			return err
		} else if entry.IsDir() {
			return os.Chmod(path, 0o755)
		}
		return os.Chmod(path, 0o644)
	}))
}
