package fix_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/fix"
	"github.com/gym-prepare/gym/internal/pipeline"
	"github.com/gym-prepare/gym/internal/testing/testkit"
)

// secret is the value of $WORD, which no repair may write.
const secret = "walrus"

// bench is a task whose Compose file the tests replace.
type bench struct {
	checker *pipeline.Pipeline
	path    string
}

func newBench(tb testing.TB) bench {
	tb.Helper()
	s := testkit.New(tb)
	dir := s.Task("t", testkit.Sidecar("acme/api:1"))
	env := environ.Env{"WORD": secret, "PORT": "4321", "PAIR": "4321:80"}
	checker, err := pipeline.Open(tb.Context(), pipeline.Options{Target: s.Dataset, Config: deployment.Sources{Sandbox: s.Sandbox, Files: s.Configs, Env: env}})
	s.Must(err)
	return bench{checker, filepath.Join(dir, testkit.Compose)}
}

// fix returns the text as it is after its repairs.
func (b bench) fix(tb testing.TB, text string) (string, fix.Result) {
	tb.Helper()
	if err := os.WriteFile(b.path, []byte(text), 0o644); err != nil {
		tb.Fatal(err)
	}
	checked := b.checker.Check(b.checker.Load(tb.Context(), b.checker.Selected[0]))
	result := fix.Task(b.checker, b.checker.Plan(checked, b.checker.RecordedImages(checked)))
	if result.After == nil {
		return text, result
	}
	return string(result.After), result
}
