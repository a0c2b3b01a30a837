package pipeline_test

import (
	"testing"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/pipeline"
	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/registry"
)

// run takes a space's dataset through the pipeline.
func run(s *testkit.Space, visit pipeline.Visitor) {
	s.Helper()
	p, err := pipeline.Open(s.Context(), pipeline.Options{
		Target:   s.Dataset,
		Config:   deployment.Sources{Sandbox: s.Sandbox, Files: s.Configs, Env: s.Env},
		Registry: registry.Options{Mirrors: map[string]string{"*": s.Registry.URL()}, Wait: -1},
	})
	s.Must(err)
	s.Must(p.Run(s.Context(), visit))
}

func TestAPanicCostsItsTaskAlone(t *testing.T) {
	s := testkit.New(t)
	s.FakeBuilder()
	s.Task("a", nil)
	s.Task("b", testkit.Built())
	s.Task("c", testkit.Built())
	results := make([]*pipeline.Result, 3)
	run(s, func(index int, result *pipeline.Result) {
		if result.ID != "c" && !result.Crashed {
			panic("a value from the environment")
		}
		results[index] = result
	})
	for _, result := range results[:2] {
		if !result.Crashed || result.Findings[0].Message != "checking the task crashed this program (string)" {
			t.Errorf("%s has %v", result.ID, result.Findings)
		}
	}
	if results[2].Crashed || results[2].Findings.Has(finding.Error) {
		t.Errorf("the sound task has %v", results[2].Findings)
	}
}
