package prepare_test

import (
	"testing"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/prepare"
)

func TestAPanicCostsItsTaskAlone(t *testing.T) {
	s := testkit.New(t)
	s.FakeBuilder()
	s.Task("a", nil)
	s.Task("b", testkit.Built())
	s.Task("c", testkit.Built())
	results := make([]*prepare.Result, 3)
	s.Visit(s.Options(), func(result *prepare.Result) {
		if result.ID != "c" && !result.Crashed {
			panic("a value from the environment")
		}
		results[result.ID[0]-'a'] = result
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
