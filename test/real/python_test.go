//go:build real

package real_test

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/testkit"
)

// These tests hold templates against Python's json, and Parquet against pyarrow.

// scripts is found before any test changes its folder.
var scripts, _ = filepath.Abs("testdata")

// python runs a script of testdata in the space's folder. ARROW_PYTHON may name a Python that has pyarrow.
func python(s *testkit.Space, script string, args ...string) {
	s.Helper()
	path := filepath.Join(scripts, script)
	command := exec.Command(cmp.Or(os.Getenv("ARROW_PYTHON"), "python3"), append([]string{"-B", path}, args...)...)
	command.Dir = s.Dir
	if said, err := command.CombinedOutput(); err != nil {
		s.Fatalf("%s %s: %v\n%s", script, args, err, said)
	}
}

func TestTemplateValuesAreThoseOfPython(t *testing.T) {
	s := testkit.New(t)
	s.Dataset = s.Task("qa", testkit.Files{"tests/value.template": "{{ v }}"})
	python(s, "values.py", "write", s.Dataset)
	t.Chdir(s.Dir)
	if report := s.Validate("--offline"); report.Status != 0 {
		t.Fatalf("exit %d: %.500s", report.Status, report.Stdout)
	}
	python(s, "values.py", "check", s.Dataset, "results/harbor/qa/rendered")
}

func TestParquetToAndFromPyarrow(t *testing.T) {
	s := testkit.New(t)
	python(s, "rows.py", "write")
	files, err := filepath.Glob(filepath.Join(s.Dir, "*.parquet"))
	if err != nil || len(files) != 48 {
		t.Fatalf("pyarrow wrote %v: %v", files, err)
	}
	first := ""
	for _, s.Dataset = range files {
		report := s.Report("dataset audit", "--offline")
		_, tasks, _ := strings.Cut(report.Stdout, `"tasks"`)
		if first = cmp.Or(first, tasks); tasks != first || report.Summary.Ready != 60 {
			t.Errorf("%s reads otherwise: %+v", s.Dataset, report.Summary)
		}
		to := strings.TrimSuffix(s.Dataset, ".parquet") + ".clean.parquet"
		if result := s.Run(s.Args("dataset export", s.Dataset, "--offline", "--exclude-tasks", "*7", "--out", s.Out, "--to", to)...); result.Status != 0 {
			t.Fatalf("%+v", result)
		}
	}
	python(s, "rows.py", "check")
}
