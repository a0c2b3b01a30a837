package fix_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/fix"
	"github.com/gym-prepare/gym/internal/mode"
	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/prepare"
)

// secret is the value of $WORD, which no repair may write.
const secret = "walrus"

// bench is a task whose Compose file the tests replace.
type bench struct {
	job        *prepare.Job
	fixer      *fix.Fixer
	root, path string
}

func newBench(tb testing.TB) bench {
	tb.Helper()
	s := testkit.New(tb)
	dir := s.Task("t", testkit.Sidecar("acme/api:1"))
	options := s.Options()
	options.Purpose = mode.Survey
	options.Config.Env = environ.Env{"WORD": secret, "PORT": "4321", "PAIR": "4321:80"}
	job, err := prepare.Open(tb.Context(), options)
	s.Must(err)
	return bench{job, fix.New(job.Shared()), s.Dataset, filepath.Join(dir, testkit.Compose)}
}

// outcome is a task's repairs, and what was found in it before them.
type outcome struct {
	fix.Result
	found finding.List
}

// fix returns the text as it is after its repairs.
func (b bench) fix(tb testing.TB, text string) (string, outcome) {
	tb.Helper()
	if err := os.WriteFile(b.path, []byte(text), 0o644); err != nil {
		tb.Fatal(err)
	}
	var result outcome
	if _, err := b.job.Visit(tb.Context(), func(task *prepare.Result) {
		if task.Crashed {
			tb.Error(task.Findings[0].Message)
		}
		result = outcome{b.fixer.Task(tb.Context(), task.Planned), task.Findings}
	}); err != nil {
		tb.Fatal(err)
	}
	if len(result.Changes) == 0 {
		return text, result
	}
	return string(result.Changes[0].After), result
}
