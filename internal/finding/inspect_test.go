package finding_test

import (
	"testing"

	"github.com/gym-prepare/gym/internal/finding"
)

func TestEachRuleOfInspectFiresOnItsBadExampleAlone(t *testing.T) {
	testExamples(t, arrange, finding.InImages)
}
